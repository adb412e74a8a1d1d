"""One symbol's public market data. The venue and each trader keep their own, by these same rules."""

from tapewise.venue.compiler import Record, kernel
from tapewise.venue.engine.book import Book, best_price, clear_ladder, ladder_of, set_level
from tapewise.venue.engine.prints import Prints, add_print, estimated_touch, follow_sweep
from tapewise.venue.events import Kind
from tapewise.venue.messages import BUY, SELL, Event, side_of
from tapewise.venue.units import SECOND_NS

_BOOK_PATIENCE_NS = 5 * SECOND_NS


class MarketData(Record):
    tick: int
    prints: Prints
    has_book: bool
    book_ts_ns: int
    book: Book


@kernel
def see_trade(data: MarketData, event: Event) -> None:
    follow_sweep(data.prints, side_of(event), event.price, event.ts_ns)
    add_print(data.prints, side_of(event), event.price, event.qty)
    # A book that has gone silent while trades print outside it has ended, or been lost.
    if data.has_book and is_silent(data, event.ts_ns):
        data.has_book = best_price(data.book.bids) <= event.price <= best_price(data.book.asks)


@kernel
def is_silent(data: MarketData, ts_ns: int) -> bool:
    return ts_ns - data.book_ts_ns > _BOOK_PATIENCE_NS


@kernel
def see_book_row(data: MarketData, event: Event) -> None:
    book = data.book
    if event.kind == Kind.CLEAR:
        clear_ladder(book.bids)
        clear_ladder(book.asks)
    else:
        side = side_of(event)
        set_level(ladder_of(book, side), side * event.price, event.qty)
    if not event.more:
        data.book_ts_ns = event.ts_ns
        data.has_book = best_price(book.bids) > 0 or best_price(book.asks) > 0


@kernel
def touch(data: MarketData, taker_side: int) -> int:
    """The price that a small market order would get now, or 0 if nothing shows one."""
    if data.has_book:
        return best_price(ladder_of(data.book, -taker_side))
    return estimated_touch(data.prints, taker_side, data.tick) if data.prints.last_price else 0


@kernel
def mid_price(data: MarketData) -> int:
    """With no book, between the estimated bid and ask. With one side of a book, the last trade's price."""
    bid, ask = touch(data, SELL), touch(data, BUY)
    return (bid + ask) // 2 if bid and ask else data.prints.last_price


@kernel
def book_mid(data: MarketData) -> int:
    """0 without both sides of a book."""
    bid, ask = best_price(data.book.bids), best_price(data.book.asks)
    return (bid + ask) // 2 if data.has_book and bid and ask else 0
