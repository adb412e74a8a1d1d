"""Sorting more events than fit in memory, through a temporary file."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from tapewise.replay.merge import Stream, merge
from tapewise.replay.source import BATCH_ROWS
from tapewise.venue.events import EVENT, Events

_RUN_ROWS = 1 << 20  # sorted in memory at once: 48 MB
_MERGE_ROWS = 1 << 21  # held in memory by all runs together while they merge

Order = Literal["ascending", "descending", "unsorted"]


class Spool:
    """Takes events in any order, and streams them by time as often as asked."""

    def __init__(self, folder: Path | None = None, *, run_rows: int = _RUN_ROWS) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._run_rows = run_rows
        self._runs: list[tuple[int, int, int]] = []  # first row, last row + 1, earliest time
        self._last_ns: int | None = None
        self._rises = self._falls = False
        self.rows = 0

    @property
    def order(self) -> Order:
        if not self._falls:
            return "ascending"
        return "unsorted" if self._rises else "descending"

    def add(self, events: Events) -> None:
        if not len(events):
            return
        times = events["ts_ns"]
        before = times[0] if self._last_ns is None else self._last_ns
        self._rises |= bool(times[0] > before or (times[1:] > times[:-1]).any())
        self._falls |= bool(times[0] < before or (times[1:] < times[:-1]).any())
        self._last_ns = int(times[-1])
        self._write(self.rows, events)
        self.rows += len(events)

    def sorted(self) -> Iterator[Events]:
        """Ties keep the order in which they were added. Each batch holds whole timestamps."""
        if self.order == "ascending":
            return merge([Stream(self._forwards(0, self.rows, BATCH_ROWS))])
        if not self._runs:
            self._sort_runs()
        step = max(256, min(BATCH_ROWS * 4, _MERGE_ROWS // len(self._runs)))
        return merge([Stream(self._forwards(start, stop, step), ns) for start, stop, ns in self._runs])

    def reversed(self) -> Iterator[Events]:
        """For a descending spool: the last event first, so that ties turn round too."""
        stops = range(self.rows, 0, -BATCH_ROWS)
        batches = (self._read(max(0, stop - BATCH_ROWS), stop) for stop in stops)
        return merge([Stream(batch.take(np.arange(len(batch))[::-1]) for batch in batches)])

    def _sort_runs(self) -> None:
        for start in range(0, self.rows, self._run_rows):
            run = self._read(start, min(start + self._run_rows, self.rows))
            run = run.take(np.argsort(run["ts_ns"], kind="stable"))
            self._write(start, run)
            self._runs.append((start, start + len(run), int(run["ts_ns"][0])))

    def _forwards(self, start: int, stop: int, step: int) -> Iterator[Events]:
        return (self._read(row, min(row + step, stop)) for row in range(start, stop, step))

    def _write(self, row: int, events: Events) -> None:
        self._file.seek(row * EVENT.itemsize)
        self._file.write(events.view(np.uint8).data)
        self._file.flush()

    def _read(self, start: int, stop: int) -> Events:
        # pread moves no file position, so threads and forked workers can share a spool.
        size, offset = (stop - start) * EVENT.itemsize, start * EVENT.itemsize
        return np.frombuffer(os.pread(self._file.fileno(), size, offset), EVENT)
