"""Reads a torch model as dense and recurrent layers, or failing that exports it to ONNX."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from tapewise.strategies.bundles.manifest import Activation, Cell
from tapewise.training.learning.torch_actors import TorchActor, evaluating, leaves_of, nested_like
from tapewise.venue.errors import InputError, missing_extra

_ACTIVATIONS: dict[type[nn.Module], Activation] = {nn.ReLU: "relu", nn.Tanh: "tanh"}
_CELLS: dict[type[nn.Module], Cell] = {nn.LSTM: "lstm", nn.LSTMCell: "lstm", nn.GRU: "gru", nn.GRUCell: "gru"}


def export_torch(actor: TorchActor) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """What the manifest says of the network, and its arrays."""
    with evaluating(actor):
        return _as_layers(actor) or (
            {"activations": None},
            {"onnx": np.frombuffer(_to_onnx(actor), np.uint8)},
        )


def _as_layers(actor: TorchActor) -> tuple[dict[str, Any], dict[str, NDArray[Any]]] | None:
    activations: list[Activation] = []
    cells: dict[int, Cell] = {}
    arrays: dict[str, NDArray[Any]] = {}
    for layer in _flattened(actor.chain()):
        if type(layer) in _ACTIVATIONS and activations[-1:] == ["none"]:
            activations[-1] = _ACTIVATIONS[type(layer)]
            continue
        if not (parts := _parameters(layer)):
            return None
        for own in parts:
            arrays |= {f"{name}.{len(activations)}": array for name, array in own.items()}
            if type(layer) in _CELLS:
                cells[len(activations)] = _CELLS[type(layer)]
            activations.append("none")
    if not activations:
        return None
    if (order := actor.input_order()) is not None:
        arrays["weight.0"] = arrays["weight.0"][:, np.argsort(order)]
    return {"activations": tuple(activations), "cells": cells}, arrays


def _flattened(chain: list[nn.Module]) -> Iterator[nn.Module]:
    for module in chain:
        if type(module) is nn.Sequential:
            yield from _flattened(list(module))
        elif type(module) not in (nn.Identity, nn.Flatten, nn.Dropout):
            yield module


def _parameters(layer: Any) -> list[dict[str, NDArray[np.float32]]]:
    """For each layer of ours that it makes. Empty if we have none like it."""

    def pair(suffix: str, prefix: str = "") -> dict[str, NDArray[np.float32]]:
        weight, bias = getattr(layer, f"weight{suffix}"), getattr(layer, f"bias{suffix}", None)
        tensors = {"weight": weight, "bias": torch.zeros(len(weight)) if bias is None else bias}
        return {prefix + name: each.detach().cpu().float().numpy().copy() for name, each in tensors.items()}

    if type(layer) is nn.Linear:
        return [pair("")]
    if type(layer) not in _CELLS or getattr(layer, "bidirectional", False) or getattr(layer, "proj_size", 0):
        return []
    depths = [f"_l{depth}" for depth in range(layer.num_layers)] if isinstance(layer, nn.RNNBase) else [""]
    return [pair(f"_ih{depth}") | pair(f"_hh{depth}", "state_") for depth in depths]


class _FlatState(nn.Module):
    """ONNX has no nested values, so each tensor of the state is an input, and an output after the action."""

    def __init__(self, actor: TorchActor, state: Any) -> None:
        super().__init__()
        self.actor, self.layout = actor, state

    def forward(self, flat: torch.Tensor, *state: torch.Tensor) -> tuple[torch.Tensor, ...]:
        action, following = self.actor(flat, nested_like(self.layout, iter(state)))
        return action, *leaves_of(following)


def _to_onnx(actor: TorchActor) -> bytes:
    with missing_extra("onnx", "a network that is not dense"):
        import onnxscript  # noqa: F401  (torch's exporter needs it)

    blank = actor.batch_of(np.zeros(actor.width))
    with torch.no_grad(), evaluating(actor):
        state = actor(blank, None)[1]
    inputs = blank, *map(torch.zeros_like, leaves_of(state))
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(_FlatState(actor, state).eval(), inputs, dynamo=True, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"the model cannot be exported to ONNX for {actor.width} inputs: {error.__cause__}"
        ) from error
    assert program is not None
    return bytes(program.model_proto.SerializeToString())
