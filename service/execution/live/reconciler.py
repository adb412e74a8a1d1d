"""Reads the venue's orders and fills into the ledger: whatever the stream has missed, this finds."""

import dataclasses
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import structlog

from tapewise.service.adapters.base.gateway import Gateway
from tapewise.service.adapters.base.rest import VenueError
from tapewise.service.execution.live.audit import Audit
from tapewise.service.execution.live.ledger import Ledger
from tapewise.service.execution.live.order_manager import OrderManager
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.lifecycle import State, Step
from tapewise.service.persistence.records import (
    Execution,
    ExecutionKind,
    OrderRecord,
    OrderStatusReport,
    PositionRecord,
)
from tapewise.service.system.tasks import for_each
from tapewise.venue.messages import Reason

_MISSES_NEEDED = 3
# A list of fills is dear, so a pass reads it where something is amiss, and for this many markets in turn.
_MARKETS_IN_TURN = 5
_log = structlog.get_logger()


@dataclass
class _Search:
    began: float
    misses: int = 0


class Reconciler:
    def __init__(
        self,
        gateway: Gateway,
        ledger: Ledger,
        orders: OrderManager,
        audit: Audit,
        timing: Timing,
        is_trading: Callable[[str], bool],
    ) -> None:
        self.foreign: dict[str, set[str]] = {market: set() for market in ledger.symbol_ids}
        self.is_income_due = True
        self.fills_found = 0
        self._gateway, self._ledger, self._orders, self._audit = gateway, ledger, orders, audit
        self._timing, self._is_trading = timing, is_trading
        self._searches: dict[int, _Search] = {}
        self._untraced_since: dict[str, float] = {}
        self._turns = deque(ledger.symbol_ids)
        self._unread = set(ledger.holdings)  # since the last run
        self._income_read_at = 0.0

    async def reconcile(self) -> None:
        ledger, audit, began = self._ledger, self._audit, time.monotonic()
        if new_markets := [market for market in ledger.symbol_ids if market not in ledger.holdings]:
            await self._open_books(new_markets)
        reading = await audit.read()
        missing = await self._read_orders()
        self._turns.rotate(_MARKETS_IN_TURN)
        markets = {*islice(self._turns, _MARKETS_IN_TURN), *self._unread, *audit.differing_positions(reading)}
        markets |= {order.market for order in ledger.working.values() if ledger.is_unsettled(order)}
        await for_each(self._read_fills, markets | {market for market, _ in ledger.untraced})
        is_income_old = began - self._income_read_at >= self._timing.reconcile_s
        if self.is_income_due or is_income_old or not audit.explains_wallet(reading):
            await self.read_income()
        if not audit.explains_wallet(reading):
            await for_each(self._read_fills, ledger.symbol_ids.keys() - markets)
        self._give_up_on(missing, began)
        for order in list(ledger.working.values()):
            if order.order_id in self._orders.unwanted and order.state != State.ENDING:
                self._orders.cancel(order)
        audit.judge(reading, began)

    async def read_income(self) -> None:
        # First, so that news which comes meanwhile is not forgotten.
        self.is_income_due, self._income_read_at = False, time.monotonic()
        ledger, account = self._ledger, self._ledger.account
        payments, latest_ns = await self._gateway.income(self._known_markets(), account.income_ns)
        for payment in payments:
            ledger.book(payment)
        if latest_ns > account.income_ns:
            account.income_ns = latest_ns
            ledger.journal.save(account)

    def _known_markets(self) -> set[str]:
        return {*self._ledger.symbol_ids, *self._ledger.former_markets}

    async def _open_books(self, markets: list[str]) -> None:
        """What happened before the journal knew a market is no business of ours."""
        account = self._ledger.account
        lists = await for_each(lambda market: self._gateway.fills(market, None), markets)
        payments, latest_ns = await self._gateway.income(self._known_markets(), None)
        holdings = []
        for market, (fills, cursor) in zip(markets, lists, strict=True):
            past = [*fills, *(payment for payment in payments if payment.market == market)]
            holdings.append(PositionRecord(market, max((entry.ts_ns for entry in past), default=0), cursor))
        if account.wallet is None:
            account.since_ns = account.income_ns = latest_ns
        await self._audit.adopt_opening(holdings)

    async def _read_orders(self) -> list[OrderRecord]:
        """Return the working orders that the venue does not show, or whose fills it does not."""
        ledger, markets = self._ledger, list(filter(self._is_trading, self._ledger.symbol_ids))
        foreign: dict[str, set[str]] = {market: set() for market in ledger.symbol_ids}
        due = {i: order for i, order in ledger.working.items() if i not in self._orders.placing}
        for news in await self._gateway.open_orders(markets, ledger.account.currency):
            if news.market not in foreign:
                continue
            if (order := ledger.hear(news) or ledger.adopt(news)) is None:
                foreign[news.market].add(news.venue_id)
                continue
            due.pop(order.order_id, None)
            self._searches.pop(order.order_id, None)
            if order.state in (State.LOST, State.REJECTED):
                self._orders.cancel(order)
        for market, ids in foreign.items():
            if strangers := ids - self.foreign[market]:
                _log.warning("orders that are not ours are left alone", symbol=market, ids=sorted(strangers))
        self.foreign.update(foreign)
        return [order for order in await for_each(self._look_up, due.values()) if order]

    async def _look_up(self, order: OrderRecord) -> OrderRecord | None:
        """Return the order if it is missing."""
        if not order.is_working:
            return None
        found = None
        with self._unless_delisted(order.market):
            gateway, ids = self._gateway, (order.market, order.client_id, order.venue_id)
            found = await (gateway.find_stop(order) if order.is_stop else gateway.find(*ids))
        if found:
            self._ledger.hear(found)
        if found and order.state != State.ENDING:
            self._searches.pop(order.order_id, None)
            return None
        return order

    async def _find(
        self, market: str, client_id: str | None, venue_id: str | None
    ) -> OrderStatusReport | None:
        with self._unless_delisted(market):
            return await self._gateway.find(market, client_id, venue_id)
        return None

    def _unless_delisted(self, market: str) -> suppress:
        """A venue may refuse to answer for a market that it has dropped."""
        return suppress(*(() if self._is_trading(market) else (VenueError,)))

    async def _read_fills(self, market: str) -> None:
        ledger, holding = self._ledger, self._ledger.holdings[market]
        fills: list[Execution] = []
        cursor = holding.cursor
        with self._unless_delisted(market):
            fills, cursor = await self._gateway.fills(market, cursor)
        for listed in filter(ledger.is_new, fills):
            if (fill := await self._traced(listed)) is None:
                return  # the cursor stays, so the next pass meets it again
            self.fills_found += ledger.is_new(fill)
            ledger.book(fill, is_traced=True)
        self._unread.discard(market)
        if cursor != holding.cursor:
            holding.cursor = cursor
            ledger.journal.save(holding)

    async def _traced(self, fill: Execution) -> Execution | None:
        """A listed fill may name only the venue's id of its order. None if it cannot be told whose it is."""
        ledger, market = self._ledger, fill.market
        if not ledger.order_of(market, fill.client_id, fill.venue_id) and await self._may_be_a_stops(fill):
            return None
        if (
            fill.client_id is not None
            or fill.venue_id is None
            or ledger.order_of(market, None, fill.venue_id)
        ):
            return fill
        if news := await self._find(market, None, fill.venue_id):
            kind = ExecutionKind.LIQUIDATION if news.is_forced else fill.kind
            return dataclasses.replace(fill, client_id=news.client_id, kind=kind)
        may_be_ours = any(
            o.market == market and not (o.venue_id or o.is_stop) for o in ledger.working.values()
        )
        return None if may_be_ours else fill

    async def _may_be_a_stops(self, fill: Execution) -> bool:
        """A venue's list of stops can lag behind its fills, so it gets a while to link the two."""
        ledger = self._ledger
        await for_each(self._look_up, ledger.stops_that_may_own(fill))
        since = self._untraced_since.setdefault(fill.entry_id, time.monotonic())
        is_open = not ledger.order_of(
            fill.market, fill.client_id, fill.venue_id
        ) and ledger.stops_that_may_own(fill)
        if is_open and time.monotonic() - since < self._timing.lag_s:
            ledger.untraced.setdefault((fill.market, fill.entry_id), fill)
            return True
        del self._untraced_since[fill.entry_id]
        return False

    def _give_up_on(self, missing: list[OrderRecord], asked_at: float) -> None:
        """A miss counts only once the request is too old to be accepted, and only when repeated."""
        ledger, timing = self._ledger, self._timing
        self._searches = {i: search for i, search in self._searches.items() if i in ledger.working}
        for order in filter(lambda order: order.is_working, missing):
            is_unknown = order.state == State.UNKNOWN
            if order.state == State.OPEN and not self._is_trading(order.market):
                ledger.take(order, Step.EXPIRE, Reason.UNKNOWN_SYMBOL)  # it went with its market
                continue
            if is_unknown and asked_at < self._orders.signed_by[
                order.order_id
            ] + self._gateway.receive_window_s(order):
                continue
            search = self._searches.setdefault(order.order_id, _Search(time.monotonic()))
            search.misses += 1
            patience_s = timing.lag_s if is_unknown else timing.vanish_s
            if search.misses < _MISSES_NEEDED or asked_at - search.began < patience_s:
                continue
            name = f"order {order.order_id} ({order.client_id})"
            if not is_unknown:
                ledger.halt(f"the venue took {name}, but does not show what became of it")
            elif not self._gateway.capabilities.is_tested:
                ledger.halt(f"{name} got no answer, and this venue's lists may not show every order")
            _log.warning("giving up on an order that the venue does not show", order=order.order_id)
            ledger.take(order, Step.GIVE_UP, Reason.NEVER_ARRIVED)
