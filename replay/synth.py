"""Seeded synthetic tapes, for tests and demos. They prove nothing about profit on a real market."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.arrays import in_batches
from tapewise.replay.merge import Stream, merge
from tapewise.replay.source import UNITS, Source, TapeSymbol
from tapewise.replay.synth_book import DEPTH, SyntheticBook
from tapewise.replay.synth_quoting import quoting_market
from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT, Events
from tapewise.venue.units import whole_number


class _Market(NamedTuple):
    name: str
    price: float
    tick_size: float
    lot_size: float


_MARKETS = (
    _Market("BTCUSDT", 60_000.0, 0.1, 0.001),
    _Market("ETHUSDT", 3_000.0, 0.01, 0.001),
    _Market("SOLUSDT", 150.0, 0.001, 0.01),
    _Market("BNBUSDT", 600.0, 0.01, 0.01),
    _Market("XRPUSDT", 2.0, 0.0001, 0.1),
    _Market("DOGEUSDT", 0.2, 0.00001, 1.0),
    _Market("ADAUSDT", 0.8, 0.0001, 1.0),
    _Market("LINKUSDT", 20.0, 0.001, 0.01),
)
_MAX_TRADES = 1_000_000_000
_START_MS = 1_767_254_370_000  # 2026-01-01 07:59:30 UTC, half a minute before a funding time
# Each seed starts a week before the last, so that a test tape does not overlap a training tape.
_WEEK_MS, _WEEKS = 7 * 86_400_000, 300
_PERPETUAL = 1

# A taker's order makes two prints on average, which share its millisecond.
_ORDERS_PER_CHUNK = 8_192
_MEAN_GAP_MS = 380
_MEDIAN_PRINT_NOTIONAL = 1_500
_REQUOTE_CHANCE = 0.35
_VOLATILITY_PER_ORDER = 0.4e-4
_ACTIVITY_MEMORY = np.exp(-np.arange(400) / 100)  # how many orders a busy spell lasts
_ACTIVITY_MEMORY /= np.linalg.norm(_ACTIVITY_MEMORY)

# At signal 1, the price drifts and the takers lean one way, then the other, for about 20 seconds each.
_MEAN_TREND_MS = 20_000
_DRIFT_PER_MS = 3e-7
_FLOW_LEAN = 0.35


def synthesize(
    *,
    trades: int,
    seed: int,
    signal: float = 0.0,
    symbols: int = 1,
    book: bool = False,
    market: str = "crypto",
) -> Tape:
    """`trades` prints in all. `signal` runs from 0 (nothing to learn) to 1 (an edge well above costs).

    The events are made as they are read, so a tape of any length takes little memory.
    """
    symbols = whole_number(symbols, "symbols", 1, len(_MARKETS))
    seed = whole_number(seed, "seed", 0, 2**64 - 1)
    if not symbols <= trades <= _MAX_TRADES:
        raise InputError(f"trades must be from {symbols} to {_MAX_TRADES:,}, not {trades}")
    if not 0 <= signal <= 1:
        raise InputError(f"signal must be from 0 to 1, not {signal}")
    note = f"synthetic, with seed {seed} and signal {signal:g}: it proves nothing about real profit"
    if (kind := str(market).strip().lower().replace("_", "-")) == "avellaneda-stoikov":
        if symbols > 1:
            raise InputError("Avellaneda and Stoikov's market has one symbol")
        if book:
            raise InputError("--book is for the crypto market: Avellaneda and Stoikov's makes its own quotes")
        return Tape(quoting_market(int(trades), seed, signal, _start_ms(seed), note))
    if kind != "crypto":
        raise InputError(f"the market must be crypto or avellaneda-stoikov, not {market!r}")
    listed = enumerate(_MARKETS[:symbols], 1)
    source = Source(
        partial(_read, int(trades), seed, signal, symbols, book),
        symbols={i: TapeSymbol(i, own.name, own.tick_size, own.lot_size) for i, own in listed},
        symbols_are_complete=True,
        prints="raw",
        notes=(note,),
        trade_count=int(trades),
    )
    return Tape(source)


def _start_ms(seed: int) -> int:
    return _START_MS - seed % _WEEKS * _WEEK_MS


def _read(trades: int, seed: int, signal: float, symbols: int, book: bool) -> Iterator[Events]:
    shares = [len(range(index, trades, symbols)) for index in range(symbols)]
    streams = [_symbol_events(i, share, seed, signal, book) for i, share in enumerate(shares, 1)]
    return merge([Stream(stream) for stream in streams])


def _symbol_events(symbol_id: int, trades: int, seed: int, signal: float, book: bool) -> Iterator[Events]:
    market = _MARKETS[symbol_id - 1]
    flow_rng, trend_rng, book_rng = np.random.default_rng([seed, symbol_id]).spawn(3)
    start_ms = _start_ms(seed)
    flow = _OrderFlow(market, flow_rng, _Trend(trend_rng, start_ms), signal, start_ms)
    depth = SyntheticBook(book_rng, flow.tick, flow.lot, flow.median_lots)
    made = 0
    while made < trades:
        prints, quotes = flow.next_chunk()
        prints = prints[: trades - made]
        prints["id"] = np.arange(made, made + len(prints)) + 1
        prints["symbol_id"], prints["instrument"] = symbol_id, _PERPETUAL
        made += len(prints)
        yield from in_batches(depth.around(prints, quotes) if book else prints)


class _Trend:
    """A zigzag through time with slope +1 or -1. It turns on alternate sides of zero, so nets to zero."""

    def __init__(self, rng: np.random.Generator, start_ms: int) -> None:
        self._rng = rng
        self._turn_ms, self._height = [float(start_ms)], [0.0]
        self._direction = int(rng.choice([-1, 1]))

    def at(self, times_ms: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The height and the slope. Times only move forward from call to call."""
        del self._turn_ms[:-2], self._height[:-2]
        while self._turn_ms[-1] <= times_ms[-1]:
            height = self._direction * self._rng.gamma(2, _MEAN_TREND_MS / 4)
            self._turn_ms.append(self._turn_ms[-1] + abs(height - self._height[-1]))
            self._height.append(height)
            self._direction *= -1
        leg = np.searchsorted(self._turn_ms, times_ms, side="right") - 1
        return np.interp(times_ms, self._turn_ms, self._height), np.sign(np.diff(self._height))[leg]


class _OrderFlow:
    def __init__(
        self, market: _Market, rng: np.random.Generator, trend: _Trend, signal: float, start_ms: int
    ) -> None:
        self._rng, self._trend, self._signal = rng, trend, signal
        self.tick, self.lot = round(market.tick_size * UNITS), round(market.lot_size * UNITS)
        self.median_lots = _MEDIAN_PRINT_NOTIONAL / market.price / market.lot_size
        self._start_ticks = market.price / market.tick_size
        self._shocks = rng.standard_normal(len(_ACTIVITY_MEMORY) - 1)
        self._now_ms, self._log_return = start_ms, 0.0

    def next_chunk(self) -> tuple[Events, NDArray[np.int64]]:
        """The prints of the next orders, and the best bid and ask that each print's order met."""
        rng, count = self._rng, _ORDERS_PER_CHUNK
        self._shocks = np.append(self._shocks[1 - len(_ACTIVITY_MEMORY) :], rng.standard_normal(count))
        activity = np.exp(0.45 * np.convolve(self._shocks, _ACTIVITY_MEMORY, "valid"))
        gaps_ms = 2 + (rng.gamma(0.5, 2 * _MEAN_GAP_MS, count) / activity).astype(np.int64)
        times_ms = self._now_ms + np.cumsum(gaps_ms)
        self._now_ms = int(times_ms[-1])
        height, slope = self._trend.at(times_ms)
        sells = rng.random(count) >= 0.5 + _FLOW_LEAN * self._signal * slope
        quotes = self._quotes(activity, sells, height)

        order = np.repeat(np.arange(count), rng.geometric(0.5, count))
        steps = np.cumsum(rng.random(len(order)) < 0.25)
        levels_deep = np.minimum(steps - steps[np.searchsorted(order, order)], DEPTH - 2)
        bid, ask = quotes[order].T
        prints = np.zeros(len(order), EVENT)
        prints["ts_ns"] = prints["recv_ts_ns"] = times_ms[order] * 1_000_000
        prints["side"] = sells[order]
        prints["price"] = np.where(sells[order], bid - levels_deep * self.tick, ask + levels_deep * self.tick)
        prints["qty"] = (
            np.ceil(self.median_lots * rng.lognormal(0, 1.3, len(order))).astype(np.int64) * self.lot
        )
        return prints, quotes[order]

    def _quotes(
        self, activity: NDArray[np.float64], sells: NDArray[np.bool_], trend_height: NDArray[np.float64]
    ) -> NDArray[np.int64]:
        rng, count = self._rng, len(sells)
        requotes = rng.random(count) < _REQUOTE_CHANCE
        requotes[0] = True
        # A move leans toward the order that it comes with, and says nothing about the next one.
        shocks = np.where(sells, -0.5, 0.5) + rng.laplace(0, 0.6, count)
        moves = requotes * shocks * activity * _VOLATILITY_PER_ORDER / _REQUOTE_CHANCE**0.5
        walk = self._log_return + np.cumsum(moves)
        self._log_return = float(walk[-1])
        fair_ticks = self._start_ticks * np.exp(walk + self._signal * _DRIFT_PER_MS * trend_height)
        spread = 1 + rng.poisson(0.15 * activity)
        bid = np.maximum(np.rint(fair_ticks - spread / 2).astype(np.int64), DEPTH + 1)
        latest = np.maximum.accumulate(np.where(requotes, np.arange(count), 0))
        quotes: NDArray[np.int64] = np.stack([bid, bid + spread], axis=1)[latest] * self.tick
        return quotes
