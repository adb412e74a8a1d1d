"""Collects a rollout from a vector env: in one compiled call, unless a step needs Python."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.bundles.kernels import Program
from tapewise.training.engine.exploring import Explorer, choose_actions, estimate_values, explore
from tapewise.training.envs.info import RESULT_ROW, results_table
from tapewise.training.envs.threads import in_threads
from tapewise.training.envs.vector import FloxVectorEnv
from tapewise.training.learning.network import Singles
from tapewise.training.learning.scales import TrainingEnv, flat

Envs: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


class Trajectories(NamedTuple):
    """A row is an env, and a column a step. The next rollout writes over them."""

    frames: Singles  # what the network was shown
    outputs: Singles
    rewards: NDArray[np.float64]
    ended: Mask
    next_values: Singles  # 0 after a liquidation; an episode that was only cut short would have gone on


class Collector:
    def __init__(self, env: TrainingEnv, program: Program, steps: int, threads: int) -> None:
        """The program's weights may change between two rollouts."""
        self._env, self._steps, self._threads, count = env, steps, threads, env.num_envs
        network, rows = program.network, count * steps
        stack, actions = network.layers[0], len(network.outputs)
        is_compiled = isinstance(env, FloxVectorEnv) and not (env._observer.custom or env.reward_fn)
        discrete = env._discrete if isinstance(env, FloxVectorEnv) else None
        self._advance = self._advance_compiled if is_compiled else self._advance_by_a_step
        self._results = results_table(count)
        self._explorer = Explorer(
            program,
            discrete.choices if discrete else np.empty(0),
            np.zeros((count, 1 + stack.outputs), np.float32),
            np.zeros((count, stack.inputs), np.float32),
            np.zeros((count, actions)),
            np.zeros(count, np.int64),
            np.zeros((rows, actions), np.float32),
            np.zeros((rows, stack.outputs), np.float32),
            np.zeros((rows, actions + 1), np.float32),
            np.zeros(rows),
        )

    def reset(self, seed: int) -> None:
        self._explorer.states[:] = 0
        self._explorer.observations[:] = flat(self._env._reset_all(seed).observations)

    def roll_out(self, noise: Singles) -> Trajectories:
        explorer, count, steps = self._explorer, self._env.num_envs, self._steps
        everyone, ended, values = np.arange(count), np.zeros((count, steps), np.bool_), []
        explorer.noise[:], explorer.next_rows[:] = noise, everyone * steps
        while len(chosen := np.flatnonzero(explorer.next_rows < (everyone + 1) * steps)):
            over, is_terminated, restart = self._advance(chosen)
            if len(over):
                places = over, explorer.next_rows[over] - 1 - over * steps
                ended[places] = True
                values.append((places, self._values(over)[over] * ~is_terminated))
                explorer.states[over], explorer.observations[over] = 0, restart()[over]
        outputs = explorer.outputs.reshape(count, steps, -1)
        next_values = np.column_stack([outputs[:, 1:, -1], self._values(everyone)])
        for places, at_the_end in values:
            next_values[places] = at_the_end
        frames, rewards = explorer.frames.reshape(count, steps, -1), explorer.rewards.reshape(count, steps)
        return Trajectories(frames, outputs, rewards, ended, next_values)

    def _advance_compiled(self, chosen: Envs) -> tuple[Envs, Mask, Callable[[], Any]]:
        """The envs that ended, which of those were terminated, and how to get the next first observations."""
        env, written = self._env, self._explorer.observations
        assert isinstance(env, FloxVectorEnv)
        state = env._venues, env._episodes, env._feed.events, env._shared, env._table.rows, self._results
        self._share(lambda explorer, part: explore(*state, explorer, part), chosen)
        results = self._results.raw_rows().view(RESULT_ROW).ravel()
        over = chosen[(results["terminated"] | results["truncated"])[chosen]]
        return over, results["terminated"][over], lambda: flat(env._restart(over, written).observations)

    def _advance_by_a_step(self, everyone: Envs) -> tuple[Envs, Mask, Callable[[], Any]]:
        env, explorer = self._env, self._explorer
        self._share(choose_actions, everyone)
        actions, space = explorer.actions, env.single_action_space
        if np.issubdtype(space.dtype, np.integer):
            actions = actions.reshape(len(everyone), *space.shape or (), -1).argmax(axis=-1)
        stepped, explorer.rewards[explorer.next_rows], ended, current = env._step_all(actions)
        explorer.observations[:], over = flat(stepped.observations), np.flatnonzero(ended)
        explorer.next_rows[:] += 1
        is_terminated = np.array([stepped.is_terminated(index) for index in over.tolist()], np.bool_)
        return over, is_terminated, lambda: flat(current.observations)

    def _values(self, chosen: Envs) -> Singles:
        states, values = self._explorer.states.copy(), np.zeros(self._env.num_envs, np.float32)
        self._share(lambda explorer, part: estimate_values(explorer, states, part, values), chosen)
        return values

    def _share(self, work: Callable[[Explorer, Envs], None], chosen: Envs) -> None:
        def with_own_scratch(part: Envs) -> None:
            program = self._explorer.program
            work(self._explorer._replace(program=program._replace(scratch=program.scratch.copy())), part)

        in_threads(with_own_scratch, chosen, self._threads)
