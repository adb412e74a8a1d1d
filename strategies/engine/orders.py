"""What every task's planner does with orders: send one, cancel one, keep some resting at a price."""

from typing import NamedTuple

from tapewise.strategies.engine.decoding import whole_lots
from tapewise.strategies.engine.state import NO_SLOT, SymbolState, TrackedOrder, Trader
from tapewise.strategies.engine.tracker import track
from tapewise.venue.compiler import called_kernel, kernel
from tapewise.venue.engine.admission import meets_minimum
from tapewise.venue.messages import Request, Tif, can_rest, cancel_request, new_order

SIZE_TOLERANCE = 0.1  # of a quote or a parent order: a smaller change is not worth a request


@kernel
def place(trader: Trader, symbol: SymbolState, terms: Request, offset: int, slot: int) -> None:
    """`terms` lack only the order's id. With no room to track it, nothing is sent."""
    if symbol.order_count < len(symbol.tracked):
        _, symbol_id, side, price, qty, tif, reduce_only, kind, _ = terms
        request = Request(trader.next_order_id, symbol_id, side, price, qty, tif, reduce_only, kind, False)
        trader.next_order_id += 1
        track(symbol, request, offset, slot)
        _post(trader, request)


@kernel
def cancel(trader: Trader, symbol: SymbolState, order: TrackedOrder) -> None:
    order.is_being_canceled = True
    _post(trader, cancel_request(order.order_id, symbol.symbol_id))


@kernel
def free_slot(symbol: SymbolState, first: int, stride: int) -> int:
    for slot in range(first, symbol.rules.slots, stride):
        index = 0
        while index < symbol.order_count and symbol.tracked[index].slot != slot:
            index += 1
        if index == symbol.order_count:
            return slot
    return NO_SLOT


class Wanted(NamedTuple):
    side: int
    price: int
    qty: int
    room: int  # the most that may be unfilled on this side, with what is being cancelled
    lowest: int  # an order between these prices stays, and so keeps its place in the queue
    highest: int
    slack: int  # and so it does if the size is off by no more than this


@called_kernel
def keep_resting(trader: Trader, symbol: SymbolState, wanted: Wanted, first_slot: int) -> None:
    """By post-only orders. A larger size is topped up, and a smaller one gives up the newest first."""
    kept = unfilled = 0
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        if order.side != wanted.side:
            continue
        unfilled += order.leaves
        if order.is_being_canceled or not can_rest(order.type, order.tif):
            continue
        is_near = wanted.lowest <= order.price <= wanted.highest
        if is_near and wanted.qty > 0 and kept + order.leaves <= wanted.qty + wanted.slack:
            kept += order.leaves
        else:
            cancel(trader, symbol, order)
            order.slot = NO_SLOT  # its successor must not wait for it
    qty = whole_lots(symbol.rules, max(min(wanted.qty - kept, wanted.room - unfilled), 0))
    if qty > (wanted.slack if kept else 0) and meets_minimum(wanted.price, qty, symbol.rules.min_notional):
        terms = new_order(0, symbol.symbol_id, wanted.side, wanted.price, qty, Tif.POST_ONLY.value, False)
        place(trader, symbol, terms, 0, free_slot(symbol, first_slot, 2))


@kernel
def _post(trader: Trader, request: Request) -> None:
    trader.outbox[trader.outbox_count] = request
    trader.outbox_count += 1
