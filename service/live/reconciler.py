"""Reads the venue's orders and fills into the ledger: whatever the stream has missed, this finds."""

import dataclasses
import time
from dataclasses import dataclass

import structlog

from tapewise.service.journal.ledger import Ledger
from tapewise.service.journal.lifecycle import State, Step
from tapewise.service.journal.records import Entry, EntryKind, Holding, Order
from tapewise.service.live.audit import Audit
from tapewise.service.live.desk import OrderDesk
from tapewise.service.live.gateway import Gateway
from tapewise.service.live.timing import Timing
from tapewise.venue.messages import Reason

_MISSES_NEEDED = 3
_log = structlog.get_logger()


@dataclass
class _Search:
    began: float
    misses: int = 0


class Reconciler:
    def __init__(
        self, gateway: Gateway, ledger: Ledger, desk: OrderDesk, audit: Audit, timing: Timing
    ) -> None:
        self.foreign: dict[str, set[str]] = {market: set() for market in ledger.symbol_ids}
        self.is_funding_due = True
        self.fills_found = 0
        self._gateway, self._ledger, self._desk, self._audit = gateway, ledger, desk, audit
        self._timing = timing
        self._searches: dict[int, _Search] = {}

    async def reconcile(self) -> None:
        ledger, began = self._ledger, time.monotonic()
        if new_markets := [market for market in ledger.symbol_ids if market not in ledger.holdings]:
            await self._open_books(new_markets)
        reading = await self._audit.read()
        missing: list[Order] = []
        for market in ledger.symbol_ids:
            missing += await self._read_orders(market)
            await self._read_fills(market)
        if self.is_funding_due or not self._audit.explains_wallet(reading):
            await self.read_funding()
        self._give_up_on(missing, began)
        for order in list(ledger.working.values()):
            if order.order_id in self._desk.unwanted and order.state != State.ENDING:
                self._desk.cancel(order)
        self._audit.judge(reading, began)

    async def read_funding(self) -> None:
        self.is_funding_due = False  # first, so that news which comes meanwhile is not forgotten
        for market in self._ledger.symbol_ids:
            for payment in await self._gateway.funding(market):
                self._ledger.book(payment)

    async def _open_books(self, markets: list[str]) -> None:
        """What happened before the journal knew a market is no business of ours."""
        holdings = []
        for market in markets:
            fills, cursor = await self._gateway.fills(market, None)
            past = [*fills, *await self._gateway.funding(market)]
            holdings.append(Holding(market, max((entry.ts_ns for entry in past), default=0), cursor))
        await self._audit.adopt_opening(holdings)

    async def _read_orders(self, market: str) -> list[Order]:
        """Return the working orders that the venue does not show, or whose fills it does not."""
        ledger, foreign = self._ledger, set()
        due = {i: o for i, o in ledger.working.items() if o.market == market and i not in self._desk.placing}
        for news in await self._gateway.open_orders(market):
            if (order := ledger.hear(news)) is None:
                foreign.add(news.venue_id)
                continue
            due.pop(order.order_id, None)
            self._searches.pop(order.order_id, None)
            if order.state in (State.LOST, State.REJECTED):
                self._desk.cancel(order)
        if strangers := foreign - self.foreign[market]:
            _log.warning("orders that are not ours are left alone", symbol=market, ids=sorted(strangers))
        self.foreign[market] = foreign

        missing = []
        for order in filter(lambda order: order.is_working, due.values()):
            if found := await self._gateway.find(market, order.client_id, order.venue_id):
                ledger.hear(found)
            if found and order.state != State.ENDING:
                self._searches.pop(order.order_id, None)
            else:
                missing.append(order)
        return missing

    async def _read_fills(self, market: str) -> None:
        ledger, holding = self._ledger, self._ledger.holdings[market]
        fills, cursor = await self._gateway.fills(market, holding.cursor)
        for listed in filter(ledger.is_new, fills):
            if (fill := await self._traced(listed)) is None:
                return  # the cursor stays, so the next pass meets it again
            self.fills_found += ledger.is_new(fill)
            ledger.book(fill)
        if cursor != holding.cursor:
            holding.cursor = cursor
            ledger.journal.save(holding)

    async def _traced(self, fill: Entry) -> Entry | None:
        """A listed fill may name only the venue's id of its order. None if it cannot be told whose it is."""
        ledger, market = self._ledger, fill.market
        if (
            fill.client_id is not None
            or fill.venue_id is None
            or ledger.order_of(market, None, fill.venue_id)
        ):
            return fill
        if news := await self._gateway.find(market, None, fill.venue_id):
            kind = EntryKind.LIQUIDATION if news.is_forced else fill.kind
            return dataclasses.replace(fill, client_id=news.client_id, kind=kind)
        may_be_ours = any(o.market == market and o.venue_id is None for o in ledger.working.values())
        return None if may_be_ours else fill

    def _give_up_on(self, missing: list[Order], asked_at: float) -> None:
        """A miss counts only once the request is too old to be accepted, and only when repeated."""
        ledger, timing = self._ledger, self._timing
        self._searches = {i: search for i, search in self._searches.items() if i in ledger.working}
        for order in filter(lambda order: order.is_working, missing):
            is_unknown = order.state == State.UNKNOWN
            if (
                is_unknown
                and asked_at < self._desk.signed_by[order.order_id] + self._gateway.receive_window_s
            ):
                continue
            search = self._searches.setdefault(order.order_id, _Search(time.monotonic()))
            search.misses += 1
            patience_s = timing.lag_s if is_unknown else timing.vanish_s
            if search.misses < _MISSES_NEEDED or asked_at - search.began < patience_s:
                continue
            name = f"order {order.order_id} ({order.client_id})"
            if not is_unknown:
                ledger.halt(f"the venue took {name}, but does not show what became of it")
            elif not self._gateway.is_tested:
                ledger.halt(f"{name} got no answer, and this venue's lists may not show every order")
            _log.warning("giving up on an order that the venue does not show", order=order.order_id)
            ledger.take(order, Step.GIVE_UP, Reason.NEVER_ARRIVED)
