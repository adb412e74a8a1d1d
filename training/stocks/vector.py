"""Many episodes on the same bars, stepped in one compiled call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from tapewise.replay.bars.bars import Floats
from tapewise.strategies.bars.settings import bad_actions, read_actions
from tapewise.training.envs.batches import MAX_ENVS, final_info, generators_for
from tapewise.training.envs.info import Info, with_masks
from tapewise.training.stocks import stepping
from tapewise.training.stocks.setup import StockSetup
from tapewise.training.stocks.stepping import CASH, DAY, FIGURES, OUTCOME, REWARD, VALUE
from tapewise.venue.units import whole_number

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv


class _Snapshot(NamedTuple):
    observations: NDArray[np.float32]
    figures: Floats

    def observation(self, index: int) -> Any:
        return self.observations[index]

    def is_terminated(self, index: int) -> bool:
        return bool(self.figures[OUTCOME, index] == stepping.TERMINATED)

    def info(self, index: int) -> Info:
        own = self.figures[:, index].tolist()
        return {"day": int(own[DAY]), "account_value": own[VALUE], "cash": own[CASH]}

    def batched_info(self, mask: NDArray[np.bool_]) -> Info:
        all_ = self.figures
        return with_masks(
            {"day": all_[DAY].astype(np.int64), "account_value": all_[VALUE], "cash": all_[CASH]}, mask
        )


class StockVectorEnv(StockSetup, VectorEnv[Any, Any, Any]):
    """Env i gives what a StockTradingEnv with seed + i gives. One that ends is reset in the same step."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012  (Gymnasium's own form)

    def __init__(self, df: Any, num_envs: int, *, full_info: bool = True, **options: Any) -> None:
        """The options are StockTradingEnv's. Without `full_info`, only envs that end get an `info`."""
        self.full_info = full_info
        self.num_envs = whole_number(num_envs, "num_envs", 1, MAX_ENVS)
        super().__init__(df, **options)

    def _prepare(self) -> None:
        self.single_observation_space, self.single_action_space = self._new_spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._episodes = self._fresh.repeated(self.num_envs)
        self._actions = np.empty((self.num_envs, self.stock_dim))
        self._all_mask = np.ones(self.num_envs, np.bool_)
        self._generators: list[np.random.Generator] = []

    def as_sb3(self, *, full_info: bool = True) -> VecEnv:
        """Without `full_info`, only an env that ends gets an `info`, which saves a microsecond an env."""
        from tapewise.training.envs.sb3 import Sb3VecEnv

        return Sb3VecEnv(self, full_info)

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        snapshot = self._reset_all(seed)
        return snapshot.observations, snapshot.batched_info(self._all_mask)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        stepped, rewards, ended, current = self._step_all(actions)
        info = current.batched_info(self._all_mask) if self.full_info else {}
        if current is stepped:
            return current.observations, rewards, ended, ended.copy(), info
        terminated = stepped.figures[OUTCOME] == stepping.TERMINATED
        return (
            current.observations,
            rewards,
            terminated,
            ended & ~terminated,
            info | final_info(stepped, ended),
        )

    def _reset_all(self, seed: int | list[int] | None) -> _Snapshot:
        if seed is not None or not self._generators:
            self._generators = generators_for(self, seed)
        return self._restart(np.arange(self.num_envs), self._blank())

    def _step_all(self, actions: Any) -> tuple[_Snapshot, Floats, NDArray[np.bool_], _Snapshot]:
        """The envs after the step, the rewards, which envs ended, and the envs once those are reset."""
        read_actions(actions, self._actions)
        if not self._generators:
            self._reset_all(None)
        current = stepped = observations, figures = self._blank()
        count = stepping.step_many(
            self._episodes, self._days, self._frames, self._actions, figures, observations
        )
        if count == stepping.BAD_ACTION:
            raise bad_actions(actions, self._actions)
        ended = figures[OUTCOME] != stepping.RUNNING
        if count:
            current = self._restart(np.flatnonzero(ended), _Snapshot(observations.copy(), figures.copy()))
        return stepped, figures[REWARD], ended, current

    def _blank(self) -> _Snapshot:
        count = self.num_envs
        return _Snapshot(np.empty((count, self._width), np.float32), np.empty((len(FIGURES), count)))

    def _restart(self, chosen: NDArray[np.intp], snapshot: _Snapshot) -> _Snapshot:
        days = np.array([self._draw_start(self._generators[index]) for index in chosen.tolist()])
        episodes = self._episodes.raw_rows()
        episodes[chosen] = self._fresh.memory
        episodes[chosen, self._fresh.word_of("day")] = snapshot.figures[DAY, chosen] = days
        snapshot.figures[VALUE, chosen] = snapshot.figures[CASH, chosen] = self.initial_amount
        for index, day in zip(chosen.tolist(), days.tolist(), strict=True):
            self._write_first_observation(day, snapshot.observations[index])
        return snapshot
