"""Streams of a part of a tape: one symbol, its first rows, or a span of time."""

from collections.abc import Iterator

import numpy as np

from tapewise.replay.arrays import by_symbol, join, where
from tapewise.replay.merge import Stream, merge
from tapewise.replay.source import Reader
from tapewise.venue.events import IN_CANDLE, Events, Kind


def of_symbol(read: Reader, symbol_id: int) -> Iterator[Events]:
    for batch in read():
        if len(rows := where(batch, batch["symbol_id"] == symbol_id)):
            yield rows


def first_rows(read: Reader, rows: int) -> Iterator[Events]:
    for batch in read():
        yield batch[:rows]
        if (rows := rows - len(batch)) <= 0:
            return


def between(read: Reader, start_ns: int, end_ns: int) -> Iterator[Events]:
    """Events from `start_ns` up to but not including `end_ns`, after the book and mark that stood then."""
    standing: dict[int, _BookAndMark] = {}
    for batch in read():
        times = batch["ts_ns"]
        before, after = times < start_ns, times >= end_ns
        stands = (batch["kind"] != Kind.TRADE.value) & (batch["instrument"] != IN_CANDLE)
        for symbol_id, rows in by_symbol(where(batch, before & stands)):
            standing.setdefault(symbol_id, _BookAndMark()).add(rows)
        inside = where(batch, ~before & ~after)
        if len(inside) and standing:
            opening = join([standing[symbol_id].restated(start_ns) for symbol_id in sorted(standing)])
            standing.clear()
            yield from merge([Stream(iter([opening])), Stream(iter([inside]))])
        elif len(inside):
            yield inside
        if after.any():
            return


class _BookAndMark:
    """One symbol's book and mark, as the rows that last set them."""

    def __init__(self) -> None:
        self._levels = self._mark = self._last_book_row = join([])

    def add(self, rows: Events) -> None:
        is_mark = rows["kind"] == Kind.MARK.value
        self._mark = join([self._mark, where(rows, is_mark)])[-1:]
        rows = where(rows, ~is_mark)
        if not len(rows):
            return
        self._last_book_row = rows[-1:]
        clears = np.flatnonzero(rows["kind"] == Kind.CLEAR.value)
        levels = rows[clears[-1] + 1 :] if len(clears) else join([self._levels, rows])
        best_first = np.where(levels["side"] == 0, -levels["price"], levels["price"])
        order = np.lexsort((best_first, levels["side"]))
        is_latest = np.diff(best_first[order], append=0) != 0
        levels = levels.take(order[is_latest])
        self._levels = where(levels, levels["qty"] > 0)

    def restated(self, ts_ns: int) -> Events:
        rows = join([self._last_book_row, self._levels, self._mark])
        rows["ts_ns"] = rows["recv_ts_ns"] = ts_ns
        if len(self._last_book_row):
            snapshot = rows[: 1 + len(self._levels)]
            snapshot["id"], snapshot["more"] = snapshot["id"][0], 1
            snapshot["more"][-1] = 0
            clear = snapshot[:1]
            clear["kind"], clear["price"], clear["qty"], clear["side"] = Kind.CLEAR, 0, 0, 0
        return rows
