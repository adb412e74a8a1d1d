"""Figures that sum up a run."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean, stdev
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]

_ROUNDING = 1e-12  # a variance below this share of the mean square is only what the sums lost


class Moments(NamedTuple):
    """The sums of the powers of some step rewards, so that the rewards need not be kept."""

    steps: float = 0
    total: float = 0.0
    squares: float = 0.0
    cubes: float = 0.0
    fourths: float = 0.0

    @classmethod
    def of(cls, rewards: Floats) -> "Moments":
        squares = rewards * rewards
        return cls(
            len(rewards), *(float(part.sum()) for part in (rewards, squares, squares * rewards, squares**2))
        )

    def plus(self, other: "Moments") -> "Moments":
        return Moments(*(own + theirs for own, theirs in zip(self, other, strict=True)))

    @property
    def sharpe(self) -> float:
        """The mean over the standard deviation, not annualised. 0 if the rewards never vary."""
        return self.total / self.steps / deviation if (deviation := self._deviation) else 0.0

    def skew_and_kurtosis(self) -> tuple[float, float]:
        if not (deviation := self._deviation):
            return 0.0, 0.0
        mean, second, third, fourth = (power / self.steps for power in self[1:])
        skew = (third - 3 * mean * second + 2 * mean**3) / deviation**3
        return skew, (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / deviation**4

    @property
    def _deviation(self) -> float:
        spread = self.squares - self.total**2 / max(self.steps, 1)
        return math.sqrt(spread / self.steps) if spread > _ROUNDING * self.squares else 0.0


def drawdown_pct(equity: Floats, earlier_peak: float = -math.inf) -> Floats:
    """How far each value lies below the highest before it."""
    return 100 * (1 - equity / np.maximum(np.maximum.accumulate(equity), earlier_peak))


def deflated_sharpe(tries: Sequence[Moments], trials: int) -> dict[str, float]:
    """Bailey and López de Prado's test of the best of several tries, against the best that luck gives."""
    best, normal = max(tries, key=lambda moments: moments.sharpe), NormalDist()
    ratio, degrees = best.sharpe, max(best.steps - 1, 1)
    # Tries that agree closely are still each as uncertain as one sample is.
    spread = max(stdev(moments.sharpe for moments in tries) if len(tries) > 1 else 0.0, degrees**-0.5)
    by_luck = 0.0
    if trials > 1:
        usual, rare = normal.inv_cdf(1 - 1 / trials), normal.inv_cdf(1 - 1 / (trials * math.e))
        by_luck = spread * ((1 - np.euler_gamma) * usual + np.euler_gamma * rare)
    skew, kurtosis = best.skew_and_kurtosis()
    variance = max(1 - skew * ratio + (kurtosis - 1) / 4 * ratio**2, 1e-12) / degrees
    return {
        "trials": trials,
        "best_sharpe": ratio,
        "sharpe_by_luck": by_luck,
        "deflated_sharpe": ratio - by_luck,
        "probability": normal.cdf((ratio - by_luck) / math.sqrt(variance)),
    }


def aggregate(folds: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    returns = [fold["return_pct"] for fold in folds]
    return {
        "n_folds": len(folds),
        "mean_return_pct": fmean(returns),
        "std_return_pct": stdev(returns) if len(returns) > 1 else 0.0,
        "sign_match": fmean(value > 0 for value in returns),
        "worst_return_pct": min(returns),
        "mean_sharpe": fmean(fold["sharpe"] for fold in folds),
        "mean_max_drawdown_pct": fmean(fold["max_drawdown_pct"] for fold in folds),
    }
