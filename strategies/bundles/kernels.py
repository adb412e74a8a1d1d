"""A network's arithmetic, compiled. It uses only operations that round alike on every machine."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tapewise.venue.compiler import (
    Float32s,
    Float64s,
    Record,
    Table,
    array_kernel,
    called_kernel,
    compiled,
    kernel,
)


class Function(IntEnum):
    NONE = 0
    RELU = 1
    TANH = 2


class Layer(NamedTuple):
    inputs: int
    outputs: int
    function: int


class Input(NamedTuple):
    mean: float
    scale: float


class Output(NamedTuple):
    lowest: float
    highest: float
    gain: float
    offset: float


class Network(Record):
    clip: float
    inputs: Table[Input]
    layers: Table[Layer]
    outputs: Table[Output]


@compiled
def run_dense(
    network: Network, weights: Float32s, scratch: Float32s, observation: Float32s, out: Float64s
) -> None:
    forward(network, weights, scratch, observation, out)


@called_kernel
def forward(
    network: Network, weights: Float32s, scratch: Float32s, observation: Float32s, out: Float64s
) -> None:
    """`weights` holds each layer's biases, then its matrix with one row an input."""
    half, at = len(scratch) // 2, 0
    values, sums = scratch[:half], scratch[half:]
    _normalise(network, observation, values)
    for index in range(len(network.layers)):
        inputs, outputs, function = network.layers[index]
        size = (inputs + 1) * outputs
        _multiply(weights[at : at + size], values[:inputs], sums[:outputs])
        _activate(function, sums[:outputs], values)
        at += size
    _rescale(network, values, out)


@compiled
def normalise(network: Network, observation: Float32s, out: Float32s) -> None:
    _normalise(network, observation, out)


@compiled
def rescale(network: Network, values: Float32s, out: Float64s) -> None:
    _rescale(network, values, out)


@array_kernel
def _normalise(network: Network, observation: Float32s, out: Float32s) -> None:
    for index in range(len(network.inputs)):
        mean, scale = network.inputs[index]
        out[index] = min(max((np.float64(observation[index]) - mean) * scale, -network.clip), network.clip)


@kernel
def _rescale(network: Network, values: Float32s, out: Float64s) -> None:
    for index in range(len(network.outputs)):
        lowest, highest, gain, offset = network.outputs[index]
        value = np.float64(values[index])
        out[index] = (lowest if value < lowest else highest if value > highest else value) * gain + offset


@array_kernel
def _multiply(weights: Float32s, values: Float32s, sums: Float32s) -> None:
    # Row by row, the processor can work on many sums at once without changing the order of any.
    width = len(sums)
    for column in range(width):
        sums[column] = weights[column]
    in_fours = len(values) - len(values) % 4
    for index in range(0, in_fours, 4):
        a, b, c, d = values[index], values[index + 1], values[index + 2], values[index + 3]
        row_a = weights[(index + 1) * width :]
        row_b, row_c, row_d = row_a[width:], row_a[2 * width :], row_a[3 * width :]
        for i in range(width):
            sums[i] = sums[i] + a * row_a[i] + b * row_b[i] + c * row_c[i] + d * row_d[i]
    for index in range(in_fours, len(values)):
        value, row = values[index], weights[(index + 1) * width :]
        for column in range(width):
            sums[column] += value * row[column]


@array_kernel
def _activate(function: int, sums: Float32s, out: Float32s) -> None:
    if function == Function.TANH:
        for index in range(len(sums)):
            out[index] = tanh(np.float64(sums[index]))
    else:
        floor = np.float32(0.0 if function == Function.RELU else -np.inf)
        for index in range(len(sums)):
            out[index] = floor if sums[index] < floor else sums[index]


@kernel
def tanh(value: float) -> float:
    """Within 1e-8: a Padé approximant of an eighth of the value, then the double-angle rule three times."""
    x = (-10.0 if value < -10.0 else 10.0 if value > 10.0 else value) / 8
    square = x * x
    top = x * (135135 + square * (17325 + square * (378 + square)))
    bottom = 135135 + square * (62370 + square * (3150 + square * 28))
    for _ in range(3):
        top, bottom = 2 * top * bottom, top * top + bottom * bottom
    return top / bottom
