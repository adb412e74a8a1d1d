"""An order book by price level."""

from tapewise.venue.compiler import Record, Table, called_kernel, kernel, move_rows
from tapewise.venue.messages import BUY

BOOK_DEPTH = 1024
UNKNOWN_SIZE = -1


class Ladder(Record):
    """One side, from worst to best, so that a change near the touch moves few rows."""

    depth: int
    ranks: Table[int]  # price times side: a higher rank is a better price on either side
    sizes: Table[int]


class Book(Record):
    bids: Ladder
    asks: Ladder


@kernel
def ladder_of(book: Book, side: int) -> Ladder:
    return book.bids if side == BUY else book.asks


@kernel
def best_price(ladder: Ladder) -> int:
    """0 for an empty side."""
    return abs(ladder.ranks[ladder.depth - 1]) if ladder.depth else 0


@kernel
def place_of(ladder: Ladder, rank: int) -> int:
    """The first level that is at least this good."""
    ranks = ladder.ranks
    low, high, reach = 0, ladder.depth, 1
    # Most updates are near the touch, so gallop from there before bisecting.
    while reach <= high:
        if ranks[high - reach] < rank:
            low = high - reach + 1
            break
        high -= reach
        reach *= 4
    while low < high:
        middle = (low + high) >> 1
        if ranks[middle] < rank:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def size_at(ladder: Ladder, rank: int) -> int:
    """UNKNOWN_SIZE behind the last level shown, as a feed may carry only the top of the book."""
    place = place_of(ladder, rank)
    if place < ladder.depth and ladder.ranks[place] == rank:
        return ladder.sizes[place]
    return 0 if place else UNKNOWN_SIZE


@called_kernel
def set_level(ladder: Ladder, rank: int, size: int) -> None:
    place = place_of(ladder, rank)
    if place < ladder.depth and ladder.ranks[place] == rank:
        if size:
            ladder.sizes[place] = size
        else:
            _remove(ladder, place)
    elif size:
        if ladder.depth == len(ladder.ranks):
            if place == 0:
                return
            _remove(ladder, 0)
            place -= 1
        _insert(ladder, place, rank, size)


@kernel
def _remove(ladder: Ladder, place: int) -> None:
    ladder.depth -= 1
    move_rows(ladder.ranks, place + 1, place, ladder.depth - place)
    move_rows(ladder.sizes, place + 1, place, ladder.depth - place)


@kernel
def _insert(ladder: Ladder, place: int, rank: int, size: int) -> None:
    move_rows(ladder.ranks, place, place + 1, ladder.depth - place)
    move_rows(ladder.sizes, place, place + 1, ladder.depth - place)
    ladder.ranks[place] = rank
    ladder.sizes[place] = size
    ladder.depth += 1
