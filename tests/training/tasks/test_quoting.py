import math
import warnings

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import tapewise as tw
from tapewise.rl_env import FloxTradingEnv, FloxVectorEnv
from tapewise.strategies.tasks.kinds import MarketFit, QuoteTask

from support.markets import fills_of, stack, venue_env
from support.parity import generate
from support.tasks import (
    BUY,
    CHANCE,
    DECAY,
    SELL,
    VARIANCE,
    avellaneda_stoikov,
    best_objective,
    booked,
    free_venue,
    working,
)

RULES = {"task": "quote", "tick_size": 1, "lot_size": 1, "decision_interval": "1s", "decide_on": "any"}
STILL = (99, 101, (BUY, 101, 1))


def quoting(steps, venue=None, **options):
    options = RULES | {"quote_size": 4, "inventory_penalty": 0} | options
    return venue_env(booked(steps), venue or free_venue(), **options)


def test_a_bid_and_an_ask_rest_together_and_stay_while_the_action_does():
    env = quoting([STILL] * 6)
    for _ in range(3):
        env.step([2, 3, 1, 0.5])
        assert working(env) == [(1, 1, 98, 4), (2, -1, 103, 2)]
    env.step([2, 3, 0, 0.5])
    assert working(env) == [(2, -1, 103, 2)]


def test_a_quote_is_never_nearer_than_asked_nor_at_the_mid():
    env = quoting([STILL] * 4)
    env.step([1.2, 0, 1, 1])
    assert [price for _, _, price, _ in working(env)] == [98, 101]


def test_a_quote_that_is_left_alone_reaches_the_front_of_the_queue():
    steps = [(99, 101, (BUY, 101, 1)), *[(99, 101, (SELL, 99, 4), (SELL, 99, 4), (SELL, 99, 4))] * 3]
    env = quoting(steps)
    for _ in range(3):
        env.step([1, 5, 1, 0])
    assert [(fill["order_id"], fill["quantity"]) for fill in fills_of(env)][:2] == [(1, 2), (1, 2)]


def test_a_larger_size_is_topped_up_and_a_smaller_one_gives_up_the_newest():
    env = quoting([STILL] * 6)
    env.step([2, 2, 0.5, 0])
    env.step([2, 2, 1, 0])
    assert working(env) == [(1, 1, 98, 2), (2, 1, 98, 2)]
    env.step([2, 2, 0.5, 0])
    assert working(env) == [(1, 1, 98, 2)]


@pytest.mark.parametrize(("tolerance", "ids"), [(0, [5, 6]), (1, [3, 4]), (2, [1, 2])])
def test_a_tolerance_saves_requotes(tolerance, ids):
    env = quoting([STILL, (100, 102), (101, 103), (101, 103, (BUY, 103, 1))], requote_ticks=tolerance)
    for _ in range(3):
        env.step([6, 6, 1, 1])
    assert [order[0] for order in working(env)] == ids


def test_the_tolerance_never_keeps_a_quote_that_the_mid_has_passed():
    env = quoting([STILL, (104, 106), (104, 106, (BUY, 106, 1))], requote_ticks=20)
    env.step([2, 2, 1, 1])
    env.step([2, 2, 1, 1])
    assert [(side, price) for _, side, price, _ in working(env)] == [(1, 98), (-1, 107)]


def test_the_reward_is_the_pnl_less_half_the_penalty_times_the_squared_move_of_the_position():
    steps = [STILL, (99, 101, (SELL, 97, 1)), (102, 104, (BUY, 104, 1)), (102, 104, (BUY, 104, 1))]
    env = quoting(steps, inventory_penalty=0.5)
    rewards = [env.step(action)[1] for action in ([2, 9, 1, 0], [2, 9, 1, 0], [9, 9, 0, 0])]
    assert rewards == pytest.approx([0, 4 * (97 - 98) - 0.25 * (4 * 3) ** 2, 4 * (104 - 97)])


def test_the_venues_rate_limit_binds():
    env = quoting([STILL] * 6, stack(1e6, rate_limits=[{"requests": 3, "per_seconds": 60}]))
    reasons = [env.step([ticks, ticks, 1, 1])[4]["reject_reason"] for ticks in (2, 3, 4)]
    assert reasons == [None, "rate_limit", "rate_limit"]


@pytest.mark.parametrize("seed", range(40))
def test_the_position_limit_holds_whatever_is_in_flight(seed):
    case, rng = generate(seed, liquidates=False), np.random.default_rng(seed)
    limit = case.options["max_position"]
    env = case.env(
        task="quote", quote_size=limit * rng.choice([0.5, 1]), requote_ticks=seed % 3, min_notional=None
    )
    env.reset()
    has_ended, leaning = False, rng.choice([[1, 1, 1, 0], [1, 1, 0, 1]])
    while not has_ended:
        action = env.action_space.sample() * np.tile(np.maximum(leaning, rng.random() < 0.2), case.symbols)
        *_, has_ended, _ = env.step(action)
    for symbol in range(1, case.symbols + 1):
        own = [
            f["quantity"] * (1 if f["side"] == "buy" else -1) for f in fills_of(env) if f["symbol"] == symbol
        ]
        assert np.abs(np.cumsum([0, *own])).max() <= limit + 1e-9
    assert fills_of(env)
    assert all(fill["is_maker"] for fill in fills_of(env))


def test_gymnasium_accepts_the_env():
    env = FloxTradingEnv.from_venue_stack(stack(), tape=avellaneda_stoikov(500, 0), task="quote", lot_size=1)
    with warnings.catch_warnings(action="ignore"):
        check_env(env, skip_render_check=True)
    assert env.action_space.high.tolist() == [50, 50, 1, 1]
    assert env.inventory_penalty > 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"quote_size": 1.5}, "no whole number of lots"),
        ({"quote_size": 1, "min_notional": 500}, "the venue's smallest order"),
        ({"quote_size": 4, "max_position": 2}, "more than max_position"),
        ({"inventory_penalty": -1}, "inventory_penalty"),
        ({"quantity": 1}, "quantity is for the task execute"),
        ({"task": "position", "quote_size": 1}, "quote_size is for the task quote"),
        ({"task": "making"}, "must be position, quote, execute"),
        ({"action_mode": "discrete"}, "needs continuous actions"),
        ({"features": {"left": "remaining"}}, "remaining is for the task execute"),
        ({"decide_on": "book"}, "decide_on"),
    ],
)
def test_what_cannot_be_is_refused_by_name(options, cause):
    with pytest.raises(tw.InputError, match=cause):
        venue_env(booked([STILL] * 3), **RULES | options)


def test_the_fit_finds_the_markets_own_figures():
    env = venue_env(avellaneda_stoikov(60_000, 1), free_venue(), **RULES | {"tick_size": 0.01})
    fit = env._task.fit
    assert (fit.decay, fit.intensity, fit.volatility**2) == pytest.approx(
        (DECAY, CHANCE, VARIANCE), rel=0.015
    )


def test_the_closed_form_is_near_the_exact_quotes_of_its_paper():
    """Those come from the first eigenvector of a matrix over the positions (their theorem 2)."""
    aversion, held = 0.1, np.arange(-40, 41)
    coupling = CHANCE * (1 + aversion / DECAY) ** -(1 + DECAY / aversion)
    neighbours = np.eye(len(held), k=1) + np.eye(len(held), k=-1)
    vector = np.linalg.eigh(np.diag(DECAY / 2 * aversion * VARIANCE * held**2) - coupling * neighbours)[1][
        :, 0
    ]
    exact = math.log1p(aversion / DECAY) / aversion + np.log(vector[37:43] / vector[38:44]) / DECAY
    fit = MarketFit(volatility=VARIANCE**0.5, intensity=CHANCE, decay=DECAY)
    half_spread, skew = QuoteTask(quote_size=1, inventory_penalty=aversion, fit=fit).closed_form()
    assert half_spread + skew * held[37:43] == pytest.approx(exact, abs=0.003)


@pytest.mark.parametrize(
    ("leans", "table"), [(True, (65.0, 6.6, 2.9)), (False, (68.4, 12.7, 8.4))], ids=["theirs", "symmetric"]
)
def test_the_venue_gives_the_table_of_avellaneda_and_stoikov(leans, table):
    """Their mean profit, its deviation, and that of the final inventory, for an aversion of 0.1."""
    options = RULES | {"tick_size": 0.01, "max_price_offset_ticks": 500, "features": {"held": "position"}}
    options |= {"quote_size": 1, "max_position": 200, "episode_steps": 200, "seed": 0}
    env = FloxVectorEnv(free_venue(), 2_000, tape=avellaneda_stoikov(600_000, 0), **options)
    held, actions = env.reset()[1]["position"], np.ones((env.num_envs, 4))
    for step in range(200):
        risk = 0.1 * 2**2 * (1 - step / 200 if leans else 0.5)
        half_spread, lean = risk / 2 + math.log1p(0.1 / DECAY) / 0.1, held * risk * leans
        actions[:, :2] = np.rint(100 * np.column_stack([half_spread + lean, half_spread - lean])).clip(0)
        info = env.step(actions)[4]
        held = info["position"]
    profits, held = info["final_info"]["equity_at_mark"] - 1e6, info["final_info"]["position"]
    assert profits.mean() == pytest.approx(table[0], abs=1.0)
    assert (profits.std(), held.std()) == pytest.approx(table[1:], rel=0.1)


@pytest.mark.parametrize("penalty", [None, 0.0, 0.1])
def test_train_reaches_nine_tenths_of_the_best_that_can_be_had(penalty):
    venue, later = free_venue(10_000), avellaneda_stoikov(100_000, 2)
    bundle = tw.train(
        avellaneda_stoikov(100_000, 1), task="quote", quote_size=1, inventory_penalty=penalty, venue=venue
    )
    result, limit = tw.evaluate(bundle, later), bundle._manifest.settings.symbols[1].action.max_position
    best = best_objective(result.inventory_penalty, round(limit))
    assert 0.9 * best < result.total_reward / result.steps < 1.05 * best
    assert result.objective_pct == pytest.approx(result.total_reward / 100)
    gains = np.diff(result.equity["equity"])
    assert result.sharpe == pytest.approx(gains.mean() / gains.std(ddof=1), rel=1e-3)
    assert (result.objective_pct < result.return_pct) == (penalty != 0)
    # With no penalty it meets its limit, and pulls a side there.
    assert result.quoting["two_sided_share"] > (0.95 if penalty != 0 else 0.8)
    usual = max(result.quoting["by_distance"], key=lambda own: own["seconds"])
    chances = CHANCE * np.exp(-DECAY * usual["up_to_ticks"] / 100 * np.array([1.02, 0.83]))
    assert chances[0] < usual["fills_a_minute"] / 60 < chances[1]


def test_with_informed_takers_it_beats_the_closed_form():
    bundle = tw.train(avellaneda_stoikov(60_000, 1, signal=1), task="quote")
    result = tw.evaluate(bundle, avellaneda_stoikov(30_000, 2, signal=1))
    assert result.baselines["glft"]["lead_interval_pct"][0] > 0
    assert result.verdict == "edge"


def test_the_built_in_strategies_trade_as_the_baselines_of_a_bundle():
    past, later = avellaneda_stoikov(5_000, 1), avellaneda_stoikov(3_000, 2)
    sizes = {"quote_size": 1, "inventory_penalty": 0.2}
    bundle = tw.train(past, task="quote", steps=4_096, position_value=1_000, max_offset_ticks=999, **sizes)
    own = tw.evaluate(bundle, later)
    fitted_on = past.slice(None, int(past.trades["ts_ns"][int(0.8 * past.trade_count)]))
    glft = tw.evaluate("glft", later, params={"fit": fitted_on, **sizes})
    spread = {"half_spread_ticks": own.closed_form["half_spread_ticks"], "quote_size": 1}
    fixed = tw.evaluate("fixed-spread", later, params=spread)
    assert glft.return_pct == pytest.approx(own.baselines["glft"]["return_pct"])
    assert fixed.return_pct == pytest.approx(own.baselines["fixed_spread"]["return_pct"])
    assert glft.quoting["inventory_std"] < fixed.quoting["inventory_std"]
