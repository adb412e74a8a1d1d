"""Simple strategies, to try the service with and to set a policy beside. None is expected to earn money."""

import math
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, validate_call

from tapewise.strategies.strategy import Strategy
from tapewise.strategies.tasks.rules import FixedSpread, Glft
from tapewise.strategies.tasks.sizes import quantity_worth
from tapewise.strategies.views import SymbolContext, Trade
from tapewise.venue.units import SECOND_NS

_BPS = 10_000


class Hold(Strategy):
    """Sends nothing."""

    def get_state(self) -> dict[str, Any]:
        return {}


class Momentum(Strategy):
    """Long while a fast average of the price stands above a slow one, and short while it stands below."""

    @validate_call
    def __init__(
        self,
        symbols: Any,
        *,
        notional: PositiveFloat = 1_000.0,
        fast_trades: PositiveInt = 20,
        slow_trades: PositiveInt = 200,
        threshold_bps: NonNegativeFloat = 3.0,
    ) -> None:
        super().__init__(symbols)
        self.notional, self.threshold_bps = notional, threshold_bps
        self.fast_trades, self.slow_trades = fast_trades, slow_trades
        self._averages: dict[int, list[float]] = {}

    def on_trade(self, ctx: SymbolContext, trade: Trade) -> None:
        fast, slow = self._averages.get(trade.symbol) or (trade.price, trade.price)
        fast += (trade.price - fast) / self.fast_trades
        slow += (trade.price - slow) / self.slow_trades
        self._averages[trade.symbol] = [fast, slow]
        if abs(lead_bps := (fast / slow - 1) * _BPS) <= self.threshold_bps:
            return
        if lead_bps * (held := ctx.tradable_position) > 0 or self.open_orders(trade.symbol):
            return
        qty = quantity_worth(self.notional, trade.price, ctx.lot_size)
        if lead_bps > 0:
            self.emit_market_buy(trade.symbol, abs(held) + qty)
        elif held or ctx.can_short:
            self.emit_market_sell(trade.symbol, held + qty * ctx.can_short)

    def get_state(self) -> dict[str, Any]:
        return {str(symbol): list(averages) for symbol, averages in self._averages.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._averages = {int(symbol): list(averages) for symbol, averages in state.items()}


class MarketMaker(Strategy):
    """Keeps a post-only bid and ask around the mid. It drops a side that would overfill its inventory."""

    @validate_call
    def __init__(
        self,
        symbols: Any,
        *,
        notional: PositiveFloat = 500.0,
        max_inventory_orders: PositiveInt = 4,
        half_spread_bps: NonNegativeFloat = 3.0,
        requote_seconds: PositiveFloat = 5.0,
    ) -> None:
        super().__init__(symbols)
        self.notional, self.max_inventory_orders = notional, max_inventory_orders
        self.half_spread_bps, self.requote_seconds = half_spread_bps, requote_seconds
        self._requote_at_ns: dict[int, int] = {}

    def on_trade(self, ctx: SymbolContext, trade: Trade) -> None:
        symbol = trade.symbol
        if trade.timestamp_ns < self._requote_at_ns.get(symbol, 0):
            return
        self._requote_at_ns[symbol] = trade.timestamp_ns + round(self.requote_seconds * SECOND_NS)
        self.emit_cancel_all(symbol)
        tick, mid, half_spread = ctx.tick_size or 1e-8, ctx.mid_price, self.half_spread_bps / _BPS
        qty = quantity_worth(self.notional, mid, ctx.lot_size)
        bid, ask = (
            math.floor(mid * (1 - half_spread) / tick) * tick,
            math.ceil(mid * (1 + half_spread) / tick) * tick,
        )
        room = (self.max_inventory_orders - 0.5) * qty
        if ctx.position < room and bid > 0:
            self.emit_limit_buy(symbol, bid, qty, "post_only")
        qty = qty if ctx.can_short else min(qty, ctx.tradable_position)
        if ctx.position > -room and qty:
            self.emit_limit_sell(symbol, ask, qty, "post_only")

    def get_state(self) -> dict[str, Any]:
        return {str(symbol): at_ns for symbol, at_ns in self._requote_at_ns.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        self._requote_at_ns = {int(symbol): at_ns for symbol, at_ns in state.items()}


BUILT_IN: dict[str, type[Strategy]] = {
    "hold": Hold,
    "momentum": Momentum,
    "market-maker": MarketMaker,
    "fixed-spread": FixedSpread,
    "glft": Glft,
}
