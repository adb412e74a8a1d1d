"""A file or a frame of bars, for the stock env."""

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import CLOSE_DELAY_NS, instruments_of_bars, tape_of
from tapewise.replay.importing.symbols import ticker_or_stem
from tapewise.replay.tape import Tape
from tapewise.strategies.bars.market_data import BarData
from tapewise.strategies.bars.policy import BarPolicy
from tapewise.strategies.bundles.builders import BuilderFactory
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.strategy import Strategy
from tapewise.training.evaluation.costs import split_pnl
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.learning.rounds import Job
from tapewise.training.stocks.recipe import BarRecipe
from tapewise.training.stocks.rollout import env_for_bar_bundle
from tapewise.training.stocks.train import train_on_bars
from tapewise.training.walk_forward import Fold
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack, filling_at
from tapewise.workflows.datasets.dataset import Dataset
from tapewise.workflows.parity import Trial
from tapewise.workflows.stocks.contender import BundleOnBars
from tapewise.workflows.stocks.gate import BarTrial, probe_trials


class BarDataset(BarData, Dataset):
    recipe_kind, overlap_words, has_a_step_a_time = BarRecipe, ("the bars overlap", "later bars"), True

    @cached_property
    def tape(self) -> Tape:  # type: ignore[override]
        """Of its closes."""
        return tape_of(self.bars, with_opens=False)

    def read(self) -> None:
        _ = self.bars

    def train(self, job: Job, builder: BuilderFactory | None) -> tuple[Bundle, dict[str, Any]]:
        return train_on_bars(self.bars, job)

    def contender(self, bundle: Bundle, stack: VenueStack) -> BundleOnBars:
        return BundleOnBars(bundle, self, self._named, stack)

    def trials(self, new_stack: Callable[[], VenueStack], bundle: Bundle | None) -> Iterator[Trial]:
        if bundle:
            yield BarTrial("bundle", env_for_bar_bundle(bundle, self.bars, new_stack()), bundle)
        else:
            yield from probe_trials(self.bars, new_stack())

    def windows(self, fold: Fold) -> tuple[Self, Self]:
        first, split, end = (ts_ns - CLOSE_DELAY_NS for ts_ns in fold)
        return self._holding(self.bars.slice(first, split)), self._holding(self.bars.slice(split, end))

    def costs(self, rollout: Rollout, settings: PolicySettings, tape: Tape) -> dict[str, Any]:
        return {"pnl": split_pnl(rollout)}

    def instruments_to_judge(self, venue: VenueProfile, recipe: BaseRecipe | None = None) -> list[Instrument]:
        return instruments_of_bars(self._named)

    def can_run(self, strategy: Strategy, listed: Collection[int]) -> bool:
        lacks_some = isinstance(strategy, BarPolicy) and len(strategy.symbols) != len(listed)
        return super().can_run(strategy, listed) and not lacks_some

    def as_the_env_fills(self, stack: VenueStack) -> VenueStack:
        return filling_at("close", stack)

    def cautions(self, verdict: str, venue: VenueProfile) -> Iterator[str]:
        if np.isnan(self.bars.open[~np.isnan(self.bars.close)]).mean() > 0.5:
            yield "the bars lack usable opens, so the figures for the next open are those for the next close"

    def identity(self) -> dict[str, Any]:
        return {"bars": self.bars.fingerprint()}

    @property
    def _named(self) -> Bars:
        """An asset with no name takes the ticker in its file's name, or else that name."""
        if self.bars.names != (None,) or not isinstance(self._source, str | os.PathLike):
            return self.bars
        return replace(self.bars, names=(ticker_or_stem(self.name),))

    def _holding(self, bars: Bars) -> Self:
        other = super()._holding(bars)
        vars(other).pop("tape", None)
        return other
