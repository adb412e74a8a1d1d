"""The trades-only defaults, held to a recorded book by benchmarks/realism.py."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from tapewise.replay.tape import Tape, TapeSymbol
from tapewise.venue.events import EVENT, Kind
from tapewise.venue.profile import load_profile

from support.venue import SECOND


@pytest.fixture
def realism(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("realism")


@pytest.mark.parametrize("coin", ["BTC", "ETH"])
def test_the_defaults_are_not_optimistic_and_not_far_off(realism, sample_data, coin):
    recording = realism.open_recording(sample_data, coin)
    takers, makers = realism.taker_rows(recording, 500), realism.maker_rows(recording, 100)
    # On BTC, where the defaults were fitted, every size must hold by itself.
    for row in takers if coin == "BTC" else takers[-1:]:
        assert 0 <= row.trades_bps - row.book_bps <= 0.5, row
    assert makers[-1].book_fills / 2 <= makers[-1].trades_fills <= makers[-1].book_fills


def test_each_trial_meets_an_untouched_market(realism):
    """The book is 4 at 99 and 2 at 101, then 103. Each second, a seller takes 1 at 99."""
    levels = [(0, Kind.LEVEL, 0, 99, 4), (0, Kind.LEVEL, 1, 101, 2), (0, Kind.LEVEL, 1, 103, 50)]
    rows = levels + [(second * SECOND, Kind.TRADE, 1, 99, 1) for second in range(1, 60)]
    events = np.zeros(len(rows), EVENT)
    for name, column in zip(("ts_ns", "kind", "side", "price", "qty"), np.array(rows).T, strict=True):
        events[name] = column * (10**8 if name in ("price", "qty") else 1)
    events["symbol_id"] = 1
    tape = Tape.from_events(events, [TapeSymbol(1, "TEST", tick_size=1.0, lot_size=1.0)])
    recording = realism.Recording(tape, load_profile("binance_um_futures", max_working_orders=1))
    moments = recording.moments("prints", 3)

    takers = recording.run(recording.market_orders(moments, 400), with_book=True)
    assert [outcome.cost_bps() for outcome in takers] == pytest.approx([200, 100] * 3)
    makers = recording.run(recording.resting_orders(moments, [1_000], 0), with_book=True)
    filled = [[outcome.filled_within(seconds) / 1e8 for seconds in (5, 8, 30)] for outcome in makers]
    assert filled == [[0, 3, 10], [0, 0, 0]] * 3
