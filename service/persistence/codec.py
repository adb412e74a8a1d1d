"""A checkpoint as bytes: JSON, with its arrays beside it in safetensors, compressed. Nothing is pickled."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import lz4.frame
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from tapewise.venue.errors import InputError

_TREE = "json"


class DamagedState(Exception):
    """What was stored is not all there."""


@contextmanager
def requiring_fields() -> Iterator[None]:
    """Around the reading of a checkpoint. A field that an older format lacks needs a migration."""
    try:
        yield
    except KeyError as error:
        raise DamagedState(f"its checkpoint lacks the field {error}") from None


def pack(state: Any) -> bytes:
    """Tuples, and keys that are not text, come back as they were."""
    arrays: dict[str, NDArray[Any]] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            arrays[name := str(len(arrays))] = np.array(value, order="C")
            return {"array" if isinstance(value, np.ndarray) else "scalar": name}
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, list):
            return [plain(each) for each in value]
        if isinstance(value, tuple):
            return {"tuple": [plain(each) for each in value]}
        if isinstance(value, Mapping):
            return {"dict": [[plain(key), plain(each)] for key, each in value.items()]}
        kind = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        raise InputError(f"get_state() must give JSON values and arrays of numbers, not {kind}")

    text = json.dumps(plain(state)).encode()
    whole = safetensors.numpy.save(arrays | {_TREE: np.frombuffer(text, np.uint8)})
    return bytes(lz4.frame.compress(whole, content_checksum=True))


def unpack(packed: bytes) -> Any:
    try:
        arrays = safetensors.numpy.load(lz4.frame.decompress(packed))
    except RuntimeError:  # lz4's checksum
        raise DamagedState("its checkpoint cannot be read") from None

    def untagged(tagged: dict[str, Any]) -> Any:
        ((tag, value),) = tagged.items()
        if tag in ("array", "scalar"):
            return arrays[value].copy() if tag == "array" else arrays[value][()]
        return tuple(value) if tag == "tuple" else dict(value)

    return json.loads(arrays[_TREE].tobytes(), object_hook=untagged)
