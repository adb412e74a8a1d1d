"""The portfolio task, a network that symbols share, and the formulas that compare them."""

import math

import numpy as np
import polars as pl
import pytest

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv
from tapewise.training.envs.by_symbol import SymbolsAsEnvs
from tapewise.training.learning.continuing import options_from
from tapewise.training.learning.recipe import Recipe
from tapewise.venue.engine import margin

from support.markets import stack
from support.ohlcv import MINUTE, START, coin, frame_of, tape_of, universe
from support.tasks import erratic, free_venue

RULES = {"task": "portfolio", "tick_size": 0.01, "lot_size": 0.001, "flatten_actions": True}


def env_on(tape, venue=None, **options):
    tapes = dict.fromkeys(tape.symbols, tape)
    return FloxTradingEnv.from_venue_stack(venue or free_venue(10_000), tapes=tapes, **RULES | options)


def steady(**options):
    return env_on(tape_of(frame_of([100] * 9, "A"), frame_of([50] * 9, "B")), **options)


def held(env, action):
    return list(env.step(action)[4]["positions"].values())


def test_an_action_is_a_share_of_the_equity():
    assert held(steady(), [0.3, -0.5]) == [30, -100]
    assert held(steady(max_weight=0.5), [0.3, -0.5]) == [15, -50]


def test_weights_beyond_the_cap_shrink_together():
    assert held(steady(), [1, -1]) == [50, -100]
    assert held(steady(max_leverage=1.5), [1, 1]) == [75, 150]


def test_long_only_sells_nothing_short():
    with pytest.warns(RuntimeWarning, match="clipped"):
        assert held(steady(long_only=True), [0.5, -0.5]) == [50, 0]


def test_the_band_saves_small_changes_but_never_an_exit():
    env = steady(no_trade_band=0.2)  # of an equal share, so a tenth of the equity
    assert [held(env, action) for action in ([0.5, 0.11], [0.41, 0.2], [0.39, math.nan])] == [
        [50, 22],
        [50, 22],
        [39, 22],
    ]
    assert held(steady(no_trade_band=0), [0.01, 0]) == [1, 0]
    env = steady(no_trade_band=0.2)
    held(env, [0.11, 0])
    env._trader.symbols[0].weighting[0].band = 0.5
    assert held(env, [0, 0]) == [0, 0]


def test_what_stays_has_the_first_claim_on_the_cap():
    env = steady()
    held(env, [0.7, 0])
    assert held(env, [math.nan, 1]) == [70, 60]


@pytest.mark.parametrize("seed", range(4))
def test_the_cap_holds_whatever_is_asked(seed):
    tape = tape_of(*(coin(n, 200, seed) for n in range(6)))
    env, rng, most = env_on(tape, stack(), max_leverage=2.0), np.random.default_rng(seed), 0
    action = rng.uniform(-1, 1, 6)
    for _ in range(199):
        action = (action + rng.normal(0, 0.1, 6)).clip(-1, 1)
        observation, *_, info = env.step(action)
        most = max(most, observation["account"][1] / info["equity_at_mark"])
    assert 1.95 < most < 2.15


def with_comings_and_goings():
    late, ended = frame_of(np.linspace(100, 200, 31), "LATE", first=100), frame_of([100] * 20, "ENDED")
    return tape_of(
        frame_of([100] * 131, "OLD"), late.with_columns(open=pl.col("close").shift(fill_value=100)), ended
    )


def test_a_symbol_is_traded_from_when_its_formulas_are_warm_until_it_ends():
    env = env_on(with_comings_and_goings(), features={"move": 'change(close("1m"), 2)'})
    start_ns, positions = env.reset()[1]["ts_ns"], [held(env, [0.1, 0.2, 0.2 * (n > 90)]) for n in range(120)]
    assert start_ns == START + 4 * MINUTE
    assert [row[1] > 0 for row in positions].index(True) == 100
    assert (positions[-1][2], env.step([0, 0, 0])[4]["open_orders"]) == (0, 0)


def test_the_baselines_count_a_late_listing():
    tape = with_comings_and_goings()
    options = RULES | {"tapes": dict.fromkeys(tape.symbols, tape), "no_trade_band": 0.0}
    baselines = tw.evaluate(erratic(free_venue(10_000), **options), tape).baselines
    assert baselines["buy_and_hold"]["return_pct"] == pytest.approx(100 / 3, abs=0.01)
    prices = np.linspace(100, 200, 31)  # half in it, as the one that ended keeps its third
    assert baselines["equal_weight"]["return_pct"] > 100 * (
        np.prod(1 + np.diff(prices) / prices[:-1] / 4) - 1
    )


def test_rank_and_demean_are_those_of_polars():
    frames = [
        coin(n, 60, 0, first=10 * (n == 3)).with_columns(pl.col("volume").round_sig_figs(1)) for n in range(9)
    ]
    features = {"rank": 'rank(volume("5m"))', "less": '2 * demean(volume("5m"))'}
    ours = tw.compute_features(tape_of(*frames), features, symbol="C04USDT")[12:60]
    volume = pl.col("volume")
    across = pl.concat(frames).with_columns(
        rank=(volume.rank().over("timestamp") - 1) / 8, less=2 * (volume - volume.mean().over("timestamp"))
    )
    theirs = across.filter(symbol="C04USDT")[12:]
    np.testing.assert_allclose(ours.select(*features), theirs.select(*features), rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("features", ["prices", {"a": 'rank(change(close("5m"), 1)) - position'}], ids=str)
def test_paper_gives_the_envs_fills(features):
    tape = tape_of(*(coin(n, 300 - 40 * n, 0, first=20 * n) for n in range(6)))
    options = RULES | {"tapes": dict.fromkeys(tape.symbols, tape), "features": features, "max_leverage": 3.0}
    assert tw.gate(erratic(stack(), **options), tape).runs[0]["faults"] == []


@pytest.mark.parametrize("seed", range(6))
def test_a_large_account_is_refused_and_liquidated_just_when_its_margin_says(seed):
    rng, venue = np.random.default_rng(seed), stack(1_000.0)
    executor, prices, inner = venue.executor(), np.full(8, 100.0), venue._simulator
    fills = 0
    for step in range(3_000):
        symbol = step % 8
        prices[symbol] = round(prices[symbol] * math.exp(rng.normal(-0.002 * (step > 1_500), 0.002)), 2)
        executor.on_trade_qty(symbol + 1, prices[symbol], 1e4, True, START + step * 10**9)
        if venue.liquidation().liquidations_count():
            break
        assert margin.margin_surplus(inner.venue) > 0
        if len(executor.fills_list()) > fills:  # up to the fee, and the move since it was let in
            fills, account = fills + 1, venue.account()
            assert account.total_notional() / 20 < 1.02 * (account.equity() + account.total_unrealised_pnl())
        if step % 20 == 19:
            executor.submit_order(step, "buy", 0, 8, type="market", symbol=int(rng.integers(1, 9)))
    assert venue.liquidation().liquidations_count()
    assert 15 < fills < step // 20 - 10


def test_the_symbols_rewards_add_up_to_the_accounts():
    tape = tape_of(*(coin(n, 300, 0) for n in range(3)))
    options = RULES | {"tapes": dict.fromkeys(tape.symbols, tape), "shared": True, "episode_steps": 150}
    whole, apart = (FloxVectorEnv(stack(), 2, **options) for _ in range(2))
    whole.reset(seed=0), (apart := SymbolsAsEnvs(apart)).reset(seed=0)
    for _ in range(200):
        actions = whole.action_space.sample()
        parts = apart.step(actions.reshape(6, 1))[1].reshape(2, 3)
        assert parts.sum(axis=1) == pytest.approx(whole.step(actions)[1], abs=1e-6)


@pytest.mark.parametrize("task", ["portfolio", "position"])
def test_a_signal_in_twenty_symbols_carries_over_to_five_unseen_ones(task, tmp_path):
    tw.train(universe(range(20), 1_000, 0, 0.4), task=task, shared=True, steps=300_000, out=tmp_path / "b")
    for later in (universe(range(20), 600, 1, 0.4, 1_000), universe(range(20, 25), 1_500, 1, 0.4, 1_000)):
        assert tw.evaluate(tmp_path / "b", later).verdict == "edge"
    assert tw.gate(tmp_path / "b", later).runs[0]["faults"] == []


@pytest.mark.filterwarnings("ignore")
def test_none_is_claimed_in_noise():
    bundle = tw.train(universe(range(20), 1_000, 0), task="portfolio", shared=True, steps=300_000)
    assert tw.evaluate(bundle, universe(range(25), 1_500, 1, first=1_000)).verdict != "edge"


@pytest.mark.filterwarnings("ignore")
def test_a_shared_network_has_a_memory_for_each_symbol_and_goes_on_with_others():
    tape = tape_of(*(coin(n, 900 - 300 * n, 0, 0.4, 100 * n) for n in range(3)), coin(3, 50, 0, first=850))
    bundle = tw.train(tape, task="portfolio", shared=True, history=3, long_only=True, steps=20_000)
    assert len(bundle.symbol_ids) == 3
    assert tw.gate(bundle, tape).runs[0]["faults"] == []
    again = tw.train(universe(range(5, 10), 400, 0), from_bundle=bundle, steps=10_000)
    assert list(again.info()["symbol_names"].values()) == [f"C0{n}USDT" for n in range(5, 10)]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"long_only": True}, "--long-only is for the task portfolio|long_only.* is for the task portfolio"),
        ({"task": "portfolio", "venue": "spot"}, "long.only"),
        ({"task": "portfolio", "max_leverage": 30}, "allows 20"),
        ({"shared": True, "reward": "pnl"}, "no reward formula"),
        ({"features": {"a": "rank(position)"}}, "nothing of the trader's own"),
    ],
)
def test_what_cannot_be_is_refused_by_name(flags, cause):
    with pytest.raises(tw.InputError, match=cause):
        tw.train(universe(range(2), 300, 0), **flags)


def test_training_on_from_a_portfolio_keeps_the_penalty_for_a_reject():
    tape, recipe = tw.synthesize(trades=4_000, seed=1, symbols=2), Recipe(task="portfolio")
    bundle = tw.train(tape, task="portfolio", steps=1_000)
    afresh = recipe.env_options(tape, [1, 2], bundle.stack())["reject_penalty"]
    assert options_from(bundle, recipe, tape, bundle.stack())["reject_penalty"] == afresh > 0
