"""A trader's formulas. For each symbol, one program follows the market, and its own takes that one's outputs.

The market's part does not depend on the policy. So an env has no such program, and reads the outputs from
rows that were computed once for its tape.
"""

from enum import IntEnum

from tapewise.strategies.engine.cross_section import set_against_others
from tapewise.strategies.engine.parent import remaining_share, time_left_share
from tapewise.strategies.engine.program import ALWAYS, Program, run, shown
from tapewise.strategies.engine.state import SymbolState, Trader
from tapewise.strategies.engine.streams import feed, read
from tapewise.venue.compiler import Float32s, array_kernel, called_kernel, kernel
from tapewise.venue.engine.queue import share_ahead
from tapewise.venue.messages import Event
from tapewise.venue.units import SCALE

# The sections of a trader's own program.
OBSERVE, DECIDE, REWARD = 0, 1, 2


class Own(IntEnum):
    """The values that follow the market's."""

    POSITION = 0
    UNREALIZED_RETURN = 1
    OPEN_ORDERS = 2
    OPEN_BUYS = 3
    OPEN_SELLS = 4
    ORDER_AGE = 5
    QUEUE_AHEAD = 6
    PNL = 7
    FEES = 8
    TRADED = 9
    REMAINING = 10
    TIME_LEFT = 11
    ORDER_SIDE = 12


@called_kernel
def feed_markets(trader: Trader, index: int, event: Event) -> None:
    """`index` is that of the event's symbol. All programs watch the same others."""
    sources, is_watched = trader.markets[0].sources, False
    for row in range(1, len(sources)):
        is_watched |= sources[row].symbol_id == event.symbol_id
    for place in range(0 if is_watched else max(index, 0), len(trader.markets) if is_watched else index + 1):
        feed(trader.markets[place], event)


@called_kernel
def read_markets(trader: Trader, now_ns: int) -> bool:
    """Return whether they are warm enough for a decision."""
    warm = 0
    for index in range(len(trader.markets)):
        market, own = trader.markets[index], trader.symbols[index].own[0]
        warm += read(market, now_ns)
        for place in range(own.inputs - 1):
            own.values[place] = shown(market.values[market.outputs[place]])
        own.values[own.inputs - 1] = market.is_warm
    if len(trader.markets[0].crossings):
        set_against_others(trader)
    return warm > 0 if trader.is_universe else warm == len(trader.markets)


@kernel
def load_markets(trader: Trader, row: Float32s) -> None:
    """In place of `read_markets`."""
    for index in range(len(trader.symbols)):
        own = trader.symbols[index].own[0]
        _load(own, row[index * own.inputs : (index + 1) * own.inputs])


@kernel
def note_decision(trader: Trader, now_ns: int) -> None:
    """The trader's own state has a new value at each decision."""
    for index in range(len(trader.symbols)):
        symbol = trader.symbols[index]
        own = symbol.own[0]
        own.now_ns = max(own.now_ns, now_ns)
        _run_own(symbol, DECIDE)


@kernel
def write_formulas(symbol: SymbolState, out: Float32s) -> None:
    """Each is the value at its own place."""
    _run_own(symbol, OBSERVE)
    _write(symbol.own[0], out)


@called_kernel
def reward_of(trader: Trader, pnl: float, fees: float, traded: float) -> float:
    """The mean over the symbols."""
    total = 0.0
    for index in range(len(trader.symbols)):
        symbol = trader.symbols[index]
        own = symbol.own[0]
        values, at = own.values, own.inputs
        values[at + Own.PNL.value], values[at + Own.FEES.value] = pnl, fees
        values[at + Own.TRADED.value] = traded
        _run_own(symbol, REWARD)
        value = values[own.outputs[0]]
        total += value if shown(value) else 0.0
    return total / len(trader.symbols)


@array_kernel
def _load(own: Program, row: Float32s) -> None:
    values = own.values
    for place in range(len(row)):
        values[place] = row[place]


@array_kernel
def _write(own: Program, out: Float32s) -> None:
    values = own.values
    for place in range(len(out)):
        out[place] = shown(values[place])


@kernel
def _run_own(symbol: SymbolState, section: int) -> None:
    own = symbol.own[0]
    if own.sections[section].stop:
        _write_state(symbol, own)
        run(own, section, ALWAYS)


@called_kernel
def _write_state(symbol: SymbolState, own: Program) -> None:
    values, at, position, largest = own.values, own.inputs, symbol.position, symbol.observation.max_position
    price = symbol.data.prints.last_price / SCALE
    gain = price / position.entry_price - 1 if position.entry_price and price else 0.0
    buys = sells = 0
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        buys += order.leaves * (order.side > 0)
        sells += order.leaves * (order.side < 0)
    oldest = symbol.tracked[0]
    values[at + Own.POSITION.value] = position.qty / largest
    values[at + Own.UNREALIZED_RETURN.value] = gain if position.qty > 0 else -gain if position.qty else 0.0
    values[at + Own.OPEN_ORDERS.value] = symbol.order_count
    values[at + Own.OPEN_BUYS.value], values[at + Own.OPEN_SELLS.value] = buys / largest, sells / largest
    values[at + Own.ORDER_AGE.value] = oldest.age if symbol.order_count else 0
    values[at + Own.QUEUE_AHEAD.value] = share_ahead(oldest.queue) if symbol.order_count else 0.0
    if len(symbol.parent):
        parent = symbol.parent[0]
        values[at + Own.REMAINING.value] = remaining_share(parent)
        values[at + Own.TIME_LEFT.value], values[at + Own.ORDER_SIDE.value] = (
            time_left_share(parent),
            parent.side,
        )
