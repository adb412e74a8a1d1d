"""Closing an account, or an isolated position, that has fallen to its maintenance margin."""

from tapewise.venue.compiler import called_kernel, kernel
from tapewise.venue.engine.fees import round_money
from tapewise.venue.engine.margin import (
    isolated_surplus,
    margin_surplus,
    total_notional,
    total_unrealized_pnl,
)
from tapewise.venue.engine.matching import remove_ended_orders
from tapewise.venue.engine.position import apply_fill, notional, unrealized_pnl
from tapewise.venue.engine.reports import end_order, publish
from tapewise.venue.engine.state import Market, Venue
from tapewise.venue.messages import BUY, SELL, Reason, Report, Status


@kernel
def check_liquidation(venue: Venue) -> None:
    surplus = margin_surplus(venue)
    # A flat account counts too: one fill across a price gap can leave it owing.
    if (surplus < 0 or (surplus == 0 and total_notional(venue) > 0)) and not venue.model.is_spot:
        _liquidate(venue)


@called_kernel
def check_isolated(venue: Venue, market: Market) -> None:
    """It loses its own margin at most, and the rest of the account stays."""
    account = venue.account
    if market.position.qty and isolated_surplus(market) <= 0:
        account.liquidations += 1
        for index in range(venue.order_count):
            if venue.orders[index].symbol_id == market.symbol_id:
                end_order(venue, venue.orders[index], Status.CANCELED, Reason.LIQUIDATION)
        remove_ended_orders(venue)
        left = market.isolated_margin + unrealized_pnl(market.position, market.mark)
        account.insurance_fund += min(left, 0.0)
        account.wallet += max(left, 0.0) - market.isolated_margin
        _close_at_mark(venue, market, max(left, 0.0))
    elif account.wallet < 0 and total_notional(venue) == 0:
        _liquidate(venue)


@called_kernel
def _liquidate(venue: Venue) -> None:
    account = venue.account
    account.liquidations += 1
    for index in range(venue.order_count):
        end_order(venue, venue.orders[index], Status.CANCELED, Reason.LIQUIDATION)
    venue.order_count = 0

    left = account.wallet + total_unrealized_pnl(venue)
    account.insurance_fund += min(left, 0.0)
    account.wallet = max(left, 0.0)
    if total_notional(venue) == 0:
        publish(
            venue,
            Report(Status.LIQUIDATION, venue.now_ns, 0, 0, 0, 0, 0, 0, False, Reason.LIQUIDATION, 0.0, 0.0),
        )
    for index in range(len(venue.markets)):
        if venue.markets[index].position.qty:
            _close_at_mark(venue, venue.markets[index], account.wallet)


@called_kernel
def _close_at_mark(venue: Venue, market: Market, most_fee: float) -> None:
    account, price, market.isolated_margin = venue.account, market.mark, 0.0
    side, qty = SELL if market.position.qty > 0 else BUY, abs(market.position.qty)
    apply_fill(market.position, side, price, qty)
    fee = min(round_money(notional(price, qty) * venue.model.liquidation_fee_rate), most_fee)
    account.wallet -= fee
    account.fees_paid += fee
    account.insurance_fund += fee
    status, reason, symbol_id = Status.LIQUIDATION, Reason.LIQUIDATION, market.symbol_id
    publish(
        venue,
        Report(status, venue.now_ns, 0, symbol_id, side, price, qty, 0, False, reason, fee, account.wallet),
    )
