"""How far chance could have moved a sum of gains."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tapewise.training.evaluation.scores import Floats

_MOST_BLOCKS = 64
_ANGLES = np.linspace(0, math.pi / 2, 4_001)[::-1]
_ROUNDING = 1e-9  # of the total, so that gains which never vary still have an error to divide by


class Estimate(NamedTuple):
    total: float
    error: float  # its standard error
    skew: float  # of the total
    degrees: float  # of freedom, of the error

    @classmethod
    def of(cls, gains: Floats) -> "Estimate":
        """By the circular block bootstrap, as nearby gains move together. Its moments need no resampling."""
        total, block = float(gains.sum()), block_length(len(gains))
        blocks = len(gains) / block
        running = np.cumsum(np.concatenate([[0.0], gains, gains[: block - 1]]))
        sums = running[block:] - running[:-block] - total / max(blocks, 1)
        if blocks < 2 or not sums.any():
            return cls(total, abs(total) * (1 if blocks < 2 else _ROUNDING), 0.0, max(blocks - 1, 1))
        deviation = math.sqrt(np.mean(sums**2))
        skew, kurtosis = (float(np.mean((sums / deviation) ** power)) for power in (3, 4))
        # Where a few blocks hold most of the variance, only those few tell how large it is (Satterthwaite).
        degrees = min(blocks - 1, max(2 * blocks / max(kurtosis - 1, _ROUNDING), 2))
        error = max(deviation * blocks / math.sqrt(blocks - 1), abs(total) * _ROUNDING)
        return cls(total, error, skew / math.sqrt(blocks), degrees)

    @property
    def score(self) -> float:
        """The total, in standard errors."""
        return self.total / self.error if self.error else 0.0

    def hurdle(self, chance: float, side: int = 1) -> float:
        """The score that luck passes with this chance, upwards or, with a side of -1, downwards.

        Many small gains and rare large losses pass more often than Student's t says (Cornish and Fisher).
        """
        for_skew = max(-side * self.skew, 0.0) * (2 * NormalDist().inv_cdf(chance) ** 2 + 1) / 6
        return student_quantile(chance, self.degrees) + for_skew

    def interval(self) -> tuple[float, float]:
        """At 95%."""
        return self.total - self.hurdle(0.025) * self.error, self.total + self.hurdle(0.025, -1) * self.error


def block_length(count: int) -> int:
    return max(math.isqrt(count), count // _MOST_BLOCKS, 1)


def student_quantile(tail: float, degrees: float) -> float:
    """With t = √degrees · tan(angle), the density is a power of the cosine. SciPy would slow every start."""
    density = np.cos(_ANGLES) ** (degrees - 1)
    tails = np.append(0.0, np.cumsum(density[1:] + density[:-1]))
    return math.sqrt(degrees) * math.tan(np.interp(2 * tail * tails[-1], tails, _ANGLES))
