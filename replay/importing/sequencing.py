"""Putting one symbol's book messages in the venue's own order.

Binance's streams overtake one another: a depth diff arrives after quotes that are newer, and a snapshot
after diffs that are newer. All share one series of update ids, and each message states the book as of its
id. So applied in order of id, none can overwrite a newer one.
"""

import heapq
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tapewise.replay.importing.fusion import QUOTE
from tapewise.replay.importing.notes import Notes
from tapewise.venue.events import Kind

_WINDOW = 20_000  # messages by which one may be late: a minute of a busy market


@dataclass(slots=True)
class BookMessage:
    kind: int  # CLEAR for a snapshot, LEVEL for a diff, or QUOTE
    update_id: int
    ts_ns: int  # 0 if the venue gives none
    bids: int
    levels: "array[float]"  # price, size, price, ...: the bids, then the asks
    follows: int | None  # the id of the diff before
    received_ns: int = 0
    line: int = 0

    @classmethod
    def of(
        cls,
        kind: int,
        update_id: Any,
        ts_ns: int,
        bids: Sequence[Any],
        asks: Sequence[Any],
        follows: int | None = None,
    ) -> "BookMessage":
        levels = array("d", [float(level[i]) for level in (*bids, *asks) for i in (0, 1)])
        if not 0 <= int(update_id) < 2**63 or (kind == QUOTE and len(levels) != 4):
            raise ValueError(update_id)
        return cls(kind, int(update_id), ts_ns, len(bids), levels, follows)


class Sequencer:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._waiting: list[tuple[int, int, BookMessage]] = []
        self._snapshots_waiting = self._arrivals = 0
        self._last_id = self._last_ns = self._last_diff_id = 0
        self._has_depth = False

    def add(self, message: BookMessage) -> None:
        self._arrivals += 1
        self._snapshots_waiting += message.kind == Kind.CLEAR
        heapq.heappush(self._waiting, (message.update_id, self._arrivals, message))

    def ready(self, *, is_end: bool) -> Iterator[BookMessage]:
        while len(self._waiting) > (0 if is_end else _WINDOW):
            message = heapq.heappop(self._waiting)[2]
            self._snapshots_waiting -= message.kind == Kind.CLEAR
            if self._accepts(message):
                self._last_id = message.update_id
                self._last_ns = message.ts_ns = max(message.ts_ns, self._last_ns)
                yield message

    def _accepts(self, message: BookMessage) -> bool:
        if message.update_id < self._last_id:
            self._notes.count("left out {} book message{s} that came too late to be placed", 1, caution=True)
            return False
        if message.kind == Kind.CLEAR:
            self._has_depth, self._last_diff_id = True, 0
            if not message.ts_ns:  # it is as old as the message before it, or else the one after
                later = self._waiting[0][2].ts_ns if self._waiting else 0
                message.ts_ns = self._last_ns or later
        elif message.kind == Kind.LEVEL:
            if not self._has_depth and self._snapshots_waiting:
                self._notes.count("left out {} depth change{s} from before the first snapshot", 1)
                return False
            if not self._has_depth:
                self._notes.say(
                    "depth starts with no snapshot: levels show only once they change", caution=True
                )
            if self._last_diff_id and message.follows not in (None, self._last_diff_id):
                if message.update_id == self._last_diff_id:
                    return False  # the same diff again
                self._notes.count(
                    "the depth stream has {} gap{s}, after which levels may be stale", 1, caution=True
                )
            self._has_depth, self._last_diff_id = True, message.update_id
        return True
