"""A book for synthetic prints: quoted a millisecond before each order, it loses what the order takes."""

from typing import Any

import numpy as np

from tapewise.replay.jit import compiled
from tapewise.replay.source import Ints
from tapewise.venue.events import EVENT, Events, Kind

DEPTH = 8  # levels a side, a tick apart
_PRINTS_PER_LEVEL = 12  # a level's median size, in median prints


class SyntheticBook:
    def __init__(self, rng: np.random.Generator, tick: int, lot: int, median_lots: float) -> None:
        self._rng, self._tick, self._lot, self._median_lots = rng, tick, lot, median_lots
        self._best = np.zeros(2, np.int64)
        self._sizes = np.zeros((2, DEPTH), np.int64)
        self._updates = 0

    def around(self, prints: Events, quotes: Ints) -> Events:
        """The prints with their book updates. `quotes` holds each print's bid and ask."""
        orders = len(np.unique(prints["ts_ns"]))
        lots = _PRINTS_PER_LEVEL * self._median_lots * self._rng.lognormal(0, 0.8, (orders, 2, DEPTH))
        fresh_sizes = np.ceil(lots).astype(np.int64) * self._lot
        out = np.empty(len(prints) + orders * (5 * DEPTH + 1), EVENT)
        events = out[: _weave(prints, quotes, fresh_sizes, self._tick, self._best, self._sizes, out)]
        in_book = events["kind"] != Kind.TRADE.value
        ends_update = events["more"][in_book] == 0
        events["id"][in_book] = self._updates + 1 + np.cumsum(ends_update) - ends_update
        self._updates += int(ends_update.sum())
        return events


@compiled
def _emit(out: Events, rows: int, like: Any, lead_ns: int, kind: int, side: int, price: int, qty: int) -> int:
    out[rows] = like
    row: Any = out[rows]
    row.ts_ns = row.recv_ts_ns = like.ts_ns - lead_ns
    row.kind, row.side, row.price, row.qty, row.more = kind, side, price, qty, 1
    return rows + 1


@compiled
def _weave(prints: Events, quotes: Ints, fresh: Ints, tick: int, best: Ints, sizes: Ints, out: Events) -> int:
    level_kind, lead_ns = Kind.LEVEL.value, 1_000_000
    taken, before = np.zeros(DEPTH, np.int64), np.zeros(DEPTH, np.int64)
    rows = first = 0
    for order in range(len(fresh)):
        head: Any = prints[first]
        hit_side, stop, deepest = 1 - np.int64(head.side), first, 0
        taken[:] = 0
        while stop < len(prints) and prints[stop]["ts_ns"] == head.ts_ns:
            deepest = abs(prints[stop]["price"] - head.price) // tick
            taken[deepest] += prints[stop]["qty"]
            stop += 1

        update_start = rows
        if best[0] == 0:
            rows = _emit(out, rows, head, lead_ns, Kind.CLEAR.value, 0, 0, 0)
        for side in range(2):
            outwards = tick if side else -tick
            shift = (quotes[first, side] - best[side]) // outwards
            before[:] = sizes[side]
            for level in range(DEPTH):
                if before[level] and not 0 <= level - shift < DEPTH:
                    rows = _emit(out, rows, head, lead_ns, level_kind, side, best[side] + level * outwards, 0)
            best[side] = quotes[first, side]
            for level in range(DEPTH):
                shown = before[level + shift] if 0 <= level + shift < DEPTH else 0
                size = shown or fresh[order, side, level]
                if side == hit_side and level < deepest:
                    size = taken[level]  # the order went past this level, so it took all of it
                elif side == hit_side and level == deepest and size <= taken[level]:
                    size = taken[level] + fresh[order, side, level]
                sizes[side, level] = size
                if size != shown:
                    rows = _emit(
                        out, rows, head, lead_ns, level_kind, side, best[side] + level * outwards, size
                    )
        if rows > update_start:
            out[rows - 1]["more"] = 0

        for index in range(first, stop):
            out[rows] = prints[index]
            rows += 1
        for level in range(deepest + 1):
            sizes[hit_side, level] -= taken[level]
            price = head.price + level * (tick if hit_side else -tick)
            rows = _emit(out, rows, head, 0, level_kind, int(hit_side), price, sizes[hit_side, level])
        out[rows - 1]["more"] = 0
        first = stop
    return rows
