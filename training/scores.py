"""Figures that sum up a run."""

import numpy as np
from numpy.typing import NDArray


def sharpe(rewards: NDArray[np.float64]) -> float:
    """The mean step reward over its standard deviation, not annualised. 0 if the rewards never vary."""
    spread = float(rewards.std(ddof=1)) if len(rewards) > 1 else 0.0
    return float(rewards.mean()) / spread if spread else 0.0
