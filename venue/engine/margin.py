"""Margin: what an order needs to be let in, and what the account or an isolated position needs to stay."""

import math

from tapewise.venue.compiler import called_kernel, kernel
from tapewise.venue.engine.position import notional, unrealized_pnl
from tapewise.venue.engine.state import Bracket, Market, Order, Venue, market_index
from tapewise.venue.messages import BUY, is_stop
from tapewise.venue.units import MAX_AMOUNT, SCALE

FEW_MARKETS = 4  # with more, quick bounds spare most events and orders a pass through them all
_ROUNDING = 1e-9


@kernel
def bracket_for(market: Market, size: float) -> Bracket:
    index = 0
    while size > market.brackets[index].max_notional:  # the last has no upper bound
        index += 1
    return market.brackets[index]


@kernel
def worst_case_size(position: int, buys: float, sells: float) -> float:
    """In the base asset, if every working order on one side filled. Reduce-only orders do not count."""
    return max(abs(position + buys), abs(position - sells)) / SCALE


@kernel
def initial_margin(market: Market, size: float) -> float:
    """`size` is the worst case's notional."""
    return size / bracket_for(market, size).leverage


@kernel
def maintenance_margin(market: Market) -> float:
    size = notional(market.mark, abs(market.position.qty))
    bracket = bracket_for(market, size)
    return size * bracket.maintenance_rate - bracket.maintenance_discount


@kernel
def total_unrealized_pnl(venue: Venue) -> float:
    total = 0.0
    for index in range(len(venue.markets)):
        market = venue.markets[index]
        total += unrealized_pnl(market.position, market.mark)
    return total


@kernel
def total_notional(venue: Venue) -> float:
    total = 0.0
    for index in range(len(venue.markets)):
        market = venue.markets[index]
        total += notional(market.mark, abs(market.position.qty))
    return total


@kernel
def margin_surplus(venue: Venue) -> float:
    """Of the cross account: its equity at mark, less the maintenance margin."""
    surplus = venue.account.wallet
    for index in range(len(venue.markets)):
        market = venue.markets[index]
        if market.position.qty:
            surplus += -market.isolated_margin if market.is_isolated else _own_surplus(market)
    return surplus


@kernel
def _own_surplus(market: Market) -> float:
    return unrealized_pnl(market.position, market.mark) - maintenance_margin(market)


@kernel
def isolated_surplus(market: Market) -> float:
    return market.isolated_margin + _own_surplus(market)


@kernel
def cross_equity(venue: Venue) -> float:
    """What new orders can draw on."""
    total = 0.0
    for index in range(len(venue.markets)):
        market = venue.markets[index]
        total += (
            -market.isolated_margin if market.is_isolated else unrealized_pnl(market.position, market.mark)
        )
    return venue.account.wallet + total


@called_kernel
def follow_isolated_margin(market: Market, held_before: int, price: int) -> None:
    """After a fill at that price. What adds brings its initial margin, and what closes frees its share."""
    before, now = abs(held_before) * (held_before * 1.0 * market.position.qty > 0), abs(market.position.qty)
    market.isolated_margin *= min(now / before, 1.0) if before else 0.0
    leverage = bracket_for(market, notional(price, now)).leverage
    market.isolated_margin += notional(price, max(now - before, 0)) / leverage


@kernel
def _strictest_up_to(market: Market, size: float) -> Bracket:
    """The worst of each term, as a profile's brackets need not grow stricter with size."""
    rate, discount, leverage = 0.0, 0.0, math.inf
    for index in range(len(market.brackets)):
        bracket = market.brackets[index]
        rate, leverage = max(rate, bracket.maintenance_rate), min(leverage, bracket.leverage)
        discount = min(discount, bracket.maintenance_discount)
        if size <= bracket.max_notional:
            break
    return Bracket(size, rate, discount, leverage)


@called_kernel
def is_within_cushion(venue: Venue, market: Market, old_mark: int) -> bool:
    """Whether the account is surely safe, now that this market's mark may have moved."""
    cushion, wallet = venue.cushion, venue.account.wallet
    # The maintenance margin cannot grow faster than the position's worth.
    cushion.amount -= 2 * notional(abs(market.mark - old_mark), abs(market.position.qty))
    if cushion.amount <= 0 or cushion.wallet != wallet:
        equity = cross_equity(venue)
        cushion.amount, cushion.wallet = equity * (1 - _ROUNDING), wallet
        for index in range(len(venue.markets)):
            other = venue.markets[index]
            if other.position.qty:
                size = notional(other.mark, abs(other.position.qty))
                bracket = _strictest_up_to(other, size + equity)
                cushion.amount -= size * bracket.maintenance_rate - bracket.maintenance_discount
    return cushion.amount > 0


@called_kernel
def _is_surely_covered(venue: Venue, added: float) -> bool:
    """Even if every order added to a position, and each had the least leverage that it could come to."""
    size, leverage = added + total_notional(venue), math.inf
    for index in range(venue.order_count):
        order = venue.orders[index]
        size += notional(venue.markets[market_index(venue, order.symbol_id)].mark, order.leaves)
    for index in range(len(venue.markets)):
        leverage = min(leverage, _strictest_up_to(venue.markets[index], size).leverage)
    return size / leverage <= cross_equity(venue) * (1 - _ROUNDING)


@kernel
def _exposure(venue: Venue, market: Market, without: Order, side: int, qty: int) -> float:
    """The largest position that the working orders, and one more of `qty`, could lead to."""
    buys, sells = (float(qty), 0.0) if side == BUY else (0.0, float(qty))
    for index in range(venue.order_count):
        order = venue.orders[index]
        if (
            order.symbol_id == market.symbol_id
            and not (order.reduce_only or order.is_unchecked or is_stop(order.type))
            and order.order_id != without.order_id
        ):
            if order.side == BUY:
                buys += order.leaves
            else:
                sells += order.leaves
    return worst_case_size(market.position.qty, buys, sells)


@kernel
def has_initial_margin(venue: Venue, market: Market, order: Order, price: int) -> bool:
    """An order that adds no exposure needs none. `price` stands in for a mark not yet known."""
    if order.reduce_only:
        return True
    exposure, needed = _exposure(venue, market, order, order.side, order.leaves), 0.0
    is_large = len(venue.markets) > FEW_MARKETS and exposure <= MAX_AMOUNT
    if is_large and _is_surely_covered(venue, exposure * ((market.mark or price) / SCALE)):
        return True
    for index in range(len(venue.markets)):
        other = venue.markets[index]
        if other.symbol_id == market.symbol_id:
            size = exposure * ((market.mark or price) / SCALE)
        else:
            size = _exposure(venue, other, order, order.side, 0) * (other.mark / SCALE)
        if other.is_isolated and size:  # the position has its own already
            held = notional(other.mark, abs(other.position.qty))
            needed += (size - held) / bracket_for(other, size).leverage
        else:
            needed += initial_margin(other, size)
    # The position must also fit its integer, however cheap the coin.
    is_covered = needed <= cross_equity(venue) and exposure <= MAX_AMOUNT
    return is_covered or exposure <= _exposure(venue, market, order, order.side, 0)


@kernel
def liquidation_price(venue: Venue, market: Market) -> float:
    """The mark at which the surplus is zero, other marks held still. 0 if there is none."""
    qty = market.position.qty / SCALE
    if qty == 0 or venue.model.is_spot:
        return 0.0
    others = margin_surplus(venue) - unrealized_pnl(market.position, market.mark) + maintenance_margin(market)
    others, price = market.isolated_margin if market.is_isolated else others, 0.0
    for index in range(len(market.brackets)):
        bracket = market.brackets[index]
        cover = others + bracket.maintenance_discount - qty * market.position.entry_price
        price = cover / (abs(qty) * bracket.maintenance_rate - qty)
        if price * abs(qty) <= bracket.max_notional:
            break
    return max(price, 0.0)
