"""Inferring a symbol's tick and lot from its prices and quantities."""

import numpy as np

from tapewise.replay.source import UNITS, Ints

_POWERS_OF_TEN = [10**exponent for exponent in range(15)]
_TICKS = sorted({power * halves // 2 for power in _POWERS_OF_TEN[1:] for halves in (2, 4, 5, 10)} | {1, 5})
_ENOUGH_DISTINCT_VALUES = 12  # with fewer, all may be multiples of 0.5 or of 10 by chance


def infer_tick(prices: Ints) -> float | None:
    # Liquidations and block trades print off the grid, so a few misses must not shrink the tick.
    return _coarsest_grid(prices, _TICKS, share=0.99)


def infer_lot(quantities: Ints) -> float | None:
    # People favour round sizes, so even a few finer ones show the true lot.
    return _coarsest_grid(quantities, _POWERS_OF_TEN, share=0.999)


def _coarsest_grid(values: Ints, grids: list[int], share: float) -> float | None:
    distinct, counts = np.unique(values[values > 0], return_counts=True)
    if not len(distinct):
        return None
    if len(distinct) < _ENOUGH_DISTINCT_VALUES:
        grids, share = [grid for grid in _POWERS_OF_TEN if grid <= UNITS], 1.0
    needed = share * counts.sum()
    return next(grid for grid in reversed(grids) if counts[distinct % grid == 0].sum() >= needed) / UNITS
