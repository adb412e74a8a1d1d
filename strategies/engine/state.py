"""All that a trader knows: public market events and its own reports. Never the venue's state."""

from tapewise.strategies.engine.program import Program
from tapewise.venue.compiler import Record, Table, kernel
from tapewise.venue.engine.market_data import MarketData
from tapewise.venue.engine.position import Position
from tapewise.venue.engine.queue import Queue
from tapewise.venue.engine.state import index_by_symbol
from tapewise.venue.messages import Request

NO_SLOT = -1


class Rules(Record, stored_as={"is_spot": ""}):
    """How an action becomes an order."""

    max_position: int
    tick: int
    lot: int
    max_lots: float
    max_whole_lots: int
    max_offset: int
    min_notional: float
    uses_book_mid: bool
    slots: int
    is_spot: bool  # whoever hosts the trader says so


class ObservationConfig(Record):
    """How the symbol's state becomes an observation."""

    is_stationary: bool
    window_size: int
    slots: int
    max_position: int
    max_offset: int


class FormingCandle(Record):
    span_ns: int
    ends_ns: int  # 0 until a trade opens it


class PriceWindow(Record):
    first_price: int
    oldest: int
    ratios: Table[float]  # a ring, held twice over so that it can be read in one run
    candle: Table[FormingCandle]  # one, if the window takes only closes


class Horizon(Record):
    """Sums that fade with event time."""

    seconds: float
    returns: float
    squared_returns: float
    signed_qty: float
    qty: float


class Statistics(Record):
    ts_ns: int
    mid: float
    horizons: Table[Horizon]


class TrackedOrder(Record):
    """From the moment that it is sent until its final report."""

    order_id: int
    side: int
    price: int
    leaves: int
    tif: int
    type: int
    offset: int
    slot: int
    age: int
    has_filled: bool
    is_being_canceled: bool
    queue: Queue


class Quote(Record):
    """One side, as the last decision left it. Only reports on a run read it."""

    ticks: float  # from the mid; 0 with no quote
    is_at_touch: bool
    filled: int  # since that decision


class Quoting(Record):
    size: int
    tolerance: int  # in price
    risk_aversion: float
    # Of its fit, in ticks. The skew is for each quote's worth of position.
    mean_depth: float
    half_spread: float
    skew: float
    bid: Quote
    ask: Quote


class ParentProgress(Record):
    """Of the parent order in hand."""

    arrived_ns: int
    arrival_mid: int  # 0 until it has arrived
    filled: int
    filled_as_maker: int
    paid: float  # for what has filled, before fees
    fees: float
    volume: float  # the market's, since it arrived. Envs that skip events miss some, and have no use for it
    late_tries: int  # since its last fill
    is_done: bool


class Series(Record):
    """Parent orders one after another. When each may begin depends on the market alone, so runs pair up."""

    repeats: bool
    delay_ns: int  # before the first
    window: int  # counting from 1
    window_ends_ns: int
    decisions_left: int  # in the window, once it has ended by the clock
    order_window: int  # that in which the order in hand began
    was_done: bool  # at the decision before
    earlier_cost_bps: float


class Parent(Record):
    side: int
    qty: int
    within_ns: int
    limit_price: int  # this and the next two are 0 where there is none
    max_volume_share: float
    max_child_value: float
    # Of training.
    least_qty: int
    most_qty: int
    volume_share: float  # at which the baseline of that name trades
    tolerance: int  # in price
    now_ns: int
    progress: ParentProgress
    series: Series


class Weighting(Record):
    """The same for every symbol of a portfolio, but for the last."""

    is_long_only: bool
    max_weight: float  # this and the next two are shares of the equity
    max_leverage: float
    band: float
    target: float  # scratch: the weight to trade to, or NaN


class SymbolState(Record, stored_as={"observation": "lens"}):
    """One symbol."""

    symbol_id: int
    order_count: int
    rules: Rules
    observation: ObservationConfig
    position: Position
    window: PriceWindow
    statistics: Statistics
    tracked: Table[TrackedOrder]  # oldest first
    own: Table[Program]  # one, if it has formulas
    quoting: Table[Quoting]  # one, if that is its task
    parent: Table[Parent]  # one, if it works a parent order
    weighting: Table[Weighting]  # one, if it is part of a portfolio
    data: MarketData


class Cadence(Record):
    every: int
    interval_ns: int
    on_book: bool  # a book update may prompt a decision, as a trade may
    trades_to_skip: int
    next_ns: int


class Trader(Record, stored_as={"symbols": "desks", "is_universe": ""}):
    wallet: float
    opening_wallet: float
    shows_account: bool
    is_universe: bool  # its symbols may come and go, so none waits for another's formulas
    next_order_id: int
    outbox_count: int
    cadence: Cadence
    symbols: Table[SymbolState]
    outbox: Table[Request]
    markets: Table[Program]  # with formulas, one a symbol; none in an env


@kernel
def symbol_index(trader: Trader, symbol_id: int) -> int:
    return index_by_symbol(trader.symbols, symbol_id)


@kernel
def has_formulas(symbol: SymbolState) -> bool:
    """For its features. One that has only a reward has a program too."""
    return len(symbol.own) > 0 and symbol.own[0].features > 0


@kernel
def is_warm_at_decision(symbol: SymbolState) -> bool:
    """The last of its own program's inputs says so."""
    return len(symbol.own) == 0 or symbol.own[0].values[symbol.own[0].inputs - 1] != 0
