"""How much size stands ahead of a resting order. The venue fills by it, and the trader estimates by it."""

from tapewise.venue.compiler import Record, called_kernel, kernel
from tapewise.venue.engine.book import UNKNOWN_SIZE, ladder_of, size_at
from tapewise.venue.engine.market_data import MarketData

DEFAULT_QUEUE_FACTOR = 3.0
CAUTIOUS = 0.0


class Queue(Record):
    ahead: int
    ahead_at_start: int
    is_estimated: bool
    is_from_book: bool
    level_size: int  # as last shown, less what has traded since


@kernel
def join_queue(queue: Queue, data: MarketData, side: int, price: int, factor: float) -> None:
    """Behind all that the book shows. Failing that, behind a multiple of what recently traded."""
    follow_level(queue, data, side, price, CAUTIOUS)
    if not queue.is_from_book and data.prints.last_price:
        queue.ahead = queue.ahead_at_start = max(int(min(factor * data.prints.recent_qty, 4e18)), 1)
        queue.is_estimated = True


@kernel
def pass_print(queue: Queue, qty: int) -> int:
    """A taker hit our price. Return the size that got past the queue."""
    beyond = max(qty - queue.ahead, 0)
    queue.ahead = max(queue.ahead - qty, 0)
    queue.level_size = max(queue.level_size - qty, 0)
    return beyond


@called_kernel
def follow_level(queue: Queue, data: MarketData, side: int, price: int, power: float) -> None:
    """After a book update. The cautious model takes every cancel to be behind us."""
    size = size_at(ladder_of(data.book, side), side * price) if data.has_book else UNKNOWN_SIZE
    if size == UNKNOWN_SIZE:
        return
    if not queue.is_from_book:
        queue.ahead = queue.ahead_at_start = size
        queue.is_estimated = queue.is_from_book = True
    elif power != CAUTIOUS and size < queue.level_size and queue.ahead > 0:
        queue.ahead -= int((queue.level_size - size) * _chance_ahead(queue, power))
    queue.ahead = max(min(queue.ahead, size), 0)
    queue.level_size = size


@kernel
def _chance_ahead(queue: Queue, power: float) -> float:
    """That a cancel was ahead of us. The larger part of the level draws more than its share."""
    behind = max(queue.level_size - queue.ahead, 0)
    return float(1.0 / (1.0 + (behind / queue.ahead) ** power))


@kernel
def share_ahead(queue: Queue) -> float:
    """From 1 at the back to 0 at the front."""
    if not queue.is_estimated:
        return 1.0
    return queue.ahead / queue.ahead_at_start if queue.ahead else 0.0
