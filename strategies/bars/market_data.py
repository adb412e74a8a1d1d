"""A file or a frame of bars, as the stock env reads it. Its opens and closes are replayed as prints."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.options import BarOptions
from tapewise.replay.bars.prints import check_replayable, instruments_of_bars, tape_of
from tapewise.replay.bars.reading import read_bars
from tapewise.replay.tape import Tape
from tapewise.strategies.bars.fitting import bars_for
from tapewise.strategies.bars.manifest import BarManifest, check_spot
from tapewise.strategies.bars.policy import BarPolicy
from tapewise.strategies.bars.settings import DEFAULT_CASH
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import on_venue
from tapewise.strategies.market_data import MarketData
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack

_UNNAMED_ASSET = "stock"


class BarData(MarketData):
    """It is read at its first use, since a bundle has a say in which assets and columns are."""

    def __init__(self, source: Any, options: BarOptions, name: str, risk_column: str | None = None) -> None:
        self._source, self._options, self.name, self._risk_column = source, options, name, risk_column
        self._is_replayed = False

    @cached_property
    def bars(self) -> Bars:
        return read_bars(self._source, self._options, self._risk_column).on_grid()

    @property
    def description(self) -> str:
        return self.bars.described(self.name)

    @staticmethod
    def usual_stack() -> VenueStack:
        return VenueStack.spot(1, DEFAULT_CASH)

    def check_venue(self, venue: VenueProfile) -> None:
        check_spot(venue)

    def instruments(self, venue: VenueProfile, bundle: Bundle | None = None) -> list[Instrument]:
        return [replace(i, name=i.name or _UNNAMED_ASSET) for i in instruments_of_bars(self.bars)]

    def fit(self, bundle: Bundle, venue: VenueProfile | None, allow_mismatch: bool) -> tuple[Bundle, Self]:
        trained = bundle._manifest
        if not isinstance(trained, BarManifest):
            raise InputError("the bundle was trained on a tape, and cannot trade on bars: give it --tape")
        names = [trained.symbol_names[i] for i in bundle.symbol_ids]
        bars, differences = bars_for(trained.bars, names, self._source, self._options)
        check_replayable(bars)
        if self._is_replayed and not np.array_equal(bars.close, self.bars.close, equal_nan=True):
            raise InputError(f"the bundle reads other prices from {self.name} than this run is replaying")
        fitted = on_venue(bundle._renumbered(bars.symbol_ids), venue, differences, allow_mismatch)
        return fitted, self._holding(bars)

    def tape_for(self, strategy: Strategy) -> Tape:
        """A bar policy decides at their closes from now on."""
        self._is_replayed = True
        return strategy._follow(self.bars) if isinstance(strategy, BarPolicy) else tape_of(self.bars)

    def prepare(self, strategy: Strategy) -> None:
        if isinstance(strategy, BarPolicy):  # its turbulence may come from another column
            strategy._follow(bars_for(strategy._settings, strategy._names, self._source, self._options)[0])

    def figures(self, last_ts_ns: int, venue: VenueProfile) -> dict[str, Any]:
        return {"bars": int(self.bars.ts_ns.searchsorted(last_ts_ns)), "fill": venue.fill}

    def _holding(self, bars: Bars) -> Self:
        other = copy.copy(self)
        other.bars = bars
        return other
