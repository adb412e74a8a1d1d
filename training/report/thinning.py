"""Keeps a chart small for any length of tape."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_POINTS = 2_000


def outline(values: NDArray[Any]) -> NDArray[np.intp]:
    """The places to draw: the ends, and the lowest and highest of each stretch, so that no spike is lost."""
    if len(values) <= MAX_POINTS:
        return np.arange(len(values))
    edges = np.linspace(0, len(values), MAX_POINTS // 2, dtype=np.intp)
    extremes = [(a + values[a:b].argmin(), a + values[a:b].argmax()) for a, b in pairwise(edges)]
    return np.unique(np.array([0, *np.ravel(extremes), len(values) - 1], np.intp))


def sample(count: int) -> NDArray[np.intp]:
    """Evenly spaced places."""
    return np.linspace(0, count - 1, min(count, MAX_POINTS), dtype=np.intp)
