import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, policy_from_env

from support.markets import HOLD, SECOND, T0, Script, fills_of, play, stack, trades, venue_env


def test_ideal_fills_close_and_reopen_at_the_consumed_trade():
    env = FloxTradingEnv(trades=trades([100, 101, 103, 102, 106]), qty=2, window_size=3)
    observations, rewards, infos = play(env, [1, 0, 2, 0])
    assert rewards == [0, 4, -2, -8]
    assert infos[-1] == {
        "ts_ns": T0 + 4 * SECOND,
        "price": 106,
        "position": -2,
        "realized_pnl": 2,
        "unrealized_pnl": -8,
        "step": 4,
    }
    assert observations[0].tolist() == [1, 1, 1, 0, 0]
    assert observations[2] == pytest.approx([1, 1.01, 1.03, 2, 4])
    assert observations[2].dtype == np.float32
    assert env.action_space == gymnasium.spaces.Discrete(3)
    assert (env.qty, env.trades) == (2, trades([100, 101, 103, 102, 106]))


def test_n_trades_give_one_step_fewer_and_the_last_is_truncated():
    env = FloxTradingEnv(trades([100] * 4))
    assert [env.step(0)[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]
    with pytest.raises(ResetNeeded, match="episode has ended"):
        env.step(0)


def test_a_market_order_meets_the_next_trade_and_pays_the_taker_fee():
    env = venue_env(trades([100, 102, 105]), qty=2)
    observation, reward, _, _, info = env.step([1, 0, 0])
    assert reward == pytest.approx(-0.102)
    assert (info["position"], info["open_orders"], info["rejected"]) == (2, 0, False)
    assert fills_of(env) == [
        {
            "order_id": 1,
            "symbol": 1,
            "side": "buy",
            "price": 102,
            "quantity": 2,
            "fee": 0.102,
            "is_maker": False,
            "timestamp_ns": T0 + SECOND,
        }
    ]
    observation, reward, _, _, info = env.step([1, 0, 0])
    assert reward == pytest.approx(6)
    assert observation[8:10].tolist() == [2, 6]
    assert (info["equity"], info["equity_at_mark"]) == pytest.approx((9999.898, 10005.898))


def test_is_maker_charges_the_maker_rate():
    env = venue_env(trades([100, 100]), is_maker=True)
    assert env.step([1, 0, 0])[1] == pytest.approx(-0.02)


def test_discrete_mode_takes_qty_by_market_order():
    env = venue_env(trades([100] * 5), action_mode="discrete", qty=2, max_position=7)
    assert [env.step(action)[4]["position"] for action in (1, np.int64(0), np.array([2]), np.array(2))] == [
        2,
        2,
        -2,
        -2,
    ]
    assert [fill["quantity"] for fill in fills_of(env)] == [2, 4]


def test_the_first_liquidation_terminates():
    env = venue_env(trades([100, 100, 95, 95]), stack(100.0), qty=19)
    assert env.step([1, 0, 0])[2] is False
    _, _, terminated, _, info = env.step(HOLD)
    assert terminated is True
    assert (info["liquidation_outcome"]["liquidations_count"], info["position"], info["equity"]) == (1, 0, 0)


def test_a_value_out_of_range_is_clipped_with_a_warning():
    env = venue_env(trades([100] * 3))
    with pytest.warns(RuntimeWarning, match="clipped"):
        info = env.step([5, 0, 0])[4]
    assert (info["action_clipped"], info["position"]) == (True, 1)
    assert env.step([1, 0, 0])[4]["action_clipped"] is False


@pytest.mark.parametrize("action", [1, [1, 0], np.zeros((1, 3)), np.zeros(4), "buy", None, {"1": [1, 0, 0]}])
def test_a_wrong_action_is_named_and_costs_no_step(action):
    env = venue_env(trades([100] * 3))
    with pytest.raises(ValueError, match=r"shape \(3,\)|made of numbers"):
        env.step(action)
    assert env.step(HOLD)[4]["step"] == 1


@pytest.mark.parametrize("action", [3, -1, 0.5, [1, 0, 0]])
def test_a_wrong_discrete_action_is_named(action):
    with pytest.raises(ValueError, match="discrete action"):
        FloxTradingEnv(trades([100] * 3)).step(action)


def test_reward_fn_gets_the_info_and_the_default_reward():
    calls = []

    def doubled(env, ctx):
        calls.append((env._last_total_pnl, ctx["default_reward"], ctx["unrealized_pnl"], ctx["step"]))
        return 2 * ctx["default_reward"]

    rewards = play(FloxTradingEnv(trades([100, 100, 101, 104]), reward_fn=doubled), [1, 0, 0])[1]
    assert rewards == [0, 2, 6]
    assert calls == [(0, 0, 0, 1), (0, 1, 1, 2), (1, 3, 4, 3)]


def test_a_subclass_may_override_the_observation():
    class Scaled(FloxTradingEnv):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.scale = 10

        def _observation(self):
            return super()._observation()[:2] * self.scale

    env = Scaled.from_venue_stack(stack(), tape=trades([100, 110]), window_size=2)
    assert env.observation_space.shape == (2,)
    assert env.step(HOLD)[0] == pytest.approx([10, 11])
    with pytest.raises(ValueError, match="observation_builder"):
        policy_from_env(Script([]), env)


def test_decisions_fall_on_every_nth_trade_and_the_window_on_each():
    env = venue_env(trades(range(100, 108)), decide_every=3, window_size=3)
    observations, _, infos = play(env, [HOLD] * 9)
    assert [info["price"] for info in infos] == [103, 106, 107]
    assert observations[1][:3] == pytest.approx([1.01, 1.02, 1.03])


def test_decisions_fall_on_the_first_trade_of_each_interval():
    tape = [(T0 + ms * 10**6, 100, 1, 0) for ms in (900, 950, 1000, 1000, 1999, 4500, 4600, 5000, 5001)]
    infos = play(venue_env(tape, decision_interval="1s"), [HOLD] * 9)[2]
    assert [(info["ts_ns"] - T0) // 10**6 for info in infos] == [1000, 4500, 5000, 5001]


@pytest.mark.parametrize("cadence", [{}, {"decide_every": 4}, {"decision_interval": "3s"}])
def test_episodes_of_a_set_length_start_at_seeded_random_trades(cadence):
    env = venue_env(trades(range(100, 200)), episode_steps=10, **cadence)
    runs = [play(env, [HOLD] * 99, seed=seed) for seed in [*range(200), 0]]
    assert {len(rewards) for _, rewards, _ in runs} == {10}
    assert all(observations[0][:8].tolist() == [1] * 8 for observations, _, _ in runs)
    ends = [infos[-1]["price"] for _, _, infos in runs]
    assert ends[0] == ends[-1]
    assert len(set(ends)) > 15
    assert max(ends) == 199


def test_a_random_start_knows_the_book_and_features_of_an_unbroken_run():
    tape = tw.synthesize(trades=6000, seed=3, book=True)
    options = {"features": "stationary", "tick_size": 0.1, "qty": 0.01}
    unbroken = {tuple(observation) for observation in play(venue_env(tape, **options), [HOLD] * 6000)[0]}
    env = venue_env(tape, episode_steps=20, **options)
    for seed in range(10):
        assert {tuple(o) for o in play(env, [HOLD] * 20, seed=seed)[0]} <= unbroken
        now_ns = env.reset(seed=seed)[1]["ts_ns"]
        play(env, [[1, 0, 0]] * 20, seed=seed)
        assert fills_of(env)[0]["timestamp_ns"] == now_ns + 5 * 10**6  # on arrival, as only a book allows


def test_stationary_features_ignore_the_price_level_and_trade_size():
    rows = tw.synthesize(trades=500, seed=1).trades
    tape = [(r["ts_ns"], r["price"] / 1e8, r["qty"] / 1e8, r["side"]) for r in rows]
    scaled = [(ts_ns, price * 128, qty * 8, side) for ts_ns, price, qty, side in tape]
    plain = play(venue_env(tape, features="stationary", tick_size=0.1), [HOLD] * 500)[0]
    large = play(venue_env(scaled, features="stationary", tick_size=12.8), [HOLD] * 500)[0]
    assert np.array(plain) == pytest.approx(np.array(large), abs=1e-4)
    assert np.abs(plain).max() <= 3
    assert (np.std(plain, axis=0)[:15] > 0).all()


def test_envs_that_share_a_stack_are_told_so():
    shared = stack()
    first, _ = venue_env(trades([100] * 3), shared), venue_env(trades([100] * 3), shared)
    with pytest.raises(ResetNeeded, match=r"stack\.copy"):
        first.step(HOLD)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_by_itself(duplicate):
    env = venue_env(trades([100, 101, 104, 109]))
    env.step([1, 0, 0])
    twin = duplicate(env)
    assert [twin.step(HOLD)[1], twin.step(HOLD)[1], env.step(HOLD)[1]] == pytest.approx([3, 5, 3])


def test_a_long_episode_keeps_every_fill():
    env = venue_env(trades([100] * 3000), stack(1e6))
    play(env, [[(-1) ** step, 0, 0] for step in range(3000)])
    assert [fill["order_id"] for fill in fills_of(env)] == list(range(1, 3000))


def test_gymnasium_make_seed_and_render():
    env = gymnasium.make("FloxTradingEnv-v0", trades=trades([100, 101]), render_mode="ansi")
    samples = [(env.reset(seed=3), [env.action_space.sample() for _ in range(20)])[1] for _ in range(2)]
    assert samples[0] == samples[1]
    env.step(1)
    assert env.render() == "step 1  price 101.0  position 1.0  pnl +0.00"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tape": trades([100])}, "at least 2 trades"),
        ({"tape": None}, "either tape="),
        ({"window_size": 0}, "window_size"),
        ({"windowsize": 3}, "did you mean 'window_size'"),
        ({"tick_size": float("nan")}, "tick_size"),
        ({"max_position": -1}, "max_position"),
        ({"lot_size": 2}, "more than max_position"),
        ({"features": "all"}, "features"),
        ({"action_mode": "both"}, "action_mode"),
        ({"decide_every": 2, "decision_interval": "1s"}, "not both"),
        ({"decision_interval": "soon"}, "duration"),
        ({"episode_steps": 0}, "episode_steps"),
        ({"observation_builder": object()}, r"reset\(\)"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        FloxTradingEnv.from_venue_stack(stack(), **{"tape": trades([100, 100])} | options)


def test_a_tick_that_would_swamp_the_price_gets_a_warning():
    with pytest.warns(RuntimeWarning, match="tick_size 0.01 is large"):
        venue_env(trades([0.05, 0.05]))
