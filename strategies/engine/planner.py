"""From an intent to cancels and at most one new order."""

from tapewise.strategies.engine.decoding import Intent, whole_lots
from tapewise.strategies.engine.state import NO_SLOT, SymbolState, TrackedOrder, Trader
from tapewise.strategies.engine.tracker import track
from tapewise.venue.compiler import kernel
from tapewise.venue.engine.admission import meets_minimum
from tapewise.venue.messages import MARKET_PRICE, Request, Tif, cancel_request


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
        order.is_being_canceled = True
        _post(trader, cancel_request(order.order_id, symbol.symbol_id))
    # An order that is being cancelled may still fill, so it takes up room until its final report.
    room = symbol.rules.max_position - intent.side * symbol.position.qty - unfilled
    qty = whole_lots(symbol.rules, min(intent.qty - covered, room))
    if qty > 0:
        _place(trader, symbol, intent, qty, mid)


@kernel
def _serves(order: TrackedOrder, intent: Intent) -> bool:
    is_alike = order.side == intent.side and order.offset == intent.offset and order.tif == intent.tif
    return is_alike and not order.is_being_canceled


@kernel
def _place(trader: Trader, symbol: SymbolState, intent: Intent, qty: int, mid: int) -> None:
    can_rest = intent.price != MARKET_PRICE and intent.tif != Tif.IOC
    slot = _free_slot(symbol) if can_rest else NO_SLOT
    if symbol.order_count == len(symbol.tracked) or (can_rest and slot == NO_SLOT):
        return
    # Venues waive their minimum for a reduce-only order, which is how a small remainder gets closed.
    is_small = not meets_minimum(intent.price or mid, qty, symbol.rules.min_notional)
    if is_small and intent.target != 0:
        return
    order_id = trader.next_order_id
    trader.next_order_id += 1
    request = Request(order_id, symbol.symbol_id, intent.side, intent.price, qty, intent.tif, is_small)
    track(symbol, request, intent.offset, slot)
    _post(trader, request)


@kernel
def _free_slot(symbol: SymbolState) -> int:
    for slot in range(symbol.rules.slots):
        index = 0
        while index < symbol.order_count and symbol.tracked[index].slot != slot:
            index += 1
        if index == symbol.order_count:
            return slot
    return NO_SLOT


@kernel
def _post(trader: Trader, request: Request) -> None:
    trader.outbox[trader.outbox_count] = request
    trader.outbox_count += 1
