"""Named arrays and a JSON header in one checksummed safetensors file. Nothing in it is run or unpickled."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from tapewise.venue.errors import InputError
from tapewise.venue.files import write_whole

Arrays: TypeAlias = Mapping[str, NDArray[Any]]

MAX_BYTES = 2**31
_CHECKSUM = "sha256"


def save_arrays(path: Path, kind: str, header: Mapping[str, Any], arrays: Arrays) -> None:
    text = json.dumps(header)
    whole = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    whole[_CHECKSUM] = _checksum(text, whole)
    write_whole(path, safetensors.numpy.save(whole, metadata={f"tapewise.{kind}": text}))


def load_arrays(path: Path, kind: str, newest_format: int) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    if not path.is_file():
        raise InputError(f"there is no {kind} at {path}" + (": it is a folder" if path.is_dir() else ""))
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the {MAX_BYTES >> 30} GiB that a {kind} may be")
    try:
        with safetensors.safe_open(os.fspath(path), "numpy") as file:
            text = file.metadata()[f"tapewise.{kind}"]
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (not a dict)
        header = json.loads(text)
        version, checksum = int(header["format"]), arrays.pop(_CHECKSUM)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        raise InputError(f"{path} is not a tapewise {kind}, or it is cut short or damaged") from None
    if version > newest_format:
        raise InputError(
            f"{path} has {kind} format {version}, and this tapewise reads up to {newest_format}: upgrade it"
        )
    if not np.array_equal(checksum, _checksum(text, arrays)):
        raise InputError(f"{path} has been altered or damaged: its checksum does not match")
    return header, arrays


def _checksum(text: str, arrays: Arrays) -> NDArray[np.uint8]:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
