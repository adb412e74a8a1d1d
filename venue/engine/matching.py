"""How orders fill. An order that ends is left with nothing to fill, for `remove_ended_orders` to remove."""

import math

from tapewise.venue.compiler import assign, called_kernel, kernel
from tapewise.venue.engine.admission import value_refusal
from tapewise.venue.engine.book import ladder_of, level_at, take_from
from tapewise.venue.engine.fees import count_volume, fee_at_tier
from tapewise.venue.engine.impact import mean_slippage, size_within
from tapewise.venue.engine.margin import follow_isolated_margin
from tapewise.venue.engine.position import apply_fill, notional
from tapewise.venue.engine.prints import taking_price
from tapewise.venue.engine.queue import join_queue, pass_print
from tapewise.venue.engine.reports import end_order, publish
from tapewise.venue.engine.spot import coins_as_fee, covered, settle
from tapewise.venue.engine.state import Market, Order, Venue
from tapewise.venue.events import CLOSE_LEAD_NS
from tapewise.venue.messages import BUY, Event, OrderType, Reason, Report, Status, Tif, is_stop, side_of
from tapewise.venue.units import SECOND_NS


@kernel
def accepts_price(order: Order, price: int) -> bool:
    return order.type == OrderType.MARKET or order.side * (order.price - price) >= 0


@kernel
def is_share_market_order(venue: Venue, order: Order) -> bool:
    """Those have rules of their own, in `share_orders`."""
    return venue.model.holds_shares and order.type == OrderType.MARKET


@called_kernel
def walk_book(venue: Venue, market: Market, order: Order) -> None:
    """What we take is gone until that level next updates."""
    ladder = ladder_of(market.data.book, -order.side)
    place = 0
    while place < ladder.depth and order.leaves and accepts_price(order, abs(level_at(ladder, place).rank)):
        rank, size = level_at(ladder, place)
        if size:
            price = abs(rank)
            if order.best_price and order.side * (order.best_price - price) > 0:
                price = order.best_price
            price = slipped(venue, market, order, price, 0)
            take_from(ladder, place, fill(venue, market, order, price, size, False))
        place += 1


@kernel
def rest_or_expire(venue: Venue, market: Market, order: Order) -> None:
    """For what is left of an order that can take no more."""
    if order.leaves == 0:
        return
    if order.type == OrderType.MARKET or order.tif == Tif.IOC:
        end_order(venue, order, Status.EXPIRED, Reason.NO_LIQUIDITY)
    elif order.cancel_after_taking:
        end_order(venue, order, Status.CANCELED, Reason.NONE)
    else:
        join_queue(order.queue, market.data, order.side, order.price, venue.model.queue_factor)


@kernel
def match_print(venue: Venue, market: Market, event: Event, is_past_open: bool) -> None:
    """Our orders share the print: its size when they rest, and its depth when they take."""
    bought = sold = made = 0
    for index in range(venue.order_count):
        order = venue.orders[index]
        if order.symbol_id != market.symbol_id or is_stop(order.type) or is_share_market_order(venue, order):
            continue
        if not order.is_taking:
            made += _make(venue, market, order, event, made, is_past_open)
        elif order.side > 0:
            bought += take(venue, market, order, bought)
        else:
            sold += take(venue, market, order, sold)
    remove_ended_orders(venue)


@kernel
def remove_ended_orders(venue: Venue) -> None:
    kept = 0
    for index in range(venue.order_count):
        if venue.orders[index].leaves:
            if kept != index:
                assign(venue.orders[kept], venue.orders[index])
            kept += 1
    venue.order_count = kept


@called_kernel
def take(venue: Venue, market: Market, order: Order, taken: int) -> int:
    """At the last print. Return how much has filled."""
    order.is_taking = False
    prints, tick, rate = market.data.prints, market.data.tick, venue.model.impact_rate
    if (
        market.is_in_candle and not prints.recent_qty
    ):  # candles that have shown no volume say nothing of depth
        rate = 0.0
    price = taking_price(prints, order.side, tick)
    refusal = value_refusal(venue, market, order, price) if order.is_unchecked else Reason.NONE
    order.is_unchecked = False
    if refusal != Reason.NONE:
        end_order(venue, order, Status.REJECTED, refusal)
        return 0
    filled = 0
    if accepts_price(order, price):
        depth = max(venue.model.depth_factor * prints.recent_qty, float(market.lot))
        qty = order.leaves
        if order.type != OrderType.MARKET:
            qty = int(
                min(float(qty), size_within(abs(order.price - price) / price, depth, rate) - taken) + 0.5
            )
        qty = _fillable(market, order, qty)
        if qty > 0:
            impact = math.ceil(mean_slippage(float(qty), float(taken), depth, rate) * price / tick) * tick
            price = slipped(venue, market, order, price, impact)
        filled = fill(venue, market, order, price, qty, False)
    rest_or_expire(venue, market, order)
    return filled


@kernel
def slipped(venue: Venue, market: Market, order: Order, price: int, impact: int) -> int:
    tick = market.data.tick
    price = max(price + order.side * (impact + int(venue.model.slippage_rate * price / tick + 0.5) * tick), 1)
    return price if accepts_price(order, price) else order.price


@kernel
def _make(venue: Venue, market: Market, order: Order, event: Event, made: int, is_past_open: bool) -> int:
    """Return the share of the print's size that the order used."""
    if not order.queue.is_estimated:
        join_queue(order.queue, market.data, order.side, order.price, venue.model.queue_factor)
    if order.side * (order.price - event.price) > 0:
        if is_past_open and _awaits_other_extreme(market, order, event):
            order.crossed_ns = order.crossed_ns or venue.now_ns
        else:
            fill(venue, market, order, order.price, order.leaves, True)
    elif order.price == event.price and order.side != side_of(event):
        return fill(venue, market, order, order.price, pass_print(order.queue, event.qty) - made, True)
    return 0


@kernel
def _awaits_other_extreme(market: Market, order: Order, event: Event) -> bool:
    """A candle does not say which came first. So an exit lets a stop or a liquidation go before it."""
    is_extreme = event.more > 0 and (event.ts_ns + CLOSE_LEAD_NS) % SECOND_NS > 0
    return is_extreme and order.leaves <= -order.side * market.position.qty


@called_kernel
def fill_crossed_exits(venue: Venue, market: Market) -> None:
    """At the end of a print inside a candle, those that an earlier one went through."""
    for index in range(venue.order_count):
        order = venue.orders[index]
        if order.symbol_id == market.symbol_id and 0 < order.crossed_ns < venue.now_ns:
            fill(venue, market, order, order.price, order.leaves, True)
    remove_ended_orders(venue)


@kernel
def _fillable(market: Market, order: Order, offered: int) -> int:
    qty = min(offered, order.leaves)
    if order.reduce_only:
        qty = min(qty, -order.side * market.position.qty)
    return qty - qty % market.lot if qty > 0 else 0


@called_kernel
def fill(venue: Venue, market: Market, order: Order, price: int, offered: int, is_maker: bool) -> int:
    """Fill up to `offered`, and return how much that was."""
    account, qty = venue.account, _fillable(market, order, offered)
    is_spot, wanted = venue.model.is_spot, qty
    if is_spot:
        qty = covered(venue, market, order.side, price, qty, is_maker)
    if qty:
        held, moved = market.position.qty, qty
        if is_spot:
            moved -= coins_as_fee(venue, market, order.side, qty, is_maker)
            fee = settle(venue, market, order.side, price, qty, is_maker)
        else:
            fee = fee_at_tier(venue.fees, venue.fees.tier, notional(price, qty), is_maker)
        count_volume(venue.fees, notional(price, qty))
        account.wallet += apply_fill(market.position, order.side, price, moved) - fee
        if market.is_isolated:
            follow_isolated_margin(market, held, price)
        account.fees_paid += fee
        venue.cushion.amount = 0.0
        market.mark = market.mark or price  # a one-sided book has no mid
        order.leaves -= qty
        report = Report(
            Status.FILL,
            venue.now_ns,
            order.order_id,
            order.symbol_id,
            order.side,
            price,
            moved,
            order.leaves,
            is_maker or venue.fees.always_maker,
            Reason.NONE,
            fee,
            account.wallet,
        )
        publish(venue, report)
    if qty < wanted:
        lack = Reason.INSUFFICIENT_CASH if order.side == BUY else Reason.INSUFFICIENT_SHARES
        end_order(venue, order, Status.EXPIRED, lack)
    elif order.leaves and order.reduce_only and order.side * market.position.qty >= 0:
        end_order(venue, order, Status.EXPIRED, Reason.REDUCE_ONLY)
    return qty
