"""The vector env as a learner likes it: flat and normalised observations, actions in ±1, rewards near 1."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnvWrapper

from tapewise.training.envs.vector import FloxVectorEnv
from tapewise.training.stocks.vector import StockVectorEnv
from tapewise.training.wrappers import Normalisation

_SURVEY_STEPS = 64
_CLIP = 5.0
_LEAST_SPREAD = 0.1  # features are near 1 in size, so one that varies less than this must not be blown up


class ScaledEnv(VecEnvWrapper):
    """The scales come from a seeded survey with random actions. They never change after it."""

    def __init__(self, env: FloxVectorEnv | StockVectorEnv, seed: int) -> None:
        self._keys = list(env._observer.parts) if isinstance(env, FloxVectorEnv) else []
        box = env.single_action_space
        self._range = (box.low, (box.high - box.low) / 2) if isinstance(box, spaces.Box) else None
        super().__init__(
            env.as_sb3(full_info=False),
            spaces.Box(-_CLIP, _CLIP, (spaces.flatdim(env.single_observation_space),), np.float32),
            spaces.Box(-1.0, 1.0, box.shape, np.float32) if self._range else box,
        )
        observations, rewards = self._survey(env, seed)
        spread = observations.std(axis=0, dtype=np.float64)
        # What never varied, such as the book on a tape with none, is ignored: its weights are untrained.
        scale = np.where(spread > 0, 1 / np.maximum(spread, _LEAST_SPREAD), 0.0)
        self.normalisation = Normalisation(observations.mean(axis=0, dtype=np.float64), scale, _CLIP)
        self._reward_scale = 1 / (float(np.sqrt(np.mean(rewards**2))) or 1.0)

    def reset(self) -> NDArray[np.float32]:
        return self._normalised(self.venv.reset())

    def step_async(self, actions: NDArray[Any]) -> None:
        if self._range:
            low, half_range = self._range
            actions = low + (np.clip(actions, -1, 1) + 1) * half_range
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        for index in np.flatnonzero(dones):
            infos[index]["terminal_observation"] = self._normalised(infos[index]["terminal_observation"])
        return self._normalised(observations), rewards * self._reward_scale, dones, infos

    def _survey(
        self, env: FloxVectorEnv | StockVectorEnv, seed: int
    ) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        env.reset(seed=seed)
        steps = [env.step(env.action_space.sample())[:2] for _ in range(_SURVEY_STEPS)]
        return np.concatenate([self._flat(seen) for seen, _ in steps]), np.concatenate(
            [gain for _, gain in steps]
        )

    def _flat(self, observations: Any) -> Any:
        is_keyed = isinstance(observations, dict)
        return (
            np.concatenate([observations[key] for key in self._keys], axis=-1) if is_keyed else observations
        )

    def _normalised(self, observations: Any) -> NDArray[np.float32]:
        mean, scale, clip = self.normalisation
        values = self._flat(observations) - mean
        values *= scale
        normalised: NDArray[np.float32] = values.clip(-clip, clip, out=values).astype(np.float32)
        return normalised
