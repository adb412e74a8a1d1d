"""Signs that a Stable-Baselines3 model lacks a wrapper of its training, where its own env cannot tell."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tapewise.strategies.env_layers import has_lost_vec_normalize, is_a, layers_of, training_layers
from tapewise.training.env_copies import OUR_ENVS
from tapewise.training.trial import Trial
from tapewise.training.wrappers import Step, Transform, each_array, flat, flat_box, spaces_of

_GIVE_STATISTICS = (
    "Pass normalisation= the file that VecNormalize.save wrote, or the NormalizeObservation of training"
)
_LEAST_STRANGE_SHARE = 0.15


def doubts(model: Any, env: Any, steps: list[Step], trial: Trial, has_statistics: bool) -> Iterator[str]:
    """The surest first. `has_statistics` is whether the user gave a normalisation, even one that is off."""
    normalisers = [step for step in steps if isinstance(step, Transform) and step.normalisation]
    for step in normalisers:
        if step.count < model.num_timesteps / 100:
            yield (
                f"the statistics of {step.name} come from {step.count:.0f} observations, but the model was "
                f"trained on {model.num_timesteps:,}. {_GIVE_STATISTICS}"
            )
    own, given = training_layers(model), layers_of(env)
    if own and is_a(own[-1], "SubprocVecEnv") and not own[-1].closed:
        for kind in (gymnasium.ObservationWrapper, gymnasium.ActionWrapper):
            if any(own[-1].env_is_wrapped(kind)) and not any(isinstance(layer, kind) for layer in given):
                yield (
                    f"the model was trained behind an {kind.__name__} in another process, which cannot be "
                    "read from here: give the env inside the wrappers of training"
                )
    seen = np.array([flat(inputs) for inputs in trial.inputs])
    if not (normalisers or has_statistics or any(is_a(layer, "VecNormalize") for layer in [*given, *own])):
        if has_lost_vec_normalize(model) or _has_two_scales(model, seen):
            yield (
                "the model was trained behind a VecNormalize, which is not saved with it. Unless that had "
                f"norm_obs=False, it trades differently without. {_GIVE_STATISTICS}"
            )
        if _is_unbounded(model.observation_space) and not _is_unbounded(spaces_of(env)[0]):
            yield (
                "the model's observation space is not the env's, so it was trained behind a wrapper such as "
                f"NormalizeObservation. Give the env inside that wrapper. {_GIVE_STATISTICS}"
            )
    if model._last_obs is not None and not (own and isinstance(own[-1], OUR_ENVS)):
        strange = np.count_nonzero(_outside(_rows_of(model._last_obs), seen, margin=10))
        if strange >= max(3, _LEAST_STRANGE_SHARE * seen.shape[1]):
            yield (
                f"{strange} of the model's {seen.shape[1]} inputs were far from this env's when it last "
                f"trained, so a normalisation or a wrapper is probably missing. {_GIVE_STATISTICS}"
            )


def _has_two_scales(model: Any, seen: NDArray[Any]) -> bool:
    """An off-policy model saves its last observation twice: a step apart, or else raw and normalised."""
    if not is_a(model, "OffPolicyAlgorithm") or model._last_obs is None or model._last_original_obs is None:
        return False
    last, raw = _rows_of(model._last_obs), _rows_of(model._last_original_obs)
    if last.shape != raw.shape or ((last == raw) & (last != 0)).any():
        return False
    return bool(np.count_nonzero(_outside(last, seen, margin=0.25) & ~_outside(raw, seen, margin=0.25)) >= 2)


def _is_unbounded(space: spaces.Space[Any]) -> bool:
    """Our envs' observations have finite bounds, and most wrappers that change them state none."""
    return isinstance(space, spaces.Box | spaces.Dict) and not flat_box(space).is_bounded()


def _rows_of(batch: Any) -> NDArray[Any]:
    count = len(next(iter(batch.values())) if isinstance(batch, dict) else batch)
    return np.array([flat(each_array(itemgetter(row), batch)) for row in range(count)])


def _outside(rows: NDArray[Any], seen: NDArray[Any], margin: float) -> NDArray[np.bool_]:
    """For each input, whether a row lies outside its range in the trial by `margin` times that range."""
    low, high = seen.min(axis=0), seen.max(axis=0)
    distance = np.maximum(low - rows, rows - high).max(axis=0)
    return np.asarray(distance > margin * (high - low) + 0.01)
