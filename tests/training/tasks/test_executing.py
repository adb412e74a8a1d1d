import warnings

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv, ObservationBuilder

from support.markets import SECOND, T0, fills_of, paper, stack, venue_env
from support.parity import generate
from support.tasks import BUY, SELL, booked, erratic, working

RULES = {"task": "execute", "tick_size": 1, "lot_size": 1, "decision_interval": "1s", "decide_on": "any"}
STILL = (99, 101, (BUY, 101, 1))
NOTHING, TWAP, ALL_AT_THE_TOUCH = [-1, 0], [0, 1], [1, 0]


def executing(steps, venue=None, **options):
    """The tape leaves no room for a later start. The order arrives at 0.5 s."""
    return venue_env(booked(steps), venue or stack(1e6), **RULES | {"quantity": 8, "side": "buy"} | options)


def finish(env, action):
    rewards, terminated = [], False
    while not terminated:
        _, reward, terminated, truncated, _ = env.step(action)
        rewards.append(reward)
        assert terminated or not truncated
    return rewards


def test_an_even_pace_by_market_order_pays_the_half_spread_and_the_takers_fee():
    env = executing([STILL] * 13, within="10s")
    rewards = finish(env, TWAP)
    assert [fill["quantity"] for fill in fills_of(env)] == [1, 1, 1, 1, 1, 1, 1, 1]
    assert -sum(rewards) == pytest.approx(env.progress()["shortfall_bps"]) == pytest.approx(100 + 5 * 1.01)


def test_a_sale_that_rests_earns_the_half_spread_and_pays_the_makers_fee():
    env = executing([STILL, *[(99, 101, (BUY, 102, 1))] * 12], within="10s", side="sell")
    assert -sum(finish(env, ALL_AT_THE_TOUCH)) == pytest.approx(-100 + 2 * 1.01)
    assert (env.progress()["maker_share"], env.progress()["average_price"]) == (1, 101)


def test_waiting_costs_what_the_price_runs_away_and_the_rest_crosses_by_the_deadline():
    for action in (NOTHING, [np.nan, np.nan], ALL_AT_THE_TOUCH):
        env = executing([STILL, *[(109, 111, (BUY, 111, 1))] * 12], within="10s")
        assert -sum(finish(env, action)) == pytest.approx(1_100 + 5 * 1.11)
        [fill] = fills_of(env)
        assert T0 + 8.5 * SECOND < fill["timestamp_ns"] <= T0 + 10.5 * SECOND


@pytest.mark.parametrize(("urgency", "price"), [(-1, 85), (-0.5, 90), (0, 95), (0.25, 99), (0.5, 104)])
def test_urgency_runs_from_far_behind_the_touch_to_a_tick_short_of_crossing(urgency, price):
    env = executing([(95, 105, (BUY, 105, 1))] * 13, within="10s", max_price_offset_ticks=10)
    env.step([1, urgency])
    assert working(env) == [(1, 1, price, 8)]


def test_it_sees_what_is_left_of_both_and_formulas_can_too():
    features = {"late": "remaining - time_left", "signed": "order_side * price"}
    env = executing([STILL] * 13, within="10s", side="sell", features=features)
    for _ in range(3):
        observation = env.step(TWAP)[0]
    assert observation.tolist() == pytest.approx([5 / 8 - 0.75, -101, 5 / 8, 0.75, 5 / 8 - 0.75, -1, 0])


def test_a_builders_features_are_followed_by_the_orders():
    class Own(ObservationBuilder):
        def build(self):
            return np.array([7.0])

    env = executing([STILL] * 13, within="10s", observation_builder=Own())
    assert env.reset()[0].tolist() == [7, 1, 1, 0, 1, 0]


def test_a_sale_looks_like_a_purchase_in_a_market_turned_upside_down():
    rising = [(999 + i, 1_001 + i, (BUY, 1_001 + i, 1)) for i in range(13)]
    falling = [(999 - i, 1_001 - i, (SELL, 999 - i, 1)) for i in range(13)]
    seen = []
    for steps, side in ((rising, "buy"), (falling, "sell")):
        env = executing(steps, within="10s", side=side, features="stationary")
        seen.append([env.step(action)[0] for action in (TWAP, TWAP, [0, -0.1], [0, -0.1])][-1])
    assert seen[0][-2] == -seen[1][-2]
    np.testing.assert_allclose(np.delete(seen[0], -2), np.delete(seen[1], -2), atol=0.03)


def test_episodes_draw_either_side_a_size_in_the_range_and_a_start_that_leaves_time():
    tape = tw.synthesize(trades=3_000, seed=0)
    options = {"tick_size": 0.1, "lot_size": 0.001, "quantity": (0.01, 0.08), "within": "2m"}
    env, done = FloxVectorEnv(stack(), 200, tape=tape, task="execute", seed=0, **options), []
    while len(done) < 400:
        _, _, terminated, truncated, info = env.step(np.tile(TWAP, (200, 1)))
        assert not (truncated & ~terminated).any()
        done += info["final_info"]["position"][terminated].tolist() if terminated.any() else []
    assert 0.4 < np.mean(np.array(done) > 0) < 0.6
    assert 0.01 <= np.abs(done).min() < 0.012 < 0.07 < np.abs(done).max() <= 0.08


@pytest.mark.parametrize("seed", range(60))
def test_it_never_overfills_and_ends_complete_whatever_is_in_flight(seed):
    case = generate(seed, liquidates=False)
    options = case.options | {"max_position": None, "tape": case.tape.select(1), "seed": seed}
    env = FloxTradingEnv.from_venue_stack(
        case.stack(), task="execute", quantity=(1, 6), within="8s", **options
    )
    completed = 0
    for _ in range(8):
        env.reset()
        reward, terminated, truncated = 0, False, False
        while not (terminated or truncated):
            _, gain, terminated, truncated, info = env.step(env.action_space.sample() * [1, 0.7])
            reward += gain
            assert abs(info["position"]) <= env.progress()["quantity"] + 1e-9
        order = env.progress()
        assert {fill["side"] for fill in fills_of(env)} <= {order["side"]}
        if order["remaining"] == 0:
            completed += 1
            assert (-reward, info["open_orders"]) == (pytest.approx(order["shortfall_bps"]), 0)
    assert completed >= 4


def test_a_resting_order_that_fills_in_part_leaves_enough_to_send():
    steps = [STILL, *[(99, 101, (SELL, 99, 17))] * 2, *[STILL] * 10]
    env = executing(steps, within="10s", min_notional=250)
    finish(env, ALL_AT_THE_TOUCH)
    assert [(fill["quantity"], fill["is_maker"]) for fill in fills_of(env)] == [(5, True), (3, False)]


def test_gymnasium_accepts_the_env():
    options = {"task": "execute", "quantity": 0.01, "within": "30s", "tick_size": 0.1}
    env = FloxTradingEnv.from_venue_stack(stack(), tape=tw.synthesize(trades=1_000, seed=0), **options)
    with warnings.catch_warnings(action="ignore"):
        check_env(env, skip_render_check=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"within": "1m"}, "deadline lies past the tape's end"),
        ({"min_notional": 5_000}, "the venue's smallest order"),
        ({"quantity": 8.5}, "no whole number of lots"),
        ({"quantity": 10**6}, "can hold"),
        ({"quantity": (8, 2)}, "start with the smaller"),
        ({"quantity": 0}, "quantity"),
        ({"within": None}, "needs the parent order's quantity, and within"),
        ({"side": "long"}, "side must be"),
        ({"venue": tw.VenueStack.spot(1, 1e6)}, "can go short"),
    ],
)
def test_an_impossible_order_is_refused_by_name(options, cause):
    with pytest.raises(tw.InputError, match=cause):
        executing([STILL] * 13, **{"within": "10s"} | options)


def test_a_policy_works_the_order_that_it_is_given_and_none_without():
    tape = booked([STILL] * 30)
    bundle = erratic(stack(1e6), tape=tape, **RULES, quantity=8, within="10s")
    with pytest.raises(tw.InputError, match="tapewise execute"):
        bundle.policy()
    policy = bundle.policy(order=tw.ParentOrder(side="sell", quantity=5, within="20s"))
    runner, broker = paper(policy, stack(1e6), tick_size=1, lot_size=1)
    runner.replay(tape)
    assert sum(fill["quantity"] for fill in broker.fills_list()) == policy.progress()["filled"] == 5
    assert policy.progress()["within_seconds"] == 20


def test_drift_cancels_between_the_buy_and_the_sale_of_a_window():
    """The mid climbs 10 bp a second, which costs a buyer 300 bp. The spread is 2 bp."""
    tape = booked([(99_990 + 100 * i, 100_010 + 100 * i, (BUY, 100_010 + 100 * i, 50)) for i in range(300)])
    order = {"quantity": 8, "within": "30s", "tick_size": 10}
    result = tw.evaluate(erratic(stack(1e9), tape=tape, **RULES | order), tape)
    assert result.baselines["twap"]["shortfall_bps"] == pytest.approx(1 + 5, abs=0.2)
    assert result.baselines["twap"]["pace"][4] == pytest.approx(0.5, abs=0.13)
    assert result.parent_orders > 100
    for own in result.baselines.values():
        assert own["saving_bps"] == pytest.approx(own["shortfall_bps"] - result.shortfall_bps)
        assert own["saving_interval_bps"][0] <= own["saving_bps"] <= own["saving_interval_bps"][1]


def test_the_verdict_is_against_the_best_baseline():
    """Takers hit both sides of a still book. Resting is best, so beating TWAP is no edge."""
    tape = booked([(9_999, 10_001, (BUY, 10_001, 30), (SELL, 9_999, 30))] * 1_500)
    past, later = tape.slice(None, T0 + 300 * SECOND), tape.slice(T0 + 301 * SECOND)
    result = tw.evaluate(tw.train(past, task="execute", quantity=10, within="20s", steps=4_096), later)
    assert (result.best_baseline, result.baselines["passive_twap"]["maker_share"]) == ("passive_twap", 1)
    assert result.baselines["twap"]["saving_interval_bps"][0] > 2
    assert result.verdict != "edge"
    assert result.evidence["return_pct"] == pytest.approx(
        result.baselines["passive_twap"]["saving_bps"] / 100
    )


def test_a_signal_is_an_edge_over_every_baseline():
    past, later = (tw.synthesize(trades=40_000, seed=seed, signal=1.0) for seed in (1, 2))
    bundle = tw.train(past, task="execute", quantity=0.05, within="1m", steps=400_000)
    assert tw.evaluate(bundle, later).verdict == "edge"
    assert tw.evaluate(bundle, past).verdict == "no evidence"
    with pytest.warns(RuntimeWarning, match="trained on quantities from 0.012 to 0.1, and not on 3"):
        large = tw.evaluate(bundle, later, quantity=3, within="30s")
    assert (large.quantity, large.within_seconds) == (3, 30)
    assert any("A real market would move away from it" in warning for warning in large.warnings)


@pytest.mark.parametrize(
    ("file", "quantity", "within"),
    [
        ("generic/BTCUSDT.trades.csv.gz", 0.1, "1m"),
        ("bybit/BTCUSD2019-10-01.csv.gz", 0.5, "5m"),
        ("tardis/binance-futures_trades_2020-02-22_BTCUSDT.csv", 0.5, "1m"),
    ],
)
def test_on_the_unseen_part_of_a_real_tape_it_saves_a_basis_point(file, quantity, within, sample_data):
    tape = tw.Tape.open(sample_data / "market/trades" / file)
    first_ns, last_ns = tape.trades["ts_ns"][[0, -1]].tolist()
    cut_ns = first_ns + (last_ns - first_ns) * 6 // 10
    bundle = tw.train(tape.slice(None, cut_ns), task="execute", quantity=quantity, within=within)
    assert tw.evaluate(bundle, tape.slice(cut_ns)).baselines["twap"]["saving_bps"] > 1
