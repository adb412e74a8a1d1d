"""Where a feed's checked rows gather until they are taken, with its counts, gaps and funding."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import structlog

from tapewise.service.system.clock import steady_ns
from tapewise.service.system.topics import Topic
from tapewise.venue.events import EVENT, Events, Kind
from tapewise.venue.units import MAX_AMOUNT, MAX_TIME_NS, MS_NS, SCALE, SECOND_NS

Row: TypeAlias = tuple[int, int, int, int, int, int, int, int, int, int]  # the fields of EVENT
_MAX_GAPS = 100
_MAX_QTY = round(MAX_AMOUNT * SCALE)
_ANNOUNCED_EARLY_NS = 60 * SECOND_NS  # a venue may name the next funding time just before the last is due
_MAX_TIME_MS = MAX_TIME_NS // MS_NS
_TRADE, _LEVEL, _CLEAR, _MARK = (kind.value for kind in Kind)
_log = structlog.get_logger()


class Print(NamedTuple):
    """A bad print has a price of 0. It keeps its place, as its id may be part of a sequence."""

    trade_id: int
    ts_ns: int
    price: int
    qty: int
    side: int


class Gap(NamedTuple):
    symbol: str
    after_ns: int
    before_ns: int
    trades: int | None  # how many are missing, where ids tell


def checked_print(trade_id: int, time_ms: Any, price: Any, qty: Any, is_sell: bool) -> Print:
    try:
        price, qty, time_ms = float(price), float(qty), int(time_ms)
        if 1 / SCALE <= price <= MAX_AMOUNT and 0 < qty < math.inf and 0 < time_ms < _MAX_TIME_MS:
            return Print(trade_id, time_ms * MS_NS, round(price * SCALE), round(qty * SCALE), is_sell)
    except (TypeError, ValueError, OverflowError):
        pass
    return Print(trade_id, 0, 0, 0, 0)


class FeedIntake:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.gaps: deque[Gap] = deque(maxlen=_MAX_GAPS)
        self.settled: list[tuple[int, int, float]] = []
        self.rows: list[Row] = []
        self.has_rows = asyncio.Event()
        self.funding_announced: Topic[int, int, float] = Topic()  # the symbol, the time and the rate
        self.funding_moved: Topic[int, int] = Topic()  # the symbol, and the time that no longer holds

    def take(self) -> Events:
        events = np.array(self.rows, EVENT)
        self.rows.clear()
        self.has_rows.clear()
        return events


class Channel:
    """Adds one symbol's rows to the intake."""

    def __init__(self, intake: FeedIntake, symbol_id: int, market: dict[str, Any]) -> None:
        self.symbol_id, self.symbol, self.market_id = symbol_id, market["symbol"], market["id"]
        self.contract_size = float(market.get("contractSize") or 1)
        self.counts = intake.counts
        self.heard_at: dict[str, float] = {}  # by stream, on the monotonic clock
        self._intake = intake
        self._instrument = 1 if market.get("swap") else 2 if market.get("future") else 0
        self._book_ns = 0  # 0 while there is no book
        self._upcoming: tuple[int, float] = (0, 0.0)
        self._settled_ns = 0

    def hear(self, stream: str) -> None:
        self.heard_at[stream] = time.monotonic()

    def add_trade(self, trade: Print) -> None:
        trade_id, ts_ns, price, qty, side = trade
        if not price:
            self._count("bad_prints", "prints with no price or size, or from off the market, are dropped")
            return
        if qty > _MAX_QTY:
            qty = self._capped()
        self.counts["trades"] += 1
        self.heard_at["trades"] = time.monotonic()
        intake, symbol_id = self._intake, self.symbol_id
        intake.rows.append(
            (ts_ns, steady_ns(), price, qty, trade_id, symbol_id, _TRADE, side, 0, self._instrument)
        )
        intake.has_rows.set()

    def trade_rows(self, trades: Iterable[Print]) -> Events:
        """Good prints as rows that stay out of the intake and its counts."""
        now_ns, symbol_id, instrument = steady_ns(), self.symbol_id, self._instrument
        rows = [
            (ts_ns, now_ns, price, min(qty, _MAX_QTY), trade_id, symbol_id, _TRADE, side, 0, instrument)
            for trade_id, ts_ns, price, qty, side in trades
        ]
        return np.array(rows, EVENT)

    def add_book(
        self,
        time_ms: Any,
        version: int,
        bids: Iterable[Sequence[Any]],
        asks: Iterable[Sequence[Any]],
        *,
        is_snapshot: bool = False,
    ) -> None:
        """Raises a ValueError, and adds nothing, if any level is bad."""
        changes = [(0, 0, _CLEAR, 0)] if is_snapshot else []
        for side, levels in enumerate((bids, asks)):
            for level in levels:
                price, qty = float(level[0]), float(level[1]) * self.contract_size
                if not (1 / SCALE <= price <= MAX_AMOUNT and 0 <= qty < math.inf):
                    raise ValueError("a book level is out of range")
                size = round(qty * SCALE) if qty <= MAX_AMOUNT else self._capped()
                changes.append((round(price * SCALE), size, _LEVEL, side))
        if len(changes) > is_snapshot or (is_snapshot and self._book_ns):
            self._book_ns = _checked_ns(time_ms)
            self.counts["book_updates"] += 1
            self._add(self._book_ns, version, changes)

    def lose_book(self) -> None:
        """A book that is no longer kept up must not be traded on."""
        if self._book_ns:
            self._add(self._book_ns, 0, [(0, 0, _CLEAR, 0)])
            self._book_ns = 0

    def add_mark(self, time_ms: Any, price: Any) -> None:
        if 1 / SCALE <= float(price) <= MAX_AMOUNT:
            self._add(_checked_ns(time_ms), 0, [(round(float(price) * SCALE), 0, _MARK, 0)])
            self.counts["marks"] += 1

    def expect_funding(self, time_ms: Any, rate: Any, said_ms: Any) -> None:
        """Once another time is announced, the last has settled if it was due, and else has been moved."""
        (due_ns, due_rate), upcoming = self._upcoming, (_checked_ns(time_ms), float(rate))
        said_ns = _checked_ns(said_ms)
        is_old_news = upcoming[0] < due_ns and upcoming[0] <= max(said_ns, self._settled_ns)
        if upcoming == self._upcoming or is_old_news or not abs(upcoming[1]) <= 1:
            return
        if 0 < due_ns < upcoming[0] and due_ns <= said_ns + _ANNOUNCED_EARLY_NS:
            self._intake.settled.append((due_ns, self.symbol_id, due_rate))
            self._settled_ns = due_ns
        elif due_ns not in (0, upcoming[0]):
            self._intake.funding_moved.publish(self.symbol_id, due_ns)
        self._upcoming = upcoming
        self._intake.funding_announced.publish(self.symbol_id, *upcoming)

    def report_gap(self, after_ns: int, before_ns: int, trades: int | None) -> None:
        self._intake.gaps.append(Gap(self.symbol, after_ns, before_ns, trades))
        self.counts["gaps"] += 1
        self.counts["trades_missed"] += trades or 0
        _log.warning("trades are missing", **self._intake.gaps[-1]._asdict())

    def _capped(self) -> int:
        self._count(
            "capped_sizes", f"sizes above {MAX_AMOUNT:g} coins, the most that is held, are cut to that"
        )
        return _MAX_QTY

    def _count(self, name: str, warning: str) -> None:
        if not self.counts[name]:
            _log.warning(warning, first_in=self.symbol)
        self.counts[name] += 1

    def _add(self, ts_ns: int, version: int, changes: list[tuple[int, int, int, int]]) -> None:
        now_ns, last, symbol_id = steady_ns(), len(changes) - 1, self.symbol_id
        self._intake.rows += [
            (ts_ns, now_ns, price, qty, version, symbol_id, kind, side, place < last, self._instrument)
            for place, (price, qty, kind, side) in enumerate(changes)
        ]
        self._intake.has_rows.set()


def _checked_ns(time_ms: Any) -> int:
    if not 0 < int(time_ms) < _MAX_TIME_MS:
        raise ValueError("a time is out of range")
    return int(time_ms) * MS_NS
