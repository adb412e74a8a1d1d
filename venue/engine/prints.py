"""What trades alone tell about a market: the spread, and how much size changes hands."""

import math

from tapewise.venue.compiler import Record, kernel

_SPREAD_MEMORY_FLIPS = 50
_VOLUME_DECAY = 0.95  # remembers about twenty prints


class Prints(Record):
    last_price: int  # 0 before the first print
    last_side: int
    flips: int
    mean_spread: float
    recent_qty: float


@kernel
def add_print(prints: Prints, side: int, price: int, qty: int) -> None:
    if side == -prints.last_side:
        # Signed, so that price moves between the two prints cancel out and the bounce remains.
        bounce = side * (price - prints.last_price)
        prints.flips += 1
        prints.mean_spread += (bounce - prints.mean_spread) / min(prints.flips, _SPREAD_MEMORY_FLIPS)
    prints.last_price = price
    prints.last_side = side
    prints.recent_qty = prints.recent_qty * _VOLUME_DECAY + qty


@kernel
def estimated_spread(prints: Prints, tick: int) -> int:
    return max(math.floor(prints.mean_spread / tick + 0.5), 1) * tick


@kernel
def estimated_touch(prints: Prints, taker_side: int, tick: int) -> int:
    """The ask for a buyer, the bid for a seller."""
    if taker_side == prints.last_side:
        return prints.last_price
    return max(prints.last_price + taker_side * estimated_spread(prints, tick), 1)
