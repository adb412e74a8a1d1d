"""Why the venue refuses a request."""

from tapewise.venue.compiler import kernel
from tapewise.venue.engine.margin import has_initial_margin
from tapewise.venue.engine.position import notional
from tapewise.venue.engine.rate_limits import count_request, has_room
from tapewise.venue.engine.spot import spot_refusal
from tapewise.venue.engine.state import NOT_FOUND, Market, Order, Venue, order_index
from tapewise.venue.messages import OrderType, Reason, Request, is_stop

_ROUNDING_ALLOWANCE = 1e-9


@kernel
def gateway_refusal(venue: Venue, is_cancel: bool) -> Reason:
    """Outages and rate limits. A request that passes is counted."""
    now_ns = venue.now_ns
    for index in range(len(venue.outages)):
        if venue.outages[index].start_ns <= now_ns < venue.outages[index].end_ns:
            return Reason.OUTAGE
    for index in range(len(venue.rate_limits)):
        rule = venue.rate_limits[index]
        if rule.is_for_cancels == is_cancel and not has_room(rule, now_ns):
            return Reason.RATE_LIMIT
    for index in range(len(venue.rate_limits)):
        if venue.rate_limits[index].is_for_cancels == is_cancel:
            count_request(venue.rate_limits[index], now_ns)
    return Reason.NONE


@kernel
def form_refusal(venue: Venue, market: Market, request: Request) -> Reason:
    if order_index(venue, request.order_id) != NOT_FOUND:
        return Reason.DUPLICATE_ORDER_ID
    if venue.order_count == len(venue.orders):
        return Reason.TOO_MANY_ORDERS
    if request.price % market.data.tick:
        return Reason.TICK_SIZE
    if request.qty <= 0 or (market.lot > 1 and request.qty % market.lot):
        return Reason.LOT_SIZE
    if request.reduce_only and market.position.qty * request.side >= 0 and not is_stop(request.type):
        return Reason.REDUCE_ONLY
    return Reason.NONE


@kernel
def meets_minimum(price: int, qty: int, min_notional: float) -> bool:
    return min_notional == 0 or notional(price, qty) + _ROUNDING_ALLOWANCE >= min_notional


@kernel
def value_refusal(venue: Venue, market: Market, order: Order, market_price: int) -> Reason:
    """A stop needs margin only once it triggers."""
    price = market_price if order.type == OrderType.MARKET else order.price
    is_waived = order.reduce_only and (venue.model.holds_shares or not venue.model.is_spot)
    if not is_waived and not meets_minimum(price, order.leaves, market.min_notional):
        return Reason.MIN_NOTIONAL
    if venue.model.is_spot:
        return spot_refusal(venue, market, order, price)
    if not is_stop(order.type) and not has_initial_margin(venue, market, order, price):
        return Reason.INSUFFICIENT_MARGIN
    return Reason.NONE
