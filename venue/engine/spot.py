"""A cash account: it buys only what its cash pays for, and sells only what it holds."""

from tapewise.venue.compiler import called_kernel, kernel
from tapewise.venue.engine.cash import cash_after, lots_affordable, trading_cost
from tapewise.venue.engine.fees import rate_at_tier, round_money
from tapewise.venue.engine.position import notional
from tapewise.venue.engine.state import Market, Order, Venue, market_index
from tapewise.venue.messages import BUY, SELL, OrderType, Reason
from tapewise.venue.units import MAX_AMOUNT, SCALE

BY_TIER = -1.0  # in place of a market's own cost rate
_ROUNDING_ALLOWANCE = 1 + 1e-12


@kernel
def cost_rate(venue: Venue, market: Market, side: int, is_maker: bool) -> float:
    own = market.buy_cost if side == BUY else market.sell_cost
    return rate_at_tier(venue.fees, venue.fees.tier, is_maker) if own == BY_TIER else own


@called_kernel
def spot_refusal(venue: Venue, market: Market, order: Order, price: int) -> Reason:
    """Working orders tie up their cash and shares. Market sells will free cash, which later buys count on."""
    cash, shares = venue.account.cash, market.position.qty
    needed = _outlay(venue, market, order, price)
    for index in range(venue.order_count):
        other = venue.orders[index]
        if other.order_id == order.order_id:
            continue
        own = venue.markets[market_index(venue, other.symbol_id)]
        outlay = _outlay(venue, own, other, other.price or own.data.prints.last_price)
        if other.side == BUY:
            needed += outlay
        elif other.type == OrderType.MARKET:
            cash -= outlay
        if other.side == SELL and other.symbol_id == market.symbol_id:
            shares -= other.leaves
    if order.side == SELL:
        return Reason.NONE if order.leaves <= shares else Reason.INSUFFICIENT_SHARES
    return Reason.NONE if needed <= cash * _ROUNDING_ALLOWANCE else Reason.INSUFFICIENT_CASH


@kernel
def covered(venue: Venue, market: Market, side: int, price: int, qty: int, is_maker: bool) -> int:
    """As much of `qty` as the account can settle now."""
    if side == SELL:
        return min(qty, market.position.qty)
    lot_price = price / SCALE * (market.lot / SCALE)
    lots = lots_affordable(venue.account.cash, lot_price, _cash_rate(venue, market, BUY, is_maker))
    # The position must also fit its integer, however cheap the share.
    room = (int(MAX_AMOUNT * SCALE) - market.position.qty) // market.lot
    return min(qty, int(min(lots, float(room))) * market.lot)


@kernel
def settle(venue: Venue, market: Market, side: int, price: int, qty: int, is_maker: bool) -> float:
    """Move the cash, and return the fee."""
    fee = trading_cost(price / SCALE, qty / SCALE, _cash_rate(venue, market, side, is_maker))
    fee = fee if venue.model.holds_shares else round_money(fee)
    venue.account.cash = cash_after(venue.account.cash, side, price / SCALE, qty / SCALE, fee)
    return fee + notional(price, coins_as_fee(venue, market, side, qty, is_maker))


@kernel
def coins_as_fee(venue: Venue, market: Market, side: int, qty: int, is_maker: bool) -> int:
    is_due = venue.model.takes_fee_in_coin and side == BUY
    return min(int(qty * cost_rate(venue, market, side, is_maker) + 0.5), qty - 1) if is_due else 0


@kernel
def _cash_rate(venue: Venue, market: Market, side: int, is_maker: bool) -> float:
    return 0.0 if venue.model.takes_fee_in_coin and side == BUY else cost_rate(venue, market, side, is_maker)


@kernel
def account_value(venue: Venue) -> float:
    value = venue.account.cash
    for index in range(len(venue.markets)):
        market = venue.markets[index]
        value += (market.mark / SCALE) * (market.position.qty / SCALE)
    return value


@kernel
def _outlay(venue: Venue, market: Market, order: Order, price: int) -> float:
    """Negative for a sale."""
    return notional(price, order.leaves) * (order.side + _cash_rate(venue, market, order.side, False))
