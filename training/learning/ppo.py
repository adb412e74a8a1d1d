"""Our own PPO. One network gives the action's distribution and, as its last output, the value."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.storage import Arrays
from tapewise.training.envs.threads import in_threads
from tapewise.training.learning.bundling import with_weights
from tapewise.training.learning.collecting import Collector, Trajectories
from tapewise.training.learning.hyperparameters import Hyperparameters
from tapewise.training.learning.layers import bundle_of, program_of, read_layers, written_layers
from tapewise.training.learning.loss import Experience, Policy, Weights, write_log_chances, write_slopes
from tapewise.training.learning.network import Adam, Mlp, Singles
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.learning.scales import Scales, TrainingEnv
from tapewise.venue.errors import InputError

_BLOCK_ROWS = 1_024  # threads share a batch in whole blocks, so that their number changes no sum
_MOST_BYTES = 4 << 30


class Ppo:
    def __init__(
        self,
        env: TrainingEnv,
        scales: Scales,
        recipe: BaseRecipe,
        total_steps: int,
        start: Bundle | None = None,
    ) -> None:
        self.steps, self.settings, self._total_steps = 0, recipe.hyperparameters, total_steps
        self._scales, self._history, self._threads = scales, recipe.history, recipe.threads
        space, self._rng = env.single_action_space, np.random.default_rng(recipe.seed)
        inputs, outputs = recipe.history * spaces.flatdim(env.single_observation_space), spaces.flatdim(space)
        is_continuous, widths = isinstance(space, spaces.Box), [inputs, *self.settings.hidden, outputs + 1]
        _check_memory(widths, self.settings)
        network = self.network = Mlp(widths, outputs * is_continuous, self.settings.activation)
        network.randomise(self._rng)
        network.layers[-1][0, : len(scales.first_outputs)] = scales.first_outputs
        if start:
            read_layers(start, network)
        network.spare[:] = self.settings.log_std_init
        self._choices = 0 if is_continuous else outputs // math.prod(space.shape or ())
        self._adam, self._program = Adam(network.parameters), program_of(network, scales, recipe.history)
        self._collector = Collector(env, self._program, self.settings.n_steps, recipe.threads)
        self.figures: dict[str, float] = {}

    def learn_until(self, steps: int, seed: int, on_update: Callable[[], None]) -> None:
        """Starts new episodes from `seed`, so that a checkpoint holds all that the rest depends on."""
        self._rng = np.random.default_rng(seed)
        self._collector.reset(seed)
        with threadpool_limits(1, "blas"):  # its own threads could change the order of sums
            while self.steps < steps:
                self._update(*self._roll_out())
                self.steps += self.settings.steps_an_update
                on_update()

    def gradient(self, frames: Singles, experience: Experience, batch: NDArray[np.int64]) -> Singles:
        """Of the batch's mean loss."""
        settings, network, policy = self.settings, self.network, self.policy()
        weights = Weights(settings.clip_range, settings.vf_coef, settings.ent_coef, 1 / len(batch))
        gradients = np.empty((-(-len(batch) // _BLOCK_ROWS), len(network.parameters)), np.float32)

        def fill_in(blocks: NDArray[np.int64]) -> None:
            for block in blocks.tolist():
                rows = batch[block * _BLOCK_ROWS : (block + 1) * _BLOCK_ROWS]
                of_layers, of_log_std = network.parts_of(gradients[block])
                values = network.forward(frames.take(rows, axis=0))
                slopes = np.empty_like(values[-1])
                write_slopes(policy, weights, experience, rows, values[-1], slopes, of_log_std)
                network.backward(values, slopes, of_layers)

        in_threads(fill_in, np.arange(len(gradients)), self._threads, least_each=1)
        total: Singles = gradients.sum(axis=0)
        return total

    def policy(self) -> Policy:
        return Policy(self._choices, self.network.spare, np.exp(-2 * self.network.spare))

    def bundle(self, env: Any, earlier: Bundle | None) -> Bundle:
        if earlier:
            return with_weights(earlier, written_layers(self.network))
        return bundle_of(env, self.network, self._scales, self._history)

    def state(self) -> dict[str, NDArray[Any]]:
        counts = np.array([self.steps, self._adam.steps])
        return {"parameters": self.network.parameters, "moments": self._adam.moments, "counts": counts}

    def restore(self, arrays: Arrays) -> None:
        self.network.parameters[:], self._adam.moments[:] = arrays["parameters"], arrays["moments"]
        self.steps, self._adam.steps = arrays["counts"].tolist()

    def _roll_out(self) -> tuple[Singles, Experience]:
        settings, network, count = self.settings, self.network, self.settings.steps_an_update
        weights = network.parameters[: len(network.parameters) - len(network.spare)]
        self._program.weights[-len(weights) :] = weights
        shape, std = (count, network.layers[-1].shape[1] - 1), np.exp(network.spare)
        drawn = self._rng.gumbel(size=shape) if self._choices else self._rng.standard_normal(shape) * std
        seen = self._collector.roll_out(noise := drawn.astype(np.float32))
        advantages = advantages_of(seen, self._scales.reward, settings.gamma, settings.gae_lambda).ravel()
        outputs, log_chances = seen.outputs.reshape(count, -1), np.empty(count, np.float32)
        noisy, returns, spread = outputs[:, :-1] + noise, advantages + outputs[:, -1], advantages.std()
        write_log_chances(self.policy(), outputs, noisy, log_chances)
        self.figures = {
            "mean_reward": float(seen.rewards.mean()),
            "explained_variance": float(1 - spread**2 / (returns.var() or 1)),
        } | ({"std": float(std.mean())} if len(std) else {})
        advantages = (advantages - advantages.mean()) / (spread + 1e-8)
        return seen.frames.reshape(count, -1), Experience(noisy, log_chances, advantages, returns)

    def _update(self, frames: Singles, experience: Experience) -> None:
        settings, rate = self.settings, self.settings.rate_at(self.steps / self._total_steps)
        for _ in range(settings.n_epochs):
            order = self._rng.permutation(len(frames))
            for batch in np.array_split(order, -(-len(order) // settings.batch_size)):
                self._adam.step(self.gradient(frames, experience, batch), rate, settings.max_grad_norm)


def _check_memory(widths: list[int], settings: Hyperparameters) -> None:
    """A rollout's frames, and a gradient for each block of a batch."""
    weights, steps = sum(map(math.prod, pairwise(widths))), settings.steps_an_update
    size = 4 * (steps * widths[0] + weights * math.ceil(min(settings.batch_size, steps) / _BLOCK_ROWS))
    if size > _MOST_BYTES:
        raise InputError(
            f"an update would take {size >> 20:,} MB, and the limit is {_MOST_BYTES >> 20:,}: "
            "lower --history, or n_envs, n_steps, batch_size or hidden"
        )


def advantages_of(seen: Trajectories, reward_scale: float, gamma: float, gae_lambda: float) -> Singles:
    """Generalised advantage estimates."""
    advantages = seen.rewards * reward_scale + gamma * seen.next_values - seen.outputs[:, :, -1]
    carried = gamma * gae_lambda * ~seen.ended
    for step in reversed(range(advantages.shape[1] - 1)):
        advantages[:, step] += carried[:, step] * advantages[:, step + 1]
    return advantages.astype(np.float32)
