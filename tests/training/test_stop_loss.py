"""`stop_loss_pct` in the env, on paper and live."""

import numpy as np
import pytest

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv

from support.markets import stack, trades
from support.ohlcv import coin, frame_of, tape_of
from support.tasks import erratic, free_venue

LONG, HOLD = [1, 0, 0], [np.nan, 0, 0]
RULES = {"tick_size": 0.01, "lot_size": 0.001, "max_position": 2, "max_price_offset_ticks": 500}


def played(tape, actions, venue=None, **options):
    """The fills, and the venue's stops after each step."""
    venue = venue or free_venue(impact_bps=0)
    env, stops = FloxTradingEnv.from_venue_stack(venue, tape=tape, **RULES | options), []
    env.reset()
    for action in actions:
        env.step(action)
        own = venue._simulator.venue
        orders = [own.orders[place] for place in range(own.order_count)]
        stops.append([(o.side * o.leaves / 1e8, o.price / 1e8) for o in orders if o.type == 3])
    return [(f["side"], f["quantity"], round(f["price"], 1)) for f in venue.executor().fills_list()], stops


def test_the_stop_follows_the_position_and_the_old_one_stands_until_the_new_one_does():
    actions = [[0.5, 0, 0], HOLD, LONG, HOLD, HOLD, HOLD, HOLD]
    fills, stops = played(trades([100, 100, 100, 110, 110, 110, 99.8, 99.7]), actions, stop_loss_pct=5)
    first, second = (-1, 95), (-2, 99.75)
    assert stops == [[], [first], [first], [first, second], [second], [second], []]
    assert fills[-1] == ("sell", 2, 99.7)


def test_a_stop_that_comes_too_late_closes_at_the_market():
    fills, _ = played(
        trades([100, 100, 90, 91, 92, 93], gap=10**9),
        [LONG, *[HOLD] * 4],
        free_venue(latency_ms=1e3, impact_bps=0),
        stop_loss_pct=5,
    )
    assert fills == [("buy", 2, 100), ("sell", 2, 90)]
    fills, _ = played(
        trades([100] * 3 + [90, 91, 92, 93, 94, 95], gap=10**9),
        [LONG, *[HOLD] * 7],
        free_venue(latency_ms=1.5e3, impact_bps=0),
        stop_loss_pct=5,
    )
    assert fills == [("buy", 2, 100), ("sell", 2, 93)]


@pytest.mark.parametrize("close", [99, 101])
def test_in_a_candle_a_stop_or_a_liquidation_comes_before_the_take_profit(close):
    tape, take_profit = tape_of(frame_of([100, 100, (100, 104, 90, close), 100])), [0, -300, 0]
    fills, _ = played(tape, [LONG, take_profit], stop_loss_pct=5)
    assert fills[:2] == [("buy", 2, 100), ("sell", 2, 90)]
    fills, _ = played(tape, [LONG, take_profit], stack(15.0))
    assert fills == [("buy", 2, 100), ("sell", 2, 90)]
    assert played(tape, [LONG, take_profit])[0] == [("buy", 2, 100), ("sell", 2, 103)]


def test_a_take_profit_that_the_open_has_passed_goes_first():
    tape = tape_of(frame_of([100, 100, (104, 104, 90, 95), 100]))
    assert played(tape, [LONG, [0, -300, 0]], stack(15.0))[0][1:] == [("sell", 2, 103)]


def test_an_entry_at_the_low_of_a_candle_is_stopped_there_and_not_at_its_high():
    tape = tape_of(frame_of([100, (100, 110, 90, 105), 100]))
    assert played(tape, [[1, -100, 0]], stop_loss_pct=5)[0] == [("buy", 2, 99), ("sell", 2, 90)]


@pytest.mark.parametrize("venue", ["binance_um_futures", "binance_spot"])
@pytest.mark.parametrize("book", [False, True])
@pytest.mark.parametrize("task", ["position", "quote"])
def test_paper_and_live_give_the_envs_fills(venue, book, task):
    tape = tw.synthesize(trades=500, seed=3, book=book)
    options = {"tape": tape, "task": task, "max_position": 0.05, "tick_size": 0.1, "lot_size": 0.001}
    options |= {"features": "stationary", "decide_every": 12, "max_price_offset_ticks": 1}
    with_stop, without = (
        tw.gate(erratic(tw.VenueStack.from_venue(venue), stop_loss_pct=pct, **options), tape, live=bool(pct))
        for pct in (0.002, None)
    )
    assert [run["faults"] for run in with_stop.runs + with_stop.live_runs] == [[]] * (
        1 + len(with_stop.live_runs)
    )
    assert with_stop.runs[0]["env"]["fills_digest"] != without.runs[0]["env"]["fills_digest"]


def test_train_keeps_it_in_the_bundle_and_refuses_it_where_it_cannot_work():
    tape = tape_of(coin(1, 1_000, 0, signal=0.6), coin(2, 1_000, 0))
    bundle = tw.train(tape, steps=5_000, task="portfolio", stop_loss_pct=0.4)
    assert bundle.info()["settings"]["stop_loss_pct"] == 0.4
    assert tw.gate(bundle, tape).passed
    ticks = tw.synthesize(trades=2_000, seed=1)
    for flags, cause in (
        ({"tape": tape, "from_bundle": bundle, "stop_loss_pct": 1}, "cannot change"),
        (
            {"tape": ticks, "task": "execute", "quantity": 0.01, "within": "5s", "stop_loss_pct": 1},
            "parent order",
        ),
        ({"tape": ticks, "stop_loss_pct": 100}, "less than 100"),
        ({"bars": frame_of([1] * 99), "stop_loss_pct": 1}, "does not go with"),
    ):
        with pytest.raises(tw.InputError, match=cause):
            tw.train(**flags)
