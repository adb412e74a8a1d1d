"""The vector env as Stable-Baselines3 wants it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from tapewise.venue.errors import InputError, missing_extra

with missing_extra("train", "as_sb3()"):
    from stable_baselines3.common.vec_env import VecEnv
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

if TYPE_CHECKING:
    from tapewise.training.envs.vector import FloxVectorEnv
    from tapewise.training.stocks.vector import StockVectorEnv


class Sb3VecEnv(VecEnv):
    def __init__(self, env: "FloxVectorEnv | StockVectorEnv", full_info: bool) -> None:
        if isinstance(env.single_action_space, spaces.Dict):
            raise InputError("Stable-Baselines3 has no Dict actions: make the env with flatten_actions=True")
        self.env, self._full_info = env, full_info
        self._actions: Any = None
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        snapshot = self.env._reset_all(self._seeds[0])
        self._reset_seeds()
        return snapshot.observations

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        stepped, rewards, ended, current = self.env._step_all(self._actions)
        infos = [stepped.info(index) if self._full_info else {} for index in range(self.num_envs)]
        for index in np.flatnonzero(ended).tolist():
            infos[index] = stepped.info(index) | {
                "terminal_observation": stepped.observation(index),
                "TimeLimit.truncated": not stepped.is_terminated(index),
            }
        return current.observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise InputError(f"cannot set {attr_name}: a vector env's settings are fixed when it is made")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        raise InputError(f"cannot call {method_name}: a vector env holds no separate env objects")

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[None]:
        return [None] * self.num_envs
