import numpy as np
import pytest

import tapewise as tw
from tapewise.service.adapters.binance import gateway as binance
from tapewise.strategies import policy
from tapewise.workflows.gate import run_gate
from tapewise.workflows.live_gate import run_live_gate

from support.bundles import restless
from support.cli import tapewise_json
from support.markets import stack


def faults(result):
    return {(run["policy"], run["exchange"]): run["faults"] for run in result["live_runs"] if run["faults"]}


@pytest.mark.parametrize(
    ("venue", "exchanges"),
    [("binance_um_futures", {"binanceusdm", "bybit", "okx"}), ("binance_spot", {"binance"})],
)
def test_the_command_gets_the_envs_fills_through_ccxt_on_every_venue(tmp_path, venue, exchanges):
    tw.synthesize(trades=600, seed=7, symbols=2).save(tmp_path / "tape")
    result = tapewise_json("gate", "--live", "--venue", venue, "--tape", tmp_path / "tape")
    assert (result["passed"], result["live_decay"]) == (True, 0)
    assert {run["exchange"] for run in result["live_runs"]} == exchanges
    assert all(run["live"] == run["env"] for run in result["live_runs"])


def test_a_book_funding_random_latency_and_times_finer_than_the_wires_change_nothing():
    tape = tw.synthesize(trades=300, seed=3, book=True)
    events = np.array(tape.events)
    events["ts_ns"] += 123_456
    venue = {"latency_ms": {"min": 1, "max": 400}, "funding_interval_hours": 1 / 60}
    result = run_live_gate(lambda: stack(**venue), tw.Tape.from_events(events, tape.symbols))
    assert (faults(result), result["live_decay"]) == ({}, 0)


def test_isolated_margin_changes_nothing():
    result = run_live_gate(
        lambda: stack(margin_mode="isolated", funding_interval_hours=1 / 60),
        tw.synthesize(trades=300, seed=3),
    )
    assert (faults(result), result["live_decay"]) == ({}, 0)


def test_it_compares_up_to_a_liquidation():
    events = np.array(tw.synthesize(trades=400, seed=7).events)
    events["price"][300:] *= 30
    result = run_live_gate(stack, tw.Tape.from_events(events, tw.synthesize(trades=1, seed=7).symbols))
    assert (faults(result), result["live_decay"]) == ({}, 0)
    assert any(run["live"]["end"] == 0 for run in result["live_runs"])


def test_it_fails_when_an_order_changes_on_its_way(monkeypatch):
    monkeypatch.setitem(binance.TIFS, 2, "IOC")
    result = run_live_gate(stack, tw.synthesize(trades=300, seed=7))
    assert not result["passed"]
    assert "the fills differ" in faults(result)["resting limit", "binanceusdm"]
    assert not any(exchange == "bybit" for _, exchange in faults(result))


def test_both_gates_run_a_bundles_compiled_decision(monkeypatch):
    tape = tw.synthesize(trades=300, seed=7)
    bundle, decide = restless(tape), policy.decide

    def passes():
        return [
            run_gate(stack, stack, tape, bundle=bundle)["passed"],
            run_live_gate(stack, tape, bundle=bundle)["passed"],
        ]

    def decide_with_other_weights(trader, decider, *rest):
        program = decider.program._replace(weights=-decider.program.weights)
        return decide(trader, decider._replace(program=program), *rest)

    assert passes() == [True, True]
    monkeypatch.setattr(policy, "decide", decide_with_other_weights)
    assert passes() == [False, False]
