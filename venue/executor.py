"""Driving the simulated venue by hand."""

from collections.abc import Iterable
from typing import Any

from tapewise.venue.engine.calls import dispatch_event, pass_time
from tapewise.venue.errors import InputError
from tapewise.venue.messages import (
    REASON_NAMES,
    Event,
    Status,
    cancel_request,
    checked_order_id,
    fill_dict,
    is_cancel,
    order_request,
    snapshot_events,
    stop_request,
    trade_event,
)
from tapewise.venue.simulator import Simulator
from tapewise.venue.units import SCALE, time_ns


class Executor:
    """An event with no `ts_ns` comes as soon as everything sent so far has arrived."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator

    def submit_order(
        self,
        id: int,
        side: str,
        price: float | None,
        quantity: float,
        type: str = "market",
        symbol: int = 1,
        tif: str = "gtc",
        reduce_only: bool = False,
        trigger: str = "last",
    ) -> None:
        """A market order's price is ignored, and a stop's is its trigger. `reports()` tells the outcome."""
        kind, symbol = str(type).lower(), self._listed(symbol)
        if kind in ("stop", "stop_market"):
            request = stop_request(id, symbol, side, price or 0.0, quantity, trigger, reduce_only)
        elif kind in ("market", "limit"):
            if trigger != "last":
                raise InputError(f"trigger is for a stop, and this is a {kind} order")
            limit = (price or 0.0) if kind == "limit" else None
            request = order_request(id, symbol, side, limit, quantity, tif, reduce_only)
        else:
            raise InputError(f"type must be 'market', 'limit' or 'stop', not {type!r}")
        self._simulator.send(request)

    def cancel_order(self, order_id: int) -> None:
        order_id = checked_order_id(order_id)
        self._simulator.send(cancel_request(order_id, self._unfinished().get(order_id, 0)))

    def cancel_all(self, symbol: int | None = None) -> None:
        for order_id, symbol_id in self._unfinished().items():
            if symbol is None or symbol == symbol_id:
                self._simulator.send(cancel_request(order_id, symbol_id))

    def on_trade_qty(
        self, symbol: int, price: float, quantity: float, is_buy: bool, ts_ns: int | None = None
    ) -> None:
        self._dispatch(trade_event(self._listed(symbol), price, quantity, is_buy, self._time(ts_ns)))

    def on_book_snapshot(
        self,
        symbol: int,
        bid_levels: Iterable[tuple[float, float]],
        ask_levels: Iterable[tuple[float, float]],
        ts_ns: int | None = None,
    ) -> None:
        events = snapshot_events(self._listed(symbol), bid_levels, ask_levels, self._time(ts_ns))
        self._simulator.revise(has_book=True)
        for event in events:
            self._dispatch(event)

    def advance(self, ts_ns: int) -> None:
        """Take in what has arrived by then. It changes no later fill."""
        if pass_time(self._simulator.venue, time_ns(ts_ns)):
            self._simulator.collect_reports()

    advance_clock = advance

    def fills_list(self) -> list[dict[str, Any]]:
        """Every fill since the reset. A liquidation's has order id 0."""
        return self._simulator.fills()

    def reports(self) -> list[dict[str, Any]]:
        """The reports since the last call: a fill's keys, with `status`, `reason` and `leaves`."""
        reports, self._simulator.reports = self._simulator.reports, []
        return [
            fill_dict(report)
            | {
                "status": Status(report.status).name.lower(),
                "reason": REASON_NAMES[report.reason],
                "leaves": report.leaves / SCALE,
            }
            for report in reports
        ]

    def _dispatch(self, event: Event) -> None:
        if dispatch_event(self._simulator.venue, event):
            self._simulator.collect_reports()

    def _listed(self, symbol: int) -> int:
        return self._simulator.market(symbol).symbol_id

    def _time(self, ts_ns: int | None) -> int:
        venue = self._simulator.venue
        return max(venue.now_ns + 1, venue.inbound.last_due_ns) if ts_ns is None else ts_ns

    def _unfinished(self) -> dict[int, int]:
        """Symbol by order id, for orders that are working or on their way."""
        venue = self._simulator.venue
        working = (venue.orders[index] for index in range(venue.order_count))
        sent = (venue.requests[index].request for index in range(venue.inbound.first, venue.inbound.end))
        return {order.order_id: order.symbol_id for order in working} | {
            request.order_id: request.symbol_id for request in sent if not is_cancel(request)
        }
