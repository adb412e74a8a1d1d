"""From an observation to an action: frozen normalisation, a dense or an ONNX network, and action scaling."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.bundles.kernels import (
    Function,
    Input,
    Layer,
    Network,
    Output,
    normalise,
    rescale,
    run_dense,
)
from tapewise.strategies.bundles.manifest import Activation, Manifest
from tapewise.strategies.bundles.storage import Arrays
from tapewise.venue.errors import InputError, missing_extra

Forward = Callable[[NDArray[np.float32], NDArray[np.float64]], None]


class Dense(NamedTuple):
    network: Network
    weights: NDArray[np.float32]
    scratch: NDArray[np.float32]


def load_network(manifest: Manifest, arrays: Arrays) -> tuple[Forward, Dense | None]:
    """The function takes exactly `len(arrays["inputs"])` numbers, and writes `len(arrays["outputs"])`."""
    activations = manifest.activations or ()
    network = Network.allocate(
        inputs=len(arrays["inputs"]), layers=len(activations), outputs=len(arrays["outputs"])
    )
    network.clip = manifest.observation_clip
    for index, row in enumerate(arrays["inputs"].tolist()):
        network.inputs[index] = Input(*row)
    for index, row in enumerate(arrays["outputs"].tolist()):
        network.outputs[index] = Output(*row)
    if not activations:
        return _onnx(network, arrays["onnx"].tobytes()), None
    dense = _dense(network, activations, arrays)
    return partial(run_dense, *dense), dense


def _dense(network: Network, activations: Sequence[Activation], arrays: Arrays) -> Dense:
    widths, parts = [len(network.inputs)], []
    for index, activation in enumerate(activations):
        weight, bias = arrays[f"weight.{index}"], arrays[f"bias.{index}"]
        if bias.ndim != 1 or weight.shape != (len(bias), widths[-1]):
            raise InputError(
                f"layer {index} of the network has shape {weight.shape}, but gets {widths[-1]} numbers"
            )
        network.layers[index] = Layer(widths[-1], len(bias), Function[activation.upper()])
        widths.append(len(bias))
        parts += [bias, weight.T.ravel()]
    _check_outputs(network, widths[-1])
    return Dense(network, np.concatenate(parts, dtype=np.float32), np.empty(2 * max(widths), np.float32))


def _onnx(network: Network, model: bytes) -> Forward:
    with missing_extra("onnx", "an ONNX model"):
        import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # threads could change the order of sums
    options.log_severity_level = 4
    batch = np.zeros((1, len(network.inputs)), np.float32)
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        feed: dict[str, Any] = {session.get_inputs()[0].name: batch}
        width = session.run(None, feed)[0].size
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        raise InputError(
            f"the ONNX model must take one float32 input of shape {batch.shape}: {error}"
        ) from None
    _check_outputs(network, width)

    def forward(observation: NDArray[np.float32], out: NDArray[np.float64]) -> None:
        normalise(network, observation, batch[0])
        rescale(network, session.run(None, feed)[0].astype(np.float32).ravel(), out)

    return forward


def _check_outputs(network: Network, width: int) -> None:
    if width != len(network.outputs):
        raise InputError(
            f"the network gives {width} numbers, but the env's action needs {len(network.outputs)}"
        )
