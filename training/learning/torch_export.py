"""Reads a torch model as dense layers, or failing that exports it to ONNX."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from tapewise.strategies.bundles.manifest import Activation
from tapewise.venue.errors import InputError, missing_extra

_ACTIVATIONS: dict[type[nn.Module], Activation] = {nn.ReLU: "relu", nn.Tanh: "tanh"}


class _Actor(nn.Module):
    """A Stable-Baselines3 policy's deterministic path, from the flat observation."""

    def __init__(self, policy: Any, parts: dict[str, slice] | None) -> None:
        super().__init__()
        self.parts = parts
        if hasattr(policy, "q_net"):
            self.extractor, steps = policy.q_net.features_extractor, [policy.q_net.q_net]
        elif hasattr(policy, "actor"):
            actor = policy.actor
            self.extractor = actor.features_extractor
            steps = [actor.latent_pi, actor.mu, nn.Tanh()] if hasattr(actor, "latent_pi") else [actor.mu]
        elif hasattr(policy, "action_net") and not hasattr(policy, "lstm_actor"):
            self.extractor = policy.pi_features_extractor
            steps = [policy.mlp_extractor.policy_net, policy.action_net, *[nn.Tanh()] * policy.squash_output]
        else:
            raise InputError(
                f"cannot bundle a {type(policy).__name__}: pass its actor as a torch module or as ONNX"
            )
        self.steps = nn.Sequential(*steps)

    def forward(self, flat: torch.Tensor) -> Any:
        return self.steps(
            self.extractor({k: flat[:, part] for k, part in self.parts.items()} if self.parts else flat)
        )

    def input_order(self, width: int) -> NDArray[np.intp] | None:
        """For an extractor that only lines its inputs up: where each of its outputs comes from."""
        leaves = [module for module in self.extractor.modules() if not list(module.children())]
        is_default = type(self.extractor).__name__ in ("FlattenExtractor", "CombinedExtractor")
        if not (is_default and all(type(leaf) is nn.Flatten for leaf in leaves)):
            return None
        places = np.arange(width)
        return (
            np.concatenate([places[self.parts[key]] for key in self.extractor.extractors])
            if self.parts
            else places
        )


def export_torch(
    model: Any, width: int, parts: dict[str, slice] | None
) -> tuple[tuple[Activation, ...] | None, dict[str, NDArray[Any]]]:
    """A dense network's activations (None for ONNX) and the arrays, from a module or an SB3 model."""
    module = model if isinstance(model, nn.Module) else _Actor(model.policy, parts)
    order = module.input_order(width) if isinstance(module, _Actor) else np.arange(width)
    activations: list[Activation] = []
    arrays = {}
    for layer in _layers(module.steps if isinstance(module, _Actor) else module):
        if type(layer) is nn.Linear and order is not None:
            weight = layer.weight.detach().cpu().numpy().copy()
            bias = np.zeros(len(weight)) if layer.bias is None else layer.bias.detach().cpu().numpy()
            if not activations and weight.shape[1] == width:
                weight = weight[:, np.argsort(order)]
            arrays[f"weight.{len(activations)}"], arrays[f"bias.{len(activations)}"] = weight, bias
            activations.append("none")
        elif type(layer) in _ACTIVATIONS and activations[-1:] == ["none"]:
            activations[-1] = _ACTIVATIONS[type(layer)]
        else:
            return None, {"onnx": np.frombuffer(_to_onnx(module, width), np.uint8)}
    return tuple(activations), {name: array.astype(np.float32) for name, array in arrays.items()}


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _layers(child)
    elif type(module) not in (nn.Identity, nn.Flatten, nn.Dropout):
        yield module


def _to_onnx(module: nn.Module, width: int) -> bytes:
    with missing_extra("onnx", "a network that is not dense"):
        import onnxscript  # noqa: F401  (torch's exporter needs it)

    modes = {part: part.training for part in module.modules()}
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(module.eval(), (torch.zeros(1, width),), dynamo=True, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"the model cannot be exported to ONNX for {width} inputs: {error.__cause__}"
        ) from error
    finally:
        for part, is_training in modes.items():
            part.training = is_training
    assert program is not None
    return bytes(program.model_proto.SerializeToString())
