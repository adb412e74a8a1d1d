"""Opening a tape: a folder of segments, or one segment."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tapewise.replay.floxlog import frames, layout
from tapewise.replay.floxlog.metadata import METADATA_FILE, Contents, read_metadata
from tapewise.replay.floxlog.segment import Segment
from tapewise.replay.merge import EARLIEST_NS, Stream, merge
from tapewise.replay.source import Source
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events


def is_floxlog(path: Path) -> bool:
    try:
        if path.is_dir():
            return bool(segment_paths(path)) or (path / METADATA_FILE).exists()
        if not path.is_file():
            raise InputError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
        with path.open("rb") as file:
            return path.suffix in layout.SUFFIXES or file.read(6) == layout.SEGMENT_MAGIC + b"\x01\x00"
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def open_floxlog(path: Path) -> Source:
    is_folder = path.is_dir()
    segments = [Segment(each) for each in (segment_paths(path) if is_folder else [path])]
    source = Source(partial(_read, path, segments, None))
    source, contents = read_metadata(path if is_folder else path.parent, source)
    if contents and not is_folder and contents.segments > 1:
        return replace(source, trade_count=None)
    if contents and contents.segments != len(segments):
        raise InputError(f"{path} has {len(segments)} segments, but was written with {contents.segments}")
    if not len(source.funding) and all(each.path.stat().st_size == layout.HEADER.size for each in segments):
        raise InputError(f"{path} is empty: it holds no events")
    return replace(source, read=partial(_read, path, segments, contents))


def segment_paths(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if path.suffix in layout.SUFFIXES)
    visible = (path for path in paths if not path.name.startswith("."))  # macOS adds ._NAME beside a copy
    return sorted(visible, key=lambda path: (len(path.stem), path.stem))


def _read(path: Path, segments: list[Segment], expected: Contents | None) -> Iterator[Events]:
    totals = np.zeros(frames.TALLY_SLOTS, np.int64)
    yield from merge(
        [
            Stream(segment.read(totals), segment.header.first_event_ns if segment.is_sorted else EARLIEST_NS)
            for segment in segments
        ]
    )
    found = Contents(len(segments), *totals[: frames.UNKNOWN].tolist())
    if expected is None and not totals[: frames.UNKNOWN].any():
        raise InputError(f"{path} is empty: it holds no events")
    for name, count, stated in zip(Contents._fields, found, expected or found, strict=True):
        if count != stated:
            raise InputError(f"{path} is damaged: it holds {count:,} {name}, but was written with {stated:,}")
