"""From an observation to an action: normalisation, frame stacks, a network, and action scaling."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.bundles.kernels import (
    Function,
    Input,
    Layer,
    Network,
    Operation,
    Output,
    Program,
    Scaling,
    rescale,
    run_layers,
    run_network,
)
from tapewise.strategies.bundles.manifest import Manifest
from tapewise.strategies.bundles.storage import Arrays
from tapewise.venue.errors import InputError, missing_extra

# It takes the state, which it moves on, and the observation, and writes the outputs.
Forward = Callable[[NDArray[np.float32], NDArray[np.float32], NDArray[np.float64]], None]

_GATES = {Operation.DENSE: 1, Operation.LSTM: 4, Operation.GRU: 3}


class Loaded(NamedTuple):
    forward: Forward
    program: Program | None  # if compiled code can run it all
    state_size: int


def load_network(manifest: Manifest, arrays: Arrays) -> Loaded:
    """`forward` takes exactly `len(arrays["inputs"])` numbers, and writes `len(arrays["outputs"])`."""
    layout = Layout(len(arrays["inputs"]))
    for index, kind in enumerate(manifest.input_layers):
        (layout.add_stack if kind == "stack" else layout.add_scaling)(arrays[f"{kind}.{index}"])
    for index, activation in enumerate(manifest.activations or ()):
        operation = Operation[manifest.cells.get(index, "dense").upper()]
        layout.add_layer(index, operation, Function[activation.upper()], arrays)
    program = layout.program(manifest.observation_clip, arrays)
    if not manifest.activations:
        return _onnx(program, layout, arrays["onnx"].tobytes())
    _check_outputs(program.network, layout.width)
    return Loaded(partial(run_network, program), program, layout.memory and 1 + layout.memory)


class Layout:
    """Compiled code checks no bounds, so every shape is checked here."""

    def __init__(self, width: int) -> None:
        self.width = self._widest = width
        self.memory = 0
        self._layers: list[Layer] = []
        self._scalings: list[Scaling] = []
        self._weights: list[NDArray[Any]] = [np.empty(0)]

    def add_stack(self, padding: NDArray[Any]) -> None:
        if padding.shape[1:] != (self.width,) or not padding.size:
            raise InputError(f"a frame stack has shape {padding.shape}, but gets {self.width} numbers")
        self._weights.append(padding.ravel())
        self.memory += padding.size
        self._add(Operation.STACK, padding.size)

    def add_scaling(self, rows: NDArray[Any]) -> None:
        if rows.shape[1:] != (len(Scaling._fields),) or not np.isin(rows[:, 0], range(self.width)).all():
            raise InputError(f"a scaling does not fit the {self.width} numbers that it gets")
        self._scalings += [Scaling(*row) for row in rows.tolist()]
        self._add(Operation.SCALE, len(rows))

    def add_layer(self, index: int, operation: Operation, function: Function, arrays: Arrays) -> None:
        outputs = arrays[f"bias.{index}"].size // _GATES[operation]
        sums = outputs * _GATES[operation]
        takes = {"": self.width} | ({} if operation is Operation.DENSE else {"state_": outputs})
        for prefix, inputs in takes.items():
            weight, bias = arrays[f"{prefix}weight.{index}"], arrays[f"{prefix}bias.{index}"]
            if (weight.shape, bias.shape) != ((sums, inputs), (sums,)):
                raise InputError(
                    f"layer {index} of the network has shape {weight.shape}, but gets {inputs} numbers"
                )
            self._weights += [bias, weight.T.ravel()]
        self.memory += outputs * {Operation.LSTM: 2, Operation.GRU: 1}.get(operation, 0)
        self._widest = max(self._widest, sums)
        self._add(operation, outputs, function)

    def program(self, clip: float, arrays: Arrays) -> Program:
        tables: dict[str, list[Any]] = {
            "inputs": [Input(*row) for row in arrays["inputs"].tolist()],
            "layers": self._layers,
            "scalings": self._scalings,
            "outputs": [Output(*row) for row in arrays["outputs"].tolist()],
        }
        network = Network.allocate(**{name: len(rows) for name, rows in tables.items()})
        network.clip = clip
        for name, rows in tables.items():
            table = getattr(network, name)
            for index, row in enumerate(rows):
                table[index] = row
        weights = np.concatenate(self._weights, dtype=np.float32)
        return Program(network, weights, np.empty(3 * self._widest, np.float32))

    def _add(self, operation: Operation, outputs: int, function: Function = Function.NONE) -> None:
        self._layers.append(Layer(operation, self.width, outputs, function))
        self.width, self._widest = outputs, max(self._widest, outputs)


def _onnx(program: Program, layout: Layout, model: bytes) -> Loaded:
    """Each input after the first is a state, and the output in the same place is its next value."""
    with missing_extra("onnx", "an ONNX model"):
        import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # threads could change the order of sums
    options.log_severity_level = 4
    shape = 1, layout.width
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        first, *others = session.get_inputs()
        shapes = {each.name: tuple(n if isinstance(n, int) else 1 for n in each.shape) for each in others}
        zeros = {name: np.zeros(own, np.float32) for name, own in (shapes | {first.name: shape}).items()}
        action, *following = session.run(None, zeros)
        if [each.shape for each in following[: len(shapes)]] != list(shapes.values()):
            raise ValueError("each further input must be a state, with an output of its shape in its place")
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        raise InputError(f"the ONNX model must take one float32 input of shape {shape}: {error}") from None
    _check_outputs(program.network, action.size)
    ends = np.cumsum([1 + layout.memory, *(zeros[name].size for name in shapes)]).tolist()
    places = {name: slice(*ends[index : index + 2]) for index, name in enumerate(shapes)}

    def forward(
        state: NDArray[np.float32], observation: NDArray[np.float32], out: NDArray[np.float64]
    ) -> None:
        batch = np.empty(shape, np.float32)  # not shared, as another thread may run while the session does
        run_layers(program, state, observation, batch[0])
        feed = {name: state[place].reshape(shapes[name]) for name, place in places.items()}
        action, *following = session.run(None, feed | {first.name: batch})
        for place, values in zip(places.values(), following, strict=False):
            state[place] = values.ravel()
        rescale(program.network, action.astype(np.float32).ravel(), out)

    return Loaded(forward, None, ends[-1] if ends[-1] > 1 else 0)


def _check_outputs(network: Network, width: int) -> None:
    if width != len(network.outputs):
        raise InputError(
            f"the network gives {width} numbers, but the env's action needs {len(network.outputs)}"
        )
