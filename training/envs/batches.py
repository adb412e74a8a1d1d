"""What every vector env does alike."""

from typing import Any, Protocol

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from tapewise.training.envs.info import Info
from tapewise.venue.errors import InputError

MAX_ENVS = 65_536


class Stepped(Protocol):
    def observation(self, index: int) -> Any: ...
    def batched_info(self, mask: NDArray[np.bool_]) -> Info: ...


def generators_for(env: VectorEnv[Any, Any, Any], seed: int | list[int] | None) -> list[np.random.Generator]:
    """One for each env. It seeds the action space too."""
    count = env.num_envs
    seeds = seed if isinstance(seed, list) else [None if seed is None else seed + i for i in range(count)]
    if len(seeds) != count:
        raise InputError(f"give one seed, or one for each of the {count} envs")
    env.action_space.seed(seeds[0])
    return [np.random.default_rng(own) for own in seeds]


def final_info(stepped: Stepped, ended: NDArray[np.bool_]) -> Info:
    final = np.full(len(ended), None, object)
    for index in np.flatnonzero(ended).tolist():
        final[index] = stepped.observation(index)
    info = {"final_obs": final, "final_info": stepped.batched_info(ended)}
    return info | {"_final_obs": ended, "_final_info": ended}
