"""A strategy, judged on paper."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from tapewise.replay.shared_pass import in_one_pass
from tapewise.replay.tape import Tape
from tapewise.service.monitoring.decisions import Pages
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.settings import ActionSettings, PolicySettings, SymbolSettings
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.tasks.sizes import quantity_worth
from tapewise.training.evaluation.baselines import baseline_jobs
from tapewise.training.evaluation.gains import Period
from tapewise.training.evaluation.rollout import StandIns
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.evaluation.tasks.registry import scoring_for
from tapewise.venue.events import Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE
from tapewise.workflows.datasets.dataset import Dataset
from tapewise.workflows.judging.contenders import Contender, Context
from tapewise.workflows.judging.paper import PaperRun

_NOTABLE_REJECTS = 0.1
_SHARE_OF_EQUITY = 0.25  # what buying and holding takes, beside a strategy that never held anything


class HandWritten(Contender):
    """Any strategy that a Runner could host. The first run gets `strategy`, and each other a new one."""

    def __init__(
        self,
        strategy: Strategy,
        new_strategy: Callable[[], Strategy],
        instruments: Sequence[Instrument],
        data: Dataset,
        stack: VenueStack,
    ) -> None:
        self._new_strategy, self.data, self._unused = new_strategy, data, [strategy]
        self.stack, self._instruments = data.as_the_env_fills(stack), instruments
        self.has_actions = strategy._has_actions
        listed = {instrument.symbol_id: instrument.name for instrument in instruments}
        self.names = {i: listed.get(i) for i in sorted(getattr(strategy, "symbols", ()))}
        if isinstance(model := getattr(strategy, "model", None), Bundle):
            self._trained_as(model)
        elif strategy._trained_ns:
            self.seen = [Period(*strategy._trained_ns)]

    def run(self, stack: VenueStack, stand_ins: StandIns | None = None) -> Rollout:
        return (self._main if stack is self.stack else self._play(stack, False)).rollout

    def context(self, own: Rollout, harsher: VenueStack) -> Context:
        tape, settings = self._tape, self._settings(own)
        places = [place for place, symbol_id in enumerate(self.names) if symbol_id in settings.symbols]
        jobs: list[Callable[[Tape], Any]] = [
            partial(self.data.costs, own, settings),
            *baseline_jobs(own, settings, tape, self.stack, places),
        ]
        costs, *baselines = in_one_pass(tape, jobs)
        if planned := self._main.settings:
            costs |= scoring_for(planned).details(own, costs)
        return Context(baselines, self.run(harsher), costs)

    def decisions(self, most_steps: int) -> Pages:
        """Those of the very run that was judged, as a user's code may not do the same twice."""
        return self._main.pages

    def cautions(self) -> list[str]:
        """A policy has learnt to live with its rejections. A strategy's author may not know of them."""
        stats = self._main.stats
        if self.has_actions or stats.rejects.total() <= _NOTABLE_REJECTS * stats.orders:
            return []
        [(reason, _)] = stats.rejects.most_common(1)
        return [f"{stats.rejects.total():,} of {stats.orders:,} orders were rejected, most as {reason}"]

    @cached_property
    def _main(self) -> PaperRun:
        return self._play(self.stack, True)

    def _play(self, stack: VenueStack, keeps_decisions: bool) -> PaperRun:
        strategy = self._unused.pop() if self._unused else self._new_strategy()
        self._tape = self.data.tape_for(strategy)
        parts = strategy, self._instruments, self._tape, stack
        return PaperRun(
            *parts, keeps_decisions=keeps_decisions, has_a_step_a_time=self.data.has_a_step_a_time
        )

    def _settings(self, own: Rollout) -> PolicySettings:
        """Those of a policy like it, whose largest position is the largest that it held."""
        largest = np.max([np.abs(rows["held"]).max(axis=0) for _, rows in own.spans()], axis=0)
        usual = 0.0 if largest.any() else _SHARE_OF_EQUITY * own.first["equity"] / len(largest)
        host, symbols = self._main.host, {}
        for rules, size in zip(host.instruments, largest.tolist(), strict=True):
            if price := self._tape._survey[rules.symbol_id].first_price / SCALE:
                action = ActionSettings.checked(
                    max_position=max(size, quantity_worth(usual, price, rules.lot_size)),
                    tick_size=rules.tick_size or 1 / SCALE,
                    lot_size=rules.lot_size,
                    min_notional=rules.min_notional,
                )
                symbols[rules.symbol_id] = SymbolSettings(action=action)
        cadence, candle_ns = host.trader.cadence, self._tape.candle_ns
        interval_ns = cadence.interval_ns or int(self.data.has_a_step_a_time)
        interval_ns += -interval_ns % (candle_ns or 1)
        return PolicySettings.checked(
            symbols,
            True,
            cadence.every,
            f"{interval_ns}ns" if interval_ns else None,
            candle_ns=candle_ns,
            decide_on="any" if cadence.on_book and self._tape._survey.has(Kind.LEVEL) else "trades",
        )
