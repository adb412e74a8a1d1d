"""What a learner likes: flat and normalised observations, actions in ±1, and rewards near 1."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.training.envs.by_symbol import SymbolsAsEnvs
from tapewise.training.envs.vector import FloxVectorEnv
from tapewise.training.learning.scalings import UNSCALED
from tapewise.training.stocks.vector import StockVectorEnv
from tapewise.training.wrappers import Normalisation

TrainingEnv: TypeAlias = FloxVectorEnv | StockVectorEnv | SymbolsAsEnvs

CLIP = 5.0
REWARD_SCALE_FACT = "reward_scale"
_SURVEY_STEPS = 64
# On a short tape a slow feature tells the time, by which a policy learns its prices by heart.
_SLOW = (
    *(f"{name}_{seconds}s" for name in ("return", "flow") for seconds in (64, 256, 1024)),
    *("volatility", "time_to_funding", "unrealized_return"),
)
_IGNORED = {"quote": _SLOW, "execute": (*_SLOW, "recent_volatility", "order_side")}
_FIRST_OUTPUTS = {"quote": (0.0, 0.0, 0.8, 0.8)}  # at half its size, a quote of one lot would flicker
_ROUNDING = 1e-4
_LEAST_SPREAD = 0.1  # features are near 1 in size, so one that varies less than this must not be blown up


def flat(observations: Any) -> Any:
    """An env gives a dict's parts in the order in which a bundle reads them."""
    return np.concatenate(list(observations.values()), -1) if isinstance(observations, dict) else observations


@dataclass(frozen=True)
class Scales:
    """They never change, so that a bundle can hold them."""

    normalisation: Normalisation
    outputs: NDArray[np.float64]  # as a bundle's
    reward: float
    first_outputs: tuple[float, ...] = ()  # of an untrained network, for each symbol in turn

    @classmethod
    def surveyed(cls, env: TrainingEnv, seed: int) -> Self:
        """From a run with random actions."""
        env.reset(seed=seed)
        steps, actions = (
            [env.step(env.action_space.sample())[:2] for _ in range(_SURVEY_STEPS)],
            env.single_action_space,
        )
        observations, rewards = (
            np.concatenate([flat(seen) for seen, _ in steps]),
            np.concatenate([gain for _, gain in steps]),
        )
        spread = observations.std(axis=0, dtype=np.float64)
        # What never varied, such as the book on a tape with none, is ignored: its weights are untrained.
        scale = np.where(spread > 0, 1 / np.maximum(spread, _least_spreads(env, observations)), 0.0)
        outputs = np.tile(UNSCALED, (spaces.flatdim(actions), 1))
        if isinstance(actions, spaces.Box):
            low, half_range = np.array([actions.low, (actions.high - actions.low) / 2], np.float64)
            outputs[:] = np.column_stack(np.broadcast_arrays(-1, 1, half_range, low + half_range))
        mean = observations.mean(axis=0, dtype=np.float64)
        first: tuple[float, ...] = ()
        if isinstance(env, FloxVectorEnv):
            _fit_to_task(env, mean, scale)
            first = _FIRST_OUTPUTS.get(env._task.name, ()) * len(env._symbol_ids)
        normalisation = Normalisation(mean, scale, CLIP)
        return cls(normalisation, outputs, 1 / (float(np.sqrt(np.mean(rewards**2))) or 1.0), first)

    def as_in(self, bundle: Bundle) -> Self:
        (mean, scale), manifest = bundle._arrays["inputs"].T, bundle._manifest
        reward = manifest.training.get(REWARD_SCALE_FACT)
        return replace(
            self,
            normalisation=Normalisation(mean, scale, manifest.observation_clip),
            outputs=bundle._arrays["outputs"],
            reward=reward if isinstance(reward, float) else self.reward,
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"inputs": np.stack(self.normalisation[:2], axis=1), "outputs": self.outputs}


def _least_spreads(env: TrainingEnv, observations: NDArray[np.float32]) -> NDArray[np.float64]:
    """A formula of the market may be tiny, as a plain return is, and the survey has seen its range."""
    least, whole = np.full(observations.shape[1], _LEAST_SPREAD), getattr(env, "whole", env)
    if (
        isinstance(whole, FloxVectorEnv)
        and not whole._observer.custom
        and (formulas := whole._settings.formulas())
    ):
        own = [place for place, name in enumerate(formulas.features) if name not in formulas.not_of_market()]
        starts = [whole._observer.parts[str(i)].start for i in whole._symbol_ids]
        places = [start + place for start in starts if start < len(least) for place in own]
        least[places] = _ROUNDING * np.abs(observations[:, places]).mean(axis=0) + 1e-30
    return least


def _fit_to_task(env: FloxVectorEnv, mean: NDArray[np.float64], scale: NDArray[np.float64]) -> None:
    task, settings = env._task, env._settings
    # The survey may end before these have moved far.
    for place, (middle, reach) in enumerate(task.features.values(), -len(task.features)):
        mean[place], scale[place] = middle, 1 / reach
    for symbol_id, symbol in settings.symbols.items():
        if symbol.observation.features == "stationary" and not env._observer.custom:
            first = env._observer.parts[str(symbol_id)].start
            places = dict(zip(symbol.observation.names, count(first), strict=False))
            places |= dict(zip(task.features, count(-len(task.features)), strict=False))
            scale[[places[name] for name in _IGNORED.get(task.name, ())]] = 0.0
