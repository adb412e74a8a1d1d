"""Lets an order through, cuts it down to what closes the position, or refuses it."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import structlog

from tapewise.service.portfolio.portfolio import Portfolio
from tapewise.service.risk.limits import RiskLimits, position_limit
from tapewise.service.risk.quiet_band import QuietBand
from tapewise.service.risk.status import RiskState, RiskStatus
from tapewise.service.risk.troubles import Troubles
from tapewise.service.system.clock import LONG_AGO_NS, VenueClock, steady_ns
from tapewise.service.system.topics import Topic
from tapewise.venue.engine.position import notional
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import (
    OrderType,
    Reason,
    Report,
    Request,
    Status,
    cancel_request,
    is_final,
    is_stop_loss,
)
from tapewise.venue.units import DAY_NS, MINUTE_NS, NEVER_NS, SECOND_NS

_LIQUIDATION, _CANCEL_REJECTED = Status.LIQUIDATION.value, Status.CANCEL_REJECTED.value
_FILL = Status.FILL.value
_RUNNING, _HALTED = RiskState.RUNNING.value, RiskState.HALTED.value
_BPS = 10_000
_log = structlog.get_logger()


class RiskChecks:
    """With no `venue_clock`, as on a tape, the events tell the time."""

    is_enforced = True

    def __init__(
        self, limits: RiskLimits, portfolio: Portfolio, venue_clock: VenueClock | None = None
    ) -> None:
        self.limits, self.status, self.band = limits, RiskStatus(), QuietBand.allocate()
        self.doubts: dict[str, str] = {}  # by subject. While there is one, no order may add risk
        self.troubles = Troubles()
        self.status_changed: Topic[()] = Topic()
        self.venue_clock = venue_clock
        self.clock: Callable[[], int] | None = steady_ns if venue_clock else None
        self._portfolio = portfolio
        self._sent_ns: deque[int] = deque(maxlen=limits.max_orders_per_minute or 0)
        self._max_positions: dict[int, float] = {}
        self._max_age_ns = int(min((limits.max_data_age_seconds or math.inf) * SECOND_NS, NEVER_NS))
        self.withdrawn: set[int] = set()
        self._overfull: set[int] = set()  # symbols whose working orders could now pass `max_position`
        self._restored_number: int | None = None
        # The strategies' own. So that an event costs no more with many, only those that need it get a look.
        self._nested_by_symbol: dict[int, RiskChecks] = {}
        self._may_withdraw: dict[RiskChecks, None] = {}  # in a fixed order, unlike a set
        self._unsettled: set[RiskChecks] = set()
        self._quiet_until_ns: dict[RiskChecks, int] = {}
        self.log = _log

    @property
    def restriction(self) -> int | None:
        return self.status.number if self.status.why else None

    @property
    def reason(self) -> str | None:
        """Why no order may add risk just now."""
        return (
            "; ".join((*self.status.why.splitlines(), *self.troubles.values(), *self.doubts.values())) or None
        )

    @property
    def may_withdraw(self) -> bool:
        return bool(self._is_restricted or self._overfull or self.limits.max_data_age_seconds)

    def nest(self, own: "RiskChecks", symbol_ids: Iterable[int]) -> None:
        """A strategy's own checks. Its orders must pass both."""
        own.band, own.clock, own.venue_clock = self.band, self.clock, self.venue_clock
        own.withdrawn = self.withdrawn
        self._may_withdraw[own] = None
        self._unsettled.add(own)
        for topic in (own.status_changed, own.troubles.begun):
            topic.subscribe(lambda: self._may_withdraw.setdefault(own))
        self._nested_by_symbol |= dict.fromkeys(symbol_ids, own)

    def stop_loss_pct(self, symbol_id: int) -> float | None:
        """The nearer, if both the account and the symbol's strategy state one."""
        stated = (each.limits.stop_loss_pct for each in (self, self._nested_by_symbol.get(symbol_id, self)))
        return min(filter(None, stated), default=None)

    def list_instruments(self, instruments: Iterable[Instrument]) -> None:
        self._max_positions = {i.symbol_id: position_limit(self.limits, i) for i in instruments}

    def admit(self, request: Request) -> Request | Reason:
        if self.status.state == _HALTED:
            return Reason.HALTED
        if own := self._nested_by_symbol.get(request.symbol_id):
            if isinstance(verdict := own.admit(request), Reason):
                return verdict
            request = verdict
        if is_stop_loss(request):
            return self._counted(request, self._now())
        now_ns, position = self._now(), self._portfolio.positions[request.symbol_id]
        fresh_until_ns = position.seen_ns + self._max_age_ns
        if restraint := self._restraint(is_stale=now_ns > fresh_until_ns):
            closable = -self._portfolio.worst_case_position(request.symbol_id, request.side)
            if closable <= 0:
                return restraint
            # The flag makes the venue hold to this too, in case our position is wrong.
            request = request._replace(qty=min(request.qty, closable), reduce_only=True)
        if reason := self._limit_passed(request, position.price, now_ns):
            return reason
        self._sent_ns.append(now_ns)
        if restraint or fresh_until_ns < self.band.until_ns:  # it may have to be withdrawn by then
            self.band.until_ns = 0 if restraint else fresh_until_ns
        return request

    def spare(self, order_id: int) -> None:
        """No halt withdraws this order."""
        self.withdrawn.add(order_id)

    def begin_batch(self, made_ns: int) -> None:
        """`made_ns` is when a feed's events were made; 0 means just now."""
        self.band.until_ns = 0
        if self.clock:
            self._portfolio.valuation.made_ns = made_ns or self.clock()

    def check_losses(self, symbol_id: int) -> None:
        """After that symbol's price or position has changed."""
        equity = self._equity()
        if equity is not None and self.status.weigh(
            equity, self._now() + (self.venue_clock.offset_ns if self.venue_clock else 0), self.limits
        ):
            self._changed()
        if own := self._nested_by_symbol.get(symbol_id):
            own.check_losses(symbol_id)
            self._unsettled.add(own)

    def rest(self) -> None:
        """Just after the checks of a price: how far equity and time can move before they are due again."""
        # A real clock runs without events, and a real account changes without reports.
        if not self.clock and (until_ns := self.settle_quiet_range()):
            self._portfolio.valuation.has_left_range = False
            for own in self._unsettled.union(self._may_withdraw) if self._nested_by_symbol else ():
                self._quiet_until_ns[own] = own.settle_quiet_range()
            self._unsettled = {own for own in self._unsettled if not self._quiet_until_ns[own]}
            self.band.until_ns = min(until_ns, min(self._quiet_until_ns.values(), default=until_ns))

    def settle_quiet_range(self) -> int:
        """Tell the compiled loop how far equity can move. Return until when that holds, or 0."""
        equity, working, positions = self._equity(), self._working(), self._portfolio.positions
        if equity is None or (working and self._is_restricted):
            return 0
        self._set_quiet_range(equity, *self.status.quiet_range(self.limits))
        fresh_until_ns = (positions[order.symbol_id].seen_ns + self._max_age_ns for order in working)
        return min([(self.status.day + 1) * DAY_NS, *fresh_until_ns])

    def on_report(self, report: Report) -> None:
        """Once the portfolio has it."""
        if self.withdrawn and (is_final(report) or report.status == _CANCEL_REJECTED):
            self.withdrawn.discard(report.order_id)
            self.band.until_ns = 0
        if report.status == _LIQUIDATION and self.status.state != _HALTED:
            self.halt("the venue liquidated the account")
        elif report.qty:
            self.check_losses(report.symbol_id)
            if report.status == _FILL:
                self.note_if_overfull(report)
        if (report.qty or report.paid) and (own := self._nested_by_symbol.get(report.symbol_id)):
            self._unsettled.add(own)  # its quiet range is for its wallet as it was
            self.band.until_ns = 0

    def note_if_overfull(self, fill: Report) -> None:
        """An order that was to turn the position round goes too far once a stop has closed it."""
        most = self._max_positions.get(fill.symbol_id, math.inf)
        if self._portfolio.working and self._portfolio.worst_case_position(fill.symbol_id, fill.side) > most:
            self._overfull.add(fill.symbol_id)
            self.band.until_ns = 0
        if own := self._nested_by_symbol.get(fill.symbol_id):
            own.note_if_overfull(fill)
            self._may_withdraw.setdefault(own)

    def withdrawals(self) -> list[Request]:
        """Cancels for the working orders that may no longer stand. Each is given once."""
        cancels: list[Request] = []
        for own in list(self._may_withdraw):
            cancels += own.withdrawals()
            if not own.may_withdraw:
                del self._may_withdraw[own]
                self._unsettled.add(own)
        if not self.may_withdraw:
            return cancels
        overfull, is_restricted = self._overfull, self._is_restricted
        working, self._overfull = self._working(), set()
        if not (is_restricted or overfull or any(self._is_stale(order.symbol_id) for order in working)):
            return cancels
        unwanted = [order for order in working if not is_stop_loss(order)]
        if self.status.state != _HALTED:
            symbol_ids = dict.fromkeys(order.symbol_id for order in unwanted)
            restrained = (i for i in symbol_ids if is_restricted or i in overfull or self._is_stale(i))
            unwanted = [order for i in restrained for order in self._portfolio.adding_risk(i)]
        fresh = [order for order in unwanted if order.order_id not in self.withdrawn]
        self.withdrawn.update(order.order_id for order in fresh)
        return cancels + [cancel_request(order.order_id, order.symbol_id) for order in fresh]

    def halt(self, why: str) -> None:
        self.status.halt(why)
        self._changed()

    def resume(self) -> None:
        if self.status.state != _RUNNING:
            self.status.lift()
            self._changed()

    def settle_restriction(self, accept: int | None) -> None:
        """Lift the one that the run was stopped under, if that is the number. A newer one is yet unseen."""
        number, self._restored_number = self._restored_number, None
        if number is None or self.restriction is None:
            return
        if self.restriction == accept == number:
            self.resume()
        else:
            _log.warning(f"to lift this, check the account and start again with --accept {self.restriction}")

    def doubt(self, subject: str, why: str | None) -> None:
        """None ends the doubt."""
        if why is None:
            if self.doubts.pop(subject, None) and not self.doubts:
                _log.info("in sync with the venue: orders may add risk again")
        elif self.doubts.get(subject) != why:
            self.doubts[subject] = why
            _log.warning("in doubt: no order may add risk", why=why)

    def announce(self) -> None:
        if self.status.state == _RUNNING:
            self.log.info("trading resumes")
        else:
            event = "trading is halted" if self.status.state == _HALTED else "orders may only reduce"
            self.log.error(event, why=self.status.why.replace("\n", "; "), restriction=self.status.number)

    def go_on_from(self, status: RiskStatus, sent_ns: Iterable[int]) -> None:
        """An earlier process's status, and when it sent its last orders. Its clock may have been ahead."""
        self.status, self._restored_number = status, status.number
        self._sent_ns.clear()
        self._sent_ns.extend(min(ns, self.clock()) if self.clock else ns for ns in sent_ns)

    def snapshot(self) -> dict[str, Any] | None:
        return {
            "standing": vars(self.status),
            "event_ns": self._portfolio.valuation.event_ns,
            "sent_ns": list(self._sent_ns),
            "withdrawn": sorted(self.withdrawn),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.go_on_from(
            RiskStatus(*(state["standing"][name] for name in vars(self.status))), state["sent_ns"]
        )
        self._portfolio.valuation.event_ns = state["event_ns"]
        self.withdrawn.clear()  # in place, since nested checks share it
        self.withdrawn.update(state["withdrawn"])

    @property
    def _is_restricted(self) -> bool:
        return self.status.state != _RUNNING or bool(self.troubles)

    def _equity(self) -> float | None:
        return self._portfolio.equity()

    def _working(self) -> Collection[Request]:
        return self._portfolio.working.values()

    def _worst_case_notional(self, order: Request) -> float:
        return self._portfolio.worst_case_notional(order)

    def _set_quiet_range(self, equity: float, lowest: float, highest: float) -> None:
        self.band.lowest_equity, self.band.highest_equity = lowest, highest

    def _restraint(self, is_stale: bool) -> Reason:
        if self.status.state != _RUNNING:
            return Reason.ONLY_REDUCING
        if self.doubts:
            return Reason.IN_DOUBT
        if is_stale or self._portfolio.valuation.made_ns == LONG_AGO_NS:
            return Reason.STALE_DATA
        return Reason.IN_DOUBT if self.troubles else Reason.NONE

    def _limit_passed(self, order: Request, price: int, now_ns: int) -> Reason:
        limits, portfolio = self.limits, self._portfolio
        if not price and (limits.max_order_notional or limits.max_notional or limits.max_price_distance_bps):
            return Reason.STALE_DATA
        if notional(max(price, order.price), order.qty) > (limits.max_order_notional or math.inf):
            return Reason.MAX_ORDER_NOTIONAL
        most_bps = limits.max_price_distance_bps
        if most_bps and order.type == OrderType.LIMIT and abs(order.price - price) * _BPS > most_bps * price:
            return Reason.MAX_PRICE_DISTANCE
        if self._is_too_soon(now_ns):
            return Reason.MAX_ORDERS_PER_MINUTE
        position = portfolio.worst_case_position(order.symbol_id, order.side) + order.qty
        if position > self._max_positions[order.symbol_id]:
            return Reason.MAX_POSITION
        if position > 0 and limits.max_notional and self._worst_case_notional(order) > limits.max_notional:
            return Reason.MAX_NOTIONAL
        return Reason.NONE

    def _counted(self, stop_loss: Request, now_ns: int) -> Request | Reason:
        if self._is_too_soon(now_ns):
            return Reason.MAX_ORDERS_PER_MINUTE
        self._sent_ns.append(now_ns)
        return stop_loss

    def _is_too_soon(self, now_ns: int) -> bool:
        return (
            len(self._sent_ns) == self.limits.max_orders_per_minute and now_ns - self._sent_ns[0] < MINUTE_NS
        )

    def _is_stale(self, symbol_id: int) -> bool:
        return self._now() - self._portfolio.positions[symbol_id].seen_ns > self._max_age_ns

    def _now(self) -> int:
        return self.clock() if self.clock else self._portfolio.valuation.event_ns

    def _changed(self) -> None:
        self.band.until_ns = 0
        self.status_changed.publish()
        self.announce()


class NoRiskChecks(RiskChecks):
    """For a paper run that states no limits: as in the env, nothing stands between a policy and the venue.

    Troubles are only told of.
    """

    is_enforced = False

    def __init__(self, portfolio: Portfolio) -> None:
        super().__init__(RiskLimits(), portfolio)
        self.band.lowest_equity, self.band.highest_equity, self.band.until_ns = -math.inf, math.inf, NEVER_NS

    @property
    def reason(self) -> None:
        return None

    def admit(self, request: Request) -> Request:
        return request

    def spare(self, order_id: int) -> None: ...

    def begin_batch(self, made_ns: int) -> None: ...

    def on_report(self, report: Report) -> None: ...

    def snapshot(self) -> None:
        return None

    def restore(self, state: Mapping[str, Any]) -> None: ...
