"""Compiled loops between frames and EVENT rows. Numba's cache watches one file, so all are here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.jit import compiled, inlined, read_only
from tapewise.replay.source import Ints
from tapewise.venue.events import Events, Kind

_Bytes = NDArray[np.uint8]

# Frame types. flox skips the types that it does not know, and the mark is ours: it has a trade's layout.
TRADE, SNAPSHOT, DELTA, MARK = 1, 2, 3, 200
# Slots of a tally, which counts frames.
TRADES, SNAPSHOTS, DELTAS, MARKS, UNKNOWN, UNUSABLE_ROWS = range(6)
TALLY_SLOTS = 6
# Why decoding stopped. FINE includes a last frame that is not all there yet.
FINE, BAD_VERSION, BAD_SIZE, BAD_CHECKSUM, BAD_SIDE = range(5)

MIN_BYTES_PER_ROW, MAX_BYTES_PER_ROW = 16, 68
_FRAME_HEAD, _TRADE_BYTES, _BOOK_HEAD, _LEVEL_BYTES = 12, 48, 40, 16
_MAX_LEVELS = 0xFFFF
_MAX_PAYLOAD = 16 << 20


def _crc_tables() -> NDArray[np.uint32]:
    """Row k holds the CRC32 of each byte followed by k zero bytes, to take eight bytes a step."""
    tables = np.empty((8, 256), np.uint32)
    crc = np.arange(256, dtype=np.uint32)
    for table in tables:
        for _ in range(8):
            crc = (crc >> 1) ^ ((crc & 1) * np.uint32(0xEDB88320))
        table[:] = crc
    return tables


_CRC = _crc_tables()


@inlined
def _get(data: _Bytes, at: int, size: int) -> Any:
    value = np.int64(0)
    for byte in range(size):  # unsigned indices need no wrap-around, so this becomes one load
        value |= np.int64(data[np.uint64(at) + np.uint64(byte)]) << (8 * byte)
    return value


@inlined
def _put(data: _Bytes, at: int, size: int, value: Any) -> None:
    for byte in range(size):
        data[np.uint64(at) + np.uint64(byte)] = (np.int64(value) >> (8 * byte)) & 0xFF


@inlined
def _crc32(data: _Bytes, start: int, size: int) -> Any:
    crc = np.int64(0xFFFFFFFF)
    for step in range(size >> 3):
        word = _get(data, start + 8 * step, 8) ^ crc
        crc = np.int64(0)
        for byte in range(8):
            crc ^= _CRC[7 - byte, (word >> (8 * byte)) & 0xFF]
    for at in range(start + (size & ~7), start + size):
        crc = _CRC[0, (crc ^ data[at]) & 0xFF] ^ (crc >> 8)
    return crc ^ 0xFFFFFFFF


@inlined
def _size_fits_type(data: _Bytes, body: int, size: int, frame_type: int) -> bool:
    if frame_type == TRADE or frame_type == MARK:  # noqa: SIM109 (a tuple would be searched at run time)
        return size == _TRADE_BYTES
    if SNAPSHOT <= frame_type <= DELTA and body + _BOOK_HEAD <= len(data):
        return bool(size == _BOOK_HEAD + _LEVEL_BYTES * (_get(data, body + 28, 2) + _get(data, body + 30, 2)))
    return size <= _MAX_PAYLOAD


@inlined
def _read_book_row(data: _Bytes, body: int, row: Any, kind: int, side: int, price: int, qty: int) -> None:
    row.ts_ns, row.recv_ts_ns, row.id = _get(data, body, 8), _get(data, body + 8, 8), _get(data, body + 16, 8)
    row.symbol_id, row.instrument = _get(data, body + 24, 4), data[body + 33]
    row.kind, row.side, row.price, row.qty, row.more = kind, side, price, qty, 1


@compiled
def decode(data: _Bytes, out: Events, tally: Ints) -> tuple[int, int, int]:
    """Returns the bytes used, the rows written and why it stopped. `out` needs a row per 16 bytes."""
    at = rows = 0
    while at + _FRAME_HEAD <= len(data):
        size, frame_type, body = _get(data, at, 4), _get(data, at + 8, 1), at + _FRAME_HEAD
        if _get(data, at + 9, 3) != 1:  # record version 1, and no flags
            return at, rows, BAD_VERSION
        if not _size_fits_type(data, body, size, frame_type):
            return at, rows, BAD_SIZE
        if body + size > len(data):
            break
        if _crc32(data, body, size) != _get(data, at + 4, 4):
            return at, rows, BAD_CHECKSUM
        if frame_type == TRADE or frame_type == MARK:  # noqa: SIM109
            row: Any = out[rows]
            row.ts_ns, row.recv_ts_ns = _get(data, body, 8), _get(data, body + 8, 8)
            row.price, row.qty = _get(data, body + 16, 8), _get(data, body + 24, 8)
            row.id, row.symbol_id = _get(data, body + 32, 8), _get(data, body + 40, 4)
            row.side, row.instrument, row.more = _get(data, body + 44, 1), _get(data, body + 45, 1), 0
            row.kind = Kind.TRADE.value if frame_type == TRADE else Kind.MARK.value
            if row.side > 1:
                return at, rows, BAD_SIDE
            tally[TRADES if frame_type == TRADE else MARKS] += 1
            if row.price > 0 and row.qty >= 0:
                rows += 1
            else:
                tally[UNUSABLE_ROWS] += 1
        elif SNAPSHOT <= frame_type <= DELTA:
            if size < _BOOK_HEAD:
                return at, rows, BAD_SIZE
            first_row, bids = rows, _get(data, body + 28, 2)
            if frame_type == SNAPSHOT:
                _read_book_row(data, body, out[rows], Kind.CLEAR.value, 0, 0, 0)
                rows += 1
            for level in range((size - _BOOK_HEAD) // _LEVEL_BYTES):
                level_at = body + _BOOK_HEAD + _LEVEL_BYTES * level
                price, qty = _get(data, level_at, 8), _get(data, level_at + 8, 8)
                if price > 0 and qty >= 0:
                    _read_book_row(data, body, out[rows], Kind.LEVEL.value, int(level >= bids), price, qty)
                    rows += 1
                else:
                    tally[UNUSABLE_ROWS] += 1
            if rows > first_row:
                out[rows - 1]["more"] = 0
            tally[SNAPSHOTS if frame_type == SNAPSHOT else DELTAS] += 1
        else:
            tally[UNKNOWN] += 1
        at = body + size
    return at, rows, FINE


@inlined
def _write_book(events: Events, first: int, out: _Bytes, body: int) -> tuple[int, int]:
    """Returns the next row and the payload's size. An update too deep for one frame goes on in a delta."""
    head: Any = events[first]
    stop = first + 1
    while stop < len(events) and events[stop - 1]["more"] and stop - first < _MAX_LEVELS:
        stop += 1
    at = body + _BOOK_HEAD
    for side in range(2):
        side_at = at
        for index in range(first, stop):
            row: Any = events[index]
            if row.kind == Kind.LEVEL.value and row.side == side:
                _put(out, at, 8, row.price)
                _put(out, at + 8, 8, row.qty)
                at += _LEVEL_BYTES
        _put(out, body + 28 + 2 * side, 2, (at - side_at) // _LEVEL_BYTES)
    _put(out, body + 16, 8, head.id)
    _put(out, body + 24, 4, head.symbol_id)
    _put(out, body + 32, 8, int(head.kind != Kind.CLEAR.value) | (np.int64(head.instrument) << 8))
    return stop, at - body


def encode(events: Events, out: _Bytes, ends: Ints, times: Ints, tally: Ints) -> int:
    """Returns the number of frames, and fills in where each ends and its time. `out` needs 68 bytes a row."""
    return _encode(read_only(events), out, ends, times, tally)


@compiled
def _encode(events: Events, out: _Bytes, ends: Ints, times: Ints, tally: Ints) -> int:
    index = at = frames = 0
    while index < len(events):
        row: Any = events[index]
        body = at + _FRAME_HEAD
        _put(out, body, 8, row.ts_ns)
        _put(out, body + 8, 8, row.recv_ts_ns)
        if row.kind == Kind.TRADE.value or row.kind == Kind.MARK.value:
            frame_type, slot = (TRADE, TRADES) if row.kind == Kind.TRADE.value else (MARK, MARKS)
            _put(out, body + 16, 8, row.price)
            _put(out, body + 24, 8, row.qty)
            _put(out, body + 32, 8, row.id)
            _put(out, body + 40, 4, row.symbol_id)
            _put(out, body + 44, 4, np.int64(row.side) | (np.int64(row.instrument) << 8))
            index, size = index + 1, _TRADE_BYTES
        else:
            frame_type, slot = (SNAPSHOT, SNAPSHOTS) if row.kind == Kind.CLEAR.value else (DELTA, DELTAS)
            index, size = _write_book(events, index, out, body)
        _put(out, at, 4, size)
        _put(out, at + 4, 4, _crc32(out, body, size))
        _put(out, at + 8, 4, frame_type | (1 << 8))
        at = body + size
        ends[frames], times[frames] = at, row.ts_ns
        tally[slot] += 1
        frames += 1
    return frames
