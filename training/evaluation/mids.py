"""The mid price at a fill, which is what the spread that it paid is counted from."""

from tapewise.strategies.engine.state import Trader, symbol_index
from tapewise.strategies.engine.trader import on_market_event
from tapewise.venue.compiler import Float64s, Int64s, compiled, kernel
from tapewise.venue.engine.market_data import MarketData, book_mid
from tapewise.venue.engine.prints import estimated_spread
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import event_at, side_of


@compiled
def write_mids(
    trader: Trader, events: Events, times: Int64s, symbols: Int64s, is_maker: Int64s, out: Float64s
) -> None:
    """Just before each fill. With no book, a taker's is that of the print that priced it."""
    cursor = 0
    for index in range(len(times)):
        while cursor < len(events) and event_at(events, cursor).ts_ns < times[index]:
            on_market_event(trader, event_at(events, cursor))
            cursor += 1
        data = trader.symbols[symbol_index(trader, symbols[index])].data
        out[index] = book_mid(data) or _mid_of_print(data, data.prints.last_price, data.prints.last_side)
        if not (is_maker[index] or data.has_book):
            for ahead in range(cursor, len(events)):
                event = event_at(events, ahead)
                if event.symbol_id == symbols[index] and event.kind == Kind.TRADE:
                    out[index] = _mid_of_print(data, event.price, side_of(event))
                    break


@kernel
def _mid_of_print(data: MarketData, price: int, side: int) -> float:
    return price - side * estimated_spread(data.prints, data.tick) / 2
