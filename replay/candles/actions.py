"""Splits and dividends that a file shows. Each array has a row a bar of one asset, oldest first."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_LEAST_SPLIT = 1.2  # a smaller step in the adjustment is taken for a dividend
_ROUNDING = 1e-3


def splits_in(closes: Floats, stated: Floats, adjusted: Floats) -> Floats:
    """How many shares one became at each bar. A split that the closes already allow for counts as none."""
    falls, steps = np.append(1.0, closes[:-1] / closes[1:]), _steps(closes, adjusted)
    ratios = np.where(stated > 0, stated, np.where(abs(np.log(steps)) > np.log(_LEAST_SPLIT), steps, 1.0))
    return np.where(abs(np.log(falls / ratios)) < abs(np.log(falls)), ratios, 1.0)


def later_splits(splits: Floats) -> Floats:
    """What a price is divided by, to be that of one of the last bar's shares."""
    factors: Floats = np.append(splits[:0:-1].cumprod()[::-1], 1.0)
    return factors


def lacks_dividends(closes: Floats, splits: Floats, paid: Floats, adjusted: Floats) -> bool:
    if np.isnan(adjusted).all():
        return bool((paid > 0).any())
    return bool(abs(np.log(_steps(closes, adjusted) / splits).sum()) > _ROUNDING)


def splits_in_words(splits: Floats, times_ns: NDArray[np.int64]) -> Iterator[str]:
    for place in np.flatnonzero(splits != 1).tolist():
        ratio, day = splits[place], times_ns[place].astype("datetime64[ns]").astype("datetime64[D]")
        yield f"{ratio:.4g} for 1 on {day}" if ratio > 1 else f"1 for {1 / ratio:.4g} on {day}"


def _steps(closes: Floats, adjusted: Floats) -> Floats:
    factors = np.where(adjusted > 0, adjusted / closes, np.nan)
    steps: Floats = np.nan_to_num(np.append(1.0, factors[1:] / factors[:-1]), nan=1.0)
    return steps
