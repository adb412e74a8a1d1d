"""The vector env at a learner's scales, for Stable-Baselines3."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnvWrapper

from tapewise.training.envs.vector import FloxVectorEnv
from tapewise.training.learning.scales import CLIP, Scales, flat
from tapewise.training.stocks.vector import StockVectorEnv


class ScaledEnv(VecEnvWrapper):
    def __init__(self, env: FloxVectorEnv | StockVectorEnv, scales: Scales) -> None:
        self._scales, own = scales, env.single_action_space
        self._box = own if isinstance(own, spaces.Box) else None
        super().__init__(
            env.as_sb3(full_info=False),
            spaces.Box(-CLIP, CLIP, (spaces.flatdim(env.single_observation_space),), np.float32),
            own if self._box is None else spaces.Box(-1.0, 1.0, own.shape, np.float32),
        )
        self.mean_reward = 0.0

    def reset(self) -> NDArray[np.float32]:
        return self._normalised(self.venv.reset())

    def step_async(self, actions: NDArray[Any]) -> None:
        if (box := self._box) is not None:
            actions = box.low + (np.clip(actions, -1, 1) + 1) * ((box.high - box.low) / 2)
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        for index in np.flatnonzero(dones):
            infos[index]["terminal_observation"] = self._normalised(infos[index]["terminal_observation"])
        self.mean_reward = float(rewards.mean())
        return self._normalised(observations), rewards * self._scales.reward, dones, infos

    def _normalised(self, observations: Any) -> NDArray[np.float32]:
        mean, scale, clip = self._scales.normalisation
        values = flat(observations) - mean
        values *= scale
        normalised: NDArray[np.float32] = values.clip(-clip, clip, out=values).astype(np.float32)
        return normalised
