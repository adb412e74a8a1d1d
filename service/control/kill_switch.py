"""Pausing and flattening. Neither needs the strategy, which may be slow, failed or yet to start."""

import time
from collections import Counter
from collections.abc import Collection

from tapewise.service.engine.routing import OrderRouter
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.persistence.records import Controls
from tapewise.venue.messages import (
    BUY,
    NO_PRICE,
    SELL,
    OrderType,
    Request,
    Tif,
    cancel_request,
    is_stop_loss,
    new_order,
)

_RETRY_S = 1.0


class KillSwitch:
    def __init__(
        self, router: OrderRouter, broker: VenueBroker, controls: Controls, symbol_ids: Collection[int] = ()
    ) -> None:
        """For a strategy's symbols or, with none, for the whole account."""
        self._own_ids = symbol_ids
        self.is_paused, self.is_flattening = bool(controls.is_paused), bool(controls.is_flattening)
        self._router, self._broker, self._portfolio = router, broker, broker.portfolio
        self._cancel_at = 0.0
        self._close_at: dict[int, float] = {}  # by symbol

    @property
    def controls(self) -> Controls:
        return Controls(self.is_paused, self.is_flattening)

    def pause(self, *, flatten: bool = False) -> None:
        self.is_paused, self._cancel_at, self._close_at = True, 0.0, {}
        self.is_flattening |= flatten

    def resume(self) -> None:
        self.is_paused = self.is_flattening = False

    def enforce(self) -> bool:
        """Send what is still needed, since a venue may refuse any of it. Return True on becoming flat."""
        if self.is_flattening and self._broker.is_flat_in(self._symbol_ids):
            self.is_flattening = False
            return True
        if self.is_paused and time.monotonic() >= self._cancel_at:
            self._cancel_at = time.monotonic() + _RETRY_S
            self._cancel_resting()
        if self.is_flattening:
            self._close_positions()
        return False

    @property
    def _symbol_ids(self) -> Collection[int]:
        return self._own_ids or self._portfolio.positions

    def _cancel_resting(self) -> None:
        symbol_ids = self._symbol_ids
        for order in [order for order in self._portfolio.working.values() if order.symbol_id in symbol_ids]:
            stays = order.is_protective or (is_stop_loss(order) and not self._is_in_the_way(order))
            if order.type != OrderType.MARKET and not (stays or self._router.is_canceling(order.order_id)):
                owner = self._portfolio.owners.get(order.order_id) or self._portfolio.strategy_in(
                    order.symbol_id
                )
                self._router.send(owner, cancel_request(order.order_id, order.symbol_id))

    def _is_in_the_way(self, stop: Request) -> bool:
        """Of flattening. A strategy's stop stays as long as its position, unless it ties the coins up."""
        return self.is_flattening and (
            self._broker.is_spot or not self._portfolio.positions[stop.symbol_id].qty
        )

    def _close_positions(self) -> None:
        """As fast as the rate limits allow. What finds no room waits, and is not refused."""
        broker, portfolio, now = self._broker, self._portfolio, time.monotonic()
        closing: Counter[int] = Counter()
        for order in portfolio.working.values():
            if order.type == OrderType.MARKET and order.reduce_only:
                closing[order.symbol_id] += order.qty
        for symbol_id in self._symbol_ids:
            position = portfolio.positions[symbol_id]
            left = abs(position.qty) - closing[symbol_id]
            if left <= 0 or now < self._close_at.get(symbol_id, 0.0):
                continue
            for size in broker.closing_sizes(symbol_id, left):
                if not broker.has_room_to_close():
                    return
                self._close_at[symbol_id], side = now + _RETRY_S, SELL if position.qty > 0 else BUY
                order = new_order(portfolio.next_order_id, symbol_id, side, NO_PRICE, size, Tif.GTC, True)
                self._router.send(portfolio.strategy_in(symbol_id), order, broker.submit_closing)
