"""Arrays that may outgrow memory, and that are read again in any order."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

import lz4.block
import numpy as np
from numpy.typing import NDArray

BYTES_IN_MEMORY = 128 << 20


class _Stored(NamedTuple):
    offset: int
    size: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Blocks:
    """The first are kept as they are. The others wait, compressed, in a temporary file that has no name."""

    def __init__(self) -> None:
        self._blocks: list[NDArray[Any] | _Stored] = []
        self._bytes = 0

    def add(self, array: NDArray[Any]) -> int:
        """Return its key. Nothing may change the array afterwards."""
        self._bytes += array.nbytes
        if self._bytes <= BYTES_IN_MEMORY or not array.size:
            self._blocks.append(array)
        else:
            packed = lz4.block.compress(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self._blocks.append(_Stored(self._file.tell(), len(packed), array.dtype, array.shape))
            self._file.write(packed)
            self._file.flush()
        return len(self._blocks) - 1

    def __getitem__(self, key: int) -> NDArray[Any]:
        if not isinstance(block := self._blocks[key], _Stored):
            return block
        packed = os.pread(self._file.fileno(), block.size, block.offset)
        return np.frombuffer(lz4.block.decompress(packed, return_bytearray=True), block.dtype).reshape(
            block.shape
        )

    def each(self, keys: Iterable[int]) -> Iterator[NDArray[Any]]:
        return (self[key] for key in keys)

    @cached_property
    def _file(self) -> BinaryIO:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def __deepcopy__(self, memo: dict[int, Any]) -> "Blocks":
        return self
