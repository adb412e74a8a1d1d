"""Turns a venue's news, however late, repeated or out of order, into journal rows and into reports."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

from tapewise.service.journal.lifecycle import TRANSITIONS, State, Step
from tapewise.service.journal.records import Account, Entry, EntryKind, Holding, Order, OrderNews
from tapewise.service.journal.store import Journal
from tapewise.service.risk.exposure import add_fill
from tapewise.venue.messages import SIDE_NAMES, Reason, Report, Status
from tapewise.venue.units import SCALE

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
    ) -> None:
        self.journal, self.account, self.symbol_ids = journal, account, symbol_ids
        self.publish, self.halt = publish, halt
        self.holdings = {h.market: h for h in journal.select(Holding) if h.market in symbol_ids}
        self.working = {order.order_id: order for order in journal.working_orders()}
        self.fees: defaultdict[str, float] = defaultdict(float)  # since this start, by currency
        self.funding = 0.0
        self.liquidations = 0
        self.on_booked: Callable[[], None] = lambda: None
        self._by_client_id = {order.client_id: order for order in self.working.values()}
        self._verdicts: dict[int, OrderNews] = {}  # of the orders that are ENDING
        self._fills_heard_of: dict[int, int] = {}
        self._revenants: set[str] = set()
        for order in self.working.values():
            self.take(order, Step.GO_UNANSWERED)

    @property
    def wallet(self) -> float:
        return self.account.wallet or 0.0

    def intend(self, order: Order) -> bool:
        """Return whether the intent is on disk. Only then may it be sent."""
        self.working[order.order_id] = self._by_client_id[order.client_id] = order
        return self.journal.save(order)

    def order_of(self, market: str, client_id: str | None, venue_id: str | None) -> Order | None:
        """None if it is not ours."""
        if client_id:
            return self._by_client_id.get(client_id) or self.journal.find(Order, client_id=client_id)
        order = self.journal.find(Order, market=market, venue_id=venue_id) if venue_id else None
        return order and self._by_client_id.get(order.client_id, order)

    def is_unsettled(self, order: Order) -> bool:
        """Whether more news is due, even if the market stands still."""
        lacks_fills = self._fills_heard_of.get(order.order_id, 0) > order.filled
        return order.state != State.OPEN or not order.can_rest or lacks_fills

    def take(self, order: Order, step: Step, reason: Reason = Reason.NONE, ts_ns: int = 0) -> None:
        state = TRANSITIONS[State(order.state)].get(step)
        if state is not None:
            order.state = state
            self.journal.save(order)
            self._retire(order)
            if status := _STATUS_OF.get(state):
                self.publish(self._report_of(order, status, reason, ts_ns))

    def hear(self, news: OrderNews) -> Order | None:
        order = self.order_of(news.market, news.client_id, news.venue_id)
        if order is None:
            return None
        if not order.is_working:
            if news.filled or news.step not in (Step.REJECT, Step.EXPIRE):
                self._check_revenant(order, news.venue_id)
            return order
        order.venue_id = news.venue_id
        self._fills_heard_of[order.order_id] = max(news.filled, self._fills_heard_of.get(order.order_id, 0))
        if news.step in (Step.ACKNOWLEDGE, Step.REJECT):
            self.take(order, news.step, news.reason, news.ts_ns)
            return order
        self.take(order, Step.ACCEPT, ts_ns=news.ts_ns)
        if news.step != Step.ACCEPT:
            self._verdicts[order.order_id] = news
            self._conclude(order)
        return order

    def is_new(self, entry: Entry) -> bool:
        holding = self.holdings.get(entry.market)
        if holding is None or entry.ts_ns <= holding.since_ns:
            return False
        return self.journal.find(Entry, market=entry.market, entry_id=entry.entry_id) is None

    def book(self, entry: Entry) -> None:
        if not self.is_new(entry):
            return
        if entry.kind == EntryKind.FUNDING:
            self._book_funding(entry)
        else:
            self._book_fill(entry)
        self.on_booked()

    def _report_of(self, order: Order, status: Status, reason: Reason, ts_ns: int = 0) -> Report:
        symbol_id, left, ts_ns = (
            self.symbol_ids[order.market],
            order.qty - order.filled,
            ts_ns or time.time_ns(),
        )
        side, price, wallet = order.side, order.price, self.wallet
        return Report(
            status, ts_ns, order.order_id, symbol_id, side, price, 0, left, False, reason, 0.0, wallet
        )

    def _report_of_entry(self, entry: Entry, status: Status, order_id: int = 0, left: int = 0) -> Report:
        deal = self.symbol_ids[entry.market], entry.side, entry.price, entry.qty, left, bool(entry.is_maker)
        reason = Reason.LIQUIDATION if entry.kind == EntryKind.LIQUIDATION else Reason.NONE
        return Report(status, entry.ts_ns, order_id, *deal, reason, self._paid(entry), self.wallet)

    def _book_funding(self, entry: Entry) -> None:
        self.account.wallet = self.wallet - self._paid(entry)
        self.funding += self._paid(entry)
        self.journal.save(entry, self.account)
        self.publish(self._report_of_entry(entry, Status.FUNDING))

    def _book_fill(self, entry: Entry) -> None:
        holding, order = (
            self.holdings[entry.market],
            self.order_of(entry.market, entry.client_id, entry.venue_id),
        )
        is_forced = entry.kind == EntryKind.LIQUIDATION
        is_awaited = order is not None and order.is_working
        # A halt is saved before its cause, so that no crash between the two can lose it.
        if order is None:
            deed = (
                f"{SIDE_NAMES[entry.side]} of {entry.qty / SCALE:g} {entry.market} at {entry.price / SCALE}"
            )
            self.halt(
                f"the venue forced a {deed}" if is_forced else f"a {deed} came from someone else's order"
            )
        elif is_awaited:
            order.venue_id = entry.venue_id
            self.take(order, Step.ACCEPT, ts_ns=entry.ts_ns)
        else:
            self._check_revenant(order, entry.venue_id)

        realized = add_fill(holding, entry.side, entry.price, entry.qty)
        self.account.wallet = self.wallet + (realized - self._paid(entry))
        self.fees[entry.currency] += entry.paid
        self.liquidations += is_forced
        if order is None:
            self.journal.save(entry, holding, self.account)
        else:
            order.filled += entry.qty
            if order.filled >= order.qty:
                order.state = TRANSITIONS[State(order.state)].get(Step.FILL, order.state)
            self.journal.save(
                dataclasses.replace(entry, client_id=order.client_id), holding, self.account, order
            )

        if order is not None and is_awaited:
            self._retire(order)
            self.publish(
                self._report_of_entry(entry, Status.FILL, order.order_id, max(order.qty - order.filled, 0))
            )
            self._conclude(order)
        else:
            # To a strategy a liquidation means flat, so a partial one is a fill of no order.
            status = Status.LIQUIDATION if is_forced and not holding.qty else Status.FILL
            self.publish(self._report_of_entry(entry, status))

    def _paid(self, entry: Entry) -> float:
        """A fee in another currency leaves this wallet alone."""
        return entry.paid if entry.currency == self.account.currency else 0.0

    def _conclude(self, order: Order) -> None:
        """An order ends only once every fill that the venue counts is booked."""
        verdict = self._verdicts.get(order.order_id)
        if verdict is None:
            return
        if order.filled < verdict.filled:
            self.take(order, Step.AWAIT_FILLS)
        elif verdict.step == Step.CANCEL and order.can_rest:
            self.take(order, Step.CANCEL, verdict.reason, verdict.ts_ns)
        else:  # even "filled" may leave a rest, since a venue cuts a reduce-only order to the position
            reason = Reason.NONE if order.can_rest else Reason.NO_LIQUIDITY
            if order.reduce_only and not self.holdings[order.market].qty:
                reason = Reason.REDUCE_ONLY
            self.take(order, Step.EXPIRE, reason, verdict.ts_ns)

    def _retire(self, order: Order) -> None:
        if not order.is_working:
            del self.working[order.order_id], self._by_client_id[order.client_id]
            self._verdicts.pop(order.order_id, None)
            self._fills_heard_of.pop(order.order_id, None)

    def _check_revenant(self, order: Order, venue_id: str | None) -> None:
        was_denied = order.state == State.LOST or (order.state == State.REJECTED and not order.venue_id)
        if was_denied and order.client_id not in self._revenants:
            self._revenants.add(order.client_id)
            self.halt(f"order {order.order_id} ({order.client_id}) was {order.state}, yet the venue has it")
            order.venue_id = venue_id
            self.journal.save(order)
