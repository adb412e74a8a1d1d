"""A network and its optimiser, in NumPy. Its numbers are in one array, in the order of a bundle's Program."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.venue.compiler import Float32Grid, Float32s, compiled, without_gil

Singles: TypeAlias = NDArray[np.float32]

_DECAYS, _EPSILON = (0.9, 0.999), 1e-5


class Mlp:
    """`spare` numbers, which belong to no layer, are learnt with the others."""

    def __init__(self, widths: Sequence[int], spare: int, activation: str) -> None:
        self.activation, self._shapes = (
            activation,
            [(1 + inputs, width) for inputs, width in pairwise(widths)],
        )
        self._ends = np.cumsum([0, *map(math.prod, self._shapes)]).tolist()
        self.parameters = np.zeros(self._ends[-1] + spare, np.float32)
        self.layers, self.spare = self.parts_of(self.parameters)

    def parts_of(self, whole: Singles) -> tuple[list[Singles], Singles]:
        """A layer is a row of biases, and then a row of weights for each input."""
        places = zip(pairwise(self._ends), self._shapes, strict=True)
        return [whole[start:end].reshape(shape) for (start, end), shape in places], whole[self._ends[-1] :]

    def randomise(self, rng: np.random.Generator) -> None:
        for layer in self.layers:
            layer[1:] = rng.standard_normal(layer[1:].shape) * math.sqrt(2 / len(layer[1:]))
        self.layers[-1] *= 0.01  # so that it starts with no opinion

    def forward(self, inputs: Singles) -> list[Singles]:
        """The inputs, and then what each layer gives. A row is a sample."""
        values = [inputs]
        for layer in self.layers:
            values.append(sums := values[-1] @ layer[1:])
            is_hidden = layer is not self.layers[-1]
            _add_biases(sums, layer[0], 0.0 if is_hidden and self.activation == "relu" else -math.inf)
            if is_hidden and self.activation == "tanh":
                np.tanh(sums, out=sums)
        return values

    def backward(self, values: list[Singles], slopes: Singles, gradients: list[Singles]) -> None:
        """From the loss's slope in each output, fill in each layer's gradient."""
        for index in reversed(range(len(self.layers))):
            is_hidden = index < len(self.layers) - 1
            if is_hidden and self.activation == "tanh":
                slopes *= 1 - np.square(values[index + 1])
            floor = 0.0 if is_hidden and self.activation == "relu" else -math.inf
            _sum_slopes(slopes, values[index + 1], floor, gradients[index][0])
            np.matmul(values[index].T, slopes, out=gradients[index][1:])
            if index:
                slopes = slopes @ self.layers[index][1:].T


class Adam:
    def __init__(self, parameters: Singles) -> None:
        self._parameters, self.moments, self.steps = parameters, np.zeros((2, len(parameters)), np.float32), 0

    def step(self, gradient: Singles, rate: float, most_norm: float) -> None:
        self.steps += 1
        scale = min(most_norm / (math.sqrt(gradient @ gradient) + 1e-6), 1.0)
        mean_share, square_share = (1 - decay**self.steps for decay in _DECAYS)
        _adam(self._parameters, self.moments, gradient, scale, rate / mean_share, 1 / square_share)


# Each of these is one pass where NumPy would make several.


@compiled
@without_gil
def _add_biases(sums: Float32Grid, biases: Float32s, floor: float) -> None:
    for row in range(len(sums)):
        for column in range(sums.shape[1]):
            value = sums[row, column] + biases[column]
            sums[row, column] = np.float32(floor) if value < np.float32(floor) else value


@compiled
@without_gil
def _sum_slopes(slopes: Float32Grid, values: Float32Grid, floor: float, out: Float32s) -> None:
    """Where a value was held at the floor, its slope becomes 0."""
    for column in range(len(out)):
        out[column] = 0
    for row in range(len(slopes)):
        for column in range(slopes.shape[1]):
            slope = slopes[row, column] * np.float32(values[row, column] > np.float32(floor))
            slopes[row, column] = slope
            out[column] += slope


@compiled
def _adam(
    parameters: Float32s, moments: Float32Grid, gradient: Float32s, scale: float, rate: float, boost: float
) -> None:
    for index in range(len(parameters)):
        slope = gradient[index] * scale
        moments[0, index] = mean = _DECAYS[0] * moments[0, index] + (1 - _DECAYS[0]) * slope
        moments[1, index] = square = _DECAYS[1] * moments[1, index] + (1 - _DECAYS[1]) * slope * slope
        parameters[index] -= rate * mean / (math.sqrt(square * boost) + _EPSILON)
