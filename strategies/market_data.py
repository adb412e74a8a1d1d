"""Recorded prices that a strategy can be run on. A run or a job never asks which kind it has."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, Self

from tapewise.replay.rules import instruments_of
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_tape, instruments_of_bundle
from tapewise.strategies.strategy import Strategy
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack


class MarketData(ABC):
    _only: Collection[int] = ()

    @property
    def description(self) -> str | None:
        """What was read, where reading takes choices that the user should hear of."""
        return None

    @staticmethod
    @abstractmethod
    def usual_stack() -> VenueStack:
        """The venue and the balance where nothing names others."""

    def check_venue(self, venue: VenueProfile) -> None:  # noqa: B027
        """Whether it can be traded there at all."""

    @abstractmethod
    def instruments(self, venue: VenueProfile, bundle: Bundle | None = None) -> list[Instrument]:
        """All of them, or those of a bundle that fits."""

    @abstractmethod
    def fit(self, bundle: Bundle, venue: VenueProfile | None, allow_mismatch: bool) -> tuple[Bundle, Self]:
        """The bundle under this market's symbol ids, and the data as that bundle reads it."""

    def for_trading(self, symbol_ids: Collection[int]) -> Self:
        """A bundle that is fitted to it trades these, where it has a choice. With none, any."""
        other = copy.copy(self)
        other._only = symbol_ids
        return other

    @abstractmethod
    def tape_for(self, strategy: Strategy) -> Tape:
        """The events to replay to it."""

    def prepare(self, strategy: Strategy) -> None:  # noqa: B027
        """For one that joins a replay which began with another."""

    def figures(self, last_ts_ns: int, venue: VenueProfile) -> dict[str, Any]:
        """Its part of the summary of a run that has come so far."""
        return {}


class TapeData(MarketData):
    def __init__(self, tape: Tape) -> None:
        self.tape = tape

    @staticmethod
    def usual_stack() -> VenueStack:
        return VenueStack.binance_um_futures()

    def instruments(self, venue: VenueProfile, bundle: Bundle | None = None) -> list[Instrument]:
        return instruments_of_bundle(bundle) if bundle else instruments_of(self.tape, venue)

    def fit(self, bundle: Bundle, venue: VenueProfile | None, allow_mismatch: bool) -> tuple[Bundle, Self]:
        return fit_to_tape(bundle, self.tape, venue, allow_mismatch, self._only), self

    def tape_for(self, strategy: Strategy) -> Tape:
        return self.tape
