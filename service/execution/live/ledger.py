"""Turns a venue's news, however late, repeated or out of order, into journal rows and into reports."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from tapewise.service.adapters.base.rest import units
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.lifecycle import TRANSITIONS, State, Step
from tapewise.service.persistence.records import (
    Account,
    Execution,
    ExecutionKind,
    OrderRecord,
    OrderStatusReport,
    PositionRecord,
    check_news,
)
from tapewise.service.persistence.schema import Row
from tapewise.service.persistence.totals import Totals
from tapewise.service.portfolio.attribution import Attribution, StrategyTotals, chain_fill
from tapewise.service.portfolio.valuation import add_fill
from tapewise.service.risk.status import RiskStatus
from tapewise.service.system.clock import steady_ns
from tapewise.service.system.topics import Topic
from tapewise.venue.engine.position import notional
from tapewise.venue.messages import BUY, SIDE_NAMES, OrderType, Reason, Report, Status, Tif
from tapewise.venue.units import SCALE

PROTECTIVE_MARK = "s"  # in a client id, before the number. The rest of one is hexadecimal
# For a fee in a currency that has no price. It is the highest base rate of the tested perpetuals.
_ASSUMED_FEE_RATE = 0.00055
_NO_PROFIT = ExecutionKind.TRANSFER, ExecutionKind.UNEXPLAINED
_STATUS_OF = {
    State.OPEN: Status.ACCEPTED,
    State.CANCELED: Status.CANCELED,
    State.EXPIRED: Status.EXPIRED,
    State.REJECTED: Status.REJECTED,
    State.LOST: Status.REJECTED,
}


class Ledger:
    """Positions move by fills alone, and each fill once."""

    def __init__(
        self,
        journal: Journal,
        account: Account,
        symbol_ids: Mapping[str, int],
        publish: Callable[[Report], None],
        halt: Callable[[str], None],
        *,
        on_corrected: Callable[[], None] = lambda: None,
        now_ns: Callable[[], int] = steady_ns,
        unrealized: Callable[[], float] = lambda: 0.0,
        coins: Mapping[str, str] | None = None,
        attribution: Attribution | None = None,
    ) -> None:
        """`on_corrected` hears that the account has changed with no report. `coins` are spot markets'."""
        self._coins = coins or {}
        # A venue can tell of a stop's fill before it says which order the stop has triggered.
        self.untraced: dict[tuple[str, str], Execution] = {}
        self.journal, self.account, self.symbol_ids = journal, account, symbol_ids
        self.publish, self.halt, self.on_corrected, self.now_ns = publish, halt, on_corrected, now_ns
        self.booked: Topic[Execution] = Topic()
        self._unrealized = unrealized
        self.holdings = {h.market: h for h in journal.select(PositionRecord) if h.market in symbol_ids}
        self.former_markets = {
            h.market: h.since_ns for h in journal.select(PositionRecord) if h.market not in symbol_ids
        }
        self.working = {order.order_id: order for order in journal.working_orders()}
        self.totals, self.risk_status = (
            journal.find(Totals) or Totals(),
            journal.find(RiskStatus) or RiskStatus(),
        )
        self._attribution = attribution or Attribution()
        for own in journal.select(StrategyTotals):
            held = (symbol_ids[h.market] for h in self.holdings.values() if h.strategy == own.name)
            self._attribution.assign(own, held)
        self._lowest_order_id = journal.order_id_range()[0]
        [(self._booked_until_ns,)] = journal.query("SELECT coalesce(max(ts_ns), 0) FROM entries")
        self._has_met_later_run = False
        self._by_client_id = {order.client_id: order for order in self.working.values()}
        self._verdicts: dict[int, OrderStatusReport] = {}  # of the orders that are ENDING
        self._fills_heard_of: dict[int, int] = {}
        self._reappeared: set[str] = set()
        for order in self.working.values():
            self.take(order, Step.GO_UNANSWERED)

    @property
    def wallet(self) -> float:
        return self.account.wallet or 0.0

    @property
    def client_prefix(self) -> str:
        return f"tw{self.account.tag}"

    def note_strategy(self, own: StrategyTotals) -> None:
        """Its symbols too, since a recovery books fills before any strategy is loaded."""
        for holding in self.holdings.values():
            owner = self._attribution.by_symbol.get(self.symbol_ids[holding.market])
            holding.strategy = owner.name if owner else None
        self.journal.save(own, *self.holdings.values())

    def intend(self, order: OrderRecord) -> bool:
        """Return whether the intent is on disk."""
        self.working[order.order_id] = self._by_client_id[order.client_id] = order
        return self.journal.save(order, self.totals)

    def adopt(self, news: OrderStatusReport) -> OrderRecord | None:
        """An open order that a later copy of this journal sent. Its id is below 0, where none can clash."""
        if not news.client_id.startswith(self.client_prefix):
            return None
        self._halt_for_later_run()
        self._lowest_order_id -= 1
        is_protective = PROTECTIVE_MARK in news.client_id
        terms = news.market, news.side, news.price, news.qty, Tif.GTC, is_protective, self.now_ns()
        filled = sum(fill.qty for fill in self.journal.select(Execution, "client_id = ?", news.client_id))
        kind = OrderType.STOP if news.is_of_stop else OrderType.LIMIT
        ending = State.OPEN, news.venue_id, filled, kind, is_protective
        self.intend(OrderRecord(news.client_id, self._lowest_order_id, *terms, *ending))
        self.on_corrected()
        return self.hear(news)

    def order_of(self, market: str, client_id: str | None, venue_id: str | None) -> OrderRecord | None:
        """None if the journal does not have it."""
        find = self.journal.find_if_readable
        if client_id and (
            order := self._by_client_id.get(client_id) or find(OrderRecord, client_id=client_id)
        ):
            return order
        order = None if client_id or not venue_id else find(OrderRecord, market=market, venue_id=venue_id)
        order = order or (find(OrderRecord, market=market, child_id=venue_id) if venue_id else None)
        return order and self._by_client_id.get(order.client_id, order)

    def stops_that_may_own(self, fill: Execution) -> list[OrderRecord]:
        """For a fill whose order is not known."""
        return [
            order
            for order in (self.working.values() if fill.kind == ExecutionKind.FILL else ())
            if order.is_stop and (order.market, order.side, order.child_id) == (fill.market, fill.side, None)
        ]

    def is_unsettled(self, order: OrderRecord) -> bool:
        """Whether more news is due, even if the market stands still."""
        lacks_fills = self._fills_heard_of.get(order.order_id, 0) > order.filled
        has_fired = order.is_stop and (order.child_id or any(m == order.market for m, _ in self.untraced))
        return bool(order.state != State.OPEN or not order.can_rest or lacks_fills or has_fired)

    def take(self, order: OrderRecord, step: Step, reason: Reason = Reason.NONE, ts_ns: int = 0) -> None:
        state = TRANSITIONS[State(order.state)].get(step)
        if state is not None:
            order.state = state
            if _STATUS_OF.get(state) == Status.REJECTED:
                self.totals.add_reject(reason)
            self.journal.save(order, self.totals)
            self._retire(order)
            if status := _STATUS_OF.get(state):
                self.publish(self._report_of(order, status, reason, ts_ns))

    def hear(self, news: OrderStatusReport) -> OrderRecord | None:
        check_news(news)
        order = self.order_of(news.market, news.client_id, news.venue_id)
        if order is None:
            return None
        if not order.is_working:
            if news.filled or news.step not in (Step.REJECT, Step.EXPIRE):
                self._check_reappeared(order, news.venue_id)
            return order
        if news.is_of_stop or not order.is_stop:
            order.venue_id = news.venue_id
        self._note_child(order, news.child_id if news.is_of_stop else news.venue_id)
        if not order.is_working:  # the fills that waited for this news have ended it
            return order
        self._fills_heard_of[order.order_id] = max(news.filled, self._fills_heard_of.get(order.order_id, 0))
        if news.step == Step.REJECT and (news.filled or order.filled):  # only its rest was refused
            news = dataclasses.replace(news, step=Step.CANCEL)
        if news.step in (Step.ACKNOWLEDGE, Step.REJECT):
            self.take(order, news.step, news.reason, news.ts_ns)
            return order
        self.take(order, Step.ACCEPT, ts_ns=news.ts_ns)
        if news.step != Step.ACCEPT:
            self._verdicts[order.order_id] = news
            self._conclude(order)
        return order

    def is_new(self, entry: Execution) -> bool:
        holding = self.holdings.get(entry.market)
        if holding is None and (entry.qty or entry.market in self.symbol_ids):
            return False
        since_ns = self.account.since_ns
        if entry.qty or entry.kind == ExecutionKind.FUNDING:
            since_ns = holding.since_ns if holding else self.former_markets.get(entry.market, since_ns)
        if entry.ts_ns <= since_ns and not self._is_of_this_start(entry):
            return False
        if self.journal.find_if_readable(Execution, market=entry.market, entry_id=entry.entry_id):
            return False
        # With no journal to ask, the time must tell. What that misses or repeats, the audit finds.
        return not self.journal.is_unreadable or entry.ts_ns >= self._booked_until_ns

    def book(self, entry: Execution, *, is_traced: bool = False) -> None:
        """A fill that may be a stop's waits, unless the venue has been asked whose it is."""
        check_news(entry)
        self.untraced.pop(key := (entry.market, entry.entry_id), None)
        if not self.is_new(entry):
            return
        is_known = is_traced or not entry.qty or self.order_of(entry.market, entry.client_id, entry.venue_id)
        if not is_known and self.stops_that_may_own(entry):
            self.untraced[key] = entry
            return
        entry = dataclasses.replace(entry, value=self._value_of(entry))
        if entry.qty:
            self._book_fill(self._net_of_coin_fee(entry), entry.qty)
        else:
            self.book_payment(entry)
        self._booked_until_ns = max(self._booked_until_ns, entry.ts_ns)
        self.booked.publish(entry)

    def forget_entries(self, until_ns: int) -> None:
        """Before they are pruned."""
        self.account.since_ns = max(self.account.since_ns, until_ns)
        for holding in self.holdings.values():
            holding.since_ns = max(holding.since_ns, until_ns)
        self.former_markets = {name: max(ns, until_ns) for name, ns in self.former_markets.items()}

    def book_payment(self, entry: Execution) -> None:
        self.account.wallet = self.wallet - self.paid_from_wallet(entry)
        self.totals.add_entry(entry, self.account.currency)
        if entry.kind in _NO_PROFIT:
            equity = self.wallet + self._unrealized() - self.totals.paid_elsewhere
            self.risk_status.shift(-(entry.value or 0.0), equity)
        rows = entry, self.account, self.totals, self.risk_status
        if entry.kind == ExecutionKind.FUNDING and entry.market in self.symbol_ids:
            report = self._report_of_entry(entry, Status.FUNDING)
            self.journal.save(*rows, *self._attribute(report, 0.0))
            self.publish(report)
        else:
            self.journal.save(*rows)
            self.on_corrected()

    def paid_from_wallet(self, entry: Execution) -> float:
        """A fee in another currency leaves this wallet alone."""
        return entry.paid if entry.currency == self.account.currency else 0.0

    def _note_child(self, order: OrderRecord, child_id: str | None) -> None:
        if order.is_stop and child_id and not order.child_id:
            order.child_id = child_id
            self.journal.save(order)
            for fill in [fill for fill in self.untraced.values() if fill.venue_id == child_id]:
                self.book(fill)

    def _net_of_coin_fee(self, fill: Execution) -> Execution:
        """A purchase whose fee comes out of the coin is one of fewer coins, with a fee of what those cost."""
        if fill.side != BUY or fill.currency != self._coins.get(fill.market):
            return fill
        value, label = notional(fill.price, fee := units(fill.paid)), f"{fill.paid:.8f} {fill.currency}"
        terms: dict[str, Any] = {"paid": value, "value": value, "currency": self.account.currency}
        return dataclasses.replace(fill, qty=fill.qty - fee, label=label, **terms)

    def _is_of_this_start(self, entry: Execution) -> bool:
        """Then it is not older than the journal, even if the venue's clock has gone back."""
        order = self.order_of(entry.market, entry.client_id, entry.venue_id)
        if order is None or (order.filled and not order.is_working):  # its fills are booked, and maybe pruned
            return False
        return order.order_id >= self.account.first_order_id or bool(order.is_protective)

    def _value_of(self, entry: Execution) -> float:
        if entry.currency == self.account.currency:
            return entry.paid
        if entry.kind in _NO_PROFIT or not entry.paid:
            return 0.0
        return notional(entry.price, entry.qty) * _ASSUMED_FEE_RATE if entry.value is None else entry.value

    def _report_of(self, order: OrderRecord, status: Status, reason: Reason, ts_ns: int = 0) -> Report:
        head = status, ts_ns or self.now_ns(), order.order_id, self.symbol_ids[order.market]
        left = order.qty - order.filled
        return Report(*head, order.side, order.price, 0, left, False, reason, 0.0, self.wallet)

    def _report_of_entry(self, entry: Execution, status: Status, order_id: int = 0, left: int = 0) -> Report:
        deal = self.symbol_ids[entry.market], entry.side, entry.price, entry.qty, left, bool(entry.is_maker)
        reason = Reason.LIQUIDATION if entry.kind == ExecutionKind.LIQUIDATION else Reason.NONE
        return Report(status, entry.ts_ns, order_id, *deal, reason, entry.value or 0.0, self.wallet)

    def _book_fill(self, entry: Execution, traded: int) -> None:
        holding, order = (
            self.holdings[entry.market],
            self.order_of(entry.market, entry.client_id, entry.venue_id),
        )
        is_forced = entry.kind == ExecutionKind.LIQUIDATION
        is_awaited = order is not None and order.is_working
        # A halt is saved before its cause, so that no crash between the two can lose it.
        if order is None and (entry.client_id or "").startswith(self.client_prefix):
            self._halt_for_later_run()
        elif order is None:
            deed = (
                f"{SIDE_NAMES[entry.side]} of {entry.qty / SCALE:g} {entry.market} at {entry.price / SCALE}"
            )
            self.halt(
                f"the venue forced a {deed}" if is_forced else f"a {deed} came from someone else's order"
            )
        elif is_awaited:
            if order.is_stop:
                order.child_id = entry.venue_id
            else:
                order.venue_id = entry.venue_id
            self.take(order, Step.ACCEPT, ts_ns=entry.ts_ns)
        else:
            self._check_reappeared(order, entry.venue_id)

        realized = add_fill(holding, entry.side, entry.price, entry.qty)
        self.account.wallet = self.wallet + (realized - self.paid_from_wallet(entry))
        totals = self.totals
        totals.add_entry(entry, self.account.currency)
        totals.fills_digest = chain_fill(
            totals.fills_digest, fill := self._report_of_entry(entry, Status.FILL)
        )
        rows: list[Row] = [holding, self.account, totals, *self._attribute(fill, realized)]
        if order is None:
            self.journal.save(entry, *rows)
        else:
            order.filled += traded
            if order.filled >= order.qty:
                order.state = TRANSITIONS[State(order.state)].get(Step.FILL, order.state)
            entry = dataclasses.replace(entry, client_id=order.client_id)
            self.journal.save(entry, *rows, order)

        if order is not None and is_awaited:
            self._retire(order)
            self.publish(
                self._report_of_entry(entry, Status.FILL, order.order_id, max(order.qty - order.filled, 0))
            )
            self._conclude(order)
            if order.order_id < 0 and not order.is_protective:  # no strategy may own it
                self.on_corrected()
        else:
            # To a strategy a liquidation means flat, so a partial one is a fill of no order.
            status = Status.LIQUIDATION if is_forced and not holding.qty else Status.FILL
            self.publish(self._report_of_entry(entry, status))

    def _attribute(self, report: Report, realized: float) -> list[StrategyTotals]:
        return [own] if (own := self._attribution.add(report, realized)) else []

    def _halt_for_later_run(self) -> None:
        if not self._has_met_later_run:
            self._has_met_later_run = True
            self.halt(
                "the venue has orders of this run that its journal lacks, so the state folder is an older "
                "copy, and may have forgotten a pause or a loss. Their fills are booked and the rest is "
                "cancelled. Stop any daemon that runs from another copy"
            )

    def _conclude(self, order: OrderRecord) -> None:
        """An order ends only once every fill that the venue counts is booked."""
        verdict = self._verdicts.get(order.order_id)
        if verdict is None:
            return
        if order.filled < verdict.filled:
            self.take(order, Step.AWAIT_FILLS)
        elif verdict.step == Step.CANCEL and order.can_rest:
            self.take(order, Step.CANCEL, verdict.reason, verdict.ts_ns)
        else:  # even "filled" may leave a rest, since a venue cuts a reduce-only order to the position
            reason = verdict.reason or (Reason.NONE if order.can_rest else Reason.NO_LIQUIDITY)
            if order.reduce_only and order.side * self.holdings[order.market].qty >= 0:
                reason = Reason.REDUCE_ONLY
            self.take(order, Step.EXPIRE, reason, verdict.ts_ns)

    def _retire(self, order: OrderRecord) -> None:
        if not order.is_working:
            del self.working[order.order_id], self._by_client_id[order.client_id]
            self._verdicts.pop(order.order_id, None)
            self._fills_heard_of.pop(order.order_id, None)

    def _check_reappeared(self, order: OrderRecord, venue_id: str | None) -> None:
        was_denied = order.state == State.LOST or (order.state == State.REJECTED and not order.venue_id)
        if was_denied and order.client_id not in self._reappeared:
            self._reappeared.add(order.client_id)
            self.halt(f"order {order.order_id} ({order.client_id}) was {order.state}, yet the venue has it")
            order.venue_id = venue_id
            self.journal.save(order)
