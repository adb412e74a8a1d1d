"""What the console draws: a symbol's recent prices with our fills and orders, and the equity curve."""

from collections import deque
from itertools import islice
from typing import Any

import numpy as np

from tapewise.service.engine.engine import Engine
from tapewise.service.monitoring.history import History
from tapewise.venue.messages import SIDE_NAMES, TYPE_NAMES, Report, is_fill
from tapewise.venue.units import SCALE, SECOND_NS

_PRICES_KEPT, _FILLS_KEPT, _ORDERS_DRAWN = 1_800, 200, 20


class Charts:
    """Prices are taken once a second of event time, and at most at each tick. None outlasts the process."""

    def __init__(self, engine: Engine, history: History) -> None:
        self._portfolio, self._history = engine.portfolio, history
        self._prices: deque[tuple[int, dict[int, int]]] = deque(maxlen=_PRICES_KEPT)
        self._fills: dict[int, deque[Report]] = {}
        self._curve: tuple[int, dict[str, Any]] = -1, {}  # with the time of its last sample
        engine.bus.ticks.subscribe(self._take_prices)
        engine.bus.reports.subscribe(self._add_report)

    def of_symbol(self, symbol_id: int) -> dict[str, Any]:
        points = [(ts_ns, own[symbol_id]) for ts_ns, own in self._prices if own.get(symbol_id)]
        fills = self._fills.get(symbol_id, deque())
        if len(fills) == _FILLS_KEPT:  # so that no stretch is drawn whose fills have been forgotten
            forgotten = sum(ts_ns < fills[0].ts_ns for ts_ns, _ in points)
            points = points[max(min(forgotten, len(points) - 2), 0) :]
        first_ns, last_ns = (points[0][0], points[-1][0]) if points else (0, -1)
        working = (o for o in self._portfolio.working.values() if o.symbol_id == symbol_id and o.price)
        return {
            "prices": {
                "time_s": [round(ts_ns / SECOND_NS, 3) for ts_ns, _ in points],
                "price": [price / SCALE for _, price in points],
            },
            "fills": [
                {"time_s": fill.ts_ns / SECOND_NS, "side": SIDE_NAMES[fill.side], "price": fill.price / SCALE}
                for fill in fills
                if first_ns <= fill.ts_ns <= last_ns
            ],
            "orders": [
                {"side": SIDE_NAMES[order.side], "type": TYPE_NAMES[order.type], "price": order.price / SCALE}
                for order in islice(working, _ORDERS_DRAWN)
            ],
        }

    def curve(self, has_twin: bool) -> dict[str, Any]:
        samples = self._history.samples
        if self._curve[0] != (last_ns := samples[-1].ts_ns if samples else 0):
            rows = np.array([(s.ts_ns / SECOND_NS, s.equity, s.transfers, s.twin_gap) for s in samples])
            times, equity, transfers, gap = rows.reshape(-1, 4).T
            peak = np.maximum.accumulate(equity - transfers) + transfers
            drawdown = np.divide(peak - equity, peak, out=np.zeros_like(peak), where=peak > 0)
            self._curve = (
                last_ns,
                {
                    "time_s": times.round(3).tolist(),
                    "equity": equity.round(4).tolist(),
                    "twin": (equity - gap).round(4).tolist() if has_twin else None,
                    "drawdown": drawdown.round(7).tolist(),
                },
            )
        return self._curve[1]

    def _take_prices(self) -> None:
        now_ns = self._portfolio.valuation.event_ns
        if now_ns >= (self._prices[-1][0] if self._prices else 0) + SECOND_NS:
            self._prices.append((now_ns, {i: held.price for i, held in self._portfolio.positions.items()}))

    def _add_report(self, report: Report) -> None:
        if report.qty and is_fill(report):
            if report.symbol_id not in self._fills:
                self._fills[report.symbol_id] = deque(maxlen=_FILLS_KEPT)
            self._fills[report.symbol_id].append(report)
