"""Turbulence: the squared Mahalanobis distance of a bar's returns from those of the bars before it."""

import numpy as np
from numpy.typing import NDArray

_YEAR, _LEAST_HISTORY = 252, 30
_BARS_AN_ASSET = 3  # with fewer, a covariance is so poorly known that every bar looks wild


def bars_needed(assets: int) -> int:
    """How many of the latest bars decide the last one's figure."""
    return max(_YEAR, _BARS_AN_ASSET * assets) + 2


def turbulence(prices: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.array([latest_turbulence(prices[: row + 1]) for row in range(len(prices))])


def latest_turbulence(prices: NDArray[np.float64]) -> float:
    """Of the last row. Prices are carried forward, with 0 before the first. It is 0 on too short a past."""
    assets = prices.shape[1]
    prices = prices[-bars_needed(assets) :]
    if len(prices) - 2 < max(_LEAST_HISTORY, _BARS_AN_ASSET * assets):
        return 0.0
    returns = returns_of(prices)[1:]
    # An asset that is newly listed has too little past to be judged by.
    known = np.count_nonzero(prices[:-2], axis=0) >= _LEAST_HISTORY
    past, latest = returns[:-1, known], returns[-1, known]
    mean = past.mean(axis=0)
    centred, surprise = past - mean, latest - mean
    covariance = centred.T @ centred / (len(past) - 1)
    return float(surprise @ np.linalg.lstsq(covariance, surprise)[0]) if known.any() else 0.0


def changes_of(prices: NDArray[np.float64]) -> NDArray[np.float64]:
    """Since the row before. 0 in the first row, and at an asset's first price."""
    before = np.concatenate([prices[:1], prices[:-1]])
    return np.where(before > 0, prices - before, 0.0)


def returns_of(prices: NDArray[np.float64]) -> NDArray[np.float64]:
    before = np.concatenate([prices[:1], prices[:-1]])
    returns: NDArray[np.float64] = changes_of(prices) / np.where(before > 0, before, 1.0)
    return returns
