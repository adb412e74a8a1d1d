"""All that a trader knows: public market events and its own reports. Never the venue's state."""

from tapewise.strategies.engine.program import Program
from tapewise.venue.compiler import Record, Table, kernel
from tapewise.venue.engine.market_data import MarketData
from tapewise.venue.engine.position import Position
from tapewise.venue.engine.queue import Queue
from tapewise.venue.engine.state import index_by_symbol
from tapewise.venue.messages import Request

NO_SLOT = -1


class Rules(Record):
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


class ObservationConfig(Record):
    """How the symbol's state becomes an observation."""

    is_stationary: bool
    window_size: int
    slots: int
    max_position: int
    max_offset: int


class PriceWindow(Record):
    first_price: int
    oldest: int
    ratios: Table[float]  # a ring, held twice over so that it can be read in one run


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
    offset: int
    slot: int
    age: int
    has_filled: bool
    is_being_canceled: bool
    queue: Queue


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
    data: MarketData


class Cadence(Record):
    every: int
    interval_ns: int
    trades_to_skip: int
    next_ns: int


class Trader(Record, stored_as={"symbols": "desks"}):
    wallet: float
    opening_wallet: float
    shows_account: bool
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
