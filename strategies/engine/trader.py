"""A trader's three inputs: a report, a market event, and its policy's action."""

from tapewise.strategies.engine.decoding import ACTION_WIDTH, decode, is_finite, is_in_range
from tapewise.strategies.engine.features import add_trade
from tapewise.strategies.engine.formulas import note_decision, read_markets
from tapewise.strategies.engine.observation import add_price
from tapewise.strategies.engine.planner import plan
from tapewise.strategies.engine.state import Cadence, SymbolState, Trader, has_formulas, symbol_index
from tapewise.strategies.engine.streams import feed
from tapewise.strategies.engine.tracker import apply_report, follow_book, follow_trade
from tapewise.venue.compiler import Float64s, kernel
from tapewise.venue.engine.market_data import book_mid, see_book_row, see_trade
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
    if len(trader.markets):
        if not read_markets(trader, event.ts_ns):
            return False
        note_decision(trader, event.ts_ns)
    return True


@kernel
def on_own_event(trader: Trader, own: SymbolState, event: Event) -> bool:
    """All but the formulas, for an event of this symbol. Return whether a decision is due."""
    update_symbol(own, event)
    if event.kind != Kind.TRADE or not is_due(trader.cadence, event.ts_ns):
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
    """Fill the outbox from three numbers a symbol. Return whether any had to be clipped."""
    trader.outbox_count = 0
    was_clipped = False
    for index in range(len(trader.symbols)):
        symbol, at = trader.symbols[index], ACTION_WIDTH * index
        share, offset, tif = action[at], action[at + 1], action[at + 2]
        if not is_finite(share, offset, tif):
            continue
        was_clipped |= not is_in_range(symbol.rules, share, offset, tif)
        last_price = symbol.data.prints.last_price
        if last_price:
            mid = (book_mid(symbol.data) or last_price) if symbol.rules.uses_book_mid else last_price
            plan(trader, symbol, decode(symbol.rules, share, offset, tif, mid, symbol.position.qty), mid)
    return was_clipped


@kernel
def is_due(cadence: Cadence, ts_ns: int) -> bool:
    if cadence.interval_ns:
        if ts_ns < cadence.next_ns:
            return False
        cadence.next_ns = (ts_ns // cadence.interval_ns + 1) * cadence.interval_ns
        return True
    is_its_turn = cadence.trades_to_skip == 0
    cadence.trades_to_skip = (cadence.every if is_its_turn else cadence.trades_to_skip) - 1
    return is_its_turn
