"""Market orders for shares. They fill at a printed price, with no spread and no impact."""

from tapewise.venue.compiler import called_kernel, kernel
from tapewise.venue.engine.matching import (
    fill,
    is_share_market_order,
    remove_ended_orders,
    rest_or_expire,
    slipped,
)
from tapewise.venue.engine.spot import covered
from tapewise.venue.engine.state import Market, Order, Venue, market_index
from tapewise.venue.messages import SELL


@kernel
def place_share_order(venue: Venue, market: Market, order: Order) -> None:
    order.is_taking = True
    if venue.model.fills_at_close and market.data.prints.last_price:
        _fill_at_last_price(venue, market, order)


@called_kernel
def fill_waiting_orders(venue: Venue, symbol_id: int) -> None:
    """After a print of that symbol. A buy that lacks cash waits for the sells that were sent before it."""
    awaits_cash = False
    for index in range(venue.order_count):
        order = venue.orders[index]
        if not is_share_market_order(venue, order):
            continue
        market = venue.markets[market_index(venue, order.symbol_id)]
        prints, price = market.data.prints, _price_for(venue, market, order)
        if order.symbol_id != symbol_id and not (prints.last_price and prints.last_ts_ns == venue.now_ns):
            awaits_cash |= order.side == SELL
        elif (
            not awaits_cash or covered(venue, market, order.side, price, order.leaves, False) == order.leaves
        ):
            _fill_at_last_price(venue, market, order)
    remove_ended_orders(venue)


@kernel
def _price_for(venue: Venue, market: Market, order: Order) -> int:
    return slipped(venue, market, order, market.data.prints.last_price, 0)


@kernel
def _fill_at_last_price(venue: Venue, market: Market, order: Order) -> None:
    order.is_taking = order.is_unchecked = False
    fill(venue, market, order, _price_for(venue, market, order), order.leaves, False)
    rest_or_expire(venue, market, order)
