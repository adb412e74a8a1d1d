import math

import numpy as np
import pytest

import tapewise as tw
from tapewise.training.evaluation.costs import costs_on_tape
from tapewise.training.evaluation.rollout import roll_out
from tapewise.training.evaluation.stress import doubled_latency_and_fees

from support.bundles import flow_follower
from support.markets import BUYER, GTC, HOLD, SECOND, SELLER, T0, Script, stack, venue_env
from support.runs import rollout_of

TRENDING = tw.synthesize(trades=20_000, seed=2, signal=1.0)
RANDOM = tw.synthesize(trades=20_000, seed=2)


def test_a_real_edge_beats_every_baseline_and_shrinks_under_stress():
    figures = tw.evaluate(flow_follower(), TRENDING).to_dict()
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
    assert tw.evaluate(flow_follower(), RANDOM).verdict == "loses"


def test_a_policy_that_never_trades_has_no_evidence_and_is_said_to_have_collapsed():
    result = tw.evaluate(flow_follower(gain=0), RANDOM)
    assert (result.verdict, result.return_interval_pct) == ("no evidence", [0, 0])
    assert ["collapsed" in result.warnings[0], result.warnings[1]] == [True, "no order filled"]


def test_small_targets_that_vary_are_no_collapse_and_are_not_drawn_as_flat():
    result = tw.evaluate(flow_follower(gain=0.05, max_position=1.0), TRENDING)
    [bars] = result.charts["Actions"].data
    assert (result.warnings, len(result.fills) > 500) == ([], True)
    assert result.decisions["action"].abs().max() < 0.1
    assert dict(zip(bars.x, bars.y, strict=True))["flat"] < 0.01


def test_it_warns_when_the_tape_overlaps_training():
    middle_ns = int(TRENDING.trades["ts_ns"][10_000])
    bundle = flow_follower(TRENDING.slice(None, middle_ns))
    assert "overlaps the training range in" in tw.evaluate(bundle, TRENDING).warnings[0]
    assert tw.evaluate(bundle, TRENDING.slice(middle_ns, None)).warnings == []


def test_a_liquidated_policy_is_judged_up_to_there():
    tape = [(T0 + i * 2 * SECOND, 100.0 if i < 50 else 80.0, 1e4, BUYER) for i in range(100)]
    bundle = flow_follower(tape, gain=0, bias=1, max_position=1000, tick_size=1, lot_size=1)
    for result in (tw.evaluate(bundle, tape), tw.evaluate(bundle.policy(), tape, venue=bundle.stack())):
        assert (result.steps, result.return_pct, result.max_drawdown_pct) == (50, -100, 100)
        assert "the account was liquidated, and the run ends there" in result.warnings
        assert result.fills["kind"][-1] == "liquidation"


def costs_of(tape, actions, **options):
    env = venue_env(tape, stack(impact_bps=0), qty=2, tick_size=1, **options)
    return costs_on_tape(roll_out(env, Script(actions, then=HOLD)), env._settings, tw.Tape.open(tape))


def test_pnl_splits_as_worked_out_by_hand():
    hours = 3600 * SECOND
    tape = [
        (T0, 100, 50, SELLER),  # the book is 100 to 101
        (T0 + SECOND, 103, 50, BUYER),  # it has moved to 102 and 103: we buy 2 at the ask
        (T0 + 8 * hours, 110, 50, BUYER),  # funding on 2 at 103; we offer them at 112
        (T0 + 9 * hours, 113, 50, BUYER),
    ]
    spread = 3  # the one change of side that was seen
    expected = {
        "spread": 2 * -0.5 + 2 * (112 - (110 - spread / 2)),
        "fees": -(206 * 0.0005 + 224 * 0.0002),
        "funding": -206 * 0.0001,
    }
    expected["price_moves"] = 2 * ((110 - spread / 2) - 102.5)
    assert costs_of(tape, [[1, 0, 0], HOLD, [0, -2, GTC]])["pnl"] == pytest.approx(
        expected | {"net": 18 + expected["fees"] + expected["funding"]}
    )


def test_markouts_as_worked_out_by_hand():
    """Only buyers print, so the mid is half a tick below the last price."""
    prices = {0: 100, 1: 100, 2: 101, 5: 104, 20: 104, 21: 107, 30: 110, 62: 90}
    tape = [(T0 + second * SECOND, price, 50, BUYER) for second, price in prices.items()]
    # We take 2 at 100 in second 1, and our offer at 106 is lifted in second 21.
    markouts = costs_of(tape, [[1, 0, 0], HOLD, HOLD, HOLD, [0, -2, GTC]])["markouts_bps"]
    assert markouts["taker"] == pytest.approx({"fills": 1, "1s": 50, "10s": 350, "60s": 950})
    assert markouts["maker"] == pytest.approx(
        {"fills": 1, "1s": -0.5 / 106e-4, "10s": -3.5 / 106e-4, "60s": None}  # the tape ends first
    )


def test_stress_doubles_every_delay_and_fee():
    profile = doubled_latency_and_fees(
        stack(latency_ms={"samples": [1, 4]}, report_latency_ms=3, maker_fee_bps=-1).profile
    )
    assert (profile.latency_ms.samples, profile.report_latency_ms) == ((2, 8), 6)
    assert (profile.maker_fee_bps, profile.fee_tiers[0].taker_bps) == (-0.5, 10)
    spot = doubled_latency_and_fees(tw.VenueStack.spot(buy_cost_pct={"A": 0.6}, sell_cost_pct=0.01).profile)
    assert (spot.buy_cost_pct, spot.sell_cost_pct) == ({"A": 0.99}, 0.02)


def test_scores_by_hand():
    run = rollout_of([100.0, 110, 99, 104], ts_ns=np.array([0, 1, 2, 365]) * 86_400 * SECOND)
    sharpe = (4 / 3) / math.sqrt((100 + 121 + 25) / 3 - (4 / 3) ** 2)
    assert run.scores(fold=2) == pytest.approx(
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
