"""The fixed structures of a segment. All integers are little-endian."""

import struct
from typing import NamedTuple

SUFFIXES = (".floxlog", ".lrvx")
VERSION = 1

SEGMENT_MAGIC = b"FLOX"
BLOCK_MAGIC = b"FBLK"
INDEX_MAGIC = b"INDX"

HAS_INDEX, COMPRESSED, SORTED = 0x01, 0x02, 0x08  # 0x04 marks an encrypted segment, which is refused

HEADER = struct.Struct("<4sHBBqqqIIQB15x")
BLOCK = struct.Struct("<4sIIHH")  # magic, compressed size, original size, frames, flags
INDEX = struct.Struct("<4sHHIIqq")  # magic, version, interval, entries, their CRC32, first and last time
INDEX_ENTRY = struct.Struct("<qQ")  # time, file offset

FRAMES_PER_BLOCK = 1_000
MAX_BLOCK_BYTES = 128 << 20


class Header(NamedTuple):
    magic: bytes
    version: int
    flags: int
    exchange_id: int
    created_ns: int
    first_event_ns: int
    last_event_ns: int
    event_count: int
    symbol_count: int
    index_offset: int
    compression: int

    @property
    def is_closed(self) -> bool:
        """A writer fills in the counts last, so one that was killed leaves them zero."""
        return bool(self.event_count or self.index_offset)
