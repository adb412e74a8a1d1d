"""What an env's wrappers do to observations and actions, as steps that a policy can repeat."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorActionWrapper, VectorEnv, VectorObservationWrapper
from numpy.typing import NDArray

from tapewise.strategies.env_layers import is_a
from tapewise.strategies.models import Actor, Model

NO_CLIP = float(np.finfo(np.float32).max)


class Normalisation(NamedTuple):
    """A model's input is (observation - mean) * scale, clipped to ±clip."""

    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    clip: Any = NO_CLIP  # one number, or one an input


@dataclass(frozen=True)
class Transform:
    """A function of the observation alone, or of the action."""

    name: str
    function: Callable[[Any], Any]
    normalisation: Normalisation | None = None  # of the flat observation, if that is what it does
    count: float = np.inf  # of the observations behind that

    def apply(self, value: Any, _: None = None) -> tuple[Any, None]:
        return self.function(copy.deepcopy(value)), None  # some work in place


@dataclass(frozen=True)
class FrameStack:
    name: str
    size: int
    padding: Any  # the frames before the first; None repeats it
    join: Callable[[Sequence[Any]], Any]

    def apply(self, observation: Any, frames: list[Any] | None = None) -> tuple[Any, list[Any]]:
        frames = frames or [observation if self.padding is None else self.padding] * self.size
        frames = [*frames[1:], copy.deepcopy(observation)]
        return self.join(frames), frames


Step: TypeAlias = Transform | FrameStack


class WrappedModel:
    """A model with its wrappers' steps, which takes the observations of the bare env."""

    def __init__(self, model: Model, observation_steps: list[Step], action_steps: list[Transform]) -> None:
        self.model, self._observation_steps, self._action_steps = model, observation_steps, action_steps
        self._actor = Actor(model)

    def predict(
        self, observation: Any, /, *, state: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]:
        frames, self._actor.state = state or (None, None)
        observation, frames = through(self._observation_steps, observation, frames)
        action = through(self._action_steps, self._actor.act(observation, deterministic))[0]
        return action, (frames, self._actor.state) if any(frames) or self._actor.state is not None else None


def through(steps: Sequence[Step], value: Any, frames: list[Any] | None = None) -> tuple[Any, list[Any]]:
    """The value after the steps, and the frames that each must be given next time."""
    frames = list(frames or [None] * len(steps))
    for index, step in enumerate(steps):
        value, frames[index] = step.apply(value, frames[index])
    return value, frames


def observation_step(wrapper: Any, sample: Any) -> Step | None:
    """`sample` is an observation that it is given. The step keeps the wrapper, so that must be a copy."""
    name = type(wrapper).__name__
    if is_a(wrapper, "VecFrameStack"):
        stacks = wrapper.stacked_obs
        return FrameStack(
            name, stacks.n_stack, each_array(np.zeros_like, sample), partial(_end_to_end, stacks)
        )
    if isinstance(wrapper, gymnasium.wrappers.FrameStackObservation):
        padding = None if wrapper.padding_type == "reset" else wrapper.padding_value
        return FrameStack(name, wrapper.stack_size, padding, _stacked)
    if is_a(wrapper, "VecNormalize"):
        return (
            _normalising(wrapper, wrapper.normalize_obs, wrapper.clip_obs, sample)
            if wrapper.norm_obs
            else None
        )
    if is_a(wrapper, "DummyVecEnv", "SyncVectorEnv"):  # their buffers have the space's type
        blank = zeros_of(spaces_of(wrapper)[0])
        return None if flat(blank).dtype == flat(sample).dtype else Transform(name, partial(_cast, blank))
    if isinstance(wrapper, gymnasium.ObservationWrapper):
        function = wrapper.observation
    elif isinstance(wrapper, VectorObservationWrapper):
        function = partial(_for_one, wrapper.observations, wrapper.num_envs)
    else:
        return None
    if type(wrapper).__module__.startswith("gymnasium.") and normalises(wrapper):
        return _normalising(wrapper, function, NO_CLIP, sample)
    return Transform(name, function)


def action_step(wrapper: Any) -> Transform | None:
    if isinstance(wrapper, gymnasium.ActionWrapper):
        return Transform(type(wrapper).__name__, wrapper.action)
    if isinstance(wrapper, VectorActionWrapper):
        return Transform(type(wrapper).__name__, partial(_for_one, wrapper.actions, wrapper.num_envs))
    return None


def has_step(wrapper: Any) -> bool:
    kinds = (
        gymnasium.ObservationWrapper,
        gymnasium.ActionWrapper,
        VectorObservationWrapper,
        VectorActionWrapper,
    )
    return (
        isinstance(wrapper, kinds)
        or is_a(wrapper, "VecFrameStack", "FrameStackObservation")
        or normalises(wrapper)
    )


def normalises(wrapper: Any) -> bool:
    return is_a(wrapper, "NormalizeObservation") or (is_a(wrapper, "VecNormalize") and wrapper.norm_obs)


def reads_env(wrapper: Any, envs: Sequence[Any]) -> bool:
    """Whether a function of the user's, as in TransformObservation, refers to one of these."""
    function = vars(wrapper).get("func")
    if not inspect.isfunction(function) or str(function.__module__).startswith("gymnasium."):
        return False
    found = inspect.getclosurevars(function)
    values = [*found.nonlocals.values(), *found.globals.values(), *(function.__defaults__ or ())]
    return any(value is env for value in values for env in envs)


def is_batched(env: Any) -> bool:
    return isinstance(env, VectorEnv) or is_a(env, "VecEnv")


def spaces_of(env: Any) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """Of one env's observation and action."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def zeros_of(space: spaces.Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: zeros_of(part) for key, part in space.items()}
    return np.zeros(space.shape or (), space.dtype)


def flat(value: Any) -> NDArray[Any]:
    """A dict's parts go by rising symbol id, and then by name."""
    if isinstance(value, Mapping):
        return np.concatenate([flat(value[key]) for key in _keys(value)])
    return np.ravel(value)


def flat_box(space: Any) -> spaces.Box:
    parts = dict(space.items()) if isinstance(space, spaces.Dict) else {"": space}
    low, high = (flat({key: getattr(part, end) for key, part in parts.items()}) for end in ("low", "high"))
    return spaces.Box(low, high)


def shaped_like(sample: Any, numbers: NDArray[Any]) -> Any:
    """The reverse of `flat`."""
    if not isinstance(sample, Mapping):
        return numbers.reshape(np.shape(sample))
    keys = _keys(sample)
    parts = np.split(numbers, np.cumsum([flat(sample[key]).size for key in keys])[:-1])
    return {key: shaped_like(sample[key], parts[keys.index(key)]) for key in sample}


def each_array(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: each_array(function, part) for key, part in value.items()}
    return function(value)


def batch_of(value: Any, count: int) -> Any:
    return each_array(lambda part: np.stack([part] * count), value)


def first_of(batch: Any) -> Any:
    return each_array(lambda part: np.array(part[0]), batch)


def _keys(value: Mapping[Any, Any]) -> list[Any]:
    return sorted(value, key=lambda key: (0, int(key), "") if str(key).isdecimal() else (1, 0, str(key)))


def _for_one(function: Callable[[Any], Any], count: int, value: Any) -> Any:
    return first_of(function(batch_of(value, count)))


def _cast(blank: Any, value: Any) -> Any:
    if isinstance(blank, Mapping):
        return {key: _cast(part, value[key]) for key, part in blank.items()}
    return np.asarray(value, blank.dtype)


def _stacked(frames: Sequence[Any]) -> Any:
    if isinstance(frames[0], Mapping):
        return {key: _stacked([frame[key] for frame in frames]) for key in frames[0]}
    return np.stack(frames)


def _end_to_end(stacks: Any, frames: Sequence[Any]) -> Any:
    if isinstance(frames[0], Mapping):
        parts = stacks.sub_stacked_observations
        return {key: _end_to_end(parts[key], [frame[key] for frame in frames]) for key in frames[0]}
    return np.concatenate(frames, axis=0 if stacks.channels_first else -1)


def _normalising(wrapper: Any, function: Callable[[Any], Any], clip: float, sample: Any) -> Transform:
    def rows(statistics: Any, part: Any) -> NDArray[np.float64]:
        if statistics is None:  # a key that norm_obs_keys leaves out
            return np.tile([0.0, 1.0, NO_CLIP], (np.size(part), 1))
        scale = 1 / np.sqrt(np.ravel(statistics.var).astype(np.float64) + wrapper.epsilon)
        return np.stack([np.ravel(statistics.mean), scale, np.full(len(scale), clip)], axis=1)

    statistics = wrapper.obs_rms
    if isinstance(statistics, Mapping):
        table = np.concatenate([rows(statistics.get(key), sample[key]) for key in _keys(sample)])
        count = min(each.count for each in statistics.values())
    else:
        table, count = rows(statistics, sample), statistics.count
    return Transform(type(wrapper).__name__, function, Normalisation(*table.T), count)
