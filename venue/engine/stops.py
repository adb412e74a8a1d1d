"""Stop orders. One that triggers is a market order from that instant, with no latency."""

from tapewise.venue.compiler import called_kernel, kernel
from tapewise.venue.engine.admission import value_refusal
from tapewise.venue.engine.matching import (
    is_share_market_order,
    remove_ended_orders,
    rest_or_expire,
    take,
    walk_book,
)
from tapewise.venue.engine.reports import end_order, report_order
from tapewise.venue.engine.state import Market, Order, Venue
from tapewise.venue.events import Kind
from tapewise.venue.messages import NO_PRICE, Event, OrderType, Reason, Status, is_price, is_stop


@kernel
def is_reached(side: int, trigger_price: int, price: int) -> bool:
    return price > 0 and side * (price - trigger_price) >= 0


@called_kernel
def place_stop(venue: Venue, market: Market, order: Order) -> Reason:
    """Inside a candle, a stop that comes too late triggers at once: the prices between are not known."""
    prints = market.data.prints
    price = prints.last_price if order.type == OrderType.STOP else market.mark
    is_late = is_reached(order.side, order.price, price)
    if is_late and not market.is_in_candle:
        return Reason.WOULD_TRIGGER
    refusal = value_refusal(venue, market, order, price)
    if refusal == Reason.NONE:
        venue.order_count += 1
        venue.has_had_stops = True
        report_order(venue, order, Status.ACCEPTED, Reason.NONE)
        if is_late:
            _trigger(venue, market, order, price)
        if order.is_taking and not is_share_market_order(venue, order):
            take(venue, market, order, 0)
    return refusal


@called_kernel
def trigger_stops(venue: Venue, market: Market, event: Event) -> None:
    """For a trade, before it meets the orders, or for a mark."""
    is_trade = event.kind == Kind.TRADE
    is_mark = venue.now_ns >= market.mark_stream_until_ns if is_trade else is_price(event)
    for index in range(venue.order_count):
        order = venue.orders[index]
        if order.symbol_id == market.symbol_id and is_stop(order.type):
            is_watched = is_trade if order.type == OrderType.STOP else is_mark
            if is_watched and is_reached(order.side, order.price, event.price):
                _trigger(venue, market, order, event.price if is_trade else 0)
    remove_ended_orders(venue)


@called_kernel
def _trigger(venue: Venue, market: Market, order: Order, traded_at: int) -> None:
    price = traded_at or order.price
    order.type, order.price, order.best_price = OrderType.MARKET.value, NO_PRICE, traded_at
    is_needless = order.reduce_only and market.position.qty * order.side >= 0
    refusal = Reason.REDUCE_ONLY if is_needless else value_refusal(venue, market, order, price)
    if refusal != Reason.NONE:
        end_order(venue, order, Status.EXPIRED, refusal)
    elif market.data.has_book and not is_share_market_order(venue, order):
        walk_book(venue, market, order)
        rest_or_expire(venue, market, order)
    else:
        order.is_taking = True
