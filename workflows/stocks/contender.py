"""A bundle, judged in the stock env and on paper."""

from typing import Any

import numpy as np

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import instruments_of_bars
from tapewise.service.monitoring.decisions import Pages
from tapewise.strategies.bars.policy import BarPolicy
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.training.evaluation.costs import split_pnl
from tapewise.training.evaluation.rollout import StandIns
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.stocks.rollout import baselines_on_bars, env_for_bar_bundle, roll_out_bars
from tapewise.venue.stack import VenueStack
from tapewise.workflows.datasets.dataset import Dataset
from tapewise.workflows.judging.contenders import Contender, Context
from tapewise.workflows.judging.paper import PaperRun


class BundleOnBars(Contender):
    shuffled_steps = 5_000

    def __init__(self, bundle: Bundle, data: Dataset, bars: Bars, stack: VenueStack) -> None:
        self._bundle, self.data, self._bars, self.stack = bundle, data, bars, data.as_the_env_fills(stack)
        self.names = dict(zip(bars.symbol_ids, bars.names, strict=True))
        self._trained_as(bundle)

    def run(self, stack: VenueStack, stand_ins: StandIns | None = None) -> Rollout:
        """The env knows only the close."""
        if stack.profile.fill == "close":
            return roll_out_bars(env_for_bar_bundle(self._bundle, self._bars, stack), self._bundle, stand_ins)
        return self._play(stack).rollout

    def context(self, own: Rollout, harsher: VenueStack) -> Context:
        baselines = baselines_on_bars(own, self._bundle, self._bars, self.stack)
        return Context(baselines, self.run(harsher), {"pnl": split_pnl(own)})

    def decisions(self, most_steps: int) -> Pages:
        most = most_steps if most_steps < len(self._bars) else np.inf  # the last bar's orders must arrive too
        return self._play(self.stack, most_steps=most, keeps_decisions=True).pages

    def _play(self, stack: VenueStack, **options: Any) -> PaperRun:
        env = env_for_bar_bundle(self._bundle, self._bars, stack)
        policy = BarPolicy(self._bundle, env._settings, self.names, env._costs)
        return PaperRun(policy, instruments_of_bars(self._bars), policy._follow(self._bars), stack, **options)
