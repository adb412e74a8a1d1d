"""A vector's env does not replay the book. It looks up the levels that its orders can touch, when they can.

Those levels are the best, the worst, the ones that its orders rest at or could take, and what it has taken.
The rules then read the same from its short ladders as they would from whole ones.
"""

from tapewise.strategies.engine.state import Cadence, SymbolState, symbol_index
from tapewise.strategies.engine.stop_loss import StopLoss
from tapewise.training.engine.book_history import (
    NO_LEVEL,
    BookHistory,
    is_book_row,
    latest_change,
    next_update_of,
    price_up_to,
    updates_before,
)
from tapewise.training.engine.episode import Episode
from tapewise.venue.compiler import References, Table, called_kernel, kernel
from tapewise.venue.engine.book import (
    UNKNOWN_SIZE,
    Ladder,
    Level,
    append_level,
    clear_ladder,
    ladder_of,
    level_at,
    size_at,
)
from tapewise.venue.engine.latency import in_transit
from tapewise.venue.engine.margin import isolated_surplus
from tapewise.venue.engine.market_data import is_silent
from tapewise.venue.engine.state import Market, Venue, market_index
from tapewise.venue.engine.stops import is_reached
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import BUY, SELL, Event, OrderType, event_at

Books = References[BookHistory]

_ANY_SIZE = 2**63 - 1
_ANY_RANK = -_ANY_SIZE


@kernel
def begin_views(episode: Episode, books: Books) -> None:
    for index in range(len(books)):
        view = episode.views[index]
        view.update = view.shown = updates_before(books[index], episode.cursor)


@kernel
def look_up(
    venue: Venue, episode: Episode, events: Events, history: BookHistory, index: int, event: Event
) -> Event:
    """For an event that has just been read. Return what goes through the rules in its place."""
    symbol, view = episode.trader.symbols[index], episode.views[index]
    if not is_book_row(event):
        if view.shown != view.update and is_silent(symbol.data, event.ts_ns):
            _load_book(venue, episode, history, index)
        if len(episode.stops) and _triggers(episode.stops[index], event):
            _load_book(venue, episode, history, index)
            view.has_taken = True
        return event
    may_have_filled = episode.is_mid_update  # which can leave the account to be liquidated at this update
    episode.is_mid_update = is_in_transit(venue) and not episode.is_mid_update
    if episode.is_mid_update:  # what is in transit must first meet the book as it was
        episode.cursor -= 1
        return _stand_in(event, 1)
    following = view.update + 1
    last = history.updates[following].last_of_run
    if symbol.order_count:  # up to a change of their levels, one update does to queues what all would
        last = max(min(last, view.next_change - 1), following)
    if episode.trader.cadence.on_book:
        last = _up_to_decision(episode.trader.cadence, events, history, following, last)
    data = symbol.data  # its ladders may be old, and the rules must not find them empty
    is_plain = (
        data.has_book and data.book.bids.depth > 0 and data.prints.last_price > 0 and not is_in_transit(venue)
    )
    market = venue.markets[market_index(venue, symbol.symbol_id)]
    may_fail = may_have_filled or (market.is_isolated and isolated_surplus(market) < 0)
    if (
        may_fail
        or not is_plain
        or event_at(events, history.updates[last].stop - 1).ts_ns >= venue.next_funding_ns
    ):
        last = following
    view.update, episode.cursor = last, history.updates[last].stop
    if not is_plain or view.has_taken or last >= view.next_change or not _has_room(symbol, history, last):
        _load_book(venue, episode, history, index)
    return _stand_in(event_at(events, episode.cursor - 1), 0)


@kernel
def skip_run(venue: Venue, episode: Episode, events: Events, history: BookHistory, index: int) -> Event:
    """For a book row before an episode starts, when only the last update of a run matters."""
    view = episode.views[index]
    view.update = history.updates[view.update + 1].last_of_run
    if history.updates[view.update].stop > episode.start:
        view.update = updates_before(history, episode.start)
    episode.cursor = history.updates[view.update].stop
    _load_book(venue, episode, history, index)
    return _stand_in(event_at(events, episode.cursor - 1), 0)


@kernel
def load_books(venue: Venue, episode: Episode, books: Books, has_new_orders: bool) -> None:
    """For a decision, and again for its orders."""
    for index in range(len(books)):
        if has_new_orders or episode.views[index].shown != episode.views[index].update:
            _load_book(venue, episode, books[index], index)


@kernel
def is_in_transit(venue: Venue) -> bool:
    return in_transit(venue.inbound) + in_transit(venue.outbound) > 0


@kernel
def _triggers(stop: StopLoss, event: Event) -> bool:
    triggers = False
    for place in range(stop.count):
        triggers |= is_reached(stop.orders[place].side, stop.orders[place].price, event.price)
    return triggers


@kernel
def _up_to_decision(cadence: Cadence, events: Events, history: BookHistory, first: int, last: int) -> int:
    """The first of these updates that may prompt one, or else the last. Their times are in order."""
    while cadence.interval_ns and first < last:
        middle = (first + last) >> 1
        if event_at(events, history.updates[middle].stop - 1).ts_ns >= cadence.next_ns:
            last = middle
        else:
            first = middle + 1
    return first


@kernel
def _stand_in(row: Event, more: int) -> Event:
    """It changes no level, but goes through the rules as an update's own row would."""
    return Event(row.ts_ns, row.symbol_id, Kind.LEVEL.value, 0, 0, 0, more)


@kernel
def _has_room(symbol: SymbolState, history: BookHistory, update: int) -> bool:
    """Whether the book has both sides, and reaches as deep as every order."""
    ends = history.updates[update]
    if ends.worst_bid == NO_LEVEL or ends.worst_ask == NO_LEVEL:
        return False
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        worst = history.changes[ends.worst_bid if order.side == BUY else ends.worst_ask]
        if order.side * order.price < history.prices[worst.price].rank:
            return False
    return True


@called_kernel
def _load_book(venue: Venue, episode: Episode, history: BookHistory, index: int) -> None:
    symbol, view = episode.trader.symbols[index], episode.views[index]
    market, ends = venue.markets[market_index(venue, symbol.symbol_id)], history.updates[view.update]
    view.has_taken = in_transit(venue.inbound) > 0
    for side in (BUY, SELL):
        best, worst = (ends.best_bid, ends.worst_bid) if side == BUY else (ends.best_ask, ends.worst_ask)
        public, own = ladder_of(symbol.data.book, side), ladder_of(market.data.book, side)
        taken = _list_taken(history, public, own, view.update, view.shown, episode.taken)
        view.has_taken |= taken > 0
        clear_ladder(public)
        clear_ladder(own)
        if best != NO_LEVEL:
            _fill(episode, history, market, symbol, side, view.update, best, worst, taken)
    view.shown = view.update
    view.next_change = (
        view.update + 1 if is_in_transit(venue) else _next_change(market, symbol, history, view.update)
    )


@kernel
def _next_change(market: Market, symbol: SymbolState, history: BookHistory, update: int) -> int:
    """Of a level that an order rests at. Any update may reveal one that lies behind the book."""
    first = len(history.updates)
    for index in range(symbol.order_count):
        side, price = symbol.tracked[index].side, symbol.tracked[index].price
        is_market = symbol.tracked[index].type == OrderType.MARKET
        if is_market or size_at(ladder_of(market.data.book, side), side * price) == UNKNOWN_SIZE:
            return update + 1
        first = min(first, next_update_of(history, side * price, update))
    return first


@kernel
def _list_taken(
    history: BookHistory, public: Ladder, own: Ladder, update: int, shown_update: int, taken: Table[Level]
) -> int:
    """What is left of the levels that we took from, and that have not been updated since."""
    count = 0
    for place in range(own.depth):
        left = level_at(own, place)
        if left.size != level_at(public, place).size:
            change = latest_change(history, price_up_to(history, left.rank), update)
            if history.changes[change].update <= shown_update:
                taken[count] = left
                count += 1
    return count


@kernel
def _fill(
    episode: Episode,
    history: BookHistory,
    market: Market,
    symbol: SymbolState,
    side: int,
    update: int,
    change: int,
    worst: int,
    taken: int,
) -> None:
    """From the best level, which is `change`."""
    public, own = ladder_of(symbol.data.book, side), ladder_of(market.data.book, side)
    price, last_price = history.changes[change].price, history.changes[worst].price
    last_rank, is_covered, met = history.prices[last_price].rank, False, 0
    wanted, limit = _takeable(episode, symbol, side)
    if taken and episode.taken[taken - 1].rank == last_rank:  # then any other may be the last with a size
        wanted, limit = _ANY_SIZE, _ANY_RANK
    while True:
        rank = history.prices[price].rank
        size = left = 0 if change == NO_LEVEL else history.changes[change].size
        if met < taken and episode.taken[met].rank == rank:
            left = episode.taken[met].size
            met += 1
        if size:
            append_level(public, Level(rank, size))
            append_level(own, Level(rank, left))
        if left and not is_covered:
            wanted = max(wanted - (left - left % market.lot), -1) if rank >= limit else -1
            is_covered = wanted < 0 and public.depth >= episode.least_levels
        if price == last_price:
            return
        if is_covered:
            rank = _next_order(symbol, side, rank, episode.taken[met].rank if met < taken else last_rank)
            price = last_price if rank == last_rank else price_up_to(history, rank)
        else:
            price -= 1
        change = worst if price == last_price else latest_change(history, price, update)


@kernel
def _takeable(episode: Episode, symbol: SymbolState, side: int) -> tuple[int, int]:
    """How much our orders could take from this side, and down to what rank."""
    wanted, limit = 0, -_ANY_RANK
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        if order.side != side:
            wanted += min(order.leaves, _ANY_SIZE - wanted)
            limit = min(limit, _ANY_RANK if order.type == OrderType.MARKET else side * order.price)
    if len(episode.stops):
        stop = episode.stops[symbol_index(episode.trader, symbol.symbol_id)]
        for place in range(stop.count):
            if stop.orders[place].side != side:
                wanted, limit = wanted + min(stop.orders[place].qty, _ANY_SIZE - wanted), _ANY_RANK
    return wanted, limit


@kernel
def _next_order(symbol: SymbolState, side: int, below: int, lowest: int) -> int:
    """The best rank below this one at which an order of ours rests, or else `lowest`."""
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        if order.side == side and order.type != OrderType.MARKET and side * order.price < below:
            lowest = max(lowest, side * order.price)
    return lowest
