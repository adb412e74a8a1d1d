"""What the venue does with an order or a cancel at the moment that it arrives."""

from tapewise.venue.compiler import clear, kernel
from tapewise.venue.engine.admission import form_refusal, gateway_refusal, value_refusal
from tapewise.venue.engine.market_data import touch
from tapewise.venue.engine.matching import (
    accepts_price,
    is_share_market_order,
    remove_ended_orders,
    rest_or_expire,
    walk_book,
)
from tapewise.venue.engine.reports import end_order, refuse, report_request
from tapewise.venue.engine.share_orders import place_share_order
from tapewise.venue.engine.state import NOT_FOUND, Venue, market_index, order_index
from tapewise.venue.engine.stops import place_stop
from tapewise.venue.messages import OrderType, Reason, Request, Status, Tif, is_cancel, is_stop


@kernel
def handle_request(venue: Venue, request: Request) -> None:
    refusal = gateway_refusal(venue, is_cancel(request))
    if refusal == Reason.NONE:
        refusal = _cancel(venue, request) if is_cancel(request) else _place(venue, request)
    if refusal != Reason.NONE:
        refuse(venue, request, refusal)
    remove_ended_orders(venue)


@kernel
def _cancel(venue: Venue, request: Request) -> Reason:
    index = order_index(venue, request.order_id)
    if index == NOT_FOUND:
        return Reason.UNKNOWN_ORDER
    order = venue.orders[index]
    if order.is_taking:
        # On a real venue it has traded already. We only lack the print that says at what price.
        order.cancel_after_taking = True
    else:
        end_order(venue, order, Status.CANCELED, Reason.NONE)
    return Reason.NONE


@kernel
def _place(venue: Venue, request: Request) -> Reason:
    index = market_index(venue, request.symbol_id)
    if index == NOT_FOUND:
        return Reason.UNKNOWN_SYMBOL
    market = venue.markets[index]
    refusal = form_refusal(venue, market, request)
    if refusal != Reason.NONE:
        return refusal

    order = venue.orders[venue.order_count]
    clear(order)
    order.order_id, order.symbol_id, order.side, order.price, order.leaves = request[:5]
    order.tif, order.reduce_only, order.type = request.tif, request.reduce_only, request.type
    if is_stop(order.type):
        return place_stop(venue, market, order)
    best, is_market = touch(market.data, order.side), order.type == OrderType.MARKET
    crosses = is_market or (best > 0 and accepts_price(order, best))
    if crosses and order.tif == Tif.POST_ONLY:
        return Reason.POST_ONLY_WOULD_CROSS
    order.is_unchecked = is_market and best == 0 and market.mark == 0
    refusal = Reason.NONE if order.is_unchecked else value_refusal(venue, market, order, market.mark or best)
    if refusal != Reason.NONE:
        return refusal

    venue.order_count += 1
    report_request(venue, request, Status.ACCEPTED, Reason.NONE)
    if is_share_market_order(venue, order):
        place_share_order(venue, market, order)
    elif market.data.has_book:
        walk_book(venue, market, order)
    else:
        order.is_taking = crosses
    if not order.is_taking:
        rest_or_expire(venue, market, order)
    return Reason.NONE
