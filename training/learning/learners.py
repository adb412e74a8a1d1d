"""Stable-Baselines3's algorithms, set up for many cheap envs. Their state is saved as arrays, not pickles."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from tapewise.strategies.bundles.storage import Arrays
from tapewise.training.learning.recipe import NUM_ENVS

_ROLLOUT_STEPS = 32
_NETWORK = [64, 64]
_DISCOUNT = 0.95  # a position is rarely held for more than a few dozen decisions
_OFF_POLICY: dict[str, Any] = {
    "buffer_size": 200_000,
    "learning_starts": 2_000,
    "batch_size": 256,
    "learning_rate": 1e-3,
}
_BUFFER_PARTS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


def steps_per_update(algorithm: str) -> int:
    return NUM_ENVS[algorithm] * (_ROLLOUT_STEPS if algorithm == "ppo" else 1)


class Learner:
    def __init__(self, algorithm: str, env: VecEnv, seed: int, total_steps: int) -> None:
        shared: dict[str, Any] = {"gamma": _DISCOUNT, "seed": seed, "device": "cpu"}
        shared["policy_kwargs"] = {"net_arch": _NETWORK}
        self.model: Any
        if algorithm == "ppo":
            shared["policy_kwargs"]["log_std_init"] = -0.5
            self.model = PPO(
                "MlpPolicy",
                env,
                n_steps=_ROLLOUT_STEPS,
                batch_size=4_096,
                n_epochs=4,
                gae_lambda=0.8,
                **shared,
            )
            # Stable-Baselines3's schedules start over with each call of learn(), so ours count the steps.
            self.model.lr_schedule = lambda _: 3e-3 * max(1 - self.steps / total_steps, 0.1)
        elif algorithm == "sac":
            self.model = SAC("MlpPolicy", env, train_freq=1, ent_coef="auto_0.1", **shared | _OFF_POLICY)
        else:
            self.model = DQN(
                "MlpPolicy", env, train_freq=1, target_update_interval=10_000, **shared | _OFF_POLICY
            )
            self.model.exploration_schedule = lambda _: max(1 - 4 * self.steps / total_steps, 0.05)
        self.model.set_logger(Logger(None, []))  # the default makes a folder for logs

    @property
    def steps(self) -> int:
        return int(self.model.num_timesteps)

    def learn_until(self, steps: int, seed: int, on_step: Callable[[], None]) -> None:
        """Starts new episodes from `seed`, so that a checkpoint holds all that the rest depends on."""
        self.model.set_env(self.model.env, force_reset=True)
        self.model.set_random_seed(seed)

        def go_on(*_: object) -> bool:
            on_step()
            return True

        self.model.learn(steps - self.steps, go_on, reset_num_timesteps=False)

    def state(self) -> dict[str, NDArray[Any]]:
        model = self.model
        arrays = {f"policy/{name}": tensor.numpy() for name, tensor in model.policy.state_dict().items()}
        for name, optimizer in self._optimizers().items():
            for index, moments in optimizer.state_dict()["state"].items():
                arrays |= {f"{name}/{index}/{key}": value.numpy() for key, value in moments.items()}
        if isinstance(model, SAC) and model.log_ent_coef is not None:
            arrays["log_ent_coef"] = model.log_ent_coef.detach().numpy()
        if buffer := getattr(model, "replay_buffer", None):
            arrays |= {f"buffer/{name}": getattr(buffer, name)[: buffer.size()] for name in _BUFFER_PARTS}
        return arrays | {"steps": np.array(self.steps)}

    def restore(self, arrays: Arrays) -> None:
        def under(prefix: str) -> dict[str, torch.Tensor]:
            return {
                n.removeprefix(prefix): torch.tensor(a) for n, a in arrays.items() if n.startswith(prefix)
            }

        model = self.model
        model.num_timesteps = int(arrays["steps"])
        model.policy.load_state_dict(under("policy/"))
        for name, optimizer in self._optimizers().items():
            saved = optimizer.state_dict()
            moments = {index: under(f"{name}/{index}/") for index in saved["param_groups"][0]["params"]}
            optimizer.load_state_dict(
                saved | {"state": {index: own for index, own in moments.items() if own}}
            )
        if "log_ent_coef" in arrays:
            model.log_ent_coef.data = torch.tensor(arrays["log_ent_coef"])
        if buffer := getattr(model, "replay_buffer", None):
            for name in _BUFFER_PARTS:
                filled = arrays[f"buffer/{name}"]
                getattr(buffer, name)[: len(filled)] = filled
            model._n_calls = calls = self.steps // model.n_envs
            buffer.pos, buffer.full = calls % buffer.buffer_size, calls >= buffer.buffer_size
        if isinstance(model, DQN):
            model.exploration_rate = model.exploration_schedule(0)

    def _optimizers(self) -> dict[str, Any]:
        model = self.model
        if isinstance(model, SAC):
            return {
                "actor": model.actor.optimizer,
                "critic": model.critic.optimizer,
                "entropy": model.ent_coef_optimizer,
            }
        return {"optimizer": model.policy.optimizer}
