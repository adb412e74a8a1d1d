"""Keeps the stops of `stop_loss_pct` at the venue. It needs no strategy, which may be paused or failed."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tapewise.service.portfolio.portfolio import Portfolio
from tapewise.service.risk.checks import RiskChecks
from tapewise.service.system.topics import Topic
from tapewise.strategies.engine.stop_loss import (
    MOST_PROTECTIVE_ORDERS,
    NOTHING,
    StopLoss,
    add_order,
    due_ns,
    next_request,
    note_report,
)
from tapewise.strategies.stop_loss import write_stop_loss
from tapewise.venue.compiler.columns import columns_of, load_columns
from tapewise.venue.engine.stops import is_reached
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import REASON_NAMES, SELL, Reason, Report, Request, cancel_request
from tapewise.venue.units import NEVER_NS

_FAILURES_ALLOWED = 1  # a position can close while its stop is on the way


class ProtectiveStops:
    """Its order ids count down, so they never meet a strategy's."""

    def __init__(
        self,
        portfolio: Portfolio,
        risk: RiskChecks,
        is_spot: bool,
        rules_of: Callable[[int], Instrument | None],
        send: Callable[[Request], None],
    ) -> None:
        """`rules_of` gives None for a symbol that trades no more."""
        self.last_order_id = 0
        self.awaits_strategies = False  # one may state a nearer stop than the account's
        self.sent: Topic[Request] = Topic()
        self._portfolio, self._risk, self._is_spot = portfolio, risk, is_spot
        self._rules_of, self._send = rules_of, send
        self._stops: dict[int, StopLoss] = {}
        self._pcts: dict[int, float | None] = {}

    @property
    def is_due(self) -> bool:
        return self._portfolio.valuation.stops_due_ns < NEVER_NS

    def is_kept_for(self, symbol_id: int) -> bool:
        return bool(self._pcts.get(symbol_id))

    def keep_for(self, symbol_ids: Iterable[int], trained_pct: float | None = None) -> None:
        """The limit outranks what a policy was trained with."""
        for symbol_id in symbol_ids:
            if (
                self.awaits_strategies
                and symbol_id in self._stops
                and not self._portfolio.strategy_in(symbol_id)
            ):
                continue  # the stop that an earlier run left stays where it is
            if (pct := self._risk.stop_loss_pct(symbol_id) or trained_pct) or symbol_id in self._stops:
                self._pcts[symbol_id], self._stop_of(symbol_id).is_due = pct, True
        self._note_due()

    def adopt(self, order: Request, is_accepted: bool) -> None:
        """One that an earlier run left."""
        stop = self._stop_of(order.symbol_id)
        if any(stop.orders[index].order_id == order.order_id for index in range(stop.count)):
            return
        if stop.count == len(stop.orders):
            self._send(cancel_request(order.order_id, order.symbol_id))
        else:
            add_order(stop, order)
            stop.orders[stop.count - 1].is_accepted = is_accepted

    def on_report(self, report: Report) -> None:
        """Once the portfolio has it."""
        if self._stops and (stop := self._stops.get(report.symbol_id)):
            failures, price = stop.failures, self._portfolio.positions[report.symbol_id].trade_price
            if (
                report.reason == Reason.VENUE_REFUSED
                and report.price
                and is_reached(report.side, report.price, price)
            ):
                report = report._replace(reason=Reason.WOULD_TRIGGER)  # a stream may give no reason
            note_report(stop, report)
            self._note_due()
            if stop.failures > max(failures, _FAILURES_ALLOWED):
                self._doubt(stop, f"the venue refuses its stop ({REASON_NAMES[report.reason]})")

    def on_corrected(self) -> None:
        """The portfolio has changed with no report."""
        for stop in self._stops.values():
            stop.is_due = True
        self._note_due()

    def follow(self, symbol_id: int, now_ns: int) -> None:
        if (stop := self._stops.get(symbol_id)) and stop.is_due and stop.retry_ns <= now_ns:
            self._keep(stop)

    def follow_all(self, *, retries: bool) -> None:
        for symbol_id in list(self._stops) if self.is_due else ():
            self.follow(symbol_id, NEVER_NS * retries)

    def free_coins_for(self, order: Request) -> None:
        """Once the portfolio counts it as working, and before it goes out."""
        if self._is_spot and order.side == SELL and (stop := self._stops.get(order.symbol_id)):
            self._keep(stop)

    def snapshot(self) -> dict[str, Any]:
        stops = {i: columns_of(stop) for i, stop in self._stops.items()}
        return {"stops": stops, "last_stop_id": self.last_order_id}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.last_order_id = state["last_stop_id"]
        for symbol_id, columns in state["stops"].items():
            load_columns(stop := self._stop_of(symbol_id), columns)
            stop.is_due |= stop.share != (self._pcts.get(symbol_id) or 0.0) / 100
        self._note_due()

    def _keep(self, stop: StopLoss) -> None:
        portfolio, symbol_id = self._portfolio, stop.symbol_id
        stop.is_due, held = False, portfolio.positions[symbol_id]
        if rules := self._rules_of(symbol_id):
            write_stop_loss(stop, self._pcts.get(symbol_id), rules, self._is_spot)
            selling = portfolio.offered(symbol_id) if self._is_spot else 0
            while True:
                request = next_request(stop, held.qty, held.entry_price, selling, self.last_order_id - 1)
                if request.order_id == NOTHING:
                    break
                self.last_order_id, failures = min(self.last_order_id, request.order_id), stop.failures
                self.sent.publish(request)
                self._send(request)
                if stop.failures > failures:  # it was refused before it left
                    break
        if stop.failures <= _FAILURES_ALLOWED:
            self._doubt(stop, None)
        self._note_due()

    def _doubt(self, stop: StopLoss, why: str | None) -> None:
        if self._risk.is_enforced:
            name = (rules := self._rules_of(stop.symbol_id)) and rules.name
            self._risk.doubt(f"stop of {stop.symbol_id}", why and f"{name} may be unprotected: {why}")

    def _stop_of(self, symbol_id: int) -> StopLoss:
        if symbol_id not in self._stops:
            stop = self._stops[symbol_id] = StopLoss.allocate(orders=MOST_PROTECTIVE_ORDERS)
            stop.symbol_id, stop.is_spot, stop.is_due = symbol_id, self._is_spot, True
        return self._stops[symbol_id]

    def _note_due(self) -> None:
        self._portfolio.valuation.stops_due_ns = min(map(due_ns, self._stops.values()), default=NEVER_NS)
