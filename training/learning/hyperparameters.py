"""What `--set` can change. The names are Stable-Baselines3's, where it has one."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from tapewise.venue.errors import InputError
from tapewise.venue.validation import Settings, explained

_MOST_STEPS_AN_UPDATE = 1 << 22
_OF_ALL = "n_envs", "episode_steps", "hidden", "activation", "gamma", "learning_rate", "batch_size"
_OF_PPO = (
    "n_steps",
    "n_epochs",
    "gae_lambda",
    "clip_range",
    "vf_coef",
    "ent_coef",
    "max_grad_norm",
    "log_std_init",
)
OF_CONTINUOUS_ACTIONS = frozenset({"log_std_init"})
_OFF_POLICY = {"n_envs": 64, "n_steps": 1, "batch_size": 256, "learning_rate": 1e-3}
_SB3_PPO = {"n_steps": 32, "batch_size": 4_096, "n_epochs": 4, "learning_rate": 3e-3, "activation": "tanh"}
_SB3_PPO |= {"gae_lambda": 0.8, "vf_coef": 0.5, "log_std_init": -0.5}
_OF_SB3: dict[str, Mapping[str, Any]] = {
    "ppo": _SB3_PPO,
    "recurrent-ppo": _SB3_PPO | {"n_envs": 128, "n_steps": 16, "batch_size": 1_024},
    "sac": _OFF_POLICY,
    "dqn": _OFF_POLICY,
}


# Their best actions lie within a range, where much noise would hide them. A parent order ends, so nothing
# is discounted: that would teach it to put its costs off.
_OF_TASKS: dict[str, Mapping[str, Any]] = {
    "quote": {"log_std_init": -0.7, "gamma": 0.9, "hidden": (32, 32), "learning_rate": 2e-3},
    "execute": {"log_std_init": -0.5, "learning_rate": 2e-3, "gamma": 1.0, "gae_lambda": 0.8},
}
_SHORT_NAMES = {"lr": "learning_rate", "net_arch": "hidden", "epochs": "n_epochs"}
_MOST_LAYERS, _WIDEST = 8, 4_096


def spelt(given: Mapping[str, Any]) -> dict[str, Any]:
    """In any letter case."""
    return {
        name.lower().replace("-", "_"): value.lower() if isinstance(value, str) else value
        for name, value in given.items()
    }


def refuse_for_discrete_actions(given: Mapping[str, Any]) -> None:
    for name in given.keys() & OF_CONTINUOUS_ACTIONS:
        raise InputError(f"--set {name} is for continuous actions, and this policy's are discrete")


def _widths(given: Any) -> list[int]:
    parts = [
        str(part).strip() for part in (given if isinstance(given, list | tuple) else str(given).split(","))
    ]
    if not (
        1 <= len(parts) <= _MOST_LAYERS and all(p.isdecimal() and 1 <= float(p) <= _WIDEST for p in parts)
    ):
        raise ValueError(f"give 1 to {_MOST_LAYERS} widths of 1 to {_WIDEST}, such as 128,128")
    return list(map(int, parts))


class Hyperparameters(Settings):
    """The defaults are those of our own PPO. docs/training.md explains each."""

    n_envs: int = Field(512, ge=1, le=65_536)
    episode_steps: int = Field(256, ge=1, le=10**9)
    hidden: Annotated[tuple[int, ...], BeforeValidator(_widths)] = (64, 64)
    activation: Literal["relu", "tanh"] = "relu"
    gamma: float = Field(0.95, ge=0, le=1)  # a position is rarely held for more than a few dozen decisions
    learning_rate: float = Field(5e-3, gt=0, le=1)
    batch_size: int = Field(2_048, ge=2)
    n_steps: int = Field(8, ge=1)
    n_epochs: int = Field(3, ge=1, le=1_000)
    gae_lambda: float = Field(0.5, ge=0, le=1)
    clip_range: float = Field(0.2, gt=0)
    vf_coef: float = Field(0.1, ge=0)
    ent_coef: float = Field(0.0, ge=0)
    max_grad_norm: float = Field(0.5, gt=0)
    log_std_init: float = Field(0.4, ge=-10, le=2)
    buffer_size: int = Field(200_000, ge=1, le=10**8)
    learning_starts: int = Field(2_000, ge=0)

    @classmethod
    def of(cls, learner: str, algorithm: str, given: Mapping[str, Any], task: str = "position") -> Self:
        known = names_for(algorithm)
        for name in given.keys() - known:
            near = difflib.get_close_matches(_SHORT_NAMES.get(name, name), known, n=1)
            hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(known)}"
            raise InputError(f"{algorithm} has no setting {name!r}: {hint}")
        for name in (name for name, value in given.items() if isinstance(value, bool)):
            raise InputError(f"bad --set: {name} takes a number or a name, and not true or false")
        defaults = {} if learner == "native" else _OF_SB3[algorithm]
        of_task = _OF_TASKS.get(task, {}) if algorithm.endswith("ppo") else {}
        with explained(cls, "bad --set"):
            settings = cls(**{**defaults, **of_task, **given})
        if "n_steps" in known and not 2 <= settings.steps_an_update <= _MOST_STEPS_AN_UPDATE:
            raise InputError(f"n_envs times n_steps must be from 2 to {_MOST_STEPS_AN_UPDATE:,}")
        return settings

    @property
    def steps_an_update(self) -> int:
        return self.n_envs * self.n_steps

    def facts(self, algorithm: str) -> dict[str, Any]:
        """As `--set` takes them."""
        return {name: getattr(self, name) for name in names_for(algorithm)} | {
            "hidden": ",".join(map(str, self.hidden))
        }

    def rate_at(self, share_done: float) -> float:
        """For PPO."""
        return self.learning_rate * max(1 - share_done, 0.1)


def names_for(algorithm: str) -> tuple[str, ...]:
    return *_OF_ALL, *(_OF_PPO if algorithm.endswith("ppo") else ("buffer_size", "learning_starts"))
