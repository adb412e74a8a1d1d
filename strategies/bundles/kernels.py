"""A network's arithmetic, compiled. It uses only operations that round alike on every machine."""

import math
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


class Operation(IntEnum):
    DENSE = 0
    LSTM = 1
    GRU = 2
    STACK = 3
    SCALE = 4


class Layer(NamedTuple):
    operation: int
    inputs: int
    outputs: int
    function: int


class Input(NamedTuple):
    mean: float
    scale: float


class Scaling(NamedTuple):
    source: int
    mean: float
    scale: float
    low: float
    high: float


class Output(NamedTuple):
    lowest: float
    highest: float
    gain: float
    offset: float


class Network(Record):
    clip: float
    inputs: Table[Input]
    layers: Table[Layer]
    scalings: Table[Scaling]  # the rows of every SCALE layer, end to end
    outputs: Table[Output]


class Program(NamedTuple):
    network: Network
    weights: Float32s  # layer by layer: biases, then a matrix with one row an input; or a stack's padding
    scratch: Float32s  # three times the widest layer's sums


@compiled
def run_network(program: Program, state: Float32s, observation: Float32s, out: Float64s) -> None:
    forward(program, state, observation, out)


@compiled
def run_layers(program: Program, state: Float32s, observation: Float32s, out: Float32s) -> None:
    apply_layers(program, state, observation)
    _copy(program.scratch, out)


@compiled
def rescale(network: Network, values: Float32s, out: Float64s) -> None:
    scale_outputs(network, values, out)


@kernel
def forward(program: Program, state: Float32s, observation: Float32s, out: Float64s) -> None:
    """A network that symbols share has a turn for each, with that one's part of the state and the rest."""
    inputs, outputs = len(program.network.inputs), len(program.network.outputs)
    turns = len(out) // outputs
    kept = len(state) // turns
    for turn in range(turns):
        apply_layers(program, state[turn * kept : (turn + 1) * kept], observation[turn * inputs :])
        scale_outputs(program.network, program.scratch, out[turn * outputs :])


@called_kernel
def apply_layers(program: Program, state: Float32s, observation: Float32s) -> None:
    """It leaves the result at the start of the scratch.

    `state` is empty, or a flag that the run has begun and then each layer's memory. Zeros start a run.
    """
    network, weights, scratch = program
    third, at, kept, scaled = len(scratch) // 3, 0, 1, 0
    values, sums, more = scratch[:third], scratch[third : 2 * third], scratch[2 * third :]
    _normalise(network, observation, values)
    for index in range(len(network.layers)):
        operation, inputs, outputs, function = network.layers[index]
        if operation == Operation.SCALE:
            _scale(network, scaled, values, sums[:outputs])
            scaled += outputs
        elif operation == Operation.STACK:
            frames = state[kept : kept + outputs]
            _push(weights[at:], state[0] == 0, values[:inputs], frames)
            _copy(frames, sums[:outputs])
            at, kept = at + outputs, kept + outputs
        else:
            width = outputs * (4 if operation == Operation.LSTM else 3 if operation == Operation.GRU else 1)
            _multiply(weights[at:], values[:inputs], sums[:width])
            at += (inputs + 1) * width
            if operation != Operation.DENSE:
                hidden = state[kept : kept + outputs]
                _multiply(weights[at:], hidden, more[:width])
                at, kept = at + (outputs + 1) * width, kept + outputs
                if operation == Operation.LSTM:
                    _lstm(sums, more, hidden, state[kept:])
                    kept += outputs
                else:
                    _gru(sums, more, hidden)
                _copy(hidden, sums[:outputs])
        _activate(function, sums[:outputs], values)
    if len(state):
        state[0] = 1


@kernel
def _copy(source: Float32s, out: Float32s) -> None:
    for index in range(len(out)):
        out[index] = source[index]


@kernel
def _scale(network: Network, first: int, values: Float32s, out: Float32s) -> None:
    for index in range(len(out)):
        source, mean, scale, low, high = network.scalings[first + index]
        out[index] = min(max((np.float64(values[source]) - mean) * scale, low), high)


@kernel
def _push(padding: Float32s, is_first: bool, frame: Float32s, frames: Float32s) -> None:
    """The oldest frame comes first. A NaN in the padding stands for the run's first frame."""
    older = len(frames) - len(frame)
    for index in range(older):
        if not is_first:
            frames[index] = frames[index + len(frame)]
        else:
            frames[index] = frame[index % len(frame)] if math.isnan(padding[index]) else padding[index]
    _copy(frame, frames[older:])


@array_kernel
def _lstm(sums: Float32s, more: Float32s, hidden: Float32s, cell: Float32s) -> None:
    """The gates are in torch's order: input, forget, candidate, output."""
    size = len(hidden)
    for i in range(4 * size):
        sums[i] += more[i]
    forget, candidate, output = sums[size:], sums[2 * size :], sums[3 * size :]
    for i in range(size):
        cell[i] = _sigmoid(forget[i]) * cell[i] + _sigmoid(sums[i]) * tanh(np.float64(candidate[i]))
    for i in range(size):
        hidden[i] = _sigmoid(output[i]) * tanh(np.float64(cell[i]))


@array_kernel
def _gru(sums: Float32s, more: Float32s, hidden: Float32s) -> None:
    """The gates are in torch's order: reset, update, candidate."""
    size = len(hidden)
    for i in range(2 * size):
        sums[i] = _sigmoid(sums[i] + more[i])
    update, candidate, recalled = sums[size:], sums[2 * size :], more[2 * size :]
    for i in range(size):
        new = tanh(np.float64(candidate[i]) + np.float64(sums[i]) * recalled[i])
        hidden[i] = new + update[i] * (hidden[i] - new)


@kernel
def _sigmoid(value: float) -> float:
    return 0.5 + 0.5 * tanh(np.float64(value) / 2)


@array_kernel
def _normalise(network: Network, observation: Float32s, out: Float32s) -> None:
    for index in range(len(network.inputs)):
        mean, scale = network.inputs[index]
        out[index] = min(max((np.float64(observation[index]) - mean) * scale, -network.clip), network.clip)


@kernel
def scale_outputs(network: Network, values: Float32s, out: Float64s) -> None:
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


@array_kernel  # else its loop stays a loop, and no caller's can use vector instructions
def tanh(value: float) -> float:
    """Within 1e-8: a Padé approximant of an eighth of the value, then the double-angle rule three times."""
    x = (-10.0 if value < -10.0 else 10.0 if value > 10.0 else value) / 8
    square = x * x
    top = x * (135135 + square * (17325 + square * (378 + square)))
    bottom = 135135 + square * (62370 + square * (3150 + square * 28))
    for _ in range(3):
        top, bottom = 2 * top * bottom, top * top + bottom * bottom
    return top / bottom
