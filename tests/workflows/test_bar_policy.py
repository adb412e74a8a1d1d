"""A bar policy in the Runner, beside the env."""

import copy

import numpy as np
import polars as pl
import pytest

import tapewise as tw
from tapewise.rl_env import StockTradingEnv, policy_from_env

from support.stocks import Scrambler, Script, walk
from support.venue import DAY, HOUR, MIDNIGHT


def hosted(policy, stack):
    registry = tw.SymbolRegistry()
    for symbol in policy.symbols:
        registry.add_symbol("spot", f"T{symbol - 1}")
    broker = tw.PaperBroker(registry, stack)
    runner = tw.Runner(registry, broker)
    runner.add_strategy(policy)
    return runner, broker


def replayed(env, model, fill):
    policy = policy_from_env(model, env)
    tape, (runner, broker) = policy.follow_bars(env.df), hosted(policy, env.spot_stack(fill))
    runner.start()
    runner.replay(tape)
    return broker


def played(env):
    model, observation, is_over = Scrambler(env.stock_dim), env.reset()[0], False
    while not is_over:
        observation, _, is_over, _, _ = env.step(model.predict(observation)[0])
    return model


@pytest.mark.parametrize("seed", range(8))
def test_filled_at_the_close_it_is_the_env_to_the_last_bit(seed):
    assets = 1 + seed % 4
    env = StockTradingEnv(
        walk(90, assets, seed, gaps=0.15),
        window_size=1 + 3 * seed,
        initial_amount=(700, 1e6)[seed % 3 > 0],
        buy_cost_pct=np.linspace(0, 0.01, assets),
        turbulence_threshold=2 * assets,
        allocation=("in-order", "equal")[seed % 2],
        features=("prices", "stationary")[seed // 4],
    )
    in_env, on_paper = played(env), Scrambler(assets)
    broker = replayed(env, on_paper, "close")
    account = broker.stack.account()
    assert on_paper.seen == in_env.seen
    assert (account.cash(), len(broker.fills_list())) == (env.cash, env.trades)
    assert [account.position(i + 1) for i in range(assets)] == env.shares.tolist()
    assert env.trades > 10


def test_at_the_next_open_by_hand():
    frame = pl.DataFrame({"open": [99, 125, 131, 128], "close": [100, 130, 129, 140]})
    env = StockTradingEnv(frame, initial_amount=1_000, buy_cost_pct=0, sell_cost_pct=0.01)
    broker = replayed(env, Script(1, 1, 0, 1), "next-open")
    fills = [(fill["side"], fill["quantity"], fill["price"]) for fill in broker.fills_list()]
    assert fills == [("buy", 8, 125), ("sell", 8, 128)]  # ten were ordered; the last order meets no open
    assert broker.stack.account().cash() == pytest.approx(8 * 128 * 0.99)


def test_an_order_waits_through_a_holiday_and_is_not_sent_twice():
    frame = pl.DataFrame(
        {"date": [0, 0, 1, 2, 2], "tic": ["A", "B", "B", "A", "B"], "close": [100, 10, 10, 100, 10]}
    )
    env = StockTradingEnv(frame, initial_amount=1_050, buy_cost_pct=0)
    broker = replayed(env, Script([1, 0], [1, 1], [1, 1]), "next-open")
    assert [(fill["symbol"], fill["quantity"]) for fill in broker.fills_list()] == [(1, 10), (2, 5)]


def trades_of(frame):
    """Each bar's open, a print at another price, and its close."""
    return sorted(
        (MIDNIGHT + day * DAY + hour * HOUR, int(tic[1:]) + 1, price)
        for day, tic, first, last in frame.with_columns(pl.col("date").rank("dense") - 1).rows()
        for hour, price in ((9, first), (12, 2 * first), (16, last))
    )


def test_bars_built_from_trades_show_what_the_env_shows():
    frame = walk(70, 2, gaps=0.1)
    env = StockTradingEnv(frame, window_size=5, turbulence_threshold=3, allocation="equal")
    in_env, on_paper = played(env), Scrambler(2)
    runner, broker = hosted(policy_from_env(on_paper, env), env.spot_stack())
    runner.start()
    for ts_ns, symbol, price in trades_of(frame):
        runner.on_trade(symbol, price, 1.0, True, ts_ns)
    assert on_paper.seen == in_env.seen[:-1]  # no later trade ends the last bar
    assert len(broker.fills_list()) > 20
    calm_days = np.flatnonzero(env._bars.risk < 3)
    bought_on = {(f["timestamp_ns"] - MIDNIGHT) // DAY - 1 for f in broker.fills_list() if f["side"] == "buy"}
    assert len(calm_days) < 65
    assert len(bought_on - set(calm_days)) <= 2  # those that waited out a day with no price


def test_its_state_carries_it_on():
    frame = walk(60, 2)
    env, trades = StockTradingEnv(frame, window_size=5, turbulence_threshold=3), trades_of(frame)

    def fills(forgets_at):
        policy = policy_from_env(Scrambler(2), env)
        runner, broker = hosted(policy, env.spot_stack())
        runner.start()
        for index, (ts_ns, symbol, price) in enumerate(trades):
            if index == forgets_at:
                state = copy.deepcopy(policy.get_state())
                policy._forget()
                policy.set_state(state)
            runner.on_trade(symbol, price, 1.0, True, ts_ns)
        return broker.fills_list()

    assert fills(245) == fills(None) != []


def test_a_risk_column_cannot_come_from_trades():
    env = StockTradingEnv(walk(9).with_columns(vix=1), turbulence_threshold=3, risk_indicator_col="vix")
    runner, _ = hosted(policy_from_env(Scrambler(), env), env.spot_stack())
    with pytest.raises(ValueError, match="column 'vix', which trades do not have"):
        runner.start()
