"""Pausing and flattening. Neither needs the strategy, which may be slow, failed or yet to start."""

import time
from collections import Counter

from tapewise.service.persistence.records import Controls
from tapewise.service.session import Session
from tapewise.strategies.host import StrategyHost
from tapewise.venue.messages import BUY, MARKET_PRICE, SELL, Request, Tif, cancel_request

_RETRY_S = 1.0


class KillSwitch:
    def __init__(self, session: Session) -> None:
        self.is_paused = self.is_flattening = False
        self._session, self._cancel_at = session, 0.0
        self._close_at: dict[int, float] = {}  # by symbol

    @property
    def controls(self) -> Controls:
        return Controls(self.is_paused, self.is_flattening)

    def restore(self, controls: Controls) -> None:
        self.is_paused, self.is_flattening = bool(controls.is_paused), bool(controls.is_flattening)

    def pause(self, *, flatten: bool = False) -> None:
        self.is_paused, self._cancel_at, self._close_at = True, 0.0, {}
        self.is_flattening |= flatten

    def resume(self) -> None:
        self.is_paused = self.is_flattening = False

    def keep_on(self) -> bool:
        """Send what is still needed, since a venue may refuse any of it. Return True on becoming flat."""
        if not self.is_paused:
            return False
        exposure, host = self._session.broker._exposure, next(iter(self._session.runner._hosts), None)
        held = {symbol_id: stake.qty for symbol_id, stake in exposure.stakes.items() if stake.qty}
        if self.is_flattening and not (held or exposure.working):
            self.is_flattening = False
            return True
        if time.monotonic() >= self._cancel_at:
            self._cancel_at = time.monotonic() + _RETRY_S
            self._cancel_resting(host)
        if self.is_flattening:
            self._close(held, host)
        return False

    def _cancel_resting(self, host: StrategyHost | None) -> None:
        router = self._session.runner._router
        for order in list(self._session.broker._exposure.working.values()):
            # It leaves the router's list when the cancel is answered.
            if order.price != MARKET_PRICE and order.order_id not in router._cancelers:
                router.send(host, cancel_request(order.order_id, order.symbol_id))

    def _close(self, held: dict[int, int], host: StrategyHost | None) -> None:
        """As fast as the rate limits allow. What finds no room waits, and is not refused."""
        broker, router, now = self._session.broker, self._session.runner._router, time.monotonic()
        closing: Counter[int] = Counter()
        for order in broker._exposure.working.values():
            if order.price == MARKET_PRICE and order.reduce_only:
                closing[order.symbol_id] += order.qty
        for symbol_id, qty in held.items():
            if abs(qty) <= closing[symbol_id] or now < self._close_at.get(symbol_id, 0.0):
                continue
            for size in broker._closing_sizes(symbol_id, abs(qty) - closing[symbol_id]):
                if not broker._has_room_to_close():
                    return
                self._close_at[symbol_id], side = now + _RETRY_S, SELL if qty > 0 else BUY
                order = Request(router.next_order_id, symbol_id, side, MARKET_PRICE, size, Tif.GTC, True)
                router.send(host, order, broker._close)
