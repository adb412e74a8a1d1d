"""The mid price at given times, which is what a fill's spread and markouts are counted from."""

from tapewise.strategies.engine.state import Trader, symbol_index
from tapewise.venue.compiler import Float64s, Int64s, compiled, kernel, without_gil
from tapewise.venue.engine.market_data import MarketData, book_mid, see_book_row, see_trade
from tapewise.venue.engine.prints import estimated_spread
from tapewise.venue.engine.state import NOT_FOUND
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import Event, event_at, side_of


@compiled
@without_gil
def write_mids(
    trader: Trader, events: Events, times: Int64s, symbols: Int64s, is_taking: Int64s, out: Float64s
) -> None:
    """Just before each time, in order. With no book, a taker's is that of the print that priced it.

    The trader then sees the rest of the events, so that the next ones can follow.
    """
    cursor = 0
    for index in range(len(times) + 1):
        while cursor < len(events) and (index == len(times) or event_at(events, cursor).ts_ns < times[index]):
            _see(trader, event_at(events, cursor))
            cursor += 1
        if index == len(times):
            return
        data = trader.symbols[symbol_index(trader, symbols[index])].data
        out[index] = book_mid(data) or _mid_of_print(data, data.prints.last_price, data.prints.last_side)
        if is_taking[index] and not data.has_book:
            for ahead in range(cursor, len(events)):
                event = event_at(events, ahead)
                if event.symbol_id == symbols[index] and event.kind == Kind.TRADE:
                    out[index] = _mid_of_print(data, event.price, side_of(event))
                    break


@kernel
def _see(trader: Trader, event: Event) -> None:
    index = symbol_index(trader, event.symbol_id)
    if index != NOT_FOUND and event.kind == Kind.TRADE:
        see_trade(trader.symbols[index].data, event)
    elif index != NOT_FOUND and event.kind != Kind.MARK:
        see_book_row(trader.symbols[index].data, event)


@kernel
def _mid_of_print(data: MarketData, price: int, side: int) -> float:
    return price - side * estimated_spread(data.prints, data.tick) / 2
