"""The verdict's statistics, against arch, SciPy and seeded draws. benchmarks/verdict.py has more."""

import math

import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap
from scipy import stats

from tapewise.training.evaluation.curves import Curve
from tapewise.training.evaluation.gains import Gains, Period
from tapewise.training.evaluation.intervals import Estimate, block_length, student_quantile
from tapewise.training.evaluation.scores import Moments, deflated_sharpe
from tapewise.training.evaluation.verdict import Case
from tapewise.venue.formatting import amount, duration, percent_range, share

from support.runs import rollout_of


def figures_of(returns, held, **case):
    prices = np.cumprod(np.append(100.0, 1 + returns))
    equity = 1e4 + np.cumsum(np.append(0, held * np.diff(prices)))
    return Case(Gains.of(rollout_of(equity, np.append(0, held), prices)), **case).figures()


def test_the_bootstrap_is_archs():
    gains = np.convolve(np.random.default_rng(0).standard_t(5, 2_504) + 0.1, np.ones(5), "valid")
    theirs, ours = CircularBlockBootstrap(block_length(2_500), gains, seed=0), Estimate.of(gains)
    totals = theirs.apply(np.sum, 20_000).ravel()
    # Ours allows for having only 50 blocks, in its error and in its quantiles.
    assert ours.error * math.sqrt(49 / 50) == pytest.approx(totals.std(), rel=0.015)
    assert ours.skew == pytest.approx(stats.skew(totals), abs=0.04)
    (low, high), (our_low, our_high) = theirs.conf_int(np.sum, 20_000, "percentile").ravel(), ours.interval()
    assert our_low < low < high < our_high
    assert our_high - our_low < 1.08 * (high - low)


@pytest.mark.parametrize("degrees", [2, 3.7, 8, 63])
@pytest.mark.parametrize("tail", [0.025, 0.005, 5e-6])
def test_students_quantiles_are_scipys(degrees, tail):
    assert student_quantile(tail, degrees) == pytest.approx(stats.t.isf(tail, degrees), rel=2e-3)


def test_moments_in_parts_are_scipys():
    rewards = np.random.default_rng(0).exponential(size=1_000)
    moments = Moments.of(rewards[:300]).plus(Moments.of(rewards[300:]))
    assert moments.sharpe == pytest.approx(rewards.mean() / rewards.std())
    assert moments.skew_and_kurtosis() == pytest.approx((stats.skew(rewards), stats.kurtosis(rewards) + 3))
    assert Moments.of(np.full(1_000, 0.1)).sharpe == 0


@pytest.mark.parametrize(("steps", "memory"), [(30, 1), (2_500, 5)])
def test_the_interval_holds_its_level_in_a_short_run_and_when_gains_move_together(steps, memory):
    rng = np.random.default_rng(0)
    draws = (
        np.convolve(rng.standard_normal(steps + memory - 1), np.ones(memory), "valid") for _ in range(400)
    )
    covered = np.mean([low <= 0 <= high for low, high in (Estimate.of(gains).interval() for gains in draws)])
    assert 0.93 <= covered <= 0.995  # with a memory of 5, resampling single steps would cover about 0.62


def test_one_bad_print_does_not_blow_up_the_interval():
    gains = np.random.default_rng(0).standard_normal(4_000)
    gains[[2_000, 2_001]] += 1e3, -1e3
    assert np.ptp(Estimate.of(gains).interval()) < 2_000


def test_luck_is_rarely_an_edge_even_for_a_policy_that_buys_dips():
    rng, found = np.random.default_rng(0), 0
    for _ in range(400):
        returns = 1e-3 * rng.standard_normal(100)
        found += figures_of(returns, -1e3 * np.append(0, np.cumsum(returns)[:-1]))["verdict"] == "edge"
    assert found <= 10


@pytest.mark.parametrize("kept", ["quantity", "value", "leverage"])
@pytest.mark.parametrize("size", [0.07, 0.3, 0.7])
def test_being_long_in_a_rising_market_is_no_edge(kept, size):
    returns = 0.01 * (np.random.default_rng(0).standard_normal(2_000) + 0.15)
    prices, equity = (np.cumprod(np.append(1, 1 + share * returns[:-1])) for share in (1, size))
    held = 100 * size * {"quantity": np.ones(2_000), "value": 1 / prices, "leverage": equity / prices}[kept]
    figures = figures_of(returns, held)
    assert figures["evidence"]["return_interval_pct"][0] > 0 > figures["evidence"]["beyond_drift_pct"] - 1e-9
    assert (figures["verdict"], "from the market's drift" in figures["reasons"][0]) == ("no evidence", True)


def test_an_account_that_compounds_is_judged_on_all_its_steps():
    """In money, its last few steps would be all that counts."""
    returns, sides = planted(np.random.default_rng(0), 2_000, 0.3)
    prices, equity = (np.cumprod(np.append(1, 1 + own)) for own in (returns, 20 * sides * returns))
    figures = figures_of(returns, 2_000 * sides * (equity / prices)[:-1])
    assert (figures["verdict"], equity[-1] > 1e4) == ("edge", True)
    assert figures["evidence"]["return_pct"] == pytest.approx(100 * (equity[-1] - 1))
    assert figures["evidence"]["standard_errors"] == pytest.approx(0.3 * math.sqrt(2_000), rel=0.25)


def planted(rng, steps, strength):
    held = rng.choice([-1.0, 1.0], steps)
    return 1e-3 * (rng.standard_normal(steps) + strength * held), held


def test_the_data_that_it_asks_for_shows_the_edge_four_times_in_five():
    rng, strength = np.random.default_rng(0), 0.1
    evidence = figures_of(*planted(rng, 100_000, strength))["evidence"]
    assert evidence["days_needed"] == pytest.approx(evidence["steps_needed"] / 86_400, rel=0.01)
    draws = [figures_of(*planted(rng, evidence["steps_needed"], strength)) for _ in range(100)]
    assert 60 <= sum(figures["verdict"] == "edge" for figures in draws) <= 92


def test_a_gain_must_survive_the_tries_and_needs_30_steps():
    returns, held = planted(np.random.default_rng(1), 2_000, 0.1)
    alone, among_many = figures_of(returns, held), figures_of(returns, held, tries=10**6)
    assert (alone["verdict"], among_many["verdict"]) == ("edge", "no evidence")
    assert "an edge after 1,000,000 tries needs" in among_many["reasons"][0]
    assert "would need about" in among_many["reasons"][-1]
    returns, held = planted(np.random.default_rng(1), 30, 10.0)
    verdicts = [
        figures_of(returns[:n], side * held[:n])["verdict"] for n, side in ((29, 1), (30, 1), (30, -1))
    ]
    assert verdicts == ["no evidence", "edge", "loses"]


def test_deflation_matches_what_luck_gives():
    rng = np.random.default_rng(0)
    results = [deflated_sharpe(list(map(Moments.of, rng.standard_normal((50, 400)))), 50) for _ in range(100)]
    assert np.mean([r["best_sharpe"] for r in results]) == pytest.approx(
        np.mean([r["sharpe_by_luck"] for r in results]), rel=0.1
    )
    assert max(result["probability"] for result in results) < 0.99
    skilled = [Moments.of(np.tile([-1.0, 1.0], 200) + 0.3)]
    assert deflated_sharpe(skilled, 50)["probability"] > 0.99
    assert deflated_sharpe(skilled, 1)["sharpe_by_luck"] == 0


def test_a_long_run_is_thinned_and_loses_no_gain_and_no_extreme():
    equity = 1e4 + np.random.default_rng(0).standard_normal(300_001).cumsum()
    equity[[123_457, 299_999]] += 5_000, -5_000
    run = rollout_of(equity)
    curve, unseen = Curve.of(run), Gains.of(run, [Period(1_001 * 10**9, 200_000 * 10**9)])
    _, drawn = curve.line()
    assert (drawn[0], drawn[-1], drawn.min(), drawn.max()) == (
        equity[0],
        equity[-1],
        min(equity),
        max(equity),
    )
    assert curve.hourly_gains.tolist() == pytest.approx(np.diff([*equity[::3_600], equity[-1]]))
    assert run.scores()["max_drawdown_pct"] == 100 * (1 - equity[-2] / equity.max())
    assert (unseen.timed_steps, len(unseen.gains) <= 4_096) == (101_000, True)
    assert unseen.gains.sum() == pytest.approx(equity[1_000] - equity[0] + equity[-1] - equity[200_000])


def test_small_figures_stay_readable():
    assert percent_range([-0.00123, -0.0000456]) == "-0.0012% to -0.000046%"
    assert [amount(value) for value in (0.0, -1e-15, 0.5, -3_764_000)] == [
        "0.00",
        "0.00",
        "+0.50",
        "-3,764,000.00",
    ]
    assert [share(part) for part in (0, 0.001, 0.5, 0.999, 1)] == [
        "0%",
        "under 1%",
        "50%",
        "over 99%",
        "100%",
    ]
    assert [duration(days) for days in (0.001, 0.5, 40, 4_000)] == [
        "86 seconds",
        "12 hours",
        "40 days",
        "11 years",
    ]
