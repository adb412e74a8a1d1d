"""Reads the `normalisation` argument."""

import os
import pickle
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tapewise.strategies.env_layers import is_a, is_sb3, layers_of
from tapewise.training.env_copies import detached
from tapewise.training.wrappers import (
    Normalisation,
    Step,
    Transform,
    flat,
    normalises,
    observation_step,
    shaped_like,
    through,
    zeros_of,
)
from tapewise.venue.errors import InputError

_FORMS = (
    "normalisation must be (mean, scale) or (mean, scale, clip), a VecNormalize or the path of a saved one, "
    "or a NormalizeObservation"
)


def with_normalisation(steps: list[Step], given: Any, sample: Any) -> list[Step]:
    """In place of the steps' own, if they have one. Else as near the model as its width allows."""
    source = _read(given)
    if source is None:
        return steps
    own = [index for index, step in enumerate(steps) if isinstance(step, Transform) and step.normalisation]
    places = [slice(i, i + 1) for i in own[-1:]] or [slice(i, i) for i in range(len(steps), -1, -1)]
    samples = [through(steps[: place.start], sample)[0] for place in places]
    for place, seen in zip(places, samples, strict=True):
        if step := _step_for(source, seen):
            return [*steps[: place.start], step, *steps[place.stop :]]
    raise InputError(
        f"the normalisation's mean and scale must each have shape ({flat(samples[0]).size},), as the env's "
        "observation has: give the env with the settings and the frame stack of training"
    )


def _read(given: Any) -> Any:
    if isinstance(given, tuple | list):
        return _from_numbers(given)
    if isinstance(given, str | os.PathLike):
        given = _unpickled(Path(given).expanduser())
    elif is_sb3(given):
        given = given.get_vec_normalize_env()
    found = [layer for layer in layers_of(given) if is_a(layer, "VecNormalize", "NormalizeObservation")]
    if not found:
        raise InputError(f"{_FORMS}, not {type(given).__name__}")
    return next((detached(layer) for layer in found if normalises(layer)), None)


def _from_numbers(given: Any) -> Normalisation:
    try:
        mean, scale, clip = Normalisation(*(np.array(part, np.float64) for part in given))
        is_sound = np.isfinite(mean).all() and np.isfinite(scale).all() and float(clip) > 0
    except (TypeError, ValueError):
        raise InputError(_FORMS) from None
    if not is_sound:
        raise InputError("the normalisation's mean and scale must be finite, and its clip above 0")
    return Normalisation(mean, scale, min(float(clip), Normalisation._field_defaults["clip"]))


def _unpickled(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"there is no saved VecNormalize at {path}")
    try:
        with path.open("rb") as file:
            return pickle.load(file)
    except Exception as error:  # unpickling can raise anything
        raise InputError(f"{path} is not a file that VecNormalize.save wrote: {error}") from None


def _step_for(source: Any, sample: Any) -> Step | None:
    """None if it is for another shape."""
    if isinstance(source, Normalisation):
        fits = source.mean.shape == source.scale.shape == flat(sample).shape
        return Transform("normalisation", partial(_normalised, source), source) if fits else None
    space = vars(source).get("single_observation_space") or source.observation_space
    fits = _shapes(zeros_of(space)) == _shapes(sample)
    return observation_step(source, sample) if fits else None


def _shapes(value: Any) -> Any:
    return {key: _shapes(part) for key, part in value.items()} if isinstance(value, dict) else np.shape(value)


def _normalised(by: Normalisation, observation: Any) -> Any:
    values = ((flat(observation) - by.mean) * by.scale).clip(-by.clip, by.clip)
    return shaped_like(observation, values.astype(np.float32))
