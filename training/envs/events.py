"""The events that an env steps over. Envs on one tape share its array, unless symbols must be renumbered."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.arrays import collect, join
from tapewise.replay.merge import in_tape_order
from tapewise.replay.source import Prints, Source, TapeSymbol
from tapewise.replay.survey import Survey
from tapewise.replay.tape import Tape, TapeLike
from tapewise.strategies.settings import PolicySettings
from tapewise.venue.errors import InputError
from tapewise.venue.events import IN_CANDLE, Events, Kind

NO_EVENTS = collect([])


@dataclass(frozen=True, eq=False)
class EnvEvents:
    events: Events  # may hold other symbols too, which the env skips. A streamed env has a window of them
    symbol_ids: list[int]
    funding: NDArray[np.void]
    survey: Survey
    prints: Prints | None
    all_names: dict[int, str | None]  # of the skipped symbols too, which formulas may watch
    candle_columns: tuple[str, ...]

    @classmethod
    def of(cls, tape: Tape, symbol_ids: list[int], events: Events, is_universe: bool = False) -> "EnvEvents":
        """A symbol of a universe may have no trades: it has ended, or is yet to list."""
        survey, names = tape._survey, {i: symbol.name for i, symbol in tape.symbols.items()}
        if (trades := sum(survey[i].trades for i in symbol_ids)) < 2:
            raise InputError(f"an env needs at least 2 trades; the tape has {trades}")
        for symbol_id in () if is_universe else symbol_ids:
            if not survey[symbol_id].trades:
                raise InputError(f"the tape of symbol {symbol_id} has no trades")
        return cls(events, symbol_ids, tape.funding, survey, tape.prints, names, tape.candle_columns)

    @property
    def has_book(self) -> bool:
        return self.survey.has(Kind.LEVEL) or self.survey.has(Kind.CLEAR)

    @property
    def end(self) -> int:
        """The row just past the last trade."""
        return max(self.survey[i].end for i in self.symbol_ids)

    @property
    def span_ns(self) -> tuple[int, int]:
        """The times of the first and the last trade."""
        own = [self.survey[i] for i in self.symbol_ids if self.survey[i].trades]
        return min(extent.first_ts_ns for extent in own), max(extent.last_ts_ns for extent in own)

    @property
    def first_prices(self) -> dict[int, int]:
        return {i: self.survey[i].first_price for i in self.symbol_ids}

    @property
    def names(self) -> dict[int, str | None]:
        return {i: self.all_names[i] for i in self.symbol_ids}

    def trade_places(self) -> NDArray[np.intp]:
        return trade_places(self.events, self.symbol_ids)

    def __deepcopy__(self, memo: dict[int, Any]) -> "EnvEvents":
        return self


def trade_places(events: Events, ids: list[int]) -> NDArray[np.intp]:
    is_own = events["symbol_id"] == ids[0] if len(ids) == 1 else np.isin(events["symbol_id"], ids)
    return np.flatnonzero(is_own & (events["kind"] == Kind.TRADE.value))


def prompt_places(events: Events, settings: PolicySettings) -> NDArray[np.intp]:
    """The rows that can prompt a decision."""
    if settings.decide_on == "trades" or settings.candle_ns:
        places = trade_places(events, settings.symbol_ids)
        return places.compress(events["instrument"][places] != IN_CANDLE)
    is_own = np.isin(events["symbol_id"], settings.symbol_ids)
    return np.flatnonzero(is_own & (events["kind"] != Kind.MARK.value) & (events["more"] == 0))


def first_rows_of(events: Events, places: NDArray[np.intp]) -> NDArray[np.intp]:
    """Of the updates that end at these rows. A trade is its own."""
    firsts = np.append(0, np.flatnonzero(events["more"] == 0) + 1)
    return firsts[np.searchsorted(firsts, places, "right") - 1]


def opened(sources: Mapping[int, TapeLike]) -> dict[int, Tape]:
    """By rising id. A source that stands under several is opened once."""
    tapes: dict[int, Tape] = {}
    for source in sources.values():
        if id(source) not in tapes:
            tapes[id(source)] = Tape.open(source)
    if len({tape.candle_ns for tape in tapes.values()}) > 1:
        raise InputError("the tapes must all be of trades, or all of candles of one span")
    return {symbol_id: tapes[id(source)] for symbol_id, source in sorted(sources.items())}


def joined_tape(sources: Mapping[int, TapeLike]) -> Tape:
    """One tape that has each source under its id."""
    tapes = opened(sources)
    first = next(iter(tapes.values()))
    if all(tape is first for tape in tapes.values()) and set(tapes) <= set(first.symbols):
        return first
    parts = [_renumbered(tape, symbol_id) for symbol_id, tape in tapes.items()]
    events = join([rows for rows, _ in parts])
    facts = Source(
        symbols={i: replace(_symbol_in(tape, i), symbol_id=i) for i, tape in tapes.items()},
        symbols_are_complete=True,
        funding=np.concatenate([settlements for _, settlements in parts]),
        prints=first.prints,
        candle_ns=first.candle_ns,
        candle_columns=tuple(dict.fromkeys(name for tape in tapes.values() for name in tape.candle_columns)),
    )
    return Tape._holding(in_tape_order(events) if len(parts) > 1 else events, facts)


def _symbol_in(tape: Tape, symbol_id: int) -> TapeSymbol:
    return tape.symbols.get(symbol_id) or next(iter(tape.symbols.values()), TapeSymbol(symbol_id))


def _renumbered(tape: Tape, symbol_id: int) -> tuple[Events, NDArray[np.void]]:
    """A tape of one symbol serves under any id."""
    if len(tape.symbols) > 1:
        tape = tape.select(symbol_id)
    events, funding = tape.events.copy(), tape.funding.copy()
    events["symbol_id"] = funding["symbol_id"] = symbol_id
    return events, funding
