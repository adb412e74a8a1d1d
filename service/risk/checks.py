"""Lets an order through, cuts it down to what closes the position, or refuses it."""

import math
from collections import deque
from collections.abc import Callable, Iterable

import structlog

from tapewise.service.portfolio.portfolio import Exposure
from tapewise.service.risk.limits import RiskLimits
from tapewise.service.risk.status import RiskState, RiskStatus
from tapewise.service.risk.troubles import Troubles
from tapewise.service.system.clock import VenueClock
from tapewise.venue.engine.position import notional
from tapewise.venue.events import Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Event, Reason, Report, Request, Status, cancel_request, is_final
from tapewise.venue.units import DAY_NS, SECOND_NS

MINUTE_NS = 60 * SECOND_NS
LONG_AGO_NS = -1  # as a time of receipt, it marks events that are history: they are stale whatever the limit
_PRICED = Kind.TRADE.value, Kind.MARK.value
_LIQUIDATION, _RUNNING = Status.LIQUIDATION.value, RiskState.RUNNING.value
_BPS = 10_000
# A calm is a symbol, its lowest and highest price, and the day's end. Equity moves one way with a price,
# so while nothing else changes, a price between two that passed the loss limits passes too.
_NO_CALM = -1, 0, 0, 0
_log = structlog.get_logger()


class RiskChecks:
    def __init__(
        self,
        limits: RiskLimits,
        wallet: float,
        standing: RiskStatus | None = None,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self.limits, self.exposure, self.standing = limits, Exposure(wallet), standing or RiskStatus()
        self.clock: Callable[[], int] | None = None  # None on a tape, where the events tell the time
        self.venue_clock = VenueClock()  # with a clock, it tells the day
        self.event_ns = 0
        self.received_ns = 0  # when the events now being shown came in from a feed; 0 means just now
        self.doubts: dict[str, str] = {}  # by subject. While there is one, no order may add risk
        self.troubles = Troubles()
        self.sent_ns: deque[int] = deque(maxlen=limits.max_orders_per_minute or 0)
        self._on_change = on_change
        self._max_positions: dict[int, float] = {}
        self._max_age_ns = (limits.max_data_age_seconds or math.inf) * SECOND_NS
        self.withdrawn: set[int] = set()
        self._calm = _NO_CALM

    def list_instruments(self, instruments: Iterable[Instrument]) -> None:
        self._max_positions = {i.symbol_id: self.limits._position_units(i) for i in instruments}

    def admit(self, request: Request) -> Request | Reason:
        """What is returned counts as working until its final report."""
        if self.standing.state == RiskState.HALTED:
            return Reason.HALTED
        if restraint := self._restraint(request.symbol_id):
            closable = -self.exposure.reach(request.symbol_id, request.side)
            if closable <= 0:
                return restraint
            # The flag makes the venue hold to this too, in case our position is wrong.
            request = request._replace(qty=min(request.qty, closable), reduce_only=True)
        if reason := self._limit_passed(request):
            return reason
        self.exposure.working[request.order_id] = request
        self.sent_ns.append(self._now())
        return request

    def on_event(self, event: Event) -> None:
        now_ns, symbol_id, kind, _, price, _, _ = event
        stake = self.exposure.stakes[symbol_id]
        if now_ns > self.event_ns:
            self.event_ns = now_ns
        if self.clock:
            now_ns = self.clock()
            stake.seen_ns = self.received_ns or now_ns
        else:
            stake.seen_ns = now_ns = self.event_ns
        if kind in _PRICED:
            stake.price = price
            self.exposure.changed.add(symbol_id)
            calm_id, lowest, highest, until_ns = self._calm
            if not (lowest <= price <= highest and symbol_id == calm_id and now_ns < until_ns):
                self._weigh_price(symbol_id, price, now_ns)

    def on_report(self, report: Report) -> None:
        self.exposure.add_report(report)
        self._calm = _NO_CALM
        if self.withdrawn and (is_final(report) or report.status == Status.CANCEL_REJECTED):
            self.withdrawn.discard(report.order_id)
        if report.status == _LIQUIDATION and self.standing.state != RiskState.HALTED:
            self.halt("the venue liquidated the account")
        elif report.qty:
            self._weigh(self._now())

    def withdrawals(self) -> list[Request]:
        """Cancels for the working orders that may no longer stand. Each is given once."""
        state, working = self.standing.state, self.exposure.working
        if state == _RUNNING and not self.troubles:
            for order in working.values():
                if self._is_stale(order.symbol_id):
                    break
            else:
                return []
        unwanted = list(working.values())
        if state != RiskState.HALTED:
            symbol_ids = dict.fromkeys(order.symbol_id for order in unwanted)
            is_restrained = state == RiskState.REDUCE_ONLY or bool(self.troubles)
            restrained = (i for i in symbol_ids if is_restrained or self._is_stale(i))
            unwanted = [order for i in restrained for order in self.exposure.adding_risk(i)]
        fresh = [order for order in unwanted if order.order_id not in self.withdrawn]
        self.withdrawn.update(order.order_id for order in fresh)
        return [cancel_request(order.order_id, order.symbol_id) for order in fresh]

    def halt(self, why: str) -> None:
        self.standing.halt(why)
        self._changed()

    def resume(self) -> None:
        if self.standing.state != RiskState.RUNNING:
            self.standing.lift()
            self._calm = _NO_CALM
            self._changed()

    def doubt(self, subject: str, why: str | None) -> None:
        """None ends the doubt."""
        if why is None:
            if self.doubts.pop(subject, None) and not self.doubts:
                _log.info("in step with the venue: orders may add risk again")
        elif self.doubts.get(subject) != why:
            self.doubts[subject] = why
            _log.warning("in doubt: no order may add risk", why=why)

    def _restraint(self, symbol_id: int) -> Reason:
        if self.standing.state == RiskState.REDUCE_ONLY:
            return Reason.ONLY_REDUCING
        if self.doubts:
            return Reason.IN_DOUBT
        is_history = self.clock and self.received_ns == LONG_AGO_NS
        if is_history or self._is_stale(symbol_id):
            return Reason.STALE_DATA
        return Reason.IN_DOUBT if self.troubles else Reason.NONE

    def _limit_passed(self, order: Request) -> Reason:
        limits, exposure, price = self.limits, self.exposure, self.exposure.stakes[order.symbol_id].price
        if not price and (limits.max_order_notional or limits.max_notional or limits.max_price_distance_bps):
            return Reason.STALE_DATA
        if notional(max(price, order.price), order.qty) > (limits.max_order_notional or math.inf):
            return Reason.MAX_ORDER_NOTIONAL
        most_bps = limits.max_price_distance_bps
        if most_bps and order.price and abs(order.price - price) * _BPS > most_bps * price:
            return Reason.MAX_PRICE_DISTANCE
        if len(self.sent_ns) == limits.max_orders_per_minute and self._now() - self.sent_ns[0] < MINUTE_NS:
            return Reason.MAX_ORDERS_PER_MINUTE
        reach = exposure.reach(order.symbol_id, order.side) + order.qty
        if reach > self._max_positions[order.symbol_id]:
            return Reason.MAX_POSITION
        if reach > 0 and limits.max_notional and exposure.worst_notional(order) > limits.max_notional:
            return Reason.MAX_NOTIONAL
        return Reason.NONE

    def _is_stale(self, symbol_id: int) -> bool:
        return self._now() - self.exposure.stakes[symbol_id].seen_ns > self._max_age_ns

    def _weigh_price(self, symbol_id: int, price: int, now_ns: int) -> None:
        standing, (calm_id, lowest, highest, until_ns) = self.standing, self._calm
        peak = standing.peak_equity
        self._weigh(now_ns)
        if self.clock:  # a real account also changes with no report
            return
        if symbol_id == calm_id and now_ns < until_ns and peak == standing.peak_equity:
            self._calm = symbol_id, min(lowest, price), max(highest, price), until_ns
        else:
            self._calm = symbol_id, price, price, (standing.day + 1) * DAY_NS

    def _weigh(self, now_ns: int) -> None:
        equity = self.exposure.equity()
        if equity is not None and self.standing.weigh(
            equity, now_ns + self.venue_clock.offset_ns, self.limits
        ):
            self._changed()

    def _now(self) -> int:
        return self.clock() if self.clock else self.event_ns

    def _changed(self) -> None:
        self._on_change()
        self.announce()

    def announce(self) -> None:
        standing = self.standing
        if standing.state == RiskState.RUNNING:
            _log.info("trading resumes")
        else:
            event = "trading is halted" if standing.state == RiskState.HALTED else "orders may only reduce"
            _log.error(event, why=standing.why.replace("\n", "; "), restriction=standing.number)
