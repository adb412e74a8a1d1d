"""Keeps a spot run from selling coins that are not its own. The venue would allow it."""

import asyncio
from collections import defaultdict
from contextlib import AbstractAsyncContextManager, nullcontext

from tapewise.service.adapters.base.rest import Refused
from tapewise.service.execution.live.ledger import Ledger
from tapewise.service.persistence.records import OrderRecord, OrderStatusReport
from tapewise.venue.messages import SELL, Reason


class SpotSales:
    """A market's sales and their cancels go out one at a time, since each may need the coins of the last."""

    def __init__(self, ledger: Ledger, is_spot: bool) -> None:
        self._ledger, self._is_spot = ledger, is_spot
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._unsent: set[int] = set()
        self._unsent_cancels: dict[int, OrderRecord] = {}
        self._replaced: set[int] = set()
        self._filled_at_cancel: dict[int, int] = {}

    def enqueue(self, order: OrderRecord, can_replace: bool) -> OrderRecord | None:
        """Return the stop that it can replace in one request, so that no moment is without one."""
        if not self._applies_to(order):
            return None
        self._unsent.add(order.order_id)
        for old in self._unsent_cancels.values() if can_replace and order.is_protective else ():
            if old.is_protective and old.market == order.market and old.order_id not in self._replaced:
                self._replaced.add(old.order_id)
                return old
        return None

    def enqueue_cancel(self, order: OrderRecord) -> None:
        if self._applies_to(order):
            self._unsent_cancels[order.order_id] = order

    def turn_of(self, order: OrderRecord) -> AbstractAsyncContextManager[object]:
        return self._turns[order.market] if self._applies_to(order) else nullcontext()

    def was_replaced(self, order: OrderRecord) -> bool:
        """Asked when its cancel's turn has come."""
        self._unsent_cancels.pop(order.order_id, None)
        was_replaced = order.order_id in self._replaced
        self._replaced.discard(order.order_id)
        return was_replaced

    def check_covered(self, order: OrderRecord, old: OrderRecord | None) -> None:
        if not self._applies_to(order):
            return
        ledger, free = self._ledger, self._ledger.holdings[order.market].qty
        for other in ledger.working.values():
            is_out = other is not old and other.order_id not in self._unsent
            if is_out and (other.market, other.side) == (order.market, SELL):
                free -= max(self._filled_at_cancel.get(other.order_id, other.qty) - other.filled, 0)
        self._unsent.discard(order.order_id)
        if order.qty > free:
            raise Refused("this run has not so many coins free", Reason.INSUFFICIENT_SHARES)

    def note_canceled(self, order: OrderRecord, news: OrderStatusReport) -> None:
        if self._applies_to(order) and order.is_working:
            self._filled_at_cancel[order.order_id] = news.filled

    def forget(self, order_id: int) -> None:
        self._unsent.discard(order_id)
        self._filled_at_cancel.pop(order_id, None)

    def _applies_to(self, order: OrderRecord) -> bool:
        return self._is_spot and order.side == SELL
