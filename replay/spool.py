"""Sorting more events than fit in memory, through a temporary file."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from tapewise.replay.arrays import collect, in_batches
from tapewise.replay.merge import Stream, merge
from tapewise.replay.source import BATCH_ROWS
from tapewise.venue.events import EVENT, Events

_RUN_ROWS = 1 << 20  # sorted in memory at once: 48 MB
_MERGE_ROWS = 1 << 20  # held in memory by all runs together while they merge

Order = Literal["ascending", "descending", "unsorted"]


class _Run(NamedTuple):
    """Rows that are in time order."""

    start: int
    stop: int
    backwards: bool = False


class Spool:
    """Takes events in any order, and streams them by time as often as asked."""

    def __init__(self, folder: Path | None = None, *, run_rows: int = _RUN_ROWS) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._run_rows = run_rows
        self._runs: list[_Run] = []
        self._last_ns: int | None = None
        self._rises = self._falls = False
        self.rows = 0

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

    def end_part(self, *, turn_round: bool = False) -> Order:
        """The order of the rows since the last part. `turn_round` reverses descending ones, ties too."""
        order: Order = "ascending" if not self._falls else "unsorted" if self._rises else "descending"
        start = self._runs[-1].stop if self._runs else 0
        if order == "unsorted" or (order == "descending" and not turn_round):
            for first in range(start, self.rows, self._run_rows):
                run = self._read(first, min(first + self._run_rows, self.rows))
                self._write(first, run.take(np.argsort(run["ts_ns"], kind="stable")))
                self._runs.append(_Run(first, first + len(run)))
        elif start < self.rows:
            self._runs.append(_Run(start, self.rows, order == "descending"))
        self._last_ns, self._rises, self._falls = None, False, False
        return order

    def sorted(self) -> Iterator[Events]:
        """Ties keep the order in which they were added. Each batch holds whole timestamps."""
        self.end_part()
        step = max(1_024, min(BATCH_ROWS * 2, _MERGE_ROWS // max(1, len(self._runs))))
        return merge([Stream(self._batches(run, step), self._earliest_ns(run)) for run in self._runs])

    def _earliest_ns(self, run: _Run) -> int:
        row = run.stop - 1 if run.backwards else run.start
        return int(self._read(row, row + 1)["ts_ns"][0])

    def _batches(self, run: _Run, step: int) -> Iterator[Events]:
        starts = range(run.start, run.stop, step)
        for start in reversed(starts) if run.backwards else starts:
            batch = self._read(start, min(start + step, run.stop))
            yield batch.take(np.arange(len(batch))[::-1]) if run.backwards else batch

    def _write(self, row: int, events: Events) -> None:
        self._file.seek(row * EVENT.itemsize)
        self._file.write(events.view(np.uint8).data)
        self._file.flush()

    def _read(self, start: int, stop: int) -> Events:
        # pread moves no file position, so threads and forked workers can share a spool.
        size, offset = (stop - start) * EVENT.itemsize, start * EVENT.itemsize
        return np.frombuffer(os.pread(self._file.fileno(), size, offset), EVENT)


class SpoolReader:
    """A spool as a tape's reader. Another process cannot see the file, so it is sent the events."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def __call__(self) -> Iterator[Events]:
        return self._spool.sorted()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (in_batches, collect(self()))
