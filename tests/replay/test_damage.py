"""Damage must give an InputError that names the file, or else change no event."""

import gzip
import io
import random
import struct
import tracemalloc
import warnings
import zipfile

import numpy as np
import polars as pl
import pytest

from tapewise.replay.floxlog import writer
from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError

from support.tapes import PLAIN_CSV, TRADES, imported, trades_of, write

TAPE = synthesize(trades=8, seed=5, book=True)


@pytest.fixture(params=["plain", "lz4"])
def segment(request, tmp_path):
    TAPE.save(tmp_path / "tape", compress=request.param == "lz4")
    return next(tmp_path.glob("tape/*.floxlog"))


def is_refused(segment, data):
    segment.write_bytes(data)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            events = Tape.open(segment.parent).events
    except InputError as error:
        message = str(error)
    else:
        assert np.array_equal(events, TAPE.events)
        return False
    assert str(segment.parent) in message
    return True


def test_every_cut_is_refused(segment):
    data = segment.read_bytes()
    assert all(is_refused(segment, data[:size]) for size in range(len(data)))


def test_no_flipped_byte_changes_an_event(segment):
    data, rng = segment.read_bytes(), random.Random(0)
    flips = [(at, rng.choice([1, 2, 0x80, 0xFF])) for at in range(len(data))]
    refusals = [
        is_refused(segment, data[:at] + bytes([data[at] ^ bits]) + data[at + 1 :]) for at, bits in flips
    ]
    assert sum(refusals) > 0.85 * len(data)  # the rest is padding, and header fields that nothing reads


def test_absurd_sizes_allocate_nothing(segment):
    data = segment.read_bytes()
    is_refused(segment, data)  # loads the compiled code
    index_offset = struct.unpack_from("<Q", data, 40)[0]
    tracemalloc.start()
    try:
        for at in (32, 40, 44, 64, 68, 72, index_offset + 8):
            for size in (2**24, 2**27 - 1, 2**31 - 1, 2**32 - 1):
                assert is_refused(segment, data[:at] + struct.pack("<I", size) + data[at + 4 :])
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_a_lost_segment_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_SEGMENT_BYTES", 1)
    synthesize(trades=40_000, seed=0).save(tmp_path / "tape")
    max(tmp_path.glob("tape/*.floxlog")).unlink()
    with pytest.raises(InputError, match="segments, but was written with"):
        Tape.open(tmp_path / "tape")


@pytest.mark.parametrize("name", ["metadata.json", "funding.csv"])
def test_damage_beside_the_segments_is_noticed(tmp_path, name):
    Tape.from_events(TAPE.events, TAPE.symbols, [(10**18, 1, 0.1)]).save(tmp_path / "tape")
    path = tmp_path / "tape" / name
    text = path.read_text()
    for damaged in ("", text[: len(text) // 2], text.replace("0.1", "0.2"), "[]"):
        path.write_text(damaged)
        with pytest.raises(InputError, match=r"metadata\.json"):
            Tape.open(tmp_path / "tape")


def packed(kind):
    file, frame = io.BytesIO(), pl.read_csv(PLAIN_CSV.encode())
    if kind == "gz":
        return gzip.compress(PLAIN_CSV.encode(), mtime=0)
    if kind == "zip":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo("a.csv"), PLAIN_CSV, zipfile.ZIP_DEFLATED)
    else:
        {"parquet": frame.write_parquet, "feather": frame.write_ipc, "json": frame.write_json}[kind](file)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["gz", "zip", "parquet", "feather", "json"])
def test_a_cut_file_is_refused(tmp_path, kind):
    data = packed(kind)
    for size in range(0, len(data), 1 + len(data) // 100):
        with pytest.raises(InputError, match="damaged-file"):
            imported(write(tmp_path / "damaged-file", data[:size]))


@pytest.mark.parametrize("kind", ["gz", "zip"])
def test_no_flipped_byte_in_an_archive_changes_a_trade(tmp_path, kind):
    data = packed(kind)
    for at in range(len(data)):
        try:
            tape = imported(write(tmp_path / "file", data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]))
        except InputError:
            continue
        assert trades_of(tape) == TRADES
