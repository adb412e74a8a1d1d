"""The stock env as Gymnasium, Stable-Baselines3 and FinRL's users meet it."""

import copy
import pickle

import gymnasium
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_checker import check_env as check_for_sb3

import tapewise as tw
from tapewise.rl_env import StockTradingEnv, StockTradingEnv_gym_anytrading, StockVectorEnv, make_bundle

from support.stocks import walk


def as_finrl(frame):
    table = pd.DataFrame(frame.with_columns(pl.col("date").cast(str), vix=20.0).to_dict(as_series=False))
    return table.set_index(table["date"].factorize()[0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("assets", [1, 3])
def test_both_checkers_pass(assets):
    env = gymnasium.make("StockTradingEnv-v0", df=walk(40, assets), episode_steps=20).unwrapped
    check_env(env)
    check_for_sb3(env)


@pytest.mark.parametrize(("algorithm", "assets"), [(PPO, 1), (PPO, 3), (A2C, 1), (A2C, 3), (DQN, 1)])
def test_it_trains_with_no_wrapper_and_its_bundle_acts_alike(algorithm, assets, tmp_path):
    env = StockTradingEnv(walk(50, assets), window_size=5, features="stationary")
    model = algorithm("MlpPolicy", env, seed=0, **{"n_steps": 64} if algorithm is PPO else {})
    before = model.policy.parameters_to_vector()
    model.learn(128)
    assert not np.array_equal(model.policy.parameters_to_vector(), before)
    make_bundle(model, env).save(tmp_path / "bundle")
    bundle, observation = tw.Bundle.load(tmp_path / "bundle"), env.reset()[0]
    for _ in range(49):
        action = model.predict(observation, deterministic=True)[0]
        assert np.array_equal(bundle.predict(observation)[0], action)
        observation = env.step(env.action_space.sample())[0]


def test_a_batch_trains_through_as_sb3():
    env = StockVectorEnv(walk(20, 2), 4, window_size=3).as_sb3()
    model = A2C("MlpPolicy", env).learn(120)
    assert make_bundle(model, env).info()["symbol_names"] == {"1": "T0", "2": "T1"}


def test_a_finrl_call():
    keywords = {
        "hmax": 100,
        "initial_amount": 1_000_000,
        "num_stock_shares": [0, 0],
        "buy_cost_pct": [0.001] * 2,
        "sell_cost_pct": [0.001] * 2,
        "state_space": 21,
        "stock_dim": 2,
        "tech_indicator_list": ["macd"],
        "action_space": 2,
        "reward_scaling": 1e-4,
    }
    frame = as_finrl(walk(10, 2))
    env = StockTradingEnv_gym_anytrading(
        df=frame, turbulence_threshold=70, risk_indicator_col="vix", **keywords
    )
    wrapped, _ = env.get_sb_env()
    rewards = [wrapped.step([action])[1][0] for action in ([1, 0], [0, 0])]
    first, second = frame["close"].iloc[[0, 2]]
    assert rewards == [0, pytest.approx(second - first)]
    shares = 1_000_000 // (first * 1.001)
    actions, values = env.save_action_memory(), env.save_asset_memory()
    assert actions[["T0", "T1"]].to_numpy().tolist() == [[shares, 0], [-shares, 0]]
    assert values["date"].astype(str).tolist() == ["2020-01-01", "2020-01-02", "2020-01-03"]
    assert values["account_value"].iloc[[0, -1]].tolist() == [1_000_000, env.cash]

    scaled = StockTradingEnv(frame, reward="equity", **keywords)
    assert scaled.step([1, 0])[1] == pytest.approx(1e-4 * (scaled.account_value - 1_000_000))


def test_the_plot_marks_each_trade_and_keeps_names_as_text():
    env = StockTradingEnv(pl.DataFrame({"tic": "<b>A", "close": [10, 11, 12, 13]}))
    for action in (1, 0, 1, 1):
        env.step(action)
    figure = env.plot()
    marks = {trace.name: list(zip(trace.x, trace.y, strict=True)) for trace in figure.data}
    assert (marks["buy"], marks["sell"]) == ([(0, 10), (2, 12)], [(1, 11)])
    assert figure.layout.annotations[0].text == "&lt;b&gt;A"
    assert env.save_action_memory().columns == ["date", "actions"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_by_itself(clone):
    env = StockTradingEnv(walk(10))
    env.step(1)
    twin = clone(env)
    assert twin.step(0)[1] == env.step(0)[1] != 0
    assert twin.state == env.state


@pytest.mark.parametrize("action", [2, -1, 0.5, None, "buy", [0, 1], np.nan])
def test_a_bad_action_is_refused_and_changes_nothing(action):
    env = StockTradingEnv(walk(5))
    with pytest.raises(ValueError, match=r"0 \(sell\) or 1 \(buy\)"):
        env.step(action)
    assert (env.day, env.trades) == (0, 0)


def test_each_asset_and_env_needs_its_action():
    with pytest.raises(ValueError, match="for each of 2 assets"):
        StockTradingEnv(walk(5, 2)).step(1)
    batch = StockVectorEnv(walk(5), 3)
    with pytest.raises(ValueError, match="0 "):
        batch.step([1, 1, 2])
    assert batch.step([0, 0, 0])[4]["day"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window_size": 0}, "window_size"),
        ({"windowsize": 3}, "did you mean 'window_size'"),
        ({"initial_amount": -1}, "initial_amount"),
        ({"buy_cost_pct": [0.1] * 3}, "a list of 2"),
        ({"sell_cost_pct": 1.5}, "a fraction"),
        ({"reward": "profit"}, "per-share"),
        ({"turbulence_threshold": 1, "risk_indicator_col": "vix"}, "no risk column 'vix'"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        StockTradingEnv(walk(5, 2), **options)
