"""Several jobs over one reading of a tape."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

from tapewise.replay.tape import Tape
from tapewise.venue.events import Events

_BATCHES_AHEAD = 4


def in_one_pass(tape: Tape, jobs: Sequence[Callable[[Tape], Any]]) -> list[Any]:
    """Each runs on a thread of its own, with a tape whose batches it may go through once."""
    readers = [_Reader() for _ in jobs]
    views = [tape._through(reader.batches) for reader in readers]
    with ThreadPoolExecutor(len(jobs)) as threads:
        futures = [threads.submit(_Reader.serve, *each) for each in zip(readers, jobs, views, strict=True)]
        ending: BaseException | None = CancelledError()
        try:
            for batch in tape.batches():
                for reader in readers:
                    reader.put(batch)
            ending = None
        finally:
            for reader in readers:
                reader.put(ending)
        return [future.result() for future in futures]


class _Reader:
    def __init__(self) -> None:
        self._queue: queue.Queue[Events | BaseException | None] = queue.Queue(_BATCHES_AHEAD)
        self._has_ended = False

    def put(self, batch: Events | BaseException | None) -> None:
        self._queue.put(batch)

    def serve(self, job: Callable[[Tape], Any], tape: Tape) -> Any:
        try:
            return job(tape)
        finally:
            while not self._has_ended:  # a job that has ended early must hold up no other
                self._take()

    def batches(self) -> Iterator[Events]:
        while (batch := self._take()) is not None:
            if isinstance(batch, BaseException):
                raise batch
            yield batch

    def _take(self) -> Events | BaseException | None:
        assert not self._has_ended, "a shared pass can be read only once"
        batch = self._queue.get()
        self._has_ended = batch is None or isinstance(batch, BaseException)
        return batch
