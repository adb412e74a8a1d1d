"""A trader's three inputs: a report, a market event, and its policy's action."""

from tapewise.strategies.engine.decoding import ACTION_WIDTH
from tapewise.strategies.engine.executing import work_parent
from tapewise.strategies.engine.features import add_trade
from tapewise.strategies.engine.formulas import feed_markets, note_decision, read_markets
from tapewise.strategies.engine.observation import add_close, add_price
from tapewise.strategies.engine.parent import meet_decision
from tapewise.strategies.engine.planner import take_position
from tapewise.strategies.engine.quoting import QUOTE_WIDTH, quote
from tapewise.strategies.engine.state import (
    Cadence,
    SymbolState,
    Trader,
    has_formulas,
    is_warm_at_decision,
    symbol_index,
)
from tapewise.strategies.engine.streams import opens_bar
from tapewise.strategies.engine.tracker import apply_report, follow_book, follow_trade
from tapewise.strategies.engine.weighting import rebalance, size_by_equity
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
    index = symbol_index(trader, event.symbol_id)
    if len(trader.markets):
        feed_markets(trader, index, event)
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
    elif len(first.weighting):
        size_by_equity(trader)
    if len(first.window.candle):
        for index in range(len(trader.symbols)):
            add_close(trader.symbols[index], now_ns)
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
        if len(symbol.window.candle):
            add_close(symbol, event.ts_ns)
            candle = symbol.window.candle[0]
            if opens_bar(event, candle.span_ns):
                candle.ends_ns = (event.ts_ns // candle.span_ns + 1) * candle.span_ns
        see_trade(symbol.data, event)
        follow_trade(symbol, event)
        if len(symbol.parent):
            symbol.parent[0].progress.volume += event.qty
        if has_formulas(symbol) or len(symbol.window.candle):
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
    if len(trader.symbols[0].weighting):
        return rebalance(trader, action)
    was_clipped = False
    for index in range(len(trader.symbols)):
        symbol = trader.symbols[index]
        if trader.is_universe and not is_warm_at_decision(symbol):
            continue
        if len(symbol.quoting):
            was_clipped |= quote(trader, symbol, action, QUOTE_WIDTH * index)
        elif len(symbol.parent):
            was_clipped |= work_parent(trader, symbol, action, 0)
        else:
            was_clipped |= take_position(trader, symbol, action, ACTION_WIDTH * index)
    return was_clipped


@kernel
def prompts_decision(cadence: Cadence, symbol: SymbolState, event: Event) -> bool:
    """A book update can only once its symbol has traded, and a candle only once it has closed."""
    may_prompt = event.kind == Kind.TRADE or (
        cadence.on_book and event.kind != Kind.MARK and symbol.data.prints.last_price > 0
    )
    if event.more or not may_prompt:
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
