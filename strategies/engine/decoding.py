"""From an action's three numbers to a target position, and the order that would reach it."""

import math
from typing import NamedTuple

import numpy as np

from tapewise.strategies.engine.state import Rules
from tapewise.venue.compiler import kernel
from tapewise.venue.engine.admission import meets_minimum
from tapewise.venue.messages import BUY, NO_PRICE, SELL, Tif

ACTION_WIDTH = 3


class Intent(NamedTuple):
    target: int
    side: int  # 0 for a hold
    qty: int
    price: int
    offset: int
    tif: int


@kernel
def is_finite(share: float, offset: float, tif: float) -> bool:
    return math.isfinite(share) and math.isfinite(offset) and math.isfinite(tif)


@kernel
def is_in_range(rules: Rules, share: float, offset: float, tif: float) -> bool:
    return abs(share) <= 1 and abs(offset) <= rules.max_offset and 0 <= tif <= Tif.POST_ONLY.value


@kernel
def may_close_dust(rules: Rules, target: int) -> bool:
    """A perpetual's minimum is waived for a reduce-only order, which is how a small remainder gets closed."""
    return target == 0 and not rules.is_spot


@kernel
def room_for(rules: Rules, side: int, position: int) -> int:
    """How far the position may move that way."""
    return (0 if rules.is_spot and side == SELL else rules.max_position) - side * position


@kernel
def decode(rules: Rules, share: float, offset: float, tif: float, mid: int, position: int) -> Intent:
    """The action must be finite."""
    fewest_lots = 0 if rules.is_spot else -rules.max_whole_lots
    target = _nearest(share * rules.max_lots, fewest_lots, rules.max_whole_lots) * rules.lot
    side = BUY if target > position else SELL
    ticks = _nearest(offset, -rules.max_offset, rules.max_offset)
    price = limit_price(mid + side * ticks * rules.tick, side, rules.tick) if ticks else NO_PRICE
    qty = whole_lots(rules, abs(target - position))
    if qty == 0 or not (
        may_close_dust(rules, target) or meets_minimum(price or mid, qty, rules.min_notional)
    ):
        return Intent(target, 0, 0, NO_PRICE, 0, Tif.GTC.value)
    return Intent(target, side, qty, price, ticks, _nearest(tif, 0, Tif.POST_ONLY.value) if ticks else 0)


@kernel
def whole_lots(rules: Rules, qty: int) -> int:
    return qty - qty % rules.lot if rules.lot > 1 else qty


@kernel
def nearest_lots(rules: Rules, qty: float) -> int:
    return int(qty / rules.lot + 0.5) * rules.lot


@kernel
def clipped(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)


@kernel
def _nearest(value: float, lowest: int, highest: int) -> int:
    return min(max(int(np.rint(min(max(value, -4e18), 4e18))), lowest), highest)


@kernel
def limit_price(price: int, side: int, tick: int) -> int:
    """A mid between two ticks rounds to the side that pays less."""
    below = price - price % tick
    return max(below if side == BUY or below == price else below + tick, tick)
