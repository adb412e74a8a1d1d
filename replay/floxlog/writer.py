"""Writing a tape. It is built beside its destination and renamed, so it appears whole or not at all."""

import os
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import lz4.block
import numpy as np

from tapewise.replay.floxlog import frames, layout
from tapewise.replay.floxlog.metadata import FUNDING_FILE, METADATA_FILE, Contents, write_metadata
from tapewise.replay.source import Ints, Progress, Source
from tapewise.replay.summary import Summary
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events

_SEGMENT_BYTES = 256 << 20
_BLOCK_BYTES = 4 << 20  # deep book snapshots end a block before its thousandth frame


def check_destination(folder: Path, *, overwrite: bool) -> Path:
    """Returns the nearest folder above it that exists."""
    above = next(parent for parent in [*folder.resolve().parents, Path("/")] if parent.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise InputError(f"cannot write {folder}: {above} is not a folder that you may write in")
    if folder.exists():
        _check_replaceable(folder, overwrite)
    return above


def _check_replaceable(folder: Path, overwrite: bool) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, and a tape is a folder: name a new one")
    entries = list(folder.iterdir())
    own_names = (METADATA_FILE, FUNDING_FILE, ".manifest", ".DS_Store")
    is_tape = all(e.is_file() and (e.suffix in layout.SUFFIXES or e.name in own_names) for e in entries)
    if entries and not (is_tape and any(e.suffix in layout.SUFFIXES for e in entries)):
        raise InputError(f"{folder} holds files that are no part of a tape: name a new folder")
    if entries and not overwrite:
        raise InputError(f"{folder} already holds a tape: name a new folder, or replace it with --overwrite")


def write_tape(
    source: Source, folder: Path, *, compress: bool, overwrite: bool, progress: Progress
) -> Summary:
    check_destination(folder, overwrite=overwrite)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name[:100]}.", dir=folder.parent) as scratch:
        draft, replaced = Path(scratch, "draft"), Path(scratch, "replaced")
        draft.mkdir()
        summary = _write_files(source, draft, compress, progress)
        check_destination(folder, overwrite=overwrite)  # again, as writing may have taken minutes
        try:
            if folder.exists() and any(folder.iterdir()):
                folder.rename(replaced)
            draft.rename(folder)
        finally:
            if replaced.exists() and not folder.exists():
                replaced.rename(folder)
    return summary


def _write_files(source: Source, folder: Path, compress: bool, progress: Progress) -> Summary:
    summary, tally = Summary(), np.zeros(frames.TALLY_SLOTS, np.int64)
    batches = filter(len, source.read())
    first = next(batches, None)
    if first is None and not len(source.funding):
        raise InputError("there is nothing to write: the tape would hold no events")
    segments = name_ns = 0
    while first is not None or not segments:
        # Named for its first event, not the hour of writing, so that equal input gives equal bytes.
        name_ns = max(name_ns + 1, 0 if first is None else int(first["ts_ns"][0]))
        with (folder / f"{name_ns}.floxlog").open("wb") as file:
            segment = SegmentWriter(file, compress, tally)
            for batch in chain([] if first is None else [first], batches):
                segment.add(batch)
                summary.add(batch)
                progress(int(tally[frames.TRADES]), source.trade_count or None)
                if file.tell() >= _SEGMENT_BYTES:
                    break
            segment.finish(name_ns)
        segments += 1
        first = next(batches, None)
    contents = Contents(segments, *tally[: frames.UNKNOWN].tolist())
    write_metadata(folder, replace(source, symbols=summary.symbols(source)), contents)
    return summary


class SegmentWriter:
    def __init__(self, file: BinaryIO, compress: bool, tally: Ints) -> None:
        self._file, self._compress, self._tally = file, compress, tally
        self._index: list[tuple[int, int]] = []
        self._symbol_ids: set[int] = set()
        self._frame_count = 0
        self._last_ns: int | None = None
        file.write(bytes(layout.HEADER.size))

    def add(self, events: Events) -> None:
        data = np.empty(len(events) * frames.MAX_BYTES_PER_ROW, np.uint8)
        ends, times = np.empty(len(events), np.int64), np.empty(len(events), np.int64)
        count = frames.encode(events, data, ends, times, self._tally)
        if (np.diff(times[:count], prepend=times[0] if self._last_ns is None else self._last_ns) < 0).any():
            raise InputError("a tape on disk is in time order, and these rows are not: sort them first")
        for first, stop in _blocks(ends[:count]):
            block = data[ends[first - 1] if first else 0 : ends[stop - 1]].data
            self._index.append((int(times[first]), self._file.tell()))
            if self._compress:
                packed = lz4.block.compress(block, store_size=False)
                self._file.write(
                    layout.BLOCK.pack(layout.BLOCK_MAGIC, len(packed), len(block), stop - first, 0)
                )
                block = packed
            self._file.write(block)
        self._frame_count += count
        self._last_ns = int(times[count - 1])
        self._symbol_ids.update(np.unique(events["symbol_id"]).tolist())

    def finish(self, created_ns: int) -> None:
        span_ns = (self._index[0][0], self._last_ns) if self._index else (0, 0)
        flags = layout.SORTED | (layout.COMPRESSED if self._compress else 0)
        index_offset = 0
        if self._index:
            flags, index_offset = flags | layout.HAS_INDEX, self._file.tell()
            entries = b"".join(layout.INDEX_ENTRY.pack(*entry) for entry in self._index)
            sizes = (layout.FRAMES_PER_BLOCK, len(self._index), zlib.crc32(entries))
            self._file.write(
                layout.INDEX.pack(layout.INDEX_MAGIC, layout.VERSION, *sizes, *span_ns) + entries
            )
        start = (layout.SEGMENT_MAGIC, layout.VERSION, flags, 0, created_ns)
        counts = (self._frame_count, len(self._symbol_ids))
        self._file.seek(0)
        self._file.write(layout.HEADER.pack(*start, *span_ns, *counts, index_offset, self._compress))
        self._file.flush()
        os.fsync(self._file.fileno())


def _blocks(ends: Ints) -> Iterator[tuple[int, int]]:
    first = 0
    while first < len(ends):
        within_size = int(np.searchsorted(ends, ends[first] + _BLOCK_BYTES))
        stop = min(first + layout.FRAMES_PER_BLOCK, within_size)
        yield first, stop
        first = stop
