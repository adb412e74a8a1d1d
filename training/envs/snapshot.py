"""Every env of a vector, after a step or a reset."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapewise.training.envs.info import Info, batched_info_of, info_of, with_masks


class Snapshot(NamedTuple):
    observations: Any
    results: NDArray[np.void]
    positions: dict[int, NDArray[np.float64]]  # with several symbols
    has_ended: bool
    was_clipped: bool

    def info(self, index: int) -> Info:
        info = info_of(self.results[index].item())
        if self.positions:
            info["positions"] = {i: float(positions[index]) for i, positions in self.positions.items()}
        return info

    def observation(self, index: int) -> Any:
        if isinstance(self.observations, dict):
            return {key: part[index] for key, part in self.observations.items()}
        return self.observations[index]

    def is_terminated(self, index: int) -> bool:
        return bool(self.results["terminated"][index])

    def batched_info(self, mask: NDArray[np.bool_]) -> Info:
        return with_masks(
            batched_info_of(self.results) | ({"positions": self.positions} if self.positions else {}), mask
        )
