"""Merging sorted streams of events into tape order: by time, then symbol id, then the order given."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tapewise.replay.arrays import join
from tapewise.venue.events import Events

EARLIEST_NS = -(2**63)


class Stream(NamedTuple):
    batches: Iterator[Events]  # sorted by time
    start_ns: int = EARLIEST_NS  # no event is earlier, so the stream stays unopened until then


def merge(streams: Sequence[Stream]) -> Iterator[Events]:
    """Every batch holds whole timestamps, so none splits a book update."""
    read_up_to = {index: stream.start_ns for index, stream in enumerate(streams)}
    held: dict[int, list[Events]] = {}
    while read_up_to:
        laggard = min(read_up_to, key=read_up_to.__getitem__)
        batch = next(streams[laggard].batches, None)
        if batch is None:
            del read_up_to[laggard]
        elif len(batch):
            held.setdefault(laggard, []).append(batch)
            read_up_to[laggard] = int(batch["ts_ns"][-1])
        ready = _take_before(held, min(read_up_to.values(), default=None))
        if ready:
            yield in_tape_order(join(ready))


def in_tape_order(events: Events) -> Events:
    times, symbols = events["ts_ns"], events["symbol_id"]
    later = times[1:] > times[:-1]
    if (later | ((times[1:] == times[:-1]) & (symbols[1:] >= symbols[:-1]))).all():
        return events
    ordered: Events = events.take(np.lexsort((symbols, times)))
    return ordered


def _take_before(held: dict[int, list[Events]], horizon_ns: int | None) -> list[Events]:
    ready = []
    for index in sorted(held):
        parts = held[index]
        while parts and (horizon_ns is None or parts[0]["ts_ns"][-1] < horizon_ns):
            ready.append(parts.pop(0))
        if not parts:
            del held[index]
        elif horizon_ns is not None and parts[0]["ts_ns"][0] < horizon_ns:
            cut = np.searchsorted(parts[0]["ts_ns"], horizon_ns)
            ready.append(parts[0][:cut])
            parts[0] = parts[0][cut:]
    return ready
