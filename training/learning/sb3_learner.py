"""Stable-Baselines3's algorithms, set up for many cheap envs. Their state is saved as arrays, not pickles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.storage import Arrays
from tapewise.training.envs.vector import FloxVectorEnv
from tapewise.training.learning.bundling import make_bundle, with_weights
from tapewise.training.learning.hyperparameters import names_for
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.learning.scales import Scales
from tapewise.training.stocks.vector import StockVectorEnv
from tapewise.training.wrappers import zeros_of
from tapewise.venue.errors import missing_extra

with missing_extra("train", "training with Stable-Baselines3"):
    import torch
    from sb3_contrib import RecurrentPPO
    from stable_baselines3 import DQN, PPO, SAC
    from stable_baselines3.common.logger import Logger

    from tapewise.training.learning.scaled_env import ScaledEnv
    from tapewise.training.learning.torch_actors import Sb3Actor
    from tapewise.training.learning.torch_export import export_torch

_NOT_ITS_OWN = "n_envs", "episode_steps", "hidden", "activation", "log_std_init"
_BUFFER_PARTS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums then come out the same on any number of cores, and networks this small lose little."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Sb3Learner:
    @_one_thread()
    def __init__(
        self, env: FloxVectorEnv | StockVectorEnv, scales: Scales, recipe: BaseRecipe, total_steps: int
    ) -> None:
        self._scales, self._env = scales, ScaledEnv(env, scales)
        settings, algorithm = recipe.hyperparameters, recipe.algorithm
        own: dict[str, Any] = {n: getattr(settings, n) for n in names_for(algorithm) if n not in _NOT_ITS_OWN}
        own |= {"policy": "MlpPolicy", "env": self._env, "seed": recipe.seed, "device": "cpu"}
        activation = torch.nn.Tanh if settings.activation == "tanh" else torch.nn.ReLU
        own["policy_kwargs"] = {"net_arch": list(settings.hidden), "activation_fn": activation}
        self.model: Any
        if algorithm.endswith("ppo"):
            own["policy_kwargs"]["log_std_init"] = settings.log_std_init
            if algorithm == "recurrent-ppo":
                own["policy"], own["policy_kwargs"]["lstm_hidden_size"] = "MlpLstmPolicy", settings.hidden[0]
            self.model = (PPO if algorithm == "ppo" else RecurrentPPO)(**own)
            # Stable-Baselines3's schedules start over with each call of learn(), so ours count the steps.
            self.model.lr_schedule = lambda _: settings.rate_at(self.steps / total_steps)
        elif algorithm == "sac":
            self.model = SAC(train_freq=1, ent_coef="auto_0.1", **own)
        else:
            self.model = DQN(train_freq=1, target_update_interval=10_000, **own)
            self.model.exploration_schedule = lambda _: max(1 - 4 * self.steps / total_steps, 0.05)
        self.model.set_logger(Logger(None, []))  # the default makes a folder for logs

    @property
    def steps(self) -> int:
        return int(self.model.num_timesteps)

    @property
    def figures(self) -> dict[str, float]:
        logged = {
            name.removeprefix("train/"): value for name, value in self.model.logger.name_to_value.items()
        }
        return {name: float(value) for name, value in logged.items()} | {"mean_reward": self._env.mean_reward}

    @_one_thread()
    def learn_until(self, steps: int, seed: int, on_step: Callable[[], None]) -> None:
        """Starts new episodes from `seed`, so that a checkpoint holds all that the rest depends on."""
        self.model.set_env(self.model.env, force_reset=True)
        self.model.set_random_seed(seed)

        def go_on(*_: object) -> bool:
            on_step()
            return True

        self.model.learn(steps - self.steps, go_on, reset_num_timesteps=False)

    @_one_thread()
    def bundle(self, env: Any, earlier: Bundle | None) -> Bundle:
        if earlier is None:
            return make_bundle(self.model, env, normalisation=self._scales.normalisation)
        return with_weights(
            earlier, export_torch(Sb3Actor(self.model.policy, zeros_of(self.model.observation_space)))[1]
        )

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
