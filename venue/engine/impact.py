"""What size costs when there is no book. Up to `depth` is free; the excess pays by a square-root law."""

import math

from tapewise.venue.compiler import kernel

_MAX_SLIPPAGE = 0.5


@kernel
def mean_slippage(qty: float, taken: float, depth: float, rate: float) -> float:
    """As a share of the price, for `qty` that comes after `taken`."""
    return min((_total_cost(taken + qty, depth, rate) - _total_cost(taken, depth, rate)) / qty, _MAX_SLIPPAGE)


@kernel
def size_within(slippage: float, depth: float, rate: float) -> float:
    """The size whose last unit slips this much."""
    return depth * (1.0 + (slippage / (1.5 * rate)) ** 2) if rate else math.inf


@kernel
def _total_cost(qty: float, depth: float, rate: float) -> float:
    excess = qty - depth
    return rate * excess * math.sqrt(excess / depth) if excess > 0 else 0.0
