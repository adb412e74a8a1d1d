import math

import numpy as np
import pytest

import tapewise as tw
from tapewise.training.evaluation.costs import split_pnl
from tapewise.training.evaluation.judge import doubled_latency_and_fees, judge
from tapewise.training.evaluation.rollout import Curve
from tapewise.training.evaluation.scores import deflated_sharpe, total_interval, verdict

from support.bundles import flow_follower
from support.markets import BUYER, GTC, HOLD, SECOND, SELLER, T0, play, stack, venue_env

TRENDING = tw.synthesize(trades=20_000, seed=2, signal=1.0)
RANDOM = tw.synthesize(trades=20_000, seed=2)


def figures_of(bundle, tape, **options):
    return judge(bundle, tape, bundle.stack(), **options).figures


def test_a_real_edge_beats_every_baseline_and_shrinks_under_stress():
    figures = figures_of(flow_follower(), TRENDING)
    low, high = figures["return_interval_pct"]
    assert (figures["verdict"], figures["warnings"]) == ("edge", [])
    assert 0 < low < figures["return_pct"] < high
    assert figures["return_pct"] > figures["stressed_return_pct"]
    flat, held, random = figures["baselines"].values()
    assert (flat["return_pct"], flat["turnover"]) == (0, 0)
    first, last = TRENDING.trades["price"][[0, -1]] / 1e8
    assert held["return_pct"] == pytest.approx(0.04 * (last - first * 1.0005) / 100, abs=0.01)
    assert random["turnover"] == pytest.approx(figures["turnover"], rel=0.05)
    assert random["return_pct"] < 0
    assert figures["pnl"]["net"] == pytest.approx(100 * figures["return_pct"])


def test_the_same_policy_loses_where_there_is_nothing_to_find():
    assert figures_of(flow_follower(), RANDOM)["verdict"] == "loses"


def test_a_policy_that_never_trades_has_no_evidence_and_is_said_to_have_collapsed():
    figures = figures_of(flow_follower(gain=0), RANDOM)
    assert (figures["verdict"], figures["return_interval_pct"]) == ("no evidence", [0, 0])
    assert ["collapsed" in figures["warnings"][0], figures["warnings"][1]] == [True, "no order filled"]


def test_it_warns_when_the_tape_overlaps_training():
    middle_ns = int(TRENDING.trades["ts_ns"][10_000])
    bundle = flow_follower(TRENDING.slice(None, middle_ns))
    assert "overlaps the training range in" in figures_of(bundle, TRENDING)["warnings"][0]
    assert figures_of(bundle, TRENDING.slice(middle_ns, None))["warnings"] == []


def test_a_liquidated_policy_is_judged_up_to_there():
    tape = [(T0 + i * 2 * SECOND, 100.0 if i < 50 else 80.0, 1e4, BUYER) for i in range(100)]
    figures = figures_of(flow_follower(tape, gain=0, bias=1, max_position=1000), tw.Tape.open(tape))
    assert (figures["steps"], figures["return_pct"], figures["max_drawdown_pct"]) == (50, -100, 100)
    assert "the account was liquidated, and the run ends there" in figures["warnings"]


def test_pnl_splits_as_worked_out_by_hand():
    hours = 3600 * SECOND
    tape = [
        (T0, 100, 50, SELLER),  # the book is 100 to 101
        (T0 + SECOND, 103, 50, BUYER),  # it has moved to 102 and 103: we buy 2 at the ask
        (T0 + 8 * hours, 110, 50, BUYER),  # funding on 2 at 103; we offer them at 112
        (T0 + 9 * hours, 113, 50, BUYER),
    ]
    env = venue_env(tape, stack(impact_bps=0), qty=2, tick_size=1)
    play(env, [[1, 0, 0], HOLD, [0, -2, GTC]])
    spread = 3  # the one change of side that was seen
    expected = {
        "spread": 2 * -0.5 + 2 * (112 - (110 - spread / 2)),
        "fees": -(206 * 0.0005 + 224 * 0.0002),
        "funding": -206 * 0.0001,
    }
    expected["price_moves"] = 2 * ((110 - spread / 2) - 102.5)
    assert split_pnl(env) == pytest.approx(expected | {"net": 18 + expected["fees"] + expected["funding"]})


def test_stress_doubles_every_delay_and_fee():
    profile = doubled_latency_and_fees(
        stack(latency_ms={"samples": [1, 4]}, report_latency_ms=3, maker_fee_bps=-1).profile
    )
    assert (profile.latency_ms.samples, profile.report_latency_ms) == ((2, 8), 6)
    assert (profile.maker_fee_bps, profile.fee_tiers[0].taker_bps) == (-0.5, 10)


def test_scores_by_hand():
    equity = np.array([100.0, 110, 99, 104])
    scores = Curve(np.array([0, 1, 2, 365]) * 86_400 * SECOND, equity, np.diff(equity)).scores(fold=2)
    sharpe = (4 / 3) / math.sqrt((100 + 121 + 25) / 3 - (4 / 3) ** 2)
    assert scores == pytest.approx(
        {
            "fold": 2,
            "return_pct": 4,
            "sharpe": sharpe,
            "sharpe_annualised": sharpe * math.sqrt(3),
            "max_drawdown_pct": 10,
            "total_reward": 4,
            "steps": 3,
        }
    )


def test_the_interval_holds_its_level_when_rewards_move_together():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        low, high = total_interval(np.convolve(rng.standard_normal(2504), np.ones(5), "valid"))
        covered += low <= 0 <= high
    assert 88 <= covered <= 99  # resampling single steps would cover about 62


def test_too_few_steps_give_no_verdict():
    assert [verdict([1, 2], 29), verdict([1, 2], 30), verdict([-2, -1], 30)] == [
        "no evidence",
        "edge",
        "loses",
    ]


def test_deflation_matches_what_luck_gives():
    rng = np.random.default_rng(0)
    results = [deflated_sharpe(list(rng.standard_normal((50, 400))), 50) for _ in range(100)]
    assert np.mean([r["best_sharpe"] for r in results]) == pytest.approx(
        np.mean([r["sharpe_by_luck"] for r in results]), rel=0.1
    )
    assert max(result["probability"] for result in results) < 0.99
    skilled = [np.tile([-1.0, 1.0], 200) + 0.3]
    assert deflated_sharpe(skilled, 50)["probability"] > 0.99
    assert deflated_sharpe(skilled, 1)["sharpe_by_luck"] == 0
