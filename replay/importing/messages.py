"""Gathering a recording's messages, symbol by symbol, into EVENT rows."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.arrays import where
from tapewise.replay.importing.amounts import Floats, in_base_coin, price_units, qty_units
from tapewise.replay.importing.fusion import QUOTE
from tapewise.replay.importing.intake import Intake
from tapewise.replay.importing.sequencing import BookMessage, Sequencer
from tapewise.replay.source import Ints
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT, Events, Kind

_FLUSH_LINES = 10_000
_PRINT = np.dtype(
    [(name, "i8") for name in ("line", "ts_ns", "recv_ts_ns", "id", "side")]
    + [("price", "f8"), ("qty", "f8")]
)


@dataclass
class _Pending:
    name: str | None
    symbol_id: int
    sequencer: Sequencer
    is_aggregated: bool | None = None  # a recording may hold both streams, and the first one seen counts
    trades: list[tuple[Any, ...]] = field(default_factory=list)
    marks: list[tuple[Any, ...]] = field(default_factory=list)
    book: list[BookMessage] = field(default_factory=list)


class MessageLog:
    def __init__(self, name: str, intake: Intake) -> None:
        self.line = self.received_ns = 0
        self.venue: str | None = None
        self._name, self._intake = name, intake
        self._symbols: dict[str | None, _Pending] = {}
        self._latest_ns = self._flushed_line = 0

    def trade(
        self, symbol: str | None, ts_ns: int, price: Any, qty: Any, sold: Any, trade_id: Any, aggregated: bool
    ) -> None:
        if not isinstance(sold, bool) or not 0 <= int(trade_id) < 2**63:
            raise ValueError(sold, trade_id)
        pending = self._of(symbol)
        if pending.is_aggregated is None:
            pending.is_aggregated = aggregated
        if pending.is_aggregated != aggregated:
            self.leave_out(
                f"{'aggregated' if aggregated else 'raw'} print{{s}} repeating the other trade stream"
            )
            return
        self._latest_ns = max(self._latest_ns, ts_ns)
        received_ns = self.received_ns or ts_ns
        pending.trades.append((self.line, ts_ns, received_ns, int(trade_id), sold, float(price), float(qty)))

    def mark(self, symbol: str | None, ts_ns: int, price: Any) -> None:
        self._of(symbol).marks.append((self.line, ts_ns, self.received_ns or ts_ns, 0, 0, float(price), 0))

    def funding(self, symbol: str | None, settles_ns: int, rate: Any) -> None:
        if not math.isfinite(float(rate)):
            raise ValueError(rate)
        self._intake.funding[settles_ns, self._of(symbol).symbol_id] = float(rate)

    def book(self, symbol: str | None, message: BookMessage, *, in_order: bool = False) -> None:
        message.line, message.received_ns = self.line, self.received_ns
        self._latest_ns = max(self._latest_ns, message.ts_ns)
        if not message.ts_ns:
            self._intake.notes.count("gave a neighbour's time to {} book message{s} with none", 1)
            message.ts_ns = self._latest_ns if message.kind == QUOTE else 0
        if symbol is None:  # a snapshot from the REST API does not say what it is of
            if len(self._symbols) > 1:
                raise self.fault("this snapshot names no symbol, and there are several: record one a file")
            symbol = next(iter(self._symbols), None)
        if in_order:
            self._of(symbol).book.append(message)
        else:
            self._of(symbol).sequencer.add(message)

    def leave_out(self, what: str) -> None:
        self._intake.notes.count(f"left out {{}} {what}", 1)

    def fault(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self._name}, line {line or self.line}: {message}")

    def flush_if_full(self) -> None:
        if self.line - self._flushed_line >= _FLUSH_LINES:
            self._flush(is_end=False)

    def close(self) -> None:
        self._flush(is_end=True)
        if self.venue:
            self._intake.exchanges.add(self.venue)
            self._intake.notes.say(f"read as {self.venue.title()} websocket messages, in exchange time")

    def _of(self, symbol: str | None) -> _Pending:
        if symbol not in self._symbols:
            # A snapshot that came before any name is of the first symbol named.
            pending = self._symbols.pop(None, None) or _Pending(None, 0, Sequencer(self._intake.notes))
            if symbol is not None:
                pending.name, pending.symbol_id = symbol, self._intake.symbol_id(symbol)
            self._symbols[symbol] = pending
        return self._symbols[symbol]

    def _flush(self, *, is_end: bool) -> None:
        self._flushed_line = self.line
        for pending in self._symbols.values():
            pending.symbol_id = pending.symbol_id or self._intake.symbol_id(None)
            if pending.trades:
                trades = self._prints(pending, pending.trades)
                self._intake.add_trades(trades, "aggregated" if pending.is_aggregated else "raw")
            if pending.marks:
                self._intake.add_marks(self._prints(pending, pending.marks))
            if messages := [*pending.book, *pending.sequencer.ready(is_end=is_end)]:
                self._intake.book.add(self._book_rows(pending, messages))
            pending.trades, pending.marks, pending.book = [], [], []

    def _prints(self, pending: _Pending, prints: list[tuple[Any, ...]]) -> Events:
        given = np.array(prints, _PRINT)
        rows = self._rows(pending, given["price"], given["qty"], given["line"])
        for name in ("ts_ns", "recv_ts_ns", "id", "side"):
            rows[name] = given[name]
        return rows

    def _book_rows(self, pending: _Pending, messages: list[BookMessage]) -> Events:
        facts = [
            (m.kind, m.update_id, m.ts_ns, m.received_ns, m.bids, len(m.levels) // 2, m.line)
            for m in messages
        ]
        kind, update_id, ts_ns, received_ns, bids, depth, line = np.array(facts, np.int64).T
        if not (ts_ns := np.where(ts_ns, ts_ns, received_ns)).all():
            raise self.fault(
                "this book message has no time, nor has any before it", int(line[ts_ns.argmin()])
            )
        starts, is_snapshot = np.cumsum(depth) - depth, kind == Kind.CLEAR.value
        levels: Floats = np.frombuffer(b"".join(message.levels for message in messages)).reshape(-1, 2)
        levels = np.insert(levels, starts[is_snapshot], 0, axis=0)  # a row for each CLEAR
        owner = np.repeat(np.arange(len(messages)), depth + is_snapshot)
        level = np.arange(len(owner)) - np.searchsorted(owner, owner) - is_snapshot[owner]
        rows = self._rows(pending, levels[:, 0], levels[:, 1], line[owner])
        rows["ts_ns"], rows["id"] = ts_ns[owner], update_id[owner]
        rows["recv_ts_ns"] = np.where(received_ns, received_ns, ts_ns)[owner]
        rows["kind"] = np.where(level < 0, Kind.CLEAR, np.where(kind[owner] == QUOTE, QUOTE, Kind.LEVEL))
        rows["side"] = level >= bids[owner]
        rows["qty"][rows["price"] == 0] = 0
        keep = (rows["price"] > 0) | (rows["kind"] != Kind.LEVEL.value)
        rows, owner = where(rows, keep), owner[keep]
        rows["more"][:-1] = owner[1:] == owner[:-1]
        return rows

    def _rows(self, pending: _Pending, prices: Floats, sizes: Floats, lines: Ints) -> Events:
        def refuse(bad: NDArray[np.bool_], why: str) -> None:
            if bad.any():
                raise self.fault(f"a price or size {why}", int(lines[bad.argmax()]))

        refuse(~np.isfinite(prices + sizes), "is not a finite number")
        rows = np.zeros(len(prices), EVENT)
        rows["symbol_id"], rows["price"] = pending.symbol_id, price_units(prices, self._intake, refuse)
        coins = in_base_coin(sizes, prices, pending.name, self.venue, self._intake)
        rows["qty"] = qty_units(coins, self._intake, refuse)
        return rows
