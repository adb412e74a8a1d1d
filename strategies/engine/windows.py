"""A series over a window: of so many values, or of a span of event time.

A window is two stacks. New values go on the back, and each row of the front sums itself and all later rows.
So nothing is ever subtracted, and a value that has left leaves no trace: a rolling sum cannot drift.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from tapewise.venue.compiler import Record, Table, called_kernel, kernel


class Summary(IntEnum):
    """What a window keeps."""

    SUM = 0
    MAX = 1
    MOMENTS = 2
    VALUES = 3
    EMA = 4


class Entry(NamedTuple):
    """One value, or several that have been combined."""

    ts_ns: int
    weight: float
    x: float  # the sum, the largest, the mean or the latest
    y: float  # the mean of a second series
    comoment: float


class Window(Record):
    summary: int
    length: int  # in values, or else 0
    span_ns: int
    rate: float  # of an EMA over values
    exact_rows: int  # once it holds so many, values within `bucket_ns` share a row
    bucket_ns: int
    start: int  # its rows among the entries: the back grows up from here
    end: int  # and the front ends here
    now_ns: int  # when its span was last cut
    back: int
    front: int
    total: Entry  # of the back
    latest: float  # the last value in; of VALUES, the last one out; of an EMA, the average


@kernel
def push(window: Window, entries: Table[Entry], now_ns: int, summary: int, x: float, y: float) -> None:
    if summary == Summary.EMA:
        _push_to_ema(window, now_ns, x)
        return
    is_span = window.span_ns > 0
    if is_span:
        expire(window, entries, now_ns)
    elif window.back + window.front == window.length:
        _drop_oldest(window, entries)
    back, entry = window.back, Entry(now_ns, 1.0, x, y, 0.0)
    row = window.start + back
    total = _combine(summary, window.total, entry) if back else entry
    if is_span and back and _shares_row(window, entries[row - 1].ts_ns, now_ns):
        entries[row - 1] = _combine(summary, entries[row - 1], entry)
    else:
        entries[row], window.back = entry, back + 1
    window.total = total
    if summary != Summary.VALUES:
        window.latest = x


@kernel
def expire(window: Window, entries: Table[Entry], now_ns: int) -> None:
    """A span ends now, and leaves out its first instant."""
    if window.now_ns == now_ns:
        return
    window.now_ns = now_ns
    while window.span_ns and window.back + window.front:
        oldest = window.end - window.front if window.front else window.start
        if entries[oldest].ts_ns > now_ns - window.span_ns:
            return
        _drop_oldest(window, entries)


@kernel
def total_of(window: Window, entries: Table[Entry], now_ns: int, summary: int) -> Entry:
    """An empty window has no weight, and stands at its last value."""
    expire(window, entries, now_ns)
    if window.front == 0:
        return window.total if window.back else Entry(now_ns, 0.0, window.latest, 0.0, 0.0)
    older = entries[window.end - window.front]
    return _combine(summary, older, window.total) if window.back else older


@kernel
def mean_distance(window: Window, entries: Table[Entry], centre: float) -> float:
    distance = 0.0
    for row in range(window.end - window.front, window.end):
        distance += abs(entries[row].x - centre)
    for row in range(window.start, window.start + window.back):
        distance += abs(entries[row].x - centre)
    return distance / max(window.front + window.back, 1)


@kernel
def _push_to_ema(window: Window, now_ns: int, x: float) -> None:
    last_ns, weight, _, _, _ = window.total
    if window.span_ns and now_ns > last_ns:
        weight *= math.exp((last_ns - now_ns) / window.span_ns)
    # Over values, it starts as a plain mean, as TA-Lib's does.
    rate = 1 / (weight + 1) if window.span_ns or weight < window.length else window.rate
    window.latest = window.latest + rate * (x - window.latest) if weight else x
    window.total = Entry(now_ns, weight + 1, 0.0, 0.0, 0.0)


@kernel
def _shares_row(window: Window, last_ns: int, now_ns: int) -> bool:
    if window.back + window.front < window.exact_rows:
        return last_ns == now_ns
    return last_ns // window.bucket_ns == now_ns // window.bucket_ns


@kernel
def _drop_oldest(window: Window, entries: Table[Entry]) -> None:
    if window.front == 0:
        _turn_over(window, entries)
    if window.summary == Summary.VALUES:
        window.latest = entries[window.end - window.front].x
    window.front -= 1


@called_kernel
def _turn_over(window: Window, entries: Table[Entry]) -> None:
    """The back becomes the front."""
    summary, start, back = window.summary, window.start, window.back
    shift, row = window.end - start - back, start + back - 1
    entries[row + shift] = later = entries[row]
    while row > start:
        row -= 1
        entry = entries[row]
        later = entry if summary == Summary.VALUES else _combine(summary, entry, later)
        entries[row + shift] = Entry(entry.ts_ns, later.weight, later.x, later.y, later.comoment)
    window.front, window.back = back, 0


@kernel
def _combine(summary: int, older: Entry, newer: Entry) -> Entry:
    weight = older.weight + newer.weight
    if summary == Summary.SUM:
        return Entry(newer.ts_ns, weight, older.x + newer.x, 0.0, 0.0)
    if summary == Summary.MAX:
        return Entry(newer.ts_ns, weight, max(older.x, newer.x), 0.0, 0.0)
    if summary == Summary.VALUES:
        return newer
    # Chan, Golub and LeVeque's update: a series that stands still has a variance of exactly 0.
    share, step_x, step_y = newer.weight / weight, newer.x - older.x, newer.y - older.y
    comoment = older.comoment + newer.comoment + step_x * step_y * older.weight * share
    return Entry(newer.ts_ns, weight, older.x + step_x * share, older.y + step_y * share, comoment)
