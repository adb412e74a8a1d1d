"""Copies of a user's wrapped env, which can be played and watched without disturbing it."""

import copy
import random
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tapewise.strategies.env_layers import envs_in, is_a, layers_of
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.envs.vector import FloxVectorEnv
from tapewise.training.stocks.single import StockTradingEnv
from tapewise.training.stocks.vector import StockVectorEnv
from tapewise.training.wrappers import first_of, is_batched

OUR_ENVS = FloxTradingEnv, FloxVectorEnv, StockTradingEnv, StockVectorEnv
# They change neither observations nor actions, and some would write to the user's files.
_RECORDERS = {
    "Monitor",
    "VecMonitor",
    "RecordVideo",
    "VecVideoRecorder",
    "HumanRendering",
    "PassiveEnvChecker",
}


def copy_of(env: Any, without: Collection[type] = ()) -> Any:
    """Its running statistics are frozen. What cannot be copied, such as an open file, is `Absent`."""
    return _copy(env, without, {})


def detached(wrapper: Any) -> Any:
    """A frozen copy with no env inside it."""
    return _copy(wrapper, (), {id(env): None for env in envs_in(wrapper)})


def is_recorder(wrapper: Any) -> bool:
    kind = type(wrapper)
    return kind.__name__ in _RECORDERS and kind.__module__.startswith(("gymnasium.", "stable_baselines3."))


class Absent:
    """It takes any call and does nothing, so that a wrapper that writes a log can still be played."""

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **keywords: Any) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...


def _copy(env: Any, without: Collection[type], memo: dict[int, Any]) -> Any:
    inside = [_copy(each, without, memo) for each in envs_in(env) if id(each) not in memo]
    if inside and (is_recorder(env) or type(env) in without):
        memo[id(env)] = inside[0]
        return inside[0]
    # Not by deepcopy, since VecNormalize would leave its env behind.
    memo[id(env)] = twin = object.__new__(type(env))
    is_ours = isinstance(env, OUR_ENVS)
    state: Any = env.__getstate__() if is_ours else vars(env)
    # A reward changes no decision, and the user's function may count its calls.
    fixed = (
        {"reward_fn": None, "_members": []}
        if is_ours
        else {"class_attributes": state.get("class_attributes")}
    )
    own = {name: fixed[name] if name in fixed else _copied(value, memo) for name, value in state.items()}
    if is_ours and hasattr(twin, "__setstate__"):
        twin.__setstate__(own)
    else:
        vars(twin).update(own)
    if is_a(twin, "VecNormalize"):
        twin.training = False
    elif is_a(twin, "NormalizeObservation"):
        twin.update_running_mean = False
    return twin


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    try:
        return copy.deepcopy(value, memo)
    except (TypeError, RuntimeError, ValueError):
        return Absent()


class Tap:
    """Notes what passes one layer of a copy. Of a batch, it notes the first env's."""

    def __init__(self, layer: Any) -> None:
        self.name = type(layer).__name__
        self.observation: Any = None
        self.actions: list[Any] = []
        self._one: Callable[[Any], Any] = first_of if is_batched(layer) else copy.deepcopy

    def around(self, layer: Any) -> "Tap":
        if is_a(layer, "VecEnv"):
            layer.reset = self._watching(layer.reset, is_bare=True)
            layer.step_async = self._acting(layer.step_async)
            layer.step_wait = self._watching(layer.step_wait)
        else:
            layer.reset, layer.step = self._watching(layer.reset), self._acting(self._watching(layer.step))
        return self

    def under_subclass(self, env: Any, ours: type[Any]) -> "Tap":
        """Between a user's subclass and our class, where `super()` finds it."""
        methods = {"reset": self._watching(ours.reset), "step": self._acting(self._watching(ours.step))}
        env.__class__ = type(self.name, (type(env), type("Tapped", (ours,), methods)), {})
        return self

    def _watching(self, method: Callable[..., Any], is_bare: bool = False) -> Callable[..., Any]:
        def watched(*args: Any, **keywords: Any) -> Any:
            result = method(*args, **keywords)
            self.observation = self._one(result if is_bare else result[0])
            return result

        return watched

    def _acting(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def acted(*args: Any, **keywords: Any) -> Any:
            self.actions.append(self._one([*args, *keywords.values()][-1]))
            return method(*args, **keywords)

        return acted


def tapped_layers(env: Any) -> list[tuple[Any, Tap]]:
    """From the inside out. A subclass with its own `step` or `reset` is listed twice, as a wrapper too."""
    layers = layers_of(env)[::-1]
    base, tapped = layers[0], []
    ours = next(kind for kind in OUR_ENVS if isinstance(base, kind))
    if len(layers) > 1 and is_a(layers[1], "Sb3VecEnv"):  # it goes round the env's own step
        del layers[0]
    elif (type(base).step, type(base).reset) != (ours.step, ours.reset):
        tapped.append((base, Tap(base).under_subclass(base, ours)))
    return tapped + [(layer, Tap(layer).around(layer)) for layer in layers]


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """A user's wrapper or model may draw from the global generators, which their training goes on with."""
    torch = sys.modules.get("torch")
    of_python, of_numpy, of_torch = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        if torch:
            torch.set_rng_state(of_torch)
