"""Reading one segment. Any damage is an error that names the file and the offset."""

import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.block
import numpy as np

from tapewise.replay.arrays import join
from tapewise.replay.floxlog import frames, layout
from tapewise.replay.source import BATCH_ROWS, Ints
from tapewise.replay.spool import Spool
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT, Events

_READ_BYTES = 1 << 19
_LZ4_MAX_RATIO = 255
_FAULTS = {
    frames.BAD_VERSION: "a frame has an unknown record version or flag",
    frames.BAD_SIZE: "a frame's size does not fit its type",
    frames.BAD_CHECKSUM: "a frame fails its checksum",
    frames.BAD_SIDE: "a trade's side is neither 0 nor 1",
}


class Segment:
    def __init__(self, path: Path) -> None:
        """Checks the header and the index, which finds a cut file without reading its events."""
        self.path = path.absolute()
        self._shown_path = path
        with self._open() as file:
            size = path.stat().st_size
            self.header = self._read_header(file)
            self._end = self.header.index_offset or size
            if self.header.index_offset:
                self._check_index(file, size)

    @property
    def is_sorted(self) -> bool:
        return bool(self.header.flags & layout.SORTED) and self.header.is_closed

    def read(self, totals: Ints) -> Iterator[Events]:
        """The events by time. Adds this segment's frame counts to `totals`."""
        tally = np.zeros(frames.TALLY_SLOTS, np.int64)
        with self._open() as file:
            file.seek(layout.HEADER.size)
            batches = (self._read_blocks if self.header.compression else self._read_frames)(file, tally)
            if self.is_sorted:
                yield from self._checked_for_order(batches, file)
            else:
                spool = Spool()
                for batch in batches:
                    spool.add(batch)
                yield from spool.sorted()
        self._check_tally(tally)
        totals += tally

    def _open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise InputError(f"cannot read {self._shown_path}: {error.strerror}") from None

    def _damaged(self, offset: int, fault: str) -> InputError:
        return InputError(f"{self._shown_path} is damaged at byte {offset}: {fault}")

    def _read_header(self, file: BinaryIO) -> layout.Header:
        data = file.read(layout.HEADER.size)
        if not data:
            raise InputError(f"{self._shown_path} is empty")
        if not layout.SEGMENT_MAGIC.startswith(data[:4]):
            raise self._damaged(0, "it does not start with the magic number of a .floxlog segment")
        if len(data) < layout.HEADER.size:
            raise self._damaged(len(data), "the file is cut short, inside its header")
        header = layout.Header(*layout.HEADER.unpack(data))
        if header.version != layout.VERSION:
            raise InputError(f"{self._shown_path} has format version {header.version}; only 1 is known")
        if header.flags & ~(layout.HAS_INDEX | layout.COMPRESSED | layout.SORTED):
            raise self._damaged(6, f"its flags {header.flags:#04x} are unknown, or say that it is encrypted")
        if header.compression != bool(header.flags & layout.COMPRESSED):
            raise self._damaged(48, f"compression {header.compression} is unknown, or contradicts the flags")
        return header

    def _check_index(self, file: BinaryIO, size: int) -> None:
        offset = self.header.index_offset
        if not layout.HEADER.size <= offset <= size - layout.INDEX.size:
            raise self._damaged(size, f"the file is cut short: its header puts the index at byte {offset}")
        file.seek(offset)
        magic, version, _, entries, checksum, _, _ = layout.INDEX.unpack(file.read(layout.INDEX.size))
        if magic != layout.INDEX_MAGIC or version != layout.VERSION:
            raise self._damaged(offset, "there is no index where the header puts it")
        end = offset + layout.INDEX.size + entries * layout.INDEX_ENTRY.size
        if end != size:
            fault = "the file is cut short, inside its index" if end > size else "data follows the index"
            raise self._damaged(min(end, size), fault)
        if zlib.crc32(file.read()) != checksum:
            raise self._damaged(offset, "the index fails its checksum")

    def _read_frames(self, file: BinaryIO, tally: Ints) -> Iterator[Events]:
        offset, rest = layout.HEADER.size, b""
        while chunk := file.read(min(_READ_BYTES, self._end - file.tell())):
            data = rest + chunk
            events, used, status = _decode(data, tally)
            if status != frames.FINE:
                raise self._damaged(offset + used, _FAULTS[status])
            offset, rest = offset + used, data[used:]
            yield events
        if offset < self._end:
            self._torn_tail(offset)

    def _read_blocks(self, file: BinaryIO, tally: Ints) -> Iterator[Events]:
        parts: list[Events] = []
        rows = 0
        while (offset := file.tell()) < self._end:
            block = self._read_block(file, offset)
            if block is None:
                self._torn_tail(offset)
                break
            data, frame_count = block
            frames_before = _frame_count(tally)
            events, used, status = _decode(data, tally)
            if status != frames.FINE:
                raise self._damaged(offset, f"in the block that starts here, {_FAULTS[status]}")
            if used != len(data) or _frame_count(tally) - frames_before != frame_count:
                raise self._damaged(offset, f"a block does not hold the {frame_count} frames that it states")
            parts.append(events)
            rows += len(events)
            if rows >= BATCH_ROWS:
                yield join(parts)
                parts, rows = [], 0
        yield join(parts)

    def _read_block(self, file: BinaryIO, offset: int) -> tuple[bytes, int] | None:
        """The block's frames and their number, or None if the file ends inside it."""
        head = file.read(min(layout.BLOCK.size, self._end - offset))
        if len(head) < layout.BLOCK.size:
            return None
        magic, packed_size, size, frame_count, flags = layout.BLOCK.unpack(head)
        if magic != layout.BLOCK_MAGIC or flags:
            raise self._damaged(offset, "a block has a wrong magic number or an unknown flag")
        if size > min(layout.MAX_BLOCK_BYTES, packed_size * _LZ4_MAX_RATIO) or packed_size > size * 1.01 + 64:
            raise self._damaged(offset, f"a block states impossible sizes: {packed_size} and {size} bytes")
        packed = file.read(min(packed_size, self._end - file.tell()))
        try:
            data = lz4.block.decompress(packed, uncompressed_size=size)
        except lz4.block.LZ4BlockError:
            data = b""
        if len(packed) < packed_size and len(data) < size and layout.BLOCK_MAGIC not in packed:
            return None
        if len(data) != size or len(packed) != packed_size:
            raise self._damaged(offset, "a block does not decompress to the size that it states")
        return data, frame_count

    def _torn_tail(self, offset: int) -> None:
        if self.header.is_closed:
            raise self._damaged(offset, "the file is cut short, inside a frame")
        self._warn(f"its writer did not finish, so the torn tail from byte {offset} is left out")

    def _checked_for_order(self, batches: Iterator[Events], file: BinaryIO) -> Iterator[Events]:
        latest_ns = self.header.first_event_ns
        for batch in filter(len, batches):
            times = batch["ts_ns"]
            if times[0] < latest_ns or (times[1:] < times[:-1]).any():
                raise self._damaged(
                    file.tell(), "events before here are not in the order that the header states"
                )
            latest_ns = times[-1]
            yield batch

    def _check_tally(self, tally: Ints) -> None:
        found, stated = _frame_count(tally), self.header.event_count
        if self.header.is_closed and found != stated:
            raise self._damaged(self._end, f"it holds {found:,} events, but its header states {stated:,}")
        if tally[frames.UNKNOWN]:
            self._warn(f"skipped {tally[frames.UNKNOWN]:,} frames that are neither trades nor book updates")
        if tally[frames.UNUSABLE_ROWS]:
            self._warn(f"left out {tally[frames.UNUSABLE_ROWS]:,} rows with no price or a negative quantity")

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self._shown_path}: {message}", stacklevel=2)


def _decode(data: bytes, tally: Ints) -> tuple[Events, int, int]:
    out = np.empty(len(data) // frames.MIN_BYTES_PER_ROW + 1, EVENT)
    used, rows, status = frames.decode(np.frombuffer(data, np.uint8), out, tally)
    return out[:rows], used, status


def _frame_count(tally: Ints) -> int:
    return sum(tally.tolist()[: frames.UNUSABLE_ROWS])
