"""Avellaneda and Stoikov's market, in which the best quotes are known. One of their steps takes a second."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from tapewise.replay.arrays import in_batches
from tapewise.replay.source import UNITS, Source, TapeSymbol
from tapewise.venue.events import EVENT, Events, Kind
from tapewise.venue.units import MS_NS

# Their 2008 paper's: s = 100, sigma = 2, dt = 0.005, k = 1.5 and A = 140.
PRICE, MOVE, DECAY, CHANCE = 100.0, 2 * math.sqrt(0.005), 1.5, 140 * 0.005
TICK = 0.01

_REACH = 60.0  # the mid bounces back this far from where it began, so that a long tape stays above zero
_STEPS_A_CHUNK = 4_096
_MEAN_SPELL_STEPS = 40
# At signal 1: how far the chances of a move up, and of a taker on that side, lie from their usual values.
_MOVE_LEAN, _FLOW_LEAN = 0.3, 0.3
# A step's rows: a snapshot of one level a side, the mark, and two takers.
_KINDS = Kind.CLEAR, Kind.LEVEL, Kind.LEVEL, Kind.MARK, Kind.TRADE, Kind.TRADE
_OFFSETS_MS = 0, 0, 0, 0, 400, 600
_PERPETUAL = 1


def quoting_market(trades: int, seed: int, signal: float, start_ms: int, note: str) -> Source:
    return Source(
        partial(_read, trades, seed, signal, start_ms),
        symbols={1: TapeSymbol(1, "ASUSDT", TICK, 1.0)},
        symbols_are_complete=True,
        prints="raw",
        notes=(note,),
        trade_count=trades,
    )


def _read(trades: int, seed: int, signal: float, start_ms: int) -> Iterator[Events]:
    rng, count = np.random.default_rng(seed), _STEPS_A_CHUNK
    walk, trend, made, steps = 0.0, 1, 0, 0
    while made < trades:
        # Informed takers know which way the mid is about to drift, in spells.
        trends = trend * np.cumprod(np.where(rng.random(count) < 1 / _MEAN_SPELL_STEPS, -1, 1))
        ups = rng.random(count) < 0.5 + _MOVE_LEAN * signal * trends
        walks = walk + MOVE * np.cumsum(np.append(0, 2 * ups - 1))
        walk, trend = float(walks[-1]), int(trends[-1])
        legs, rests = np.divmod(walks[:-1] + _REACH, 2 * _REACH)
        ways = 1 - 2 * (legs % 2)
        mids = np.rint((PRICE + ways * (rests - _REACH)) / TICK).astype(np.int64)
        takers = rng.permuted(np.tile([1, -1], (count, 1)), axis=1)
        comes = rng.random((count, 2)) < CHANCE + _FLOW_LEAN * signal * (ways * trends)[:, None] * takers
        depths = (
            np.ceil(rng.exponential(1 / DECAY / TICK, (count, 2))).astype(np.int64).clip(1, mids[:, None] - 1)
        )

        rows = np.zeros((count, len(_KINDS)), EVENT)
        rows["ts_ns"] = rows["recv_ts_ns"] = (
            start_ms + 1_000 * (steps + np.arange(count))[:, None] + _OFFSETS_MS
        ) * MS_NS
        rows["kind"], rows["symbol_id"], rows["instrument"] = _KINDS, 1, _PERPETUAL
        ticks = mids[:, None] + np.column_stack([np.tile([-1, 1, 0], (count, 1)), takers * depths])
        rows["price"][:, 1:], rows["qty"][:, [1, 2, 4, 5]] = ticks * round(TICK * UNITS), UNITS
        rows["more"][:, :2], rows["side"][:, 2], rows["side"][:, 4:] = 1, 1, takers < 0
        rows["id"][:, :3], rows["id"][:, 4:] = (
            steps + 1 + np.arange(count)[:, None],
            made + comes.cumsum().reshape(-1, 2),
        )
        events = rows[np.column_stack([np.ones((count, 4), np.bool_), comes])]
        traded = np.flatnonzero(events["kind"] == Kind.TRADE.value)[: trades - made]
        made, steps = made + len(traded), steps + count
        yield from in_batches(events[: traded[-1] + 1] if made == trades else events)
