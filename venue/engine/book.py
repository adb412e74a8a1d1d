"""An order book by price level."""

from typing import NamedTuple

from tapewise.venue.compiler import Record, Table, called_kernel, kernel, move_rows
from tapewise.venue.messages import BUY

BOOK_DEPTH = 1024
_SPARE_ROWS = 64  # so that a full ladder closes up only once in so many new levels
UNKNOWN_SIZE = -1
_STRIDE = 32


class Level(NamedTuple):
    rank: int  # price times side: a higher rank is a better price on either side
    size: int  # 0 only in the venue's book, where our orders have taken it all


class Ladder(Record):
    """One side, from worst to best, in two runs with a gap where the last change was.

    An exchange lists an update's levels in order of price, so the next change is near the gap.
    """

    depth: int
    first: int  # the row at which the worse run begins. The better run ends with the table
    worse: int  # the levels in the worse run
    levels: Table[Level]


class Book(Record):
    bids: Ladder
    asks: Ladder


def ladder_rows(depth: int) -> int:
    """The size of a table that holds so many levels."""
    return depth + _SPARE_ROWS if depth else 0


def best_levels(ladder: Ladder, most: int) -> list[list[int]]:
    """For Python, which would read them slowly one by one. The best comes first."""
    rows, better = ladder.levels.raw_rows(), ladder.depth - ladder.worse
    runs = rows[len(rows) - better :], rows[ladder.first : ladder.first + ladder.worse]
    return [level for run in runs for level in run[::-1][:most].tolist()][:most]


@kernel
def ladder_of(book: Book, side: int) -> Ladder:
    return book.bids if side == BUY else book.asks


@kernel
def level_at(ladder: Ladder, place: int) -> Level:
    """The best is at 0."""
    return ladder.levels[_row_of(ladder, place)]


@kernel
def best_price(ladder: Ladder) -> int:
    """0 for an empty side."""
    place = _next_with_size(ladder, 0)
    return abs(level_at(ladder, place).rank) if place < ladder.depth else 0


@kernel
def size_at(ladder: Ladder, rank: int) -> int:
    """UNKNOWN_SIZE behind the last level shown, as a feed may carry only the top of the book."""
    low, high = 0, ladder.depth
    while low < high:
        middle = min((low + high) >> 1, 4 * low)  # orders mostly rest near the touch
        if level_at(ladder, middle).rank > rank:
            low = middle + 1
        else:
            high = middle
    if _next_with_size(ladder, low) == ladder.depth:
        return UNKNOWN_SIZE
    level = level_at(ladder, low)
    return level.size if level.rank == rank else 0


@kernel
def take_from(ladder: Ladder, place: int, qty: int) -> None:
    """The level keeps its row, so what a full ladder forgets depends on the market alone."""
    rank, size = level_at(ladder, place)
    ladder.levels[_row_of(ladder, place)] = Level(rank, size - qty)


@kernel
def append_level(ladder: Ladder, level: Level) -> None:
    """To a ladder that is being filled from its best level, after `clear_ladder`."""
    ladder.depth += 1
    ladder.levels[len(ladder.levels) - ladder.depth] = level


@kernel
def clear_ladder(ladder: Ladder) -> None:
    ladder.depth = ladder.first = ladder.worse = 0


@kernel
def copy_ladder(target: Ladder, source: Ladder) -> None:
    clear_ladder(target)
    for place in range(source.depth):
        append_level(target, level_at(source, place))


@called_kernel
def set_level(ladder: Ladder, rank: int, size: int) -> None:
    """A full ladder forgets its worst level."""
    levels = ladder.levels
    if size and ladder.depth and level_at(ladder, 0).rank == rank:
        levels[_row_of(ladder, 0)] = Level(rank, size)
        return
    row = _move_gap(ladder, rank)
    if row < len(levels) and levels[row].rank == rank:
        levels[row] = Level(rank, size)
        ladder.depth -= size == 0
    elif size:
        if ladder.depth < len(levels) - _SPARE_ROWS:
            ladder.depth += 1
        elif ladder.worse:
            ladder.first += 1
            ladder.worse -= 1
        else:
            return
        if ladder.first + ladder.worse == row:
            move_rows(levels, ladder.first, 0, ladder.worse)
            ladder.first = 0
        levels[row - 1] = Level(rank, size)


@kernel
def _next_with_size(ladder: Ladder, place: int) -> int:
    while place < ladder.depth and level_at(ladder, place).size == 0:
        place += 1
    return place


@kernel
def _row_of(ladder: Ladder, place: int) -> int:
    from_worst = ladder.depth - 1 - place
    return ladder.first + from_worst if from_worst < ladder.worse else len(ladder.levels) - 1 - place


@kernel
def _move_gap(ladder: Ladder, rank: int) -> int:
    """Leave below it just the levels that are worse than this. Return the row above it."""
    levels, first, end = ladder.levels, ladder.first, len(ladder.levels)
    low, high = first + ladder.worse, end - ladder.depth + ladder.worse
    if low > first and levels[low - 1].rank >= rank:
        count = 0
        while low - count - _STRIDE >= first and levels[low - count - _STRIDE].rank >= rank:
            count += _STRIDE
        low, high = low - count, high - count
        move_rows(levels, low, high, count)
        while low > first and levels[low - 1].rank >= rank:
            low, high = low - 1, high - 1
            levels[high] = levels[low]
    else:
        count = 0
        while high + count + _STRIDE <= end and levels[high + count + _STRIDE - 1].rank < rank:
            count += _STRIDE
        move_rows(levels, high, low, count)
        low, high = low + count, high + count
        while high < end and levels[high].rank < rank:
            levels[low] = levels[high]
            low, high = low + 1, high + 1
    ladder.worse = low - first
    return high
