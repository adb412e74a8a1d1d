import json
import struct
import subprocess
import sys
import zlib
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest

from tapewise.replay.floxlog import writer
from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape, TapeSymbol
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT, Kind

from support.tapes import book_history, write

SHARED_FIELDS = {"exchange_ts_ns": "ts_ns", "recv_ts_ns": "recv_ts_ns", "symbol_id": "symbol_id"}
LEVEL_FIELDS = {"price_raw": "price", "qty_raw": "qty", "side": "side"}


# In a process of its own, as lrvx cannot be loaded after some other compiled libraries.
FLOX_READER = """
import sys, lrvx, numpy
reader = lrvx.DataReader(sys.argv[1])
numpy.savez(sys.argv[2], reader.read_trades(), *reader.read_book_updates())
"""


def assert_same_trades(theirs, tape):
    for their_name, name in (SHARED_FIELDS | LEVEL_FIELDS | {"trade_id": "id"}).items():
        assert theirs[their_name].tolist() == tape.trades[name].tolist(), name


def assert_same_book(theirs, tape):
    """`theirs` has a row for each level, with its update's fields."""
    rows = tape.events[tape.events["kind"] != Kind.TRADE]
    update = np.cumsum(rows["more"] == 0) - (rows["more"] == 0)
    is_level = rows["kind"] == Kind.LEVEL
    for their_name, name in (SHARED_FIELDS | LEVEL_FIELDS | {"seq": "id"}).items():
        assert theirs[their_name].tolist() == rows[name][is_level].tolist(), name
    assert np.array_equal(np.diff(theirs["update_index"]) != 0, np.diff(update[is_level]) != 0)
    assert (theirs["event_type"] % 2 == 0).tolist() == np.isin(update, update[~is_level])[is_level].tolist()


def columns_of(path):
    """flox leaves ties in file order. A tape's order is time, then symbol id, then file order."""
    rows = pl.read_csv(path).cast(pl.Int64).sort("exchange_ts_ns", "symbol_id", maintain_order=True)
    return {column.name: column.to_numpy() for column in rows}


def frame(frame_type, payload):
    return struct.pack("<IIBBH", len(payload), zlib.crc32(payload), frame_type, 1, 0) + payload


def trade_frame(ts_ns, price):
    return frame(1, struct.pack("<qqqqQIBBH", ts_ns, ts_ns + 1, price, 5, 0, 1, 1, 0, 0))


def unclosed_segment(*frames):
    return struct.pack("<IH58x", 0x584F4C46, 1) + b"".join(frames)


@pytest.mark.parametrize("name", ["plain", "lz4", "multi_segment", "two_symbols_with_book"])
def test_tapes_that_flox_wrote_read_exactly(sample_data, name):
    folder = sample_data / "floxlog"
    tape = Tape.open(folder / name)
    assert_same_trades(columns_of(folder / f"{name}.trades.csv"), tape)
    assert_same_book(columns_of(folder / f"{name}.book.csv"), tape)


@pytest.mark.parametrize("compress", [False, True])
def test_flox_reads_what_we_write(tmp_path, monkeypatch, compress):
    if not find_spec("lrvx"):
        pytest.skip("install lrvx, which is in the bench extra")
    monkeypatch.setattr(writer, "_SEGMENT_BYTES", 100_000)
    events = synthesize(trades=12_000, seed=3, symbols=2, book=True).events.copy()
    events["recv_ts_ns"] += events["id"]
    tape = Tape.from_events(events)
    tape.save(tmp_path / "tape", compress=compress)
    assert len(list(tmp_path.glob("tape/*.floxlog"))) > 1

    subprocess.run([sys.executable, "-c", FLOX_READER, tmp_path / "tape", tmp_path / "read.npz"], check=True)
    trades, updates, levels = np.load(tmp_path / "read.npz").values()
    assert_same_trades(trades, tape)
    index = np.repeat(np.arange(len(updates)), updates["bid_count"] + updates["ask_count"])
    theirs = {name: updates[name][index] for name in updates.dtype.names}
    assert_same_book(theirs | {name: levels[name] for name in LEVEL_FIELDS} | {"update_index": index}, tape)


@pytest.mark.parametrize("compress", [False, True])
def test_a_tape_comes_back_whole(tmp_path, compress):
    events = synthesize(trades=3_000, seed=1, symbols=2, book=True).events
    marks = events[events["kind"] == Kind.TRADE][::100].copy()
    marks["kind"] = Kind.MARK
    symbols = [TapeSymbol(1, "Ünï/USDT", 0.5, 0.01), TapeSymbol(2, "ETHUSDT", 0.01, 0.001)]
    tape = Tape.from_events(np.concatenate([events, marks]), symbols, [(10**18, 2, -1e-4)], "aggregated")
    tape.save(tmp_path / "tape", compress=compress)
    back = Tape.open(tmp_path / "tape")
    assert np.array_equal(back.events, tape.events)
    assert list(back.symbols.values()) == symbols
    assert (back.funding.tolist(), back.prints, back.trade_count) == (
        [(10**18, 2, -1e-4)],
        "aggregated",
        3_000,
    )


def test_a_snapshot_deeper_than_a_frame_keeps_every_level(tmp_path):
    rows = np.zeros(70_001, EVENT)
    rows["kind"], rows["price"], rows["qty"], rows["more"] = Kind.LEVEL, np.arange(len(rows)), 1, 1
    rows["kind"][0], rows["more"][-1] = Kind.CLEAR, 0
    assert len(book_history(Tape.from_events(rows).save(tmp_path / "tape"))[-1][0]) == 70_000


def test_overlapping_and_unsorted_segments_merge_stably(tmp_path):
    write(tmp_path / "9.lrvx", unclosed_segment(trade_frame(5, 1), trade_frame(3, 2), trade_frame(5, 3)))
    write(tmp_path / "10.floxlog", unclosed_segment(trade_frame(4, 4), trade_frame(5, 5)))
    assert Tape.open(tmp_path).trades["price"].tolist() == [2, 4, 1, 3, 5]
    assert Tape.open(tmp_path / "10.floxlog").trades["price"].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("tail", "warning"),
    [(trade_frame(2, 8)[:-5], "torn tail from byte 124"), (frame(5, b"abc"), "skipped 1")],
)
def test_a_torn_tail_or_an_unknown_frame_is_read_past_with_a_warning(tmp_path, tail, warning):
    path = write(tmp_path / "1.floxlog", unclosed_segment(trade_frame(1, 7), tail))
    with pytest.warns(UserWarning, match=warning):
        assert Tape.open(path).trades["price"].tolist() == [7]


def test_a_newer_format_is_refused(tmp_path):
    synthesize(trades=10, seed=0).save(tmp_path / "tape")
    path = tmp_path / "tape/metadata.json"
    document = json.loads(path.read_text())
    document["custom"]["tapewise.format"] = "3"
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="upgrade"):
        Tape.open(tmp_path / "tape")


def test_saving_replaces_only_a_tape_and_only_when_asked(tmp_path):
    first, second = synthesize(trades=10, seed=0), synthesize(trades=20, seed=0)
    first.save(tmp_path / "tape")
    with pytest.raises(InputError, match="--overwrite"):
        second.save(tmp_path / "tape")
    assert len(second.save(tmp_path / "tape", overwrite=True).trades) == 20
    notes = write(tmp_path / "tape/notes.txt", "mine")
    for destination in (notes.parent, notes, notes / "below"):
        with pytest.raises(InputError):
            first.save(destination, overwrite=True)
    assert notes.read_text() == "mine"


def test_an_interrupted_save_leaves_the_old_tape_and_nothing_else(tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    synthesize(trades=10, seed=0).save(tmp_path / "tape")
    with pytest.raises(KeyboardInterrupt):
        synthesize(trades=20, seed=0).save(tmp_path / "tape", overwrite=True, progress=interrupt)
    assert [path.name for path in tmp_path.iterdir()] == ["tape"]
    assert len(Tape.open(tmp_path / "tape").trades) == 10
