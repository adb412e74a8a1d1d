"""From a trained model and its env to a bundle."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.bundles.bundle import Bundle, builder_name
from tapewise.strategies.bundles.manifest import Manifest, TickManifest, TrainingTape
from tapewise.strategies.bundles.storage import Arrays
from tapewise.strategies.env_layers import is_a, is_sb3
from tapewise.strategies.observer import Observer
from tapewise.strategies.policy import policy_parts_of
from tapewise.training.carrying import Carried, bare_env, carry
from tapewise.training.env_copies import keeping_random_state
from tapewise.training.learning.agreement import check_agreement
from tapewise.training.learning.scalings import input_layers, output_rows
from tapewise.training.stocks.bundling import manifest_of
from tapewise.training.stocks.setup import StockSetup
from tapewise.training.wrappers import spaces_of
from tapewise.venue.errors import InputError
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE

_CHECKS = 8


def make_bundle(model: Any, env: Any, *, normalisation: Any = None, unit_actions: bool = False) -> Bundle:
    """`model` is a Stable-Baselines3 model, a torch module or the path of an ONNX file.

    Give `env` inside the wrappers of training. The model is played in a copy, and the bundle must agree.
    A module or a file takes the flat observation, and gives the action or, if discrete, three scores;
    for a stock env, two scores an asset. `unit_actions` says that its actions run from -1 to 1.
    `normalisation` is (mean, scale[, clip]), a VecNormalize, or the path of one, which is unpickled.
    """
    bare = bare_env(env)
    if not isinstance(unit_actions, int | np.bool_):
        raise InputError(f"unit_actions must be True or False, not {type(unit_actions).__name__}")
    describe = describer(bare)
    with keeping_random_state():
        carried, network, arrays = _carry_and_export(model, env, normalisation, bool(unit_actions))
    layers, scalings = input_layers(carried.observation_steps, carried.trial.observations)
    manifest, builders = describe(network | layers)
    outputs = output_rows(model, carried, spaces_of(bare)[1], manifest)
    bundle = with_checks(manifest, arrays | scalings | {"outputs": outputs}, builders)
    check_agreement(bundle, model, carried, spaces_of(bare)[1])
    return bundle


def with_weights(bundle: Bundle, weights: Arrays) -> Bundle:
    """For the model that `bundle` was made from, once it has learnt more."""
    return with_checks(bundle._manifest, {**bundle._arrays, **weights}, bundle._given_builder)


def with_checks(manifest: Manifest, arrays: Mapping[str, NDArray[Any]], builders: Any = None) -> Bundle:
    """Record a few inputs and outputs, which loading must reproduce."""
    mean, scale = arrays["inputs"].T
    noise = np.random.default_rng(0).standard_normal((_CHECKS, len(mean)))
    inputs = (mean + noise / np.where(scale, scale, 1)).astype(np.float32)
    outputs = Bundle(manifest, arrays, builders)._outputs(inputs)
    if not np.isfinite(outputs).all():
        raise InputError("the model gives actions that are not finite numbers: has its training diverged?")
    return Bundle(manifest, {**arrays, "check.inputs": inputs, "check.outputs": outputs}, builders)


def describer(env: Any) -> Callable[[Mapping[str, Any]], tuple[Manifest, Any]]:
    """From what it says of a network, to the manifest, and the user's builders if the env has any."""
    if isinstance(env, StockSetup):
        return lambda network: (manifest_of(env, **network), None)
    settings, builders = policy_parts_of(env)
    custom = Observer(settings, builders).custom
    stack = env.venue_stack or VenueStack.binance_um_futures()
    described: dict[str, Any] = {
        "settings": settings,
        "symbol_names": env._feed.names,
        "first_prices": {i: price / SCALE or 1.0 for i, price in env._feed.first_prices.items()},
        "observation_builder": builder_name(builders) if custom else None,
        "venue": stack.profile,
        "equity": stack._simulator.blueprint.equity,
        "tape": TrainingTape.of(env._batches(), settings.symbol_ids, env._feed.prints),
    }
    return lambda network: (TickManifest(**described, **network), builders if custom else None)


def _carry_and_export(
    model: Any, env: Any, normalisation: Any, unit_actions: bool
) -> tuple[Carried, dict[str, Any], dict[str, NDArray[Any]]]:
    if isinstance(model, str | os.PathLike):
        if not Path(model).is_file():
            raise InputError(f"there is no ONNX file at {model}")
        carried = carry(model, env, normalisation, None, unit_actions)
        return carried, {"activations": None}, {"onnx": np.fromfile(model, np.uint8)}
    if not (is_sb3(model) or is_a(model, "Module")):
        raise InputError(
            f"cannot bundle a {type(model).__name__}: give an SB3 model, a torch module or an ONNX file"
        )
    from tapewise.training.learning.torch_actors import ModuleChooser, Sb3Actor, evaluating
    from tapewise.training.learning.torch_export import export_torch

    if is_sb3(model):
        carried = carry(model, env, normalisation, None, unit_actions)
        return carried, *export_torch(Sb3Actor(model.policy, carried.trial.inputs[0]))
    chooser = ModuleChooser(model, spaces_of(env)[1])
    with evaluating(model):
        carried = carry(model, env, normalisation, chooser, unit_actions)
    return carried, *export_torch(chooser.actor)
