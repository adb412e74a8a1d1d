"""Sends orders and cancels. An order goes out once, whatever happens; a cancel, until its order has ended."""

import asyncio
import time

import structlog

from tapewise.service.adapters.base.gateway import Gateway
from tapewise.service.adapters.base.rest import Refused
from tapewise.service.execution.live.ledger import Ledger
from tapewise.service.execution.live.spot_sales import SpotSales
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.lifecycle import Step
from tapewise.service.persistence.records import OrderRecord
from tapewise.service.system.tasks import Tasks
from tapewise.venue.messages import Reason

_log = structlog.get_logger()


class OrderManager:
    def __init__(self, gateway: Gateway, ledger: Ledger, tasks: Tasks, timing: Timing) -> None:
        self.placing: dict[int, asyncio.Task[None]] = {}
        self.canceling: set[int] = set()
        self.unwanted: set[int] = set()
        # By when each unanswered order was signed, at the latest. A past run signed before this one began.
        self.signed_by = dict.fromkeys(ledger.working, time.monotonic())
        self._gateway, self._ledger, self._tasks, self._timing = gateway, ledger, tasks, timing
        self._sales = SpotSales(ledger, gateway.capabilities.is_spot)

    def place(self, order: OrderRecord, is_closing: bool = False) -> None:
        """A closing order goes out even if its intent is not on disk: reduce-only, it cannot add risk."""
        if self._ledger.intend(order) or is_closing:
            old = self._sales.enqueue(order, self._gateway.can_replace(order.market))
            self.placing[order.order_id] = self._tasks.start(self._place(order, old, time.monotonic()))
        else:
            self._ledger.take(order, Step.REJECT, Reason.HALTED)

    def cancel(self, order: OrderRecord) -> None:
        if order.is_working:
            self.unwanted.add(order.order_id)
        if order.order_id not in self.canceling:
            self.canceling.add(order.order_id)
            self._sales.enqueue_cancel(order)
            self._tasks.start(self._cancel(order))

    def forget(self, order_id: int) -> None:
        self.unwanted.discard(order_id)
        self.signed_by.pop(order_id, None)
        self._sales.forget(order_id)

    async def _place(self, order: OrderRecord, old: OrderRecord | None, queued_at: float) -> None:
        try:
            async with self._sales.turn_of(order):
                now = self.signed_by[order.order_id] = time.monotonic()
                if now - queued_at > self._timing.max_wait_s:
                    raise Refused("it had to wait for too long to be sent", Reason.STALE_DATA)
                self._sales.check_covered(order, old)
                if old:
                    ended, news = await self._gateway.replace(old, order)
                    self._sales.note_canceled(old, ended)
                    self._ledger.hear(ended)
                else:
                    news = await self._gateway.place(order)
        except Refused as refusal:
            if refusal.reason != Reason.POST_ONLY_WOULD_CROSS:
                _log.warning("an order was refused", order=order.order_id, why=str(refusal))
            if order.venue_id is None:  # else the stream has shown it, and that counts for more
                self._ledger.take(order, Step.REJECT, refusal.reason)
        except Exception as error:
            why = self._gateway.rest.describe(error)
            _log.warning("no answer to an order: it counts as working", order=order.order_id, why=why)
            self._ledger.take(order, Step.GO_UNANSWERED)
        else:
            self._ledger.hear(news)
        finally:
            del self.placing[order.order_id]

    async def _cancel(self, order: OrderRecord) -> None:
        """Whatever the answer, only news of the order ends it: it may have filled meanwhile."""
        try:
            placing = self.placing.get(order.order_id)
            async with self._sales.turn_of(order):
                is_done = self._sales.was_replaced(order) or await self._try_cancel(order)
            if not is_done and placing:  # it may have overtaken its order
                await asyncio.wait([placing])
                if order.is_working:
                    await self._try_cancel(order)
        finally:
            self.canceling.discard(order.order_id)

    async def _try_cancel(self, order: OrderRecord) -> bool:
        try:
            news = await self._gateway.cancel(order)
        except Exception as error:
            is_race = isinstance(error, Refused) and error.reason == Reason.UNKNOWN_ORDER
            say = _log.debug if is_race else _log.warning
            say("a cancel failed", order=order.order_id, why=self._gateway.rest.describe(error))
            return False
        if news:
            self._sales.note_canceled(order, news)
            self._ledger.hear(news)
        return True
