"""What is kept of a judged run. Its size does not grow with the run's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.row_file import RowFile
from tapewise.training.evaluation.curves import Curve
from tapewise.training.evaluation.gains import Gains
from tapewise.training.evaluation.scores import Floats

FILLS_DRAWN = 2_000  # of a symbol


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]  # JSON values
    policy: Curve
    baselines: dict[str, Curve]
    gains: Gains  # those that the verdict is on
    whole_gains: Gains  # of the run that the figures are of
    fills: NDArray[np.void]  # a sample
    fill_counts: list[int]  # by symbol
    targets: Floats  # a sample
    names: dict[int, str]  # by rising symbol id


def sampled_fills(fills: RowFile, symbol_ids: list[int]) -> tuple[NDArray[np.void], list[int]]:
    """Evenly chosen among each symbol's, and how many each has."""
    counts = np.zeros(len(symbol_ids), np.int64)
    for chunk in fills.chunks():
        counts += np.bincount(np.searchsorted(symbol_ids, chunk["symbol_id"]), minlength=len(counts))
    strides, seen, kept = -(-counts // FILLS_DRAWN), np.zeros_like(counts), [fills.read(0, 0)]
    for chunk in fills.chunks():
        places = np.searchsorted(symbol_ids, chunk["symbol_id"])
        for place in np.unique(places).tolist():
            own = np.flatnonzero(places == place)
            kept.append(chunk[own[-seen[place] % strides[place] :: strides[place]]])
            seen[place] += len(own)
    return np.concatenate(kept), counts.tolist()
