"""Tapes of trades, books or candles, for the trading env."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tapewise.replay.arrays import collect
from tapewise.replay.periods import end_to_end
from tapewise.replay.source import Source, TapeSymbol
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.builders import BuilderFactory
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.manifest import TickManifest
from tapewise.strategies.market_data import TapeData
from tapewise.strategies.settings import PolicySettings
from tapewise.training.evaluation.costs import costs_on_tape
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.learning.recipe import BaseRecipe, Recipe
from tapewise.training.learning.rounds import Job
from tapewise.training.learning.train import train
from tapewise.training.walk_forward import Fold
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.workflows.datasets.dataset import Dataset
from tapewise.workflows.gate import gate_trials
from tapewise.workflows.judging.in_env import BundleOnTape
from tapewise.workflows.parity import Trial


class TapeDataset(TapeData, Dataset):
    recipe_kind, overlap_words = Recipe, ("the tape overlaps", "a later tape")

    def __init__(
        self,
        periods: Sequence[Tape] | Callable[[], Sequence[Tape]],
        name: str = "the tape",
        symbols: Sequence[str] = (),
        earlier: Tape | None = None,
    ) -> None:
        """`periods` are in order, with gaps between them. Formulas warm up on an `earlier` tape."""
        self._given, self.name, self._symbols, self._earlier = periods, name, symbols, earlier

    @cached_property
    def _periods(self) -> Sequence[Tape]:
        """A large file is read only after the flags have been checked."""
        return self._given() if callable(self._given) else self._given

    @cached_property
    def tape(self) -> Tape:  # type: ignore[override]
        return end_to_end(self._periods)

    def read(self) -> None:
        _ = self._periods

    def fit(self, bundle: Bundle, venue: VenueProfile | None, allow_mismatch: bool) -> tuple[Bundle, Self]:
        check_trained_on_tape(bundle)
        return super().fit(bundle, venue, allow_mismatch)

    def train(self, job: Job, builder: BuilderFactory | None) -> tuple[Bundle, dict[str, Any]]:
        return train(self._periods, job, builder)

    def contender(self, bundle: Bundle, stack: VenueStack) -> BundleOnTape:
        return BundleOnTape(bundle, self, stack, self._earlier)

    def trials(self, new_stack: Callable[[], VenueStack], bundle: Bundle | None) -> Iterator[Trial]:
        return gate_trials(self.tape, new_stack, bundle)

    def windows(self, fold: Fold) -> tuple[Self, Self]:
        past, later = self._periods_in(*fold[:2]), self._periods_in(*fold[1:])
        follows_on = len(self._overlapping(fold.train_start_ns, fold.test_end_ns)) < len(past) + len(later)
        return type(self)(past), type(self)(later, earlier=past[-1] if follows_on else None)

    def costs(self, rollout: Rollout, settings: PolicySettings, tape: Tape) -> dict[str, Any]:
        costs = costs_on_tape(rollout, settings, tape)
        return {"pnl": costs["pnl"]} if tape.candle_ns else costs  # the path in a candle is made up

    def instruments_to_judge(self, venue: VenueProfile, recipe: BaseRecipe | None = None) -> list[Instrument]:
        listed = self.instruments(venue)
        if isinstance(recipe, Recipe):
            chosen = recipe.symbol_ids(self.tape)
        elif self._symbols:
            from tapewise.replay.lookup import find_symbol  # brings polars

            chosen = [find_symbol(self.tape, symbol) for symbol in self._symbols]
        else:
            return listed
        return [instrument for instrument in listed if instrument.symbol_id in chosen]

    def cautions(self, verdict: str, venue: VenueProfile) -> Iterator[str]:
        if self.tape.candle_ns and verdict == "edge" and not venue.slippage_bps:
            yield (
                "candles show no spread, so these fills paid none: put half of it in the venue's slippage_bps"
            )

    def portable(self) -> Self:
        return type(self)(
            [
                Tape._holding(collect(tape.batches()), replace(tape._source, symbols=dict(tape.symbols)))
                for tape in self._periods
            ]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._periods, self.name, self._symbols, self._earlier)

    def _periods_in(self, start_ns: int, end_ns: int) -> list[Tape]:
        """With nothing from outside the window: even tick and lot are inferred from its own prints."""
        parts = []
        for tape in self._overlapping(start_ns, end_ns):
            part = tape.slice(start_ns, end_ns)
            names = {i: TapeSymbol(i, symbol.name) for i, symbol in tape.symbols.items()}
            kinds = {name: getattr(tape, name) for name in ("prints", "candle_ns", "candle_columns")}
            parts.append(Tape(Source(part.batches, names, funding=np.array(part.funding), **kinds)))
        return [part for part in parts if part._survey.traded]

    def _overlapping(self, start_ns: int, end_ns: int) -> list[Tape]:
        if len(self._periods) == 1:
            return list(self._periods)
        spans = [(tape, *tape._survey.span_ns) for tape in self._periods]
        return [tape for tape, first_ns, last_ns in spans if first_ns < end_ns and start_ns <= last_ns]


def check_trained_on_tape(bundle: Bundle) -> None:
    if not isinstance(bundle._manifest, TickManifest):
        raise InputError("the bundle was trained on bars: give it --bars FILE")
