import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapewise.replay.arrays import check_events, join
from tapewise.replay.floxlog import frames
from tapewise.replay.lookup import find_symbol, find_time
from tapewise.replay.spool import Spool
from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT

from support.tapes import PLAIN_CSV, T0_NS, TRADES, books, trades_of, write

TAPE = synthesize(trades=12_000, seed=7, symbols=2, book=True)


def test_rows_keep_every_nanosecond():
    tape = Tape.open([(T0_NS + 1, 0.1, 0.3, 0), (T0_NS + 3, 2, 4, 1)])
    rows = tape.trades[["ts_ns", "price", "qty", "side"]].tolist()
    assert rows == [(T0_NS + 1, 10**7, 3 * 10**7, 0), (T0_NS + 3, 2 * 10**8, 4 * 10**8, 1)]
    assert not tape.events.flags.writeable


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "empty"),
        ([(1, 2, 3)], "four numbers"),
        ([(1, 2, 3, 0), (2, np.nan, 3, 0)], "trade 1 .* price"),
        ([(1, 2, -3, 0)], "quantity"),
        ([(1, 2, 3, -1)], "side"),
        (None, "a tape is a path"),
        ("", "empty"),
    ],
)
def test_bad_rows_are_named(rows, message):
    with pytest.raises(InputError, match=message):
        Tape.open(rows)


def test_the_constructor_points_to_open():
    with pytest.raises(InputError, match=r"Tape\.open"):
        Tape("tapes/btc")


def test_batches_never_split_a_book_update():
    for tape in (synthesize(trades=12_000, seed=7, symbols=2, book=True), Tape.from_events(TAPE.events)):
        batches = list(tape.batches())
        assert len(batches) > 1
        assert not any(batch["more"][-1] for batch in batches)
        assert np.array_equal(join(batches), TAPE.events)


def test_a_slice_opens_with_the_book_that_stood():
    start, end = TAPE.trades["ts_ns"][[9_000, 9_500]].tolist()
    part = TAPE.slice(start, end)
    check_events(part.events)
    times = TAPE.trades["ts_ns"]
    assert np.array_equal(part.trades, TAPE.trades[(times >= start) & (times < end)])

    def final_books(events):
        return {row["symbol_id"]: book for row, book in books(events)}

    for until in (start + 1, end):
        assert final_books(part.events[part.events["ts_ns"] < until]) == final_books(
            TAPE.events[TAPE.events["ts_ns"] < until]
        )


def test_one_symbol_keeps_its_id_and_its_funding():
    tape = Tape.from_events(TAPE.events, TAPE.symbols, [(5, 1, 0.1), (5, 2, 0.2)])
    eth = tape.select(find_symbol(tape, "eth/usdt"))
    assert np.array_equal(eth.events, TAPE.events[TAPE.events["symbol_id"] == 2])
    assert (list(eth.symbols), eth.funding.tolist()) == ([2], [(5, 2, 0.2)])
    with pytest.raises(InputError, match="it has BTCUSDT, ETHUSDT"):
        find_symbol(tape, "SOL")


@pytest.mark.parametrize("text", ["+40s", "2024-06-20T16:14", "2024-06-20 18:14:00+02:00", "1718900040"])
def test_a_typed_time_is_found(text):
    assert find_time(Tape.open([(T0_NS, 1, 1, 0)]), text, "--start") == T0_NS + 40 * 10**9


def test_an_imported_tape_can_be_sent_to_a_worker(tmp_path):
    tape = Tape.open(write(tmp_path / "a.csv", PLAIN_CSV))
    assert trades_of(pickle.loads(pickle.dumps(tape))) == TRADES


def test_reading_a_saved_tape_imports_no_heavy_library(tmp_path):
    TAPE.save(tmp_path / "tape")
    code = "import sys, tapewise; tapewise.Tape.open('tape').info(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert {"polars", "aiohttp", "ccxt", "pydantic"} & set(modules) == set()


def test_the_writer_is_compiled_once_for_streamed_and_for_held_events(tmp_path):
    streamed = synthesize(trades=10, seed=0)
    streamed.save(tmp_path / "streamed")
    Tape.from_events(streamed.events).save(tmp_path / "held")
    assert len(frames._encode.signatures) == 1


def test_ticks_and_lots_are_inferred_despite_a_stray_print():
    rows = [(i, 100 + 0.5 * (i % 40), 0.01 * (1 + i % 50), 0) for i in range(500)]
    symbol = Tape.open([*rows, (500, 100.123, 1, 0)]).symbols[1]
    assert (symbol.tick_size, symbol.lot_size) == (0.5, 0.01)


def test_reversed_sides_are_pointed_out():
    events = TAPE.trades.copy()
    assert not Tape.from_events(events).info()["notes"]
    events["side"] ^= 1
    assert "--flip-sides" in Tape.from_events(events).info()["notes"][0]


@given(st.lists(st.lists(st.integers(0, 9), max_size=12), max_size=5), st.booleans())
def test_a_spool_sorts_stably(parts, ends_parts):
    spool, added = Spool(run_rows=4), []
    for times in parts:
        rows = np.zeros(len(times), EVENT)
        rows["ts_ns"], rows["id"] = times, len(added) + np.arange(len(times))
        added += rows[["ts_ns", "id"]].tolist()
        spool.add(rows)
        if ends_parts:
            spool.end_part()
    assert join(list(spool.sorted()))[["ts_ns", "id"]].tolist() == sorted(added)
