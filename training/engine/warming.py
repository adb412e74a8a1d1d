"""An episode that starts mid-tape knows the book and the market's recent past, as a running daemon would."""

from tapewise.strategies.engine.observation import restart_window
from tapewise.strategies.engine.state import symbol_index
from tapewise.strategies.engine.trader import update_symbol
from tapewise.training.engine.book_history import is_book_row
from tapewise.training.engine.book_view import begin_views, skip_run
from tapewise.training.engine.episode import Episode
from tapewise.training.engine.sharing import Shared
from tapewise.venue.compiler import assign, called_kernel
from tapewise.venue.engine.book import copy_ladder
from tapewise.venue.engine.state import NOT_FOUND, Venue, market_index
from tapewise.venue.events import Events
from tapewise.venue.messages import event_at


@called_kernel
def warm_trader(episode: Episode, events: Events, venue: Venue | None, shared: Shared | None) -> None:
    """To look its books up, it needs its venue."""
    trader = episode.trader
    if shared is not None:
        begin_views(episode, shared.books)
    while episode.cursor < episode.start:
        event = event_at(events, episode.cursor)
        episode.cursor += 1
        index = symbol_index(trader, event.symbol_id)
        if index == NOT_FOUND:
            continue
        if shared is not None and venue is not None and is_book_row(event):
            event = skip_run(venue, episode, events, shared.books[index], index)
        update_symbol(trader.symbols[index], event)
    for index in range(len(trader.symbols)):
        restart_window(trader.symbols[index].window)


@called_kernel
def warm_venue(venue: Venue, episode: Episode) -> None:
    """Before any order, the venue knows of the market just what the trader does."""
    for index in range(len(episode.trader.symbols)):
        symbol = episode.trader.symbols[index]
        market = venue.markets[market_index(venue, symbol.symbol_id)]
        known, data = symbol.data, market.data
        assign(data.prints, known.prints)
        market.mark, data.has_book, data.book_ts_ns = (
            known.prints.last_price,
            known.has_book,
            known.book_ts_ns,
        )
        copy_ladder(data.book.bids, known.book.bids)
        copy_ladder(data.book.asks, known.book.asks)
