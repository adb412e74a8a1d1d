"""All that the simulated venue knows."""

from typing import Any, NamedTuple

from tapewise.venue.compiler import Record, Table, kernel
from tapewise.venue.engine.latency import Line
from tapewise.venue.engine.market_data import MarketData
from tapewise.venue.engine.position import Position
from tapewise.venue.engine.queue import Queue
from tapewise.venue.engine.rate_limits import RateLimit
from tapewise.venue.messages import Report, Request

NOT_FOUND = -1


class Bracket(NamedTuple):
    max_notional: float
    maintenance_rate: float
    maintenance_discount: float  # Binance's "cum"
    leverage: float


class Settlement(NamedTuple):
    ts_ns: int
    rate: float


class FeeTier(NamedTuple):
    min_volume: float
    maker_rate: float
    taker_rate: float


class Outage(NamedTuple):
    start_ns: int
    end_ns: int


class InboundRequest(NamedTuple):
    due_ns: int
    request: Request


class OutboundReport(NamedTuple):
    due_ns: int
    report: Report


class Order(Record):
    order_id: int
    symbol_id: int
    side: int
    price: int
    leaves: int
    tif: int
    reduce_only: bool
    type: int  # a stop that has triggered is a market order
    best_price: int  # that which triggered it: a book may be older than the trade
    crossed_ns: int  # when a candle's extreme went through it, while it waits for the other
    is_taking: bool  # it crossed on arrival, and the next print will price it
    is_unchecked: bool  # it came before any price, so margin is checked at the first
    cancel_after_taking: bool
    queue: Queue


class Funding(Record):
    next_ns: int
    next_rate: float
    unreported: float
    cursor: int
    history: Table[Settlement]


class Market(Record):
    symbol_id: int
    lot: int
    min_notional: float
    buy_cost: float  # on spot
    sell_cost: float
    mark: int
    mark_stream_until_ns: int
    is_in_candle: bool  # its last print was, before the candle's end
    position: Position
    is_isolated: bool
    isolated_margin: float  # all that the position can lose
    funding: Funding
    brackets: Table[Bracket]
    data: MarketData


class Account(Record):
    wallet: float
    cash: float  # on spot: the wallet, less what the shares held were bought for
    fees_paid: float
    funding_paid: float
    insurance_fund: float
    liquidations: int


class Fees(Record):
    tier: int
    volume: float
    today: int
    always_maker: bool
    tiers: Table[FeeTier]
    daily_volumes: Table[float]


class VenueRules(Record):
    is_spot: bool
    holds_shares: bool  # on spot, and not coins
    fills_at_close: bool
    takes_fee_in_coin: bool
    slippage_rate: float
    impact_rate: float
    depth_factor: float
    queue_factor: float
    queue_power: float
    funding_interval_ns: int
    funding_rate: float
    liquidation_fee_rate: float


class Cushion(Record):
    """What the account can lose before it need be checked for liquidation again. A fill voids it."""

    amount: float
    wallet: float  # for which it holds


class Venue(Record, stored_as={"cushion": ""}):
    now_ns: int
    next_funding_ns: int
    order_count: int
    fill_count: int
    has_had_stops: bool
    account: Account
    cushion: Cushion
    model: VenueRules
    fees: Fees
    inbound: Line
    outbound: Line
    markets: Table[Market]
    rate_limits: Table[RateLimit]
    outages: Table[Outage]
    orders: Table[Order]  # working, oldest first
    requests: Table[InboundRequest]
    reports: Table[OutboundReport]
    fills: Table[Report]  # for Python to drain; no rows where nobody will


@kernel
def index_by_symbol(rows: Table[Any], symbol_id: int) -> int:
    """Ids mostly count up by one, and then there is no search."""
    if len(rows):
        guess = symbol_id - rows[0].symbol_id
        if 0 <= guess < len(rows) and rows[guess].symbol_id == symbol_id:
            return int(guess)
    for index in range(len(rows)):
        if rows[index].symbol_id == symbol_id:
            return index
    return NOT_FOUND


@kernel
def market_index(venue: Venue, symbol_id: int) -> int:
    return index_by_symbol(venue.markets, symbol_id)


@kernel
def order_index(venue: Venue, order_id: int) -> int:
    for index in range(venue.order_count):
        if venue.orders[index].order_id == order_id:
            return index
    return NOT_FOUND
