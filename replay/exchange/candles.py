"""One symbol's candles. They outlast its prints, as one row for each minute that had a trade."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.exchange.wire import DAY_MS
from tapewise.replay.source import UNITS
from tapewise.venue.units import MS_NS

MINUTE_MS = 60_000
MAX_MINUTES = 1 << 20  # two years
_MAX_WAITING = 4_096
_MONDAY_MS = 4 * DAY_MS  # weeks start then, and a width of up to a day does not notice
# A day of a cheap coin overflows int64 units, so a volume is whole coins and the units beyond them.
_MINUTE = np.dtype(
    [(name, "<i8") for name in ("start_ms", "open", "high", "low", "close", "trades")]
    + [("volume", "<i8", 2), ("bought", "<i8", 2), ("turnover", "<f8"), ("bought_turnover", "<f8")]
)


class Candle(NamedTuple):
    start_ms: int
    open: int
    high: int
    low: int
    close: int
    volume: int = 0
    turnover: float = 0.0
    trades: int = 0
    bought: int = 0  # by takers
    bought_turnover: float = 0.0

    @property
    def change(self) -> float:
        """As a share of the open."""
        return self.close / self.open - 1 if self.open else 0.0


class Candles:
    def __init__(self) -> None:
        self._minutes, self._count = np.zeros(0, _MINUTE), 0
        self._waiting: list[tuple[int, int, int, int]] = []  # summed up in bulk, which is far cheaper

    def add(self, ts_ns: int, price: int, qty: int, side: int) -> None:
        self._waiting.append((ts_ns, price, qty, side))
        if len(self._waiting) == _MAX_WAITING:
            self._flush()

    def add_many(self, trades: NDArray[np.int64]) -> None:
        """Rows of what `add` takes."""
        ts_ns, price, qty, side = trades[trades[:, 1] > 0].T
        if not len(price):
            return
        rows, is_buy = np.zeros(len(price), _MINUTE), side == 0
        rows["start_ms"], rows["trades"] = ts_ns // MS_NS, 1
        rows["open"] = rows["high"] = rows["low"] = rows["close"] = price
        rows["volume"], rows["turnover"] = np.column_stack(np.divmod(qty, UNITS)), price / UNITS * qty / UNITS
        rows["bought"], rows["bought_turnover"] = rows["volume"] * is_buy[:, None], rows["turnover"] * is_buy
        finished = max(self._count - 1, 0)
        rows = _merged(np.concatenate([self._minutes[finished : self._count], rows]), MINUTE_MS)
        if finished + len(rows) > len(self._minutes):
            kept = self._minutes[max(finished - MAX_MINUTES, 0) : finished]
            spare = np.zeros(len(rows) + len(kept) // 4, _MINUTE)
            self._minutes, finished = np.concatenate([kept, spare]), len(kept)
        self._count = finished + len(rows)
        self._minutes[finished : self._count] = rows

    def starts(self, width_ms: int, first_ms: int, last_ms: int) -> range:
        """Of the candles that open in that time, both ends included. None is older than the first trade."""
        self._flush()
        if not self._count:
            return range(0)
        oldest_ms = period_start(int(self._minutes["start_ms"][0]), width_ms)
        return range(max(period_start(first_ms + width_ms - 1, width_ms), oldest_ms), last_ms + 1, width_ms)

    def at(self, starts: range) -> list[Candle]:
        """For a part of what `starts` gave. A period without a trade is flat at the last price."""
        if not starts:
            return []
        minutes = self._minutes[: self._count]
        first, last = np.searchsorted(minutes["start_ms"], [starts[0], starts[-1] + starts.step])
        traded = {
            candle.start_ms: candle for candle in map(_candle, _merged(minutes[first:last], starts.step))
        }
        candles, close = [], int(minutes["close"][first - 1])
        for start_ms in starts:
            candles.append(traded.get(start_ms) or Candle(start_ms, close, close, close, close))
            close = candles[-1].close
        return candles

    def _flush(self) -> None:
        if self._waiting:
            self.add_many(np.array(self._waiting, np.int64))
            self._waiting.clear()


def period_start(time_ms: int, width_ms: int) -> int:
    return time_ms - (time_ms - _MONDAY_MS) % width_ms


def _merged(rows: NDArray[np.void], width_ms: int) -> NDArray[np.void]:
    if not len(rows):
        return rows
    starts = rows["start_ms"] - (rows["start_ms"] - _MONDAY_MS) % width_ms
    firsts = np.flatnonzero(np.append(True, starts[1:] != starts[:-1]))
    merged = rows[firsts]
    merged["start_ms"], merged["close"] = starts[firsts], rows["close"][np.append(firsts[1:], len(rows)) - 1]
    merged["high"] = np.maximum.reduceat(rows["high"], firsts)
    merged["low"] = np.minimum.reduceat(rows["low"], firsts)
    for name in ("trades", "volume", "bought", "turnover", "bought_turnover"):
        merged[name] = np.add.reduceat(rows[name], firsts)
    return merged


def _candle(row: np.void) -> Candle:
    start_ms, open_, high, low, close, trades, _, _, turnover, bought_turnover = row.item()
    volume, bought = (int(row[name][0]) * UNITS + int(row[name][1]) for name in ("volume", "bought"))
    return Candle(start_ms, open_, high, low, close, volume, turnover, trades, bought, bought_turnover)
