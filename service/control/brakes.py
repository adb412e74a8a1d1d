"""Pausing and flattening. Neither needs the strategy, so both work when it is slow or has failed."""

import time

from tapewise.service.session import Session
from tapewise.venue.messages import BUY, MARKET_PRICE, SELL, Request, Tif, cancel_request

_RETRY_S = 1.0


class Brakes:
    def __init__(self, session: Session) -> None:
        self.is_paused = self.is_flattening = False
        self._session, self._tried_at = session, -_RETRY_S

    def pause(self, *, flatten: bool = False) -> None:
        self.is_paused, self._tried_at = True, -_RETRY_S
        self.is_flattening |= flatten

    def resume(self) -> None:
        self.is_paused = self.is_flattening = False

    def keep_on(self) -> bool:
        """Send what is still needed, since a venue may refuse any of it. Return True on becoming flat."""
        if not self.is_paused:
            return False
        session, exposure = self._session, self._session.broker._exposure
        router, seat = session.runner._router, session.seat
        held = {symbol_id: stake.qty for symbol_id, stake in exposure.stakes.items() if stake.qty}
        if self.is_flattening and not (held or exposure.working):
            self.is_flattening = False
            return True
        if time.monotonic() - self._tried_at < _RETRY_S:
            return False
        self._tried_at = time.monotonic()
        for order in list(exposure.working.values()):
            if order.price != MARKET_PRICE:
                if order.order_id not in router._cancelers:  # it leaves there when the cancel is answered
                    router.send(seat, cancel_request(order.order_id, order.symbol_id))
            elif order.reduce_only and order.qty >= abs(held.get(order.symbol_id, 0)):
                held.pop(order.symbol_id, None)  # it is being closed
        for symbol_id, qty in held.items() if self.is_flattening else ():
            side = SELL if qty > 0 else BUY
            closing = Request(router.next_order_id, symbol_id, side, MARKET_PRICE, abs(qty), Tif.GTC, True)
            router.send(seat, closing, session.broker._pass_gate)
        return False
