"""The formulas' values at each decision of a trader that does nothing."""

from tapewise.strategies.engine.formulas import feed_markets, note_decision, read_markets, write_formulas
from tapewise.strategies.engine.state import Trader, symbol_index
from tapewise.strategies.engine.trader import prompts_decision
from tapewise.venue.compiler import Float32Grid, Int64s, compiled, kernel
from tapewise.venue.engine.state import NOT_FOUND
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import Event, event_at


@compiled
def feed_all(trader: Trader, events: Events) -> None:
    """To the formulas alone."""
    for place in range(len(events)):
        event = event_at(events, place)
        feed_markets(trader, symbol_index(trader, event.symbol_id), event)


@compiled
def tabulate(trader: Trader, events: Events, last: int, rows: Float32Grid, places: Int64s) -> tuple[int, int]:
    """The `last` event gets a row even if no decision is due. Return the rows filled, and the cold ones."""
    count = cold = 0
    for place in range(len(events)):
        event = event_at(events, place)
        feed_markets(trader, symbol_index(trader, event.symbol_id), event)
        if _is_decision(trader, event) or place == last:
            if read_markets(trader, event.ts_ns):
                note_decision(trader, event.ts_ns)
            else:
                cold += 1
            for index in range(len(trader.symbols)):
                width = trader.symbols[index].own[0].inputs
                write_formulas(trader.symbols[index], rows[count][index * width : (index + 1) * width])
            places[count] = place
            count += 1
        if place == last:
            break
    return count, cold


@kernel
def _is_decision(trader: Trader, event: Event) -> bool:
    index = symbol_index(trader, event.symbol_id)
    if index == NOT_FOUND:
        return False
    if event.kind == Kind.TRADE:
        trader.symbols[index].data.prints.last_price = event.price
    return prompts_decision(trader.cadence, trader.symbols[index], event)
