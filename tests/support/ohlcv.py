"""Candles to test on."""

import numpy as np
import polars as pl

import tapewise as tw

from support.markets import SECOND

MINUTE = 60 * SECOND
START = 1_767_225_600 * SECOND
OHLCV = "open", "high", "low", "close", "volume"


def frame_of(rows, symbol="AAAUSDT", first=0, span=MINUTE, **columns):
    """A row is an open, a high, a low and a close; or one price for all."""
    prices = np.array([row if isinstance(row, tuple) else (row,) * 4 for row in rows], float)
    times = (START + (first + np.arange(len(rows))) * span) // 10**6
    named = dict(zip(OHLCV, prices.T, strict=False))
    return pl.DataFrame({"timestamp": times, "symbol": symbol, **named, "volume": 1e6 + 0.001, **columns})


def tape_of(*frames, **options):
    return tw.import_files(pl.concat(frames, how="diagonal"), tick_size=0.01, lot_size=0.001, **options)


def coin(number, count, seed, signal=0.0, first=0, span=5 * MINUTE):
    """Moves of 0.3% a candle. With a signal, each tends to go on the way of the one before."""
    rng = np.random.default_rng([seed, number])
    moves = 0.003 * rng.standard_normal(count)
    for index in range(1, count if signal else 0):
        moves[index] += signal * moves[index - 1]
    closes = rng.uniform(20, 200) * np.exp(moves.cumsum())
    opens, wicks = np.append(closes[0], closes[:-1]), np.exp(0.001 * np.abs(rng.standard_normal((2, count))))
    highs, lows = np.maximum(opens, closes) * wicks[0], np.minimum(opens, closes) / wicks[1]
    values = np.round([opens, highs, lows, closes, rng.uniform(1e3, 1e4, count)], 3)
    times = (START + (first + np.arange(count)) * span) // 10**6
    return pl.DataFrame(
        {"timestamp": times, "symbol": f"C{number:02}USDT", **dict(zip(OHLCV, values, strict=True))}
    )


def universe(numbers, count, seed, signal=0.0, first=0):
    return tw.import_files(pl.concat(coin(number, count, seed, signal, first) for number in numbers))


def candles_from(trades):
    price, time = pl.col("price"), pl.col("time").dt.truncate("1m")
    bars = trades.to_frame().group_by(time, "symbol", maintain_order=True)
    ends = {"open": price.first(), "high": price.max(), "low": price.min(), "close": price.last()}
    return tw.Tape.open(bars.agg(**ends, volume=pl.col("quantity").sum()))
