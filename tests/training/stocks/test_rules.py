"""The stock env against answers worked out apart from it."""

import csv

import numpy as np
import polars as pl
import pytest

from tapewise.rl_env import StockTradingEnv, StockVectorEnv

from support.stocks import Ledger, walk

FREE = {"buy_cost_pct": 0, "sell_cost_pct": 0}


def env_of(closes, **options):
    return StockTradingEnv(pl.DataFrame({"close": closes}), **options)


def follow(env, ledger, seed):
    """Compare at every step of an episode of random actions."""
    rng, is_last = np.random.default_rng(seed), False
    assert np.array_equal(env.reset()[0], ledger.observation())
    while not is_last:
        actions = (rng.random(env.stock_dim) < 0.7).astype(int)
        gain, change, is_last = ledger.step(actions.tolist())
        observation, reward, terminated, truncated, info = env.step(actions)
        assert (terminated, truncated, env.trades) == (is_last, False, ledger.trades)
        assert env.shares.tolist() == ledger.shares
        got = [reward, env.cost, info["account_value"], *env.state]
        wanted = [
            change if env._reward_kind == "equity" else gain,
            ledger.cost,
            ledger.value(),
            *ledger.state(),
        ]
        assert np.allclose(got, np.array(wanted, float), rtol=1e-11, atol=1e-6)
        assert np.array_equal(observation, ledger.observation())


@pytest.mark.parametrize(
    ("name", "reward"), [("STOCKS_GOOGL", "per-share"), ("yahoofinance-SPY-20080101-20180101", "equity")]
)
def test_real_files_agree_with_the_ledger(sample_data, name, reward):
    path = sample_data / "market/stocks/yahoo" / f"{name}.csv"
    with path.open() as file:
        closes = [[float(row["Close"])] for row in csv.DictReader(file)]
    env = StockTradingEnv.from_file(path, reward=reward, turbulence_threshold=6)
    ledger = Ledger(closes, 1_000_000, [0.001], [0.001], 30, env.df["turbulence"].to_list(), 6)
    follow(env, ledger, seed=1)
    assert ledger.forced_sales > 10


@pytest.mark.parametrize("seed", range(12))
def test_generated_prices_agree_with_the_ledger(seed):
    rng, assets = np.random.default_rng(seed), 2 + seed % 3
    frame, risks = walk(80, assets, seed, gaps=0.2), rng.integers(10, size=80).tolist()
    frame = frame.with_columns(turbulence=pl.Series(risks).gather(frame["date"].rank("dense") - 1))
    table = frame.pivot("tic", index="date", values="close", sort_columns=True).drop("date")
    buys, sells, is_equal = rng.uniform(0, 0.01, assets), rng.uniform(0, 0.01, assets), seed % 2
    env = StockTradingEnv(
        frame.sample(fraction=1, shuffle=True, seed=seed),
        window_size=1 + seed,
        initial_amount=600,
        buy_cost_pct=buys,
        sell_cost_pct=sells,
        turbulence_threshold=9,
        allocation="equal" if is_equal else "in-order",
        reward="equity" if seed % 4 < 2 else "per-share",
    )
    for episode in range(2):  # the second starts from whatever the first was left holding
        ledger = Ledger(table.rows(), 600, buys, sells, 1 + seed, risks, 9, is_equal)
        follow(env, ledger, seed + episode)
        assert ledger.unaffordable
        assert ledger.forced_sales


def test_a_round_trip_by_hand():
    env = env_of([100, 110, 105], window_size=2, initial_amount=1_000, buy_cost_pct=0.01, sell_cost_pct=0.02)
    assert env.reset()[0].tolist() == [100, 0, 100, 0]
    observation, reward, *_ = env.step(1)
    assert (observation.tolist(), reward, env.state) == ([100, 0, 110, 10], 0, [91, 110, 9, 10, 1])
    assert env.step(np.array([0]))[1] == 10
    assert env.state == pytest.approx([91 + 990 * 0.98, 105, 0, -5, 0])
    assert (env.trades, env.cost, env.last_trade_price) == (2, pytest.approx(9 + 19.8), 110)


def test_a_buy_that_affords_no_share_changes_nothing():
    env = env_of([100, 50], initial_amount=100)
    env.step(1)
    assert (env.state, env.trades, env.cost, env.last_trade_price) == ([100, 50, 0, -50, 0], 0, 0, 0)


def test_the_last_row_trades_and_sells_nothing_by_force():
    env = env_of([10, 20], initial_amount=100, **FREE)
    assert [env.step(action)[2] for action in (0, 1)] == [False, True]
    assert env.state == [0, 20, 5, 10, 1]
    with pytest.raises(RuntimeError, match="call reset"):
        env.step(0)


def test_a_reset_while_long_forgets_everything():
    env = env_of([10, 20, 30], window_size=2, initial_amount=100)
    env.step(1)
    assert env.position.tolist() == [1]
    assert env.reset()[0].tolist() == [10, 0, 10, 0]
    assert (env.state, env.trades, env.cost, env.last_trade_price) == ([100, 10, 0, 0, 0], 0, 0, 0)
    assert env.step(0)[1] == 0


def test_stationary_features_are_returns_and_flags():
    env = env_of([100, 110, 99], window_size=2, features="stationary")
    assert env.reset()[0].tolist() == [0, 0, 0]
    assert [env.step(action)[0].tolist() for action in (1, 0)] == [[0, 10, 1], [10, -10, 0]]


def test_turbulence_is_the_mahalanobis_distance_from_the_past_year():
    frame = walk(300, 3)
    prices = frame["close"].to_numpy().reshape(300, 3)
    returns, risks = prices[1:] / prices[:-1] - 1, turbulence_of(frame)
    for day in (31, 100, 299):
        past = returns[max(day - 253, 0) : day - 1]
        surprise = returns[day - 1] - past.mean(axis=0)
        assert risks[day] == pytest.approx(surprise @ np.linalg.inv(np.cov(past.T)) @ surprise)
    assert not any(risks[:31])
    assert turbulence_of(frame.head(3 * 150)) == risks[:150]


def turbulence_of(frame):
    return StockTradingEnv(frame, turbulence_threshold=1)._bars.risk.tolist()


@pytest.mark.parametrize(
    ("assets", "options"), [(1, {}), (3, {"episode_steps": 7, "features": "stationary"})]
)
def test_a_batch_gives_what_single_envs_give(assets, options):
    frame, options = walk(12, assets, gaps=0.1), options | {"window_size": 4, "reward": "equity"}
    batch, singles = (
        StockVectorEnv(frame, 5, **options),
        [StockTradingEnv(frame, **options) for _ in range(5)],
    )
    first = [env.reset(seed=3 + index)[0] for index, env in enumerate(singles)]
    assert np.array_equal(batch.reset(seed=3)[0], first)
    for _ in range(40):
        actions = batch.action_space.sample()
        observations, rewards, terminated, truncated, info = batch.step(actions)
        for index, env in enumerate(singles):
            observation, *outcome, own = env.step(actions[index])
            assert outcome == [rewards[index], terminated[index], truncated[index]]
            if terminated[index] or truncated[index]:
                assert np.array_equal(info["final_obs"][index], observation)
                assert info["final_info"]["account_value"][index] == own["account_value"]
                observation, own = env.reset()
            assert np.array_equal(observations[index], observation)
            assert {key: info[key][index] for key in own} == own
