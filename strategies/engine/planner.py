"""The position task: from an action to cancels and at most one new order."""

from tapewise.strategies.engine.decoding import (
    Intent,
    decode,
    is_finite,
    is_in_range,
    may_close_dust,
    room_for,
    whole_lots,
)
from tapewise.strategies.engine.orders import cancel, free_slot, place
from tapewise.strategies.engine.state import NO_SLOT, SymbolState, TrackedOrder, Trader
from tapewise.venue.compiler import Float64s, kernel
from tapewise.venue.engine.admission import meets_minimum
from tapewise.venue.engine.market_data import book_mid
from tapewise.venue.messages import can_rest, new_order


@kernel
def take_position(trader: Trader, symbol: SymbolState, action: Float64s, at: int) -> bool:
    """Return whether the action had to be clipped."""
    share, offset, tif = action[at], action[at + 1], action[at + 2]
    if not is_finite(share, offset, tif):
        return False
    last_price = symbol.data.prints.last_price
    if last_price:
        mid = (book_mid(symbol.data) or last_price) if symbol.rules.uses_book_mid else last_price
        plan(trader, symbol, decode(symbol.rules, share, offset, tif, mid, symbol.position.qty), mid)
    return not is_in_range(symbol.rules, share, offset, tif)


@kernel
def plan(trader: Trader, symbol: SymbolState, intent: Intent, mid: int) -> None:
    covered = unfilled = 0
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        if order.side == intent.side:
            unfilled += order.leaves
        if _serves(order, intent):
            covered += order.leaves
    for index in range(symbol.order_count - 1, -1, -1):
        order = symbol.tracked[index]
        # An order with no slot ends as it arrives, before a cancel could reach it.
        if order.slot == NO_SLOT or order.is_being_canceled:
            continue
        if _serves(order, intent):
            if covered <= intent.qty:
                continue
            covered -= order.leaves
        cancel(trader, symbol, order)
    # An order that is being cancelled may still fill, so it takes up room until its final report.
    room = room_for(symbol.rules, intent.side, symbol.position.qty) - unfilled
    qty = whole_lots(symbol.rules, min(intent.qty - covered, room))
    if qty > 0:
        _place(trader, symbol, intent, qty, mid)


@kernel
def _serves(order: TrackedOrder, intent: Intent) -> bool:
    is_alike = order.side == intent.side and order.offset == intent.offset and order.tif == intent.tif
    return is_alike and not order.is_being_canceled


@kernel
def _place(trader: Trader, symbol: SymbolState, intent: Intent, qty: int, mid: int) -> None:
    is_small = not meets_minimum(intent.price or mid, qty, symbol.rules.min_notional)
    terms = new_order(0, symbol.symbol_id, intent.side, intent.price, qty, intent.tif, is_small)
    needs_slot = can_rest(terms.type, terms.tif)
    slot = free_slot(symbol, 0, 1) if needs_slot else NO_SLOT
    if not (needs_slot and slot == NO_SLOT) and (not is_small or may_close_dust(symbol.rules, intent.target)):
        place(trader, symbol, terms, intent.offset, slot)
