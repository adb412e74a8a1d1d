"""Bars as a tape: each asset prints its open at the bar's time, and its close a nanosecond later."""

import numpy as np

from tapewise.replay.arrays import join
from tapewise.replay.bars.bars import Bars, Floats
from tapewise.replay.merge import in_tape_order
from tapewise.replay.source import Source, TapeSymbol
from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT, Events, Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.units import MAX_AMOUNT, MAX_TIME_NS, SCALE, SECOND_NS

CLOSE_DELAY_NS = 1


def tape_of(bars: Bars, symbol_ids: list[int] | None = None, with_opens: bool = True) -> Tape:
    """It ends with a mark, which lets the orders of the last bar arrive."""
    check_replayable(bars)
    symbol_ids = symbol_ids or bars.symbol_ids
    closes = _prints(bars, bars.close, symbol_ids, CLOSE_DELAY_NS)
    opens = _prints(bars, bars.open, symbol_ids, 0) if with_opens else closes[:0]
    mark = closes[-1:].copy()
    mark["kind"], mark["qty"] = Kind.MARK.value, 0
    mark["ts_ns"] = mark["recv_ts_ns"] = mark["ts_ns"] + SECOND_NS
    symbols = {i: TapeSymbol(i, name, 1 / SCALE, 1.0) for i, name in zip(symbol_ids, bars.names, strict=True)}
    facts = Source(symbols=symbols, symbols_are_complete=True, notes=bars.notes)
    return Tape._holding(in_tape_order(join([opens, closes, mark])), facts)


def instruments_of_bars(bars: Bars) -> list[Instrument]:
    return [Instrument(i, 1 / SCALE, 1.0, name=name) for i, name in enumerate(bars.names, 1)]


def check_replayable(bars: Bars) -> None:
    if bars.ts_ns[0] < 0 or bars.ts_ns[-1] >= MAX_TIME_NS:
        raise InputError("the venue's clock runs from 1970 to 2115: choose those bars with --start and --end")
    if np.fmax.reduce([bars.open, bars.close], axis=None) > MAX_AMOUNT:
        raise InputError(f"the venue takes no price above {MAX_AMOUNT:g}")


def _prints(bars: Bars, prices: Floats, symbol_ids: list[int], delay_ns: int) -> Events:
    rows, assets = np.nonzero(~np.isnan(prices))
    prints = np.zeros(len(rows), EVENT)
    prints["ts_ns"] = prints["recv_ts_ns"] = bars.ts_ns[rows] + delay_ns
    prints["symbol_id"] = np.take(symbol_ids, assets)
    prints["price"] = np.maximum(np.rint(prices[rows, assets] * SCALE), 1)
    half = np.nan_to_num(bars.volume[rows, assets] / 2).clip(0, MAX_AMOUNT)
    prints["qty"] = np.rint(half * SCALE)
    return prints
