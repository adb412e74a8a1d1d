"""Turns wrappers' steps into a bundle's data. A bundle holds no code, so it measures what a function does."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tapewise.strategies.bundles.manifest import Manifest
from tapewise.strategies.env_layers import is_sb3
from tapewise.training.carrying import Carried
from tapewise.training.wrappers import (
    NO_CLIP,
    FrameStack,
    Normalisation,
    Step,
    Transform,
    flat,
    flat_box,
    shaped_like,
    through,
)
from tapewise.venue.errors import InputError

Floats = NDArray[np.float64]

UNSCALED = -np.inf, np.inf, 1.0, 0.0
_HUGE = 1e24  # past any clip, and short of float32's end at any likely gain
_DISTANCES = np.outer([-1, 1], 2.0 ** np.arange(-20, 21)).reshape(-1, 1)
_TOLERANCE = 1e-5
_OR_AS_CODE = "or trade it with policy_from_env, which runs the wrapper itself"


class Scaling(NamedTuple):
    """Each output is (its source - mean) * scale, clipped."""

    source: NDArray[Any]
    mean: Floats
    scale: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, source: NDArray[Any], by: Normalisation | None = None) -> "Scaling":
        mean, scale, clip = (np.broadcast_to(part, source.shape) for part in by or (0.0, 1.0, np.inf))
        return cls(source, mean, scale, -clip, clip)

    def changes(self, width: int) -> bool:
        return not np.array_equal(self, Scaling.of(np.arange(width)))


def input_layers(
    steps: list[Step], observations: list[Any]
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """What the manifest says of them, and their arrays. `observations` are samples from the bare env."""
    width = flat(observations[0]).size
    first, layers = Normalisation(np.zeros(width), np.ones(width)), list[tuple[str, NDArray[Any]]]()
    is_first = True
    for step in steps:
        own = step.normalisation if isinstance(step, Transform) else None
        if own and is_first and np.ptp(own.clip) == 0:
            first, is_first = own, False
        else:
            layers += _layers_for(step, observations)
            is_first = is_first and not layers
        observations = [step.apply(observation)[0] for observation in observations]
    arrays = {f"{kind}.{index}": array for index, (kind, array) in enumerate(layers)}
    described = {
        "input_layers": tuple(kind for kind, _ in layers),
        "observation_clip": float(np.max(first.clip)),
    }
    return described, arrays | {"inputs": np.stack([first.mean, first.scale], axis=1)}


def _layers_for(step: Step, observations: list[Any]) -> list[tuple[str, NDArray[Any]]]:
    sample, layers = observations[0], []
    width = flat(sample).size
    scaling: Scaling | None
    if isinstance(step, FrameStack):
        padding = np.full(width, np.nan) if step.padding is None else flat(step.padding)
        layers.append(("stack", np.tile(padding, (step.size, 1)).astype(np.float32)))
        places = np.arange(width := step.size * width).reshape(step.size, -1)
        scaling = Scaling.of(flat(step.join([shaped_like(sample, frame) for frame in places])))
    elif step.normalisation:
        scaling = Scaling.of(np.arange(width), step.normalisation)
    else:
        samples = np.array([flat(observation) for observation in observations])
        scaling = _measured(lambda numbers: flat(step.apply(shaped_like(sample, numbers))[0]), samples)
    if scaling is None:
        raise InputError(
            f"{step.name} does more to observations than pick, scale and clip them, and a bundle holds no "
            f"code. Do that work in the network's first layer or in the features, {_OR_AS_CODE}"
        )
    return layers + [("scale", np.stack(scaling, axis=1, dtype=np.float64))] * scaling.changes(width)


def output_rows(model: Any, carried: Carried, space: spaces.Space[Any], manifest: Manifest) -> Floats:
    """One row an output: the range that it is clipped to, then the gain and offset to `space`, the env's."""
    steps, outer = carried.action_steps, carried.action_space
    if manifest.is_discrete:
        count = int(np.max(getattr(space, "nvec", getattr(space, "n", 0))))
        choices = (np.full(space.shape or (), choice)[()] for choice in range(count))
        if outer == space and all(np.array_equal(through(steps, each)[0], each) for each in choices):
            return np.tile(UNSCALED, (manifest.outputs_a_symbol * len(manifest.symbol_names), 1))
    elif isinstance(outer, spaces.Box | spaces.Dict) and spaces.flatdim(outer) == spaces.flatdim(space):
        found = _measured(
            partial(_to_env, model, steps, flat_box(space)), np.zeros((1, spaces.flatdim(space)))
        )
        if found and ((found.source == np.arange(len(found.source))) | (found.scale == 0)).all():
            return _as_rows(found)
    raise InputError(
        f"{' or '.join(step.name for step in steps)} does more to actions than scale and clip them, and a "
        f"bundle holds no code. Train on the env's own actions, {_OR_AS_CODE}"
    )


def _to_env(model: Any, steps: list[Transform], box: spaces.Box, output: Floats) -> Any:
    """From the network's output, as `predict`, the wrappers and the env would take it."""
    if is_sb3(model):
        low, high = model.action_space.low.astype(np.float64), model.action_space.high.astype(np.float64)
        output = (low + (output + 1) / 2 * (high - low) if model.policy.squash_output else output).clip(
            low, high
        )
    return flat(through(steps, output)[0]).clip(box.low, box.high)


def _as_rows(found: Scaling) -> Floats:
    """From the ends of each range, so that an action at an end is exactly there."""
    is_fixed = found.scale == 0
    ends = found.mean + np.array([found.low, found.high]) / np.where(is_fixed, 1, found.scale)
    at_low, at_high = np.where(is_fixed, 0, ends).round(12).astype(np.float32).astype(np.float64)
    gain = np.divide(found.high - found.low, at_high - at_low, out=np.zeros_like(at_low), where=~is_fixed)
    lowest, highest = np.minimum(at_low, at_high), np.maximum(at_low, at_high)
    return np.stack([lowest, highest, gain, found.low - at_low * gain], axis=1)


def _measured(function: Callable[[Any], Any], samples: NDArray[Any]) -> Scaling | None:
    """None unless it only picks, scales and clips. `samples` has the type of number that it takes."""

    def results(points: Any) -> Floats:
        return np.array([function(np.array(point, samples.dtype)) for point in points], np.float64)

    centre, width = samples[0], samples.shape[1]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        ends = results(np.full((2, width), [[-_HUGE], [_HUGE]]))
        source = np.zeros(ends.shape[1], np.intp)
        for bit in range(width.bit_length()):  # an output spells out its source's place, bit by bit
            [raised] = results([np.where(np.arange(width) >> bit & 1, _HUGE, -_HUGE)])
            source |= (raised != ends[0]).astype(np.intp) << bit
        if np.isnan(ends).any() or source.max() >= width:
            return None
        points = np.vstack([samples, _DISTANCES + 0 * centre, _DISTANCES + centre]).astype(samples.dtype)
        x, y = points[:, source].astype(np.float64), results(points)
        scaling = _line_through(x, y, source, ends.min(axis=0), ends.max(axis=0))
        expected = ((x - scaling.mean) * scaling.scale).clip(scaling.low, scaling.high)
        rounding = np.abs(scaling.scale) * np.maximum(np.abs(x), np.abs(scaling.mean)) * 4e-7
        is_inside = (expected > scaling.low) & (expected < scaling.high)
        allowed = _TOLERANCE * np.maximum(np.abs(y), 0.1) + rounding * is_inside
        return scaling if (np.abs(y - expected) <= allowed).all() else None


def _line_through(x: Floats, y: Floats, source: NDArray[np.intp], low: Floats, high: Floats) -> Scaling:
    """For each column, through the points that were not clipped."""
    columns, is_free = np.arange(len(source)), (y > low) & (y < high)
    left, right = np.where(is_free, x, np.inf).argmin(axis=0), np.where(is_free, x, -np.inf).argmax(axis=0)
    run, rise = x[right, columns] - x[left, columns], y[right, columns] - y[left, columns]
    scale = np.divide(rise, run, out=np.zeros(len(source)), where=run > 0)
    least = np.where(is_free, np.abs(y), np.inf).argmin(axis=0)  # it has the least rounding
    mean = x[least, columns] - np.divide(y[least, columns], scale, out=np.zeros_like(scale), where=scale != 0)
    far = np.minimum(np.abs(scale) * _HUGE / 2, NO_CLIP) + np.where(scale == 0, np.inf, 0)
    return Scaling(
        source, mean, scale, np.where(low < -far, -np.inf, low), np.where(high > far, np.inf, high)
    )
