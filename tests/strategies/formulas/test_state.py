"""What formulas remember: it can be saved at any event, and it does not wear with time."""

import math

import numpy as np
import pytest

import tapewise as tw
from tapewise.service.persistence.codec import pack, unpack
from tapewise.strategies.engine.calls import dispatch_all_to_trader, observe
from tapewise.strategies.formulas.memory import formula_memory, recall_formulas
from tapewise.strategies.formulas.sources import add_settlements, watch
from tapewise.strategies.settings import ObservationSettings, PolicySettings, SymbolSettings
from tapewise.venue.events import EVENT

from support.formulas import EVERY_KIND, market
from support.markets import SECOND, T0

TAPE = market(600)


def new_trader(features=EVERY_KIND):
    symbol = SymbolSettings(observation=ObservationSettings.checked(features=features))
    trader = PolicySettings.checked({1: symbol}).new_trader()
    if features is EVERY_KIND:
        watch(trader, [2])
        add_settlements(trader, TAPE.funding)
    return trader


def seen_after(trader, start, stop):
    dispatch_all_to_trader(trader, TAPE.events, start, stop)
    observe(trader, seen := np.empty(len(EVERY_KIND), np.float32))
    return seen.tolist()


def test_a_snapshot_and_restore_at_any_event_changes_nothing():
    cuts = np.sort(np.random.default_rng(0).choice(len(TAPE.events), 150, replace=False)).tolist()
    unbroken, restored = new_trader(), new_trader()
    for start, stop in zip([0, *cuts], [*cuts, len(TAPE.events)], strict=True):
        memory, restored = unpack(pack(formula_memory(restored))), new_trader()
        assert recall_formulas(restored, memory)
        ours, theirs = seen_after(restored, start, stop), seen_after(unbroken, start, stop)
        assert ours[:6] + ours[9:] == theirs[:6] + theirs[9:]  # the rest is the trader's own
    assert unbroken.markets[0].is_warm
    assert np.count_nonzero(theirs) >= 10


@pytest.mark.parametrize("other", ['2 * ema(mid, "9s")', '3 * ema(mid, "8s")', '3 * ema(bid, "9s")'])
def test_a_memory_of_other_formulas_is_passed_over(other):
    memory = formula_memory(new_trader({"x": '3 * ema(mid, "9s")'}))
    assert recall_formulas(new_trader({"renamed": '3*ema(mid, "9s")'}), memory)
    assert not recall_formulas(new_trader({"x": other}), memory)


def test_a_month_of_events_leaves_no_drift_in_a_rolling_sum():
    rng, count = np.random.default_rng(1), 2_600_000
    events = np.zeros(count, EVENT)
    events["ts_ns"], events["symbol_id"], events["price"] = T0 + np.arange(count) * SECOND, 1, 10**8
    events["qty"] = 10 ** rng.uniform(0, 17, count)  # a running total would lose the small among the large
    events["qty"][-60:] = rng.integers(1, 9, 60)
    sums = {"span": 'sum(qty, "1m")', "count": "sum(qty, 60)", "std": "std(qty, 60)"}
    last = tw.compute_features(tw.Tape.from_events(events), sums, decide_every=count - 1).row(-1)
    tail = events["qty"][-60:] / 1e8
    assert last[1:] == (np.float32(math.fsum(tail)),) * 2 + (np.float32(tail.std()),)
