"""Figures that sum up a run, and how far they can be trusted."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean, stdev
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

MIN_STEPS_FOR_VERDICT = 30
_RESAMPLES = 4_000


def sharpe(rewards: Floats) -> float:
    """The mean step reward over its standard deviation, not annualised. 0 if the rewards never vary."""
    spread = float(rewards.std()) if len(rewards) > 1 else 0.0
    return float(rewards.mean()) / spread if spread else 0.0


def drawdown_pct(equity: Floats) -> Floats:
    """How far each value lies below the highest before it."""
    return 100 * (1 - equity / np.maximum.accumulate(equity))


def total_interval(rewards: Floats) -> tuple[float, float]:
    """Of the sum, at 95%. It resamples circular blocks of √n steps, as nearby rewards move together."""
    count = len(rewards)
    block = math.isqrt(count)
    running = np.cumsum(np.concatenate([[0.0], rewards, rewards[: block - 1]]))
    block_sums, rng = running[block:] - running[:-block], np.random.default_rng(0)
    totals = [block_sums[rng.integers(count, size=count // block)].mean() for _ in range(_RESAMPLES)]
    low, high = np.quantile(totals, [0.025, 0.975]) * count / block
    return float(low), float(high)


def verdict(interval: Sequence[float], steps: int) -> str:
    low, high = interval
    if steps < MIN_STEPS_FOR_VERDICT or low <= 0 <= high:
        return "no evidence"
    return "edge" if low > 0 else "loses"


def deflated_sharpe(tries: Sequence[Floats], trials: int) -> dict[str, float]:
    """Bailey and López de Prado's test of the best of several tries, against the best that luck gives."""
    ratios, normal = [sharpe(rewards) for rewards in tries], NormalDist()
    ratio, rewards = max(ratios), tries[int(np.argmax(ratios))]
    degrees = max(len(rewards) - 1, 1)
    # Tries that agree closely are still each as uncertain as one sample is.
    spread = max(stdev(ratios) if len(ratios) > 1 else 0.0, degrees**-0.5)
    by_luck = 0.0
    if trials > 1:
        usual, rare = normal.inv_cdf(1 - 1 / trials), normal.inv_cdf(1 - 1 / (trials * math.e))
        by_luck = spread * ((1 - np.euler_gamma) * usual + np.euler_gamma * rare)
    standard = (rewards - rewards.mean()) / (rewards.std() or 1.0)
    skew, kurtosis = float(np.mean(standard**3)), float(np.mean(standard**4))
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
