"""Slots, the planner, and faults that other envs are known to have."""

import numpy as np
import pytest

from support.markets import (
    BUYER,
    GTC,
    HOLD,
    IOC,
    POST_ONLY,
    SECOND,
    SELLER,
    T0,
    fills_of,
    play,
    stack,
    trades,
    venue_env,
)

QUIET = trades([100] * 50)


def slots(observation):
    return observation[10:].reshape(-1, 4)


def working(env):
    venue = env.venue_stack._simulator.venue
    return [
        (o.order_id, o.side * o.leaves / 1e8) for o in (venue.orders[i] for i in range(venue.order_count))
    ]


def test_a_slot_shows_size_age_distance_and_queue():
    env = venue_env(QUIET, max_position=4)
    observations = play(env, [[0.5, -10, GTC]] * 2)[0]
    assert slots(observations[1])[0] == pytest.approx([0.5, 1 / 8, -0.2, 1])
    assert slots(observations[2])[0] == pytest.approx([0.5, 2 / 8, -0.2, 1])
    assert not slots(observations[2])[1:].any()


def test_the_queue_estimate_falls_as_our_price_trades():
    tape = [(T0, 100, 10, BUYER)] + [(T0 + i * SECOND, 99.99, 0.1, SELLER) for i in range(1, 4)]
    ahead = [slots(o)[0, 3] for o in play(venue_env(tape), [[1, -1, GTC]] * 3)[0][1:]]
    assert 1 > ahead[0] > ahead[1] > ahead[2] > 0


def test_a_larger_target_adds_an_order_and_a_smaller_one_cancels_the_newest():
    env = venue_env(QUIET, max_position=100)
    play(env, [[0.02, -5, GTC], [0.05, -5, GTC], [0.09, -5, GTC]])
    assert working(env) == [(1, 2), (2, 3), (3, 4)]
    observation = env.step([0.04, -5, GTC])[0]
    assert working(env) == [(1, 2), (4, 2)]
    assert slots(observation)[:, 0] == pytest.approx([0.02, 0, 0, 0.02])  # slots 1 and 2 were not yet free
    assert slots(env.step([0.05, -5, GTC])[0])[:, 0] == pytest.approx([0.02, 0.01, 0, 0.02])


@pytest.mark.parametrize("changed", [[0.5, -6, GTC], [0.5, -5, POST_ONLY], [-0.5, -5, GTC]])
def test_another_offset_tif_or_side_replaces_the_order(changed):
    env = venue_env(QUIET)
    play(env, [[0.5, -5, GTC], changed])
    assert working(env) == [(2, changed[0])]


def test_reaching_the_target_cancels_what_is_left():
    env = venue_env(QUIET)
    play(env, [[1, -5, GTC], [0, -5, GTC]])
    assert working(env) == []


def test_an_order_being_cancelled_still_takes_up_room():
    env = venue_env(QUIET)
    play(env, [[0.75, -5, GTC], [1, -6, GTC]])
    assert working(env) == [(2, 0.25)]
    env.step([1, -6, GTC])
    assert working(env) == [(2, 0.25), (3, 0.75)]


@pytest.mark.parametrize(("n_open_slots", "allowed"), [(1, 1), (2, 2), (0, 4)])
def test_with_no_slot_an_order_waits(n_open_slots, allowed):
    env = venue_env(QUIET, n_open_slots=n_open_slots)
    observations = play(env, [[step / 10, -5, GTC] for step in range(1, 9)])[0]
    assert len(working(env)) == allowed
    assert observations[-1].shape == (10 + 4 * n_open_slots,)


def test_a_refused_cancel_is_sent_again():
    env = venue_env(QUIET, stack(outages=[(T0 + SECOND, T0 + 2 * SECOND)]))
    infos = play(env, [[1, -5, GTC], [0, 0, GTC], [0, 0, GTC]])[2]
    assert [(info["open_orders"], info["rejected"]) for info in infos] == [(1, False), (1, False), (0, False)]


def test_a_difference_below_the_minimum_holds_unless_it_closes():
    env = venue_env(trades([100, 100, 100, 20, 20]), lot_size=0.1, min_notional=50)
    infos = play(env, [[0.4, 0, 0], [0.64, 0, 0], [0.3, 0, 0], [0, 0, 0]])[2]
    assert [(info["position"], info["rejected"]) for info in infos] == [
        (0, False),
        (0.6, False),
        (0.6, False),
        (0, False),
    ]


def test_observations_wait_for_reports_while_info_tells_the_truth():
    observations, _, infos = play(venue_env(QUIET, stack(report_latency_ms=1500)), [[1, 0, 0]] * 4)
    assert [info["position"] for info in infos] == [1, 1, 1, 1]
    assert [observation[8] for observation in observations[1:]] == [0, 0, 1, 1]


def test_the_rate_limiter_refills():
    env = venue_env(trades([100] * 2001, gap=SECOND // 100), stack(1e6))
    infos = play(env, [[np.sin(step), 0, 0] for step in range(1, 2001)])[2]
    assert len(fills_of(env)) == 2 * 300
    assert {info["reject_reason"] for info in infos} == {None, "rate_limit"}


def test_funding_is_charged():
    tape = [*trades([100, 100]), (T0 + 24 * 3600 * SECOND, 100, 1, BUYER)]
    assert play(venue_env(tape, qty=10), [[1, 0, 0], HOLD])[1][1] == pytest.approx(-3 * 1000 * 0.0001)


def test_forty_equal_limit_actions_give_one_position():
    env = venue_env(trades([100] * 41 + [90] * 3))
    infos = play(env, [[1, -5, GTC]] * 43)[2]
    assert infos[-1]["position"] == 1
    assert [(fill["order_id"], fill["price"], fill["is_maker"]) for fill in fills_of(env)] == [
        (1, 99.95, True)
    ]


@pytest.mark.parametrize(
    ("action", "qty", "reason"),
    [
        ([1, 5, POST_ONLY], 1, "post_only_would_cross"),
        ([1, -5, IOC], 1, "no_liquidity"),
        ([1, 0, 0], 1e6, "insufficient_margin"),
    ],
)
def test_rejected_is_true_and_costs_the_penalty(action, qty, reason):
    _, rewards, infos = play(venue_env(QUIET, qty=qty, reject_penalty=0.25), [action, HOLD])
    assert [(info["rejected"], info["reject_reason"]) for info in infos] == [(True, reason), (False, None)]
    assert rewards == [-0.25, 0]


def test_market_orders_pay_the_spread():
    bounce = [(T0 + i * SECOND, 100.05 if i % 2 else 100, 100, BUYER if i % 2 else SELLER) for i in range(40)]
    env = venue_env(bounce, stack(taker_fee_bps=0))
    play(env, [HOLD] * 5 + [[1, 0, 0], [-1, 0, 0]] * 15)  # buys meet the low prints, and sells the high ones
    assert {(fill["side"], fill["price"]) for fill in fills_of(env)} == {("buy", 100.05), ("sell", 100)}


@pytest.mark.parametrize(
    "action", [[np.nan, 0, 0], [1, np.nan, 0], [1, 0, np.nan], [np.inf, 0, 0], [1, -np.inf, 0]]
)
def test_an_action_that_is_not_finite_sends_nothing(action):
    env = venue_env(QUIET)
    play(env, [[0.5, -5, GTC], action, action])
    assert (working(env), fills_of(env)) == ([(1, 0.5)], [])
