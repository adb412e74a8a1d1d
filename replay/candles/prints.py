"""A candle as events. docs/candles.md gives the path that they take, and why."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.source import UNITS, Ints
from tapewise.venue.events import CLOSE_LEAD_NS, EVENT, IN_CANDLE, Events, Kind
from tapewise.venue.units import MINUTE_NS

_CLOSE, _PRINTS = 3, 4


def plain_column(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().lower())


def column_key(name: str) -> int:
    return zlib.crc32(plain_column(name).encode()) + 1


def candle_events(
    starts_ns: Ints, span_ns: int, prices: Ints, volumes: Ints, columns: Mapping[str, NDArray[np.float64]]
) -> Events:
    """Of one symbol. A row of `prices` is an open, a high, a low and a close. The volume is the close's."""
    opens, highs, lows, closes = prices.T
    first, second = np.where(closes >= opens, [lows, highs], [highs, lows])
    rows = np.zeros((len(starts_ns), _PRINTS + len(columns) + 1), EVENT)
    # The open comes late enough for any order of the close before to have arrived.
    inside_ns = [min(span_ns // 4, MINUTE_NS), span_ns // 2, 3 * span_ns // 4]
    times = [*inside_ns, *[span_ns - CLOSE_LEAD_NS] * (1 + len(columns)), span_ns]
    rows["ts_ns"] = rows["recv_ts_ns"] = starts_ns[:, None] + times
    rows["price"][:, :_PRINTS], rows["price"][:, -1] = np.column_stack([opens, first, second, closes]), closes
    rows["qty"][:, _CLOSE], rows["instrument"][:, :-1] = volumes, IN_CANDLE

    is_kept = np.ones(rows.shape, np.bool_)
    is_kept[:, 1], is_kept[:, 2] = first != opens, second != closes
    if columns:
        values = np.column_stack(list(columns.values()))
        is_kept[:, _PRINTS:-1] = is_known = np.isfinite(values)
        _pack(rows[:, _PRINTS:-1], list(columns), values, is_known)
    events: Events = rows[is_kept]
    return events


def candles_in(
    events: Events, span_ns: int, columns: Sequence[str]
) -> tuple[Ints, NDArray[np.float64], Events]:
    """Of one symbol's events: the whole candles' starts, a row of values for each, and the events left."""
    ends = np.flatnonzero(events["instrument"] != IN_CANDLE)
    if not len(ends):
        return ends, np.empty(0), events
    whole, firsts = events[: ends[-1] + 1], np.append(0, ends[:-1] + 1)
    is_trade = whole["kind"] == Kind.TRADE.value
    prices, sizes = np.where(is_trade, whole["price"] / UNITS, np.nan), whole["qty"] * is_trade / UNITS
    extremes = (ufunc.reduceat(prices, firsts) for ufunc in (np.fmax, np.fmin))
    values = np.full((len(ends), 5 + len(columns)), np.nan)
    values[:, :5] = np.column_stack([prices[firsts], *extremes, prices[ends], np.add.reduceat(sizes, firsts)])
    for place, name in enumerate(columns, 5):
        rows = np.flatnonzero(~is_trade & (whole["price"] == column_key(name)))
        values[np.searchsorted(ends, rows), place] = (whole["qty"][rows] << 1).view(np.float64)
    return whole["ts_ns"][ends] - span_ns, values, events[len(whole) :]


def _pack(marks: Events, names: list[str], values: NDArray[np.float64], is_known: NDArray[np.bool_]) -> None:
    """The price names the column, and side 1 is a candle's last. The quantity is 63 of the value's bits."""
    marks["kind"], marks["price"] = Kind.MARK, list(map(column_key, names))
    marks["qty"] = np.ascontiguousarray(values).view(np.uint64) >> 1
    marks["side"] = is_known[:, ::-1].cumsum(axis=1)[:, ::-1] == 1


def as_single_trades(read: Callable[[], Iterable[Events]]) -> Iterator[Events]:
    """Each candle's prints, with nothing that marks them as a candle's. Its volume is the close's."""
    for events in read():
        trades = events[(events["kind"] == Kind.TRADE.value) & (events["instrument"] == IN_CANDLE)]
        trades["instrument"], trades["qty"] = (
            0,
            np.maximum(trades["qty"], 1),
        )  # a feed drops a trade of nothing
        if len(trades):
            yield trades
