"""The account and market figures that queries ask for, by the simulated venue's own formulas."""

from typing import NamedTuple

from tapewise.replay.exchange.candles import Candle
from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.listing import Listing, Print
from tapewise.replay.source import UNITS
from tapewise.venue.engine import margin
from tapewise.venue.engine.position import notional, unrealized_pnl
from tapewise.venue.messages import BUY, SELL
from tapewise.venue.units import DAY_NS, MS_NS


class PositionFigures(NamedTuple):
    qty: int
    entry_price: float
    mark: int
    notional: float  # signed
    unrealized: float
    leverage: float
    position_margin: float
    order_margin: float
    maintenance_margin: float
    liquidation_price: float
    is_isolated: bool


class AccountFigures(NamedTuple):
    wallet: float
    unrealized: float
    position_margin: float
    order_margin: float
    maintenance_margin: float

    @property
    def equity(self) -> float:
        return self.wallet + self.unrealized

    @property
    def initial_margin(self) -> float:
        return self.position_margin + self.order_margin

    @property
    def available(self) -> float:
        return max(self.equity - self.initial_margin, 0.0)


class MarginTier(NamedTuple):
    number: int
    floor: float
    cap: float
    maintenance_rate: float
    discount: float
    leverage: float


def position_figures(core: ExchangeCore, listing: Listing) -> PositionFigures:
    market = core.market(listing)
    qty, mark = market.position.qty, market.mark
    longest = shortest = qty
    for order in core.ledger.working_in(listing.name):
        if not (order.reduce_only or order.stop_type):
            if order.side == BUY:
                longest += order.qty - order.filled
            else:
                shortest -= order.qty - order.filled
    exposure, held = notional(mark, max(abs(longest), abs(shortest))), notional(mark, abs(qty))
    leverage = margin.bracket_for(market, exposure).leverage
    return PositionFigures(
        qty=qty,
        entry_price=market.position.entry_price,
        mark=mark,
        notional=notional(mark, qty),
        unrealized=unrealized_pnl(market.position, mark),
        leverage=leverage,
        position_margin=market.isolated_margin if market.is_isolated else held / leverage,
        order_margin=(exposure - held) / leverage,
        maintenance_margin=margin.maintenance_margin(market),
        liquidation_price=margin.liquidation_price(core.venue, market),
        is_isolated=bool(market.is_isolated),
    )


def open_notionals(core: ExchangeCore, symbol: str) -> tuple[float, float]:
    """Of what is left of the account's bids, and of its asks."""
    totals = {BUY: 0.0, SELL: 0.0}
    for order in core.ledger.working_in(symbol):
        totals[order.side] += order.leaves_value
    return totals[BUY], totals[SELL]


def account_figures(core: ExchangeCore) -> AccountFigures:
    positions = [position_figures(core, listing) for listing in core.listings.values()]
    totals = (sum(getattr(each, name) for each in positions) for name in AccountFigures._fields[1:])
    return AccountFigures(core.venue.account.wallet, *totals)


def margin_tiers(core: ExchangeCore, listing: Listing) -> list[MarginTier]:
    tiers: list[MarginTier] = []
    for stated, bracket in zip(core.brackets(listing), core.market(listing).brackets, strict=False):
        span = tiers[-1].cap if tiers else 0.0, stated.max_notional
        rates = bracket.maintenance_rate, bracket.maintenance_discount
        tiers.append(MarginTier(len(tiers) + 1, *span, *rates, stated.max_leverage))
    return tiers


def largest_tier(core: ExchangeCore, listing: Listing, leverage: float) -> MarginTier:
    """The last that allows this leverage."""
    tiers = margin_tiers(core, listing)
    return next((tier for tier in reversed(tiers) if tier.leverage >= leverage), tiers[0])


def set_leverage(core: ExchangeCore, listing: Listing, leverage: float) -> None:
    brackets = core.market(listing).brackets
    for index, tier in enumerate(margin_tiers(core, listing)):
        brackets[index] = brackets[index]._replace(leverage=min(leverage, tier.leverage))


def fee_rates(core: ExchangeCore) -> tuple[float, float]:
    """The maker's and the taker's."""
    tier = core.venue.fees.tiers[core.venue.fees.tier]
    return tier.maker_rate, tier.taker_rate


def last_day(core: ExchangeCore, listing: Listing) -> Candle:
    return _candle((core.now_ns - DAY_NS) // MS_NS, prints_within(core, listing, DAY_NS))


def prints_within(core: ExchangeCore, listing: Listing, span_ns: int) -> list[Print]:
    since_ns = core.now_ns - span_ns
    return [trade for trade in listing.prints if trade.price and trade.ts_ns >= since_ns]


def _candle(start_ms: int, trades: list[Print]) -> Candle:
    prices = [trade.price for trade in trades] or [0]
    bar = prices[0], max(prices), min(prices), prices[-1]
    return Candle(start_ms, *bar, *_totals(trades), len(trades), *_totals([t for t in trades if t.is_buy]))


def _totals(trades: list[Print]) -> tuple[int, float]:
    return sum(trade.qty for trade in trades), sum(trade.price * trade.qty for trade in trades) / UNITS**2
