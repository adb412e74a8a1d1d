"""What trades alone tell about a market: the spread, and how much size changes hands."""

import math

from tapewise.venue.compiler import Record, kernel
from tapewise.venue.units import MS_NS

_SPREAD_MEMORY_FLIPS = 50
_VOLUME_DECAY = 0.95  # remembers about twenty prints
# Fitted to a recorded book: see docs/simulator.md.
_REFILL_NS = 100 * MS_NS
_SWEPT_SHARE = 1 / 3


class Prints(Record):
    last_price: int  # 0 before the first print
    last_side: int
    flips: int
    mean_spread: float
    recent_qty: float
    last_ts_ns: int
    swept: float  # how far takers have lately eaten into the book, in price


@kernel
def follow_sweep(prints: Prints, side: int, price: int, ts_ns: int) -> None:
    """Before `add_print`. A taker who eats several levels at once leaves a hole, which makers soon refill."""
    if ts_ns > prints.last_ts_ns:
        prints.swept *= max(1.0 - (ts_ns - prints.last_ts_ns) * (1 / _REFILL_NS), 0.0)
        prints.last_ts_ns = ts_ns
    elif side == prints.last_side:
        prints.swept += max(side * (price - prints.last_price), 0)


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
    return _quote(prints, taker_side, estimated_spread(prints, tick))


@kernel
def taking_price(prints: Prints, taker_side: int, tick: int) -> int:
    """The touch, or worse just after a sweep. Crossing ignores the hole, so that both err against us."""
    hole = math.floor(_SWEPT_SHARE * prints.swept / tick + 0.5) * tick
    return _quote(prints, taker_side, max(estimated_spread(prints, tick), hole))


@kernel
def _quote(prints: Prints, taker_side: int, spread: int) -> int:
    if taker_side == prints.last_side:
        return prints.last_price
    return max(prints.last_price + taker_side * spread, 1)
