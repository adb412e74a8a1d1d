"""Our own learner's network as a bundle holds it, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.kernels import Function, Operation, Program
from tapewise.strategies.bundles.networks import Layout
from tapewise.training.learning.bundling import describer, with_checks
from tapewise.training.learning.network import Mlp, Singles
from tapewise.training.learning.scales import Scales

_VALUE = "learner.value"  # no action depends on it, but training that goes on from the bundle does


def bundle_of(env: Any, network: Mlp, scales: Scales, history: int) -> Bundle:
    """`env` is a single one with training's settings."""
    manifest, builders = describer(env)(
        {
            "activations": _activations(network),
            "input_layers": ("stack",) * (history > 1),
            "observation_clip": scales.normalisation.clip,
        }
    )
    stack = {"stack.0": _padding(scales, history)} if history > 1 else {}
    return with_checks(manifest, scales.arrays() | stack | written_layers(network), builders)


def program_of(network: Mlp, scales: Scales, history: int) -> Program:
    """For a rollout: it always has a stack, and gives the value too. Its weights end with the layers'."""
    layout, arrays = Layout(len(scales.normalisation.mean)), _arrays(network.layers)
    layout.add_stack(_padding(scales, history))
    for index, activation in enumerate(_activations(network)):
        layout.add_layer(index, Operation.DENSE, Function[activation.upper()], arrays)
    return layout.program(scales.normalisation.clip, scales.arrays())


def written_layers(network: Mlp) -> dict[str, Singles]:
    *hidden, last = network.layers
    return _arrays([*hidden, last[:, :-1]]) | {_VALUE: last[:, -1].copy()}


def read_layers(bundle: Bundle, network: Mlp) -> None:
    """A bundle of another learner has no value, which is then learnt afresh."""
    for index, layer in enumerate(network.layers):
        biases, weights = bundle._arrays[f"bias.{index}"], bundle._arrays[f"weight.{index}"]
        layer[:, : len(biases)] = np.vstack([biases, weights.T])
    network.layers[-1][:, -1] = bundle._arrays.get(_VALUE, 0)


def _arrays(layers: list[Singles]) -> dict[str, Singles]:
    arrays = {f"weight.{index}": layer[1:].T.copy() for index, layer in enumerate(layers)}
    return arrays | {f"bias.{index}": layer[0].copy() for index, layer in enumerate(layers)}


def _activations(network: Mlp) -> tuple[str, ...]:
    return *[network.activation] * (len(network.layers) - 1), "none"


def _padding(scales: Scales, history: int) -> NDArray[np.float32]:
    return np.full((history, len(scales.normalisation.mean)), np.nan, np.float32)
