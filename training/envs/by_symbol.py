"""A vector env as the learner of a shared network meets it: each symbol of each env is an env of its own."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from tapewise.training.envs.setup import action_box
from tapewise.training.envs.snapshot import Snapshot
from tapewise.training.envs.vector import FloxVectorEnv


class _BySymbol(NamedTuple):
    observations: NDArray[np.float32]
    terminated: NDArray[np.bool_]

    def is_terminated(self, index: int) -> bool:
        return bool(self.terminated[index])


class SymbolsAsEnvs:
    """They still share one account and its cap. Each is paid its own part of the change in equity."""

    def __init__(self, env: FloxVectorEnv) -> None:
        self.whole, self._keys = env, list(map(str, env._symbol_ids))
        self.num_envs = env.num_envs * len(self._keys)
        self.single_observation_space = env.single_observation_space[self._keys[0]]  # type: ignore[index]
        self.single_action_space = action_box([env._settings.symbols[env._symbol_ids[0]]])
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._reward_words = [gain.word_of("reward") for gain in env._starts.template.gains]

    def reset(self, *, seed: int) -> None:
        self.action_space.seed(seed)
        self._reset_all(seed)

    def step(self, actions: Any) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        _, rewards, _, current = self._step_all(actions)
        return current.observations, rewards

    def _reset_all(self, seed: int) -> _BySymbol:
        return self._by_symbol(self.whole._reset_all(seed))

    def _step_all(self, actions: Any) -> tuple[_BySymbol, NDArray[np.float64], NDArray[np.bool_], _BySymbol]:
        env = self.whole
        written = np.empty((env.num_envs, env._observer.width), np.float32)
        stepped = env._advance(env._all, np.array(actions, np.float64).reshape(env.num_envs, -1), written)
        rewards = env._episodes.raw_rows().view(np.float64)[:, self._reward_words].ravel()
        ended, before = stepped.results["terminated"] | stepped.results["truncated"], self._by_symbol(stepped)
        after = self._by_symbol(env._restart(np.flatnonzero(ended), written)) if ended.any() else before
        return before, rewards, ended.repeat(len(self._keys)), after

    def _by_symbol(self, snapshot: Snapshot) -> _BySymbol:
        rows = np.concatenate([snapshot.observations[key] for key in self._keys], axis=1)
        return _BySymbol(
            rows.reshape(self.num_envs, -1), snapshot.results["terminated"].repeat(len(self._keys))
        )
