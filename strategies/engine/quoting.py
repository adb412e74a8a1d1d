"""The quote task: a post-only bid and ask, each with its distance and its size."""

import math

from tapewise.strategies.engine.decoding import clipped, limit_price, nearest_lots, room_for
from tapewise.strategies.engine.orders import SIZE_TOLERANCE, Wanted, keep_resting
from tapewise.strategies.engine.state import Quote, SymbolState, Trader
from tapewise.venue.compiler import Float64s, called_kernel, kernel
from tapewise.venue.engine.market_data import mid_price, touch
from tapewise.venue.messages import BUY, SELL
from tapewise.venue.units import SCALE

QUOTE_WIDTH = 4
QUOTE_NOTES = "bid_ticks", "bid_at_touch", "bought", "ask_ticks", "ask_at_touch", "sold"


@called_kernel
def quote(trader: Trader, symbol: SymbolState, action: Float64s, at: int) -> bool:
    """Return whether the action had to be clipped. With a NaN in it, the quotes stay as they are."""
    quoting, mid, was_clipped = symbol.quoting[0], mid_price(symbol.data), False
    is_finite = math.isfinite(action[at] + action[at + 1] + action[at + 2] + action[at + 3])
    for place in range(2):
        side = SELL if place else BUY
        if is_finite:
            ticks = clipped(action[at + place], 0.0, float(symbol.rules.max_offset))
            share = clipped(action[at + 2 + place], 0.0, 1.0)
            was_clipped |= ticks != action[at + place] or share != action[at + 2 + place]
            if symbol.data.prints.last_price:
                keep_resting(trader, symbol, _wanted(symbol, side, mid, ticks, share), place)
        _note(symbol, quoting.ask if place else quoting.bid, side, mid)
    return was_clipped


@kernel
def _wanted(symbol: SymbolState, side: int, mid: int, ticks: float, share: float) -> Wanted:
    """Neither side reaches the mid, even by the tolerance, so our bid and our ask never meet."""
    quoting, rules = symbol.quoting[0], symbol.rules
    price = limit_price(mid - side * max(int(ticks * rules.tick + 0.5), 1), side, rules.tick)
    lowest, highest = price - quoting.tolerance, price + quoting.tolerance
    return Wanted(
        side,
        price,
        nearest_lots(rules, share * quoting.size),
        room_for(rules, side, symbol.position.qty),
        lowest if side == BUY else max(lowest, mid + 1),
        min(highest, mid - 1) if side == BUY else highest,
        int(SIZE_TOLERANCE * quoting.size),
    )


@kernel
def _note(symbol: SymbolState, own: Quote, side: int, mid: int) -> None:
    best = 0
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        if (
            order.side == side
            and not order.is_being_canceled
            and (not best or side * (order.price - best) > 0)
        ):
            best = order.price
    own.ticks, own.filled = abs(mid - best) / symbol.rules.tick if best else 0.0, 0
    own.is_at_touch = best > 0 and side * (best - touch(symbol.data, -side)) >= 0


@kernel
def write_quote_notes(symbol: SymbolState, out: Float64s, at: int) -> int:
    """Of the step that has just ended. Return the place after the last."""
    for own in (symbol.quoting[0].bid, symbol.quoting[0].ask):
        out[at], out[at + 1], out[at + 2] = own.ticks, own.is_at_touch, own.filled / SCALE
        at += 3
    return at
