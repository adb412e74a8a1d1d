"""A recording's segments. The open one only ever grows, so a kill costs at most a torn last frame."""

import os
import time
from pathlib import Path

import numpy as np

from tapewise.replay.floxlog import frames, layout
from tapewise.replay.floxlog.segment import Segment
from tapewise.replay.floxlog.writer import SegmentWriter
from tapewise.replay.source import Ints
from tapewise.venue.events import Events
from tapewise.venue.files import write_whole


class OpenSegment:
    """Frames in order of arrival, under a header that states no counts."""

    def __init__(self, folder: Path, created_ns: int) -> None:
        self.path, self.opened_at = folder / f"{created_ns}.floxlog", time.monotonic()
        write_whole(
            self.path, layout.HEADER.pack(layout.SEGMENT_MAGIC, layout.VERSION, 0, 0, created_ns, *[0] * 6)
        )
        self._file = self.path.open("ab", buffering=0)
        self.size = 0

    def add(self, events: Events) -> None:
        data = np.empty(len(events) * frames.MAX_BYTES_PER_ROW, np.uint8)
        ends, times = np.empty(len(events), np.int64), np.empty(len(events), np.int64)
        count = frames.encode(events, data, ends, times, _tally())
        self._write(data[: ends[count - 1]].tobytes())

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def _write(self, data: bytes) -> None:
        self.size += len(data)
        while data:
            data = data[self._file.write(data) :]


def seal(path: Path, *, compress: bool) -> None:
    """Replace an open segment, in one step, with one that is sorted, counted and indexed."""
    segment, draft = Segment(path), _draft_of(path)
    try:
        with draft.open("wb") as file:
            writer, tally = SegmentWriter(file, compress, _tally()), _tally()
            for batch in filter(len, segment.read(tally)):
                writer.add(batch)
            writer.finish(segment.header.created_ns)
        if tally[: frames.UNKNOWN].any():
            draft.replace(path)
        else:
            path.unlink()
    finally:
        draft.unlink(missing_ok=True)


def read_segment(path: Path) -> list[Events]:
    return list(Segment(path).read(_tally()))


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.part")


def _tally() -> Ints:
    return np.zeros(frames.TALLY_SLOTS, np.int64)
