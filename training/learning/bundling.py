"""From a trained model and its env to a bundle."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tapewise.strategies.bundles.bundle import Bundle, builder_name
from tapewise.strategies.bundles.manifest import Activation, Manifest, TickManifest, TrainingTape
from tapewise.strategies.observer import Observer
from tapewise.strategies.policy import policy_parts_of
from tapewise.training.envs.setup import action_box
from tapewise.training.policies import stock_env_in
from tapewise.training.stocks.bundling import manifest_of
from tapewise.training.stocks.setup import StockSetup
from tapewise.venue.errors import InputError
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE

_CHECKS = 8
_UNSCALED = -np.inf, np.inf, 1.0, 0.0
_NO_CLIP = float(np.finfo(np.float32).max)


class Normalisation(NamedTuple):
    """A model's input is (observation - mean) * scale, clipped to ±clip."""

    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    clip: float = _NO_CLIP


def make_bundle(model: Any, env: Any, *, normalisation: Any = None, unit_actions: bool = False) -> Bundle:
    """`model` is a Stable-Baselines3 model, a torch module or the path of an ONNX file.

    A module or a file takes the flat observation, and gives the action or, if discrete, three scores;
    for a stock env, two scores an asset.
    `unit_actions` says that its actions run from -1 to 1. `normalisation` is (mean, scale[, clip]).
    A Stable-Baselines3 model's action range and VecNormalize are read from the model.
    """
    if stocks := stock_env_in(env):
        return _bar_bundle(model, stocks, model if normalisation is None else normalisation)
    settings, builders = policy_parts_of(env)
    own = getattr(env, "unwrapped", env)._policy_parts.__self__
    custom = Observer(settings, builders).custom
    space = getattr(own, "single_observation_space", None) or own.observation_space
    parts = _parts(space, list(own._observer.parts)) if isinstance(space, spaces.Dict) else None
    width = int(spaces.flatdim(space))

    activations, arrays = _export(model, width, parts)
    mean, scale, clip = _normalisation(model if normalisation is None else normalisation, width, parts)
    stack = own.venue_stack or VenueStack.binance_um_futures()
    manifest = TickManifest(
        settings=settings,
        symbol_names=own._feed.names,
        first_prices={i: price / SCALE for i, price in own._feed.first_prices.items()},
        observation_builder=builder_name(builders) if custom else None,
        venue=stack.profile,
        equity=stack._simulator.blueprint.equity,
        tape=TrainingTape.of(own._feed.events, settings.symbol_ids, own._feed.prints),
        activations=activations,
        observation_clip=clip,
    )
    arrays |= {
        "inputs": np.stack([mean, scale], axis=1),
        "outputs": _action_scaling(model, manifest, unit_actions),
    }
    return with_checks(manifest, arrays, builders if custom else None)


def with_checks(manifest: Manifest, arrays: Mapping[str, NDArray[Any]], builders: Any = None) -> Bundle:
    """Record a few inputs and outputs, which loading must reproduce."""
    mean, scale = arrays["inputs"].T
    noise = np.random.default_rng(0).standard_normal((_CHECKS, len(mean)))
    inputs = (mean + noise / np.where(scale, scale, 1)).astype(np.float32)
    outputs = Bundle(manifest, arrays, builders)._outputs(inputs)
    if not np.isfinite(outputs).all():
        raise InputError("the model gives actions that are not finite numbers: has its training diverged?")
    return Bundle(manifest, {**arrays, "check.inputs": inputs, "check.outputs": outputs}, builders)


def _bar_bundle(model: Any, env: StockSetup, normalisation: Any) -> Bundle:
    activations, arrays = _export(model, env._width, None)
    mean, scale, clip = _normalisation(normalisation, env._width, None)
    manifest = manifest_of(env, activations=activations, observation_clip=clip)
    outputs = np.tile(_UNSCALED, (manifest.outputs_a_symbol * env.stock_dim, 1))
    return with_checks(manifest, arrays | {"inputs": np.stack([mean, scale], axis=1), "outputs": outputs})


def _parts(space: spaces.Dict, keys: list[str]) -> dict[str, slice]:
    ends = np.cumsum([0] + [spaces.flatdim(space[key]) for key in keys]).tolist()
    return {key: slice(ends[place], ends[place + 1]) for place, key in enumerate(keys)}


def _export(
    model: Any, width: int, parts: dict[str, slice] | None
) -> tuple[tuple[Activation, ...] | None, dict[str, NDArray[Any]]]:
    if isinstance(model, str | os.PathLike):
        if not Path(model).is_file():
            raise InputError(f"there is no ONNX file at {model}")
        return None, {"onnx": np.fromfile(model, np.uint8)}
    if not (hasattr(model, "policy") or hasattr(model, "state_dict")):
        raise InputError(
            f"cannot bundle a {type(model).__name__}: give an SB3 model, a torch module or an ONNX file"
        )
    from tapewise.training.learning.torch_export import export_torch

    takes_dict = isinstance(getattr(model, "observation_space", None), spaces.Dict)
    return export_torch(model, width, parts if takes_dict else None)


def _normalisation(source: Any, width: int, parts: dict[str, slice] | None) -> Normalisation:
    """From a tuple, a VecNormalize, or a model that may have been trained behind one."""
    mean, scale = np.zeros(width), np.ones(width)
    if isinstance(source, tuple):
        given = Normalisation(*source)
        if np.shape(given.mean) != (width,) or np.shape(given.scale) != (width,):
            raise InputError(f"the normalisation's mean and scale must each have shape ({width},)")
        return Normalisation(mean + given.mean, scale * given.scale, given.clip)
    wrapper = source.get_vec_normalize_env() if hasattr(source, "get_vec_normalize_env") else source
    if not getattr(wrapper, "norm_obs", False):
        return Normalisation(mean, scale)
    statistics = wrapper.obs_rms
    if isinstance(statistics, dict) and set(statistics) != set(parts or ()):
        raise InputError("a VecNormalize must cover every key of the observation: leave norm_obs_keys unset")
    for key, part in (parts if parts and isinstance(statistics, dict) else {"": slice(None)}).items():
        own = statistics[key] if key else statistics
        mean[part], scale[part] = own.mean, 1 / np.sqrt(own.var + wrapper.epsilon)
    return Normalisation(mean, scale, wrapper.clip_obs)


def _action_scaling(model: Any, manifest: TickManifest, unit_actions: bool) -> NDArray[np.float64]:
    """One row an output: the range that it is clipped to, then the gain and offset to the env's range."""
    if manifest.is_discrete:
        return np.tile(_UNSCALED, (3, 1))
    box = action_box([manifest.settings.symbols[i].action for i in manifest.settings.symbol_ids])
    low, high = box.low.astype(np.float64), box.high.astype(np.float64)
    lowest, highest = low, high
    if unit_actions or getattr(getattr(model, "policy", None), "squash_output", False):
        lowest, highest = -np.ones_like(low), np.ones_like(low)
    elif isinstance(own := getattr(model, "action_space", None), spaces.Box) and own.shape == box.shape:
        lowest, highest = own.low.astype(np.float64), own.high.astype(np.float64)
    gain = np.divide(high - low, highest - lowest, out=np.zeros_like(low), where=highest > lowest)
    return np.stack([lowest, highest, gain, low - lowest * gain], axis=1)
