"""A symbol's book over a whole tape, by price and update. It is replayed once, for all of a tape's envs."""

from typing import NamedTuple

from tapewise.venue.compiler import Int64s, Record, Table, compiled, kernel
from tapewise.venue.engine.book import Ladder, ladder_of, level_at
from tapewise.venue.engine.market_data import MarketData, see_book_row
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import BUY, SELL, Event, event_at, side_of

NO_LEVEL = -1


class Change(NamedTuple):
    """From this update on, the level has this size."""

    price: int  # a row of `prices`
    update: int
    size: int


class Price(NamedTuple):
    rank: int
    first: int  # of its changes


class Update(NamedTuple):
    """Each side's ends are rows of `changes`, or NO_LEVEL."""

    stop: int  # the event after its last
    best_bid: int
    worst_bid: int
    best_ask: int
    worst_ask: int
    last_of_run: int  # of the updates that follow it with no other event between


class BookHistory(Record):
    prices: Table[Price]  # by rising rank, and then one that ends the last one's changes
    changes: Table[Change]  # by price, and then by update
    updates: Table[Update]  # the first stands for the empty book before any


class Log(NamedTuple):
    """Changes in the order of the tape."""

    ranks: Int64s
    updates: Int64s
    sizes: Int64s


@kernel
def is_book_row(event: Event) -> bool:
    return event.kind == Kind.LEVEL or event.kind == Kind.CLEAR


@kernel
def latest_change(history: BookHistory, price: int, update: int) -> int:
    """NO_LEVEL if the price has had none by then."""
    first = history.prices[price].first
    low, count = first, history.prices[price + 1].first - first
    while count > 1:
        half = count >> 1
        low += half * (history.changes[low + half].update <= update)
        count -= half
    return low if history.changes[low].update <= update else NO_LEVEL


@kernel
def next_update_of(history: BookHistory, rank: int, update: int) -> int:
    """The first after this one that may change the level. Some level must rank as low."""
    price = price_up_to(history, rank)
    if history.prices[price].rank == rank:
        following = max(latest_change(history, price, update) + 1, history.prices[price].first)
        if following < history.prices[price + 1].first:
            return history.changes[following].update
    return len(history.updates)


@kernel
def price_up_to(history: BookHistory, rank: int) -> int:
    """The last price whose rank is at most this, which there must be."""
    low, count = 0, len(history.prices) - 1
    while count > 1:
        half = count >> 1
        low += half * (history.prices[low + half].rank <= rank)
        count -= half
    return low


@kernel
def updates_before(history: BookHistory, event: int) -> int:
    low, count = 0, len(history.updates)
    while count > 1:
        half = count >> 1
        low += half * (history.updates[low + half].stop <= event)
        count -= half
    return low


@compiled
def log_changes(data: MarketData, events: Events, symbol_id: int, log: Log, updates: Table[Update]) -> int:
    """Return how many there were, at most two a row. The ends of `updates` are left as ranks, or 0."""
    count, update, bids, asks = 0, 1, data.book.bids, data.book.asks
    for row in range(len(events)):
        event = event_at(events, row)
        if event.symbol_id != symbol_id or not is_book_row(event):
            continue
        if event.kind == Kind.CLEAR:
            for side in (BUY, SELL):
                ladder = ladder_of(data.book, side)
                for place in range(ladder.depth):
                    count = _note(log, count, level_at(ladder, place).rank, update, 0)
            see_book_row(data, event)
        else:
            ladder, rank = ladder_of(data.book, side_of(event)), side_of(event) * event.price
            worst = _worst(ladder)
            see_book_row(data, event)
            count = _note(log, count, rank, update, event.qty if rank >= _worst(ladder) else 0)
            if event.qty and worst and _worst(ladder) > worst:  # a full ladder has forgotten it
                count = _note(log, count, worst, update, 0)
        if not event.more:
            updates[update] = Update(row + 1, _best(bids), _worst(bids), _best(asks), _worst(asks), 0)
            update += 1
    return count


@kernel
def _note(log: Log, count: int, rank: int, update: int, size: int) -> int:
    log.ranks[count], log.updates[count], log.sizes[count] = rank, update, size
    return count + 1


@kernel
def _best(ladder: Ladder) -> int:
    return level_at(ladder, 0).rank if ladder.depth else 0


@kernel
def _worst(ladder: Ladder) -> int:
    return level_at(ladder, ladder.depth - 1).rank if ladder.depth else 0
