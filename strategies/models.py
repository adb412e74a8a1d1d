"""What a model is, and how its state goes from one decision to the next."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from tapewise.venue.errors import InputError


class Model(Protocol):
    def predict(self, observation: Any, /, *, deterministic: bool = ...) -> tuple[Any, Any]: ...


def check_model(model: object) -> None:
    if not callable(getattr(model, "predict", None)):
        raise InputError(f"a model needs a predict(observation) method; {type(model).__name__} has none")


class Actor:
    """One run of a model. As in Stable-Baselines3, `predict` gets back as `state` what it last returned."""

    def __init__(self, model: Model) -> None:
        check_model(model)
        self.model: Any = model
        self.state: Any = None
        self._is_start = True
        names, self._takes_any = keywords_of(model)
        self._takes_state, self._takes_start = "state" in names, "episode_start" in names

    def reset(self) -> None:
        self.state, self._is_start = None, True

    def act(self, observation: Any, deterministic: bool = True) -> Any:
        keywords: dict[str, Any] = {"deterministic": deterministic}
        if self._takes_state or self.state is not None:
            keywords["state"] = self.state
        if self._takes_start:
            keywords["episode_start"] = np.array([self._is_start and self.state is None])
        self._is_start = False
        action, state = self.model.predict(observation, **keywords)
        if state is None:
            self.state = None
        elif self._takes_state or (self._takes_any and _is_recurrent(state)):
            self.state = state
        elif _is_recurrent(state):
            warnings.warn(
                f"{type(self.model).__name__}.predict returns a state but takes none, so the state is "
                "dropped: give it a `state=None` argument",
                RuntimeWarning,
                stacklevel=2,
            )
        return action


def keywords_of(model: Model) -> tuple[set[str], bool]:
    """The names that `predict` takes after the observation, and whether it takes any other too."""
    try:
        parameters = list(inspect.signature(model.predict).parameters.values())[1:]
    except (TypeError, ValueError):  # a compiled function may have no signature
        return set(), False
    return {each.name for each in parameters}, any(each.kind is each.VAR_KEYWORD for each in parameters)


def is_storable(state: Any) -> bool:
    """Whether a checkpoint can hold it."""
    if isinstance(state, Mapping | tuple | list):
        return all(map(is_storable, state.items() if isinstance(state, Mapping) else state))
    if isinstance(state, np.ndarray | np.generic):
        return state.dtype.kind in "biuf"
    return isinstance(state, str | int | float | None)


def _is_recurrent(state: Any) -> bool:
    """Arrays or tensors. Some models return notes in the state's place."""
    parts = state if isinstance(state, tuple | list) else [state]
    return any(
        getattr(part, "shape", None) or (isinstance(part, tuple) and _is_recurrent(part)) for part in parts
    )
