"""The events that an env steps over. Envs on one tape share its array, unless symbols must be renumbered."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.arrays import join
from tapewise.replay.merge import in_tape_order
from tapewise.replay.source import Prints
from tapewise.replay.tape import Tape, TapeLike
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events, Kind


@dataclass(frozen=True, eq=False)
class EnvEvents:
    events: Events  # may hold other symbols too, which the env skips
    symbol_ids: list[int]
    funding: NDArray[np.void]
    has_book: bool
    end: int  # just past the last trade
    first_prices: dict[int, int]
    names: dict[int, str | None]
    prints: Prints | None
    all_names: dict[int, str | None]  # of the skipped symbols too, which formulas may watch

    def trade_places(self) -> NDArray[np.intp]:
        return np.flatnonzero(_are_trades(self.events, self.symbol_ids))

    def __deepcopy__(self, memo: dict[int, Any]) -> "EnvEvents":
        return self


def open_feed(sources: Mapping[int, TapeLike]) -> EnvEvents:
    opened: dict[int, Tape] = {}
    for source in sources.values():
        if id(source) not in opened:
            opened[id(source)] = Tape.open(source)
    tapes = {symbol_id: opened[id(source)] for symbol_id, source in sorted(sources.items())}
    first = next(iter(tapes.values()))
    if len(opened) == 1 and len(first.events) and set(tapes) <= set(first.symbols):
        events, funding = first.events, first.funding
        others = {i: symbol.name for i, symbol in first.symbols.items()}
    else:
        parts = [_renumbered(tape, symbol_id) for symbol_id, tape in tapes.items()]
        events = join([rows for rows, _ in parts])
        events = in_tape_order(events) if len(parts) > 1 else events
        funding, others = np.concatenate([settlements for _, settlements in parts]), {}

    is_trade = _are_trades(events, list(tapes))
    if np.count_nonzero(is_trade) < 2:
        raise InputError(f"an env needs at least 2 trades; the tape has {np.count_nonzero(is_trade)}")
    first_prices = {}
    for symbol_id in tapes:
        is_own = is_trade & (events["symbol_id"] == symbol_id)
        if not is_own.any():
            raise InputError(f"the tape of symbol {symbol_id} has no trades")
        first_prices[symbol_id] = int(events["price"][is_own.argmax()])
    has_book = bool(((events["kind"] == Kind.LEVEL.value) | (events["kind"] == Kind.CLEAR.value)).any())
    end = len(events) - int(is_trade[::-1].argmax())
    names = {i: (tape.symbols.get(i) or next(iter(tape.symbols.values()))).name for i, tape in tapes.items()}
    return EnvEvents(
        events, list(tapes), funding, has_book, end, first_prices, names, first.prints, others | names
    )


def _are_trades(events: Events, symbol_ids: list[int]) -> NDArray[np.bool_]:
    is_own = (
        events["symbol_id"] == symbol_ids[0]
        if len(symbol_ids) == 1
        else np.isin(events["symbol_id"], symbol_ids)
    )
    are_trades: NDArray[np.bool_] = is_own & (events["kind"] == Kind.TRADE.value)
    return are_trades


def _renumbered(tape: Tape, symbol_id: int) -> tuple[Events, NDArray[np.void]]:
    """A tape of one symbol serves under any id."""
    if len(tape.symbols) > 1:
        tape = tape.select(symbol_id)
    events, funding = tape.events.copy(), tape.funding.copy()
    events["symbol_id"] = funding["symbol_id"] = symbol_id
    return events, funding
