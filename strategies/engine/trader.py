"""A trader's three inputs: a report, a market event, and its policy's action."""

from tapewise.strategies.engine.decoding import ACTION_WIDTH
from tapewise.strategies.engine.executing import work_parent
from tapewise.strategies.engine.features import add_trade
from tapewise.strategies.engine.formulas import note_decision, read_markets
from tapewise.strategies.engine.observation import add_price
from tapewise.strategies.engine.parent import meet_decision
from tapewise.strategies.engine.planner import take_position
from tapewise.strategies.engine.quoting import QUOTE_WIDTH, quote
from tapewise.strategies.engine.state import Cadence, SymbolState, Trader, has_formulas, symbol_index
from tapewise.strategies.engine.streams import feed
from tapewise.strategies.engine.tracker import apply_report, follow_book, follow_trade
from tapewise.venue.compiler import Float64s, kernel
from tapewise.venue.engine.market_data import see_book_row, see_trade
from tapewise.venue.engine.state import NOT_FOUND
from tapewise.venue.events import Kind
from tapewise.venue.messages import Event, Reason, Report


@kernel
def on_report(trader: Trader, report: Report) -> int:
    """Return the reason if the report ends an order that came to nothing."""
    trader.wallet = report.wallet
    index = symbol_index(trader, report.symbol_id)
    return Reason.NONE.value if index == NOT_FOUND else apply_report(trader.symbols[index], report)


@kernel
def on_market_event(trader: Trader, event: Event) -> bool:
    """Return whether the policy must now decide. It does not until its formulas are warm."""
    for index in range(len(trader.markets)):
        feed(trader.markets[index], event)
    index = symbol_index(trader, event.symbol_id)
    if index == NOT_FOUND or not on_own_event(trader, trader.symbols[index], event):
        return False
    if len(trader.markets) and not read_markets(trader, event.ts_ns):
        return False
    begin_decision(trader, event.ts_ns)
    return True


@kernel
def begin_decision(trader: Trader, now_ns: int) -> None:
    """Once the market's formulas are in place, and before the policy looks."""
    first = trader.symbols[0]
    if len(first.parent):
        meet_decision(first, now_ns)
    if len(first.own):
        note_decision(trader, now_ns)


@kernel
def on_own_event(trader: Trader, own: SymbolState, event: Event) -> bool:
    """All but the formulas, for an event of this symbol. Return whether a decision is due."""
    update_symbol(own, event)
    if not prompts_decision(trader.cadence, own, event):
        return False
    for index in range(len(trader.symbols)):
        symbol = trader.symbols[index]
        for place in range(symbol.order_count):
            symbol.tracked[place].age += 1
    return True


@kernel
def update_symbol(symbol: SymbolState, event: Event) -> None:
    if event.kind == Kind.TRADE:
        see_trade(symbol.data, event)
        follow_trade(symbol, event)
        if len(symbol.parent):
            symbol.parent[0].progress.volume += event.qty
        if has_formulas(symbol):
            pass
        elif symbol.observation.is_stationary:
            add_trade(symbol.statistics, symbol.data, event)
        else:
            add_price(symbol.window, symbol.observation.window_size, event.price)
    elif event.kind != Kind.MARK:
        see_book_row(symbol.data, event)
        if not event.more:
            follow_book(symbol)


@kernel
def on_action(trader: Trader, action: Float64s) -> bool:
    """Fill the outbox, by the planner of its task. Return whether any number had to be clipped."""
    trader.outbox_count = 0
    was_clipped = False
    for index in range(len(trader.symbols)):
        symbol = trader.symbols[index]
        if len(symbol.quoting):
            was_clipped |= quote(trader, symbol, action, QUOTE_WIDTH * index)
        elif len(symbol.parent):
            was_clipped |= work_parent(trader, symbol, action, 0)
        else:
            was_clipped |= take_position(trader, symbol, action, ACTION_WIDTH * index)
    return was_clipped


@kernel
def prompts_decision(cadence: Cadence, symbol: SymbolState, event: Event) -> bool:
    """A book update can only once its symbol has traded."""
    if event.kind != Kind.TRADE:
        ends_update = event.kind != Kind.MARK and not event.more
        if not (cadence.on_book and ends_update and symbol.data.prints.last_price):
            return False
    return _is_due(cadence, event.ts_ns)


@kernel
def _is_due(cadence: Cadence, ts_ns: int) -> bool:
    if cadence.interval_ns:
        if ts_ns < cadence.next_ns:
            return False
        cadence.next_ns = (ts_ns // cadence.interval_ns + 1) * cadence.interval_ns
        return True
    is_its_turn = cadence.trades_to_skip == 0
    cadence.trades_to_skip = (cadence.every if is_its_turn else cadence.trades_to_skip) - 1
    return is_its_turn
