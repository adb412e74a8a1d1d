"""Fusing snapshots, depth changes and quotes, in time order, into one book that is never crossed."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tapewise.replay.arrays import by_symbol, join
from tapewise.replay.importing.notes import Notes
from tapewise.replay.jit import compiled, inlined, read_only
from tapewise.replay.merge import in_tape_order
from tapewise.replay.source import Ints
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT, Events, Kind

QUOTE = 4  # a kind of row that ends here. Two in a row give the best bid and the best ask
MAX_LEVELS = 250_000

# A side's levels run from worst to best, as (rank, size). A rank is a bid's price, or minus an ask's.
_RANK, _SIZE = 0, 1
# Slots of a book's state. The first two are the numbers of bids and of asks.
_HAS_DEPTH, _QUOTE_NS, _QUOTE_ID, _UNCROSSED, _BAD_QUOTES, _STALE_QUOTES = range(2, 8)


def fuse(batches: Iterator[Events], notes: Notes) -> Iterator[Events]:
    books: dict[int, _Book] = {}
    for batch in batches:
        yield in_tape_order(join([books.setdefault(i, _Book()).apply(rows) for i, rows in by_symbol(batch)]))
    totals = sum((book.state for book in books.values()), np.zeros(8, np.int64)).tolist()
    notes.count(
        "removed {} book level{s} that a newer price on the other side had crossed", totals[_UNCROSSED]
    )
    notes.count("left out {} quote{s} whose bid was not below the ask", totals[_BAD_QUOTES], caution=True)
    notes.count("left out {} quote{s} that came after a newer one of the same time", totals[_STALE_QUOTES])


class _Book:
    def __init__(self) -> None:
        self.state = np.zeros(8, np.int64)
        self._levels: Ints = np.empty((2, 0, 2), np.int64)

    def apply(self, rows: Events) -> Events:
        deepest = int(self.state[:2].max())
        levels = np.empty((2, deepest + len(rows), 2), np.int64)
        levels[:, :deepest] = self._levels[:, :deepest]
        out = np.empty(2 * deepest + 3 * len(rows), EVENT)  # each level can be set once and removed once
        written = _apply(read_only(rows), levels, self.state, out)
        if written < 0:
            raise InputError(f"a book has over {MAX_LEVELS:,} levels on one side, which is the limit")
        self._levels = levels[:, : self.state[:2].max()].copy()
        return out[:written]


@inlined
def _emit(out: Events, at: int, like: Any, kind: int, side: int, price: int, qty: int) -> int:
    out[at] = like
    row: Any = out[at]
    row.kind, row.side, row.price, row.qty, row.more = kind, side, price, qty, 1
    return at + 1


@inlined
def _rank(row: Any) -> int:
    return int(-row.price if row.side else row.price)


@inlined
def _place(levels: Ints, state: Ints, side: int, rank: int) -> int:
    low, high = 0, state[side]
    while low < high:
        middle = (low + high) >> 1
        if levels[side, middle, _RANK] < rank:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _size(levels: Ints, state: Ints, row: Any) -> int:
    place = _place(levels, state, row.side, _rank(row))
    is_there = place < state[row.side] and levels[row.side, place, _RANK] == _rank(row)
    return int(levels[row.side, place, _SIZE]) if is_there else 0


@inlined
def _set(levels: Ints, state: Ints, row: Any) -> None:
    side, rank = row.side, _rank(row)
    place, depth = _place(levels, state, side, rank), state[side]
    is_there = place < depth and levels[side, place, _RANK] == rank
    if is_there and not row.qty:
        for at in range(place, depth - 1):
            for field in range(2):
                levels[side, at, field] = levels[side, at + 1, field]
        state[side] -= 1
    elif row.qty:
        if not is_there:
            for at in range(depth, place, -1):
                for field in range(2):
                    levels[side, at, field] = levels[side, at - 1, field]
            state[side] += 1
        levels[side, place, _RANK], levels[side, place, _SIZE] = rank, row.qty


@inlined
def _remove_from(levels: Ints, state: Ints, side: int, rank: int, like: Any, out: Events, at: int) -> int:
    """Removes the levels of this rank or better."""
    while state[side] and levels[side, state[side] - 1, _RANK] >= rank:
        state[side] -= 1
        at = _emit(out, at, like, Kind.LEVEL.value, side, abs(levels[side, state[side], _RANK]), 0)
    return at


@inlined
def _apply_quote(rows: Events, first: int, levels: Ints, state: Ints, out: Events, at: int) -> int:
    bid: Any = rows[first + rows[first]["side"]]  # a file that was turned round has the ask first
    ask: Any = rows[first + 1 - rows[first]["side"]]
    if bid.qty and ask.qty and bid.price >= ask.price:
        state[_BAD_QUOTES] += 1
        return at
    if bid.ts_ns == state[_QUOTE_NS] and 0 < bid.id < state[_QUOTE_ID]:
        state[_STALE_QUOTES] += 1
        return at
    state[_QUOTE_NS], state[_QUOTE_ID] = bid.ts_ns, bid.id
    if not state[_HAS_DEPTH]:  # nothing would ever update a level that the quotes have moved away from
        state[0] = state[1] = 0
        at = _emit(out, at, bid, Kind.CLEAR.value, 0, 0, 0)
    for side in range(2):
        row = ask if side else bid
        if row.qty:
            at = _remove_from(levels, state, side, _rank(row) + 1, row, out, at)
            at = _remove_from(levels, state, 1 - side, -_rank(row), row, out, at)
            if _size(levels, state, row) != row.qty:
                _set(levels, state, row)
                at = _emit(out, at, row, Kind.LEVEL.value, side, row.price, row.qty)
    return at


@inlined
def _apply_depth(rows: Events, first: int, stop: int, levels: Ints, state: Ints, out: Events, at: int) -> int:
    state[_HAS_DEPTH] = 1
    for index in range(first, stop):
        row: Any = rows[index]
        if row.kind == Kind.CLEAR.value:
            state[0] = state[1] = 0
        elif state[row.side] < MAX_LEVELS:
            _set(levels, state, row)
        else:
            return -1
        at = _emit(out, at, row, row.kind, row.side, row.price, row.qty)
    given = at
    if state[0] and state[1] and levels[0, state[0] - 1, _RANK] + levels[1, state[1] - 1, _RANK] >= 0:
        for index in range(stop - 1, first - 1, -1):
            row = rows[index]
            if row.qty and _size(levels, state, row):
                at = _remove_from(levels, state, int(row.side == 0), -_rank(row), row, out, at)
    state[_UNCROSSED] += at - given
    return at


@compiled
def _apply(rows: Events, levels: Ints, state: Ints, out: Events) -> int:
    """The number of rows written, or -1 if the book is too deep."""
    first = at = 0
    while first < len(rows) and at >= 0:
        before, stop = at, first + 1
        if rows[first]["kind"] == QUOTE:
            stop += 1
            at = _apply_quote(rows, first, levels, state, out, at)
        else:
            while stop < len(rows) and rows[stop - 1]["more"]:
                stop += 1
            at = _apply_depth(rows, first, stop, levels, state, out, at)
        if at > before:
            out[at - 1]["more"] = 0
        first = stop
    return at
