"""Rows that may outgrow memory."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.venue.simulator import REPORT_ROW, Simulator

_BYTES_IN_MEMORY = 2 << 20
_CHUNK_BYTES = 1 << 20


class RowFile:
    """Past a few megabytes they wait in a temporary file, which has no name and ends with this object."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype, self._count, self._reading = dtype, 0, threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._count

    def add(self, rows: NDArray[Any]) -> None:
        """Any array with the bytes of whole rows."""
        self._file.seek(self._count * self.dtype.itemsize)
        self._count += self._file.write(rows.tobytes()) // self.dtype.itemsize

    def read(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        start, stop, _ = slice(start, stop).indices(self._count)
        with self._reading:
            self._file.seek(start * self.dtype.itemsize)
            return np.frombuffer(self._file.read(max(stop - start, 0) * self.dtype.itemsize), self.dtype)

    def chunks(self, overlap: int = 0) -> Iterator[NDArray[Any]]:
        """Each begins with the last `overlap` rows of the one before."""
        size = rows_in_a_chunk(self.dtype)
        for start in range(overlap, self._count, size):
            yield self.read(start - overlap, start + size)


def rows_in_a_chunk(dtype: np.dtype[Any]) -> int:
    return max(_CHUNK_BYTES // dtype.itemsize, 16)


def divert_fills(simulator: Simulator) -> RowFile:
    """From now on its fills go here. `store_fills` adds the latest."""
    fills = RowFile(REPORT_ROW)
    simulator.fill_sink = fills.add
    return fills
