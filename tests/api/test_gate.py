import json
import subprocess
import sys
from pathlib import Path

import pytest

import tapewise as tw
from tapewise.workflows.gate import run_gate
from tapewise.workflows.parity import decay

from support.cli import refusal, tapewise, tapewise_json
from support.markets import stack, trades

TAPE = tw.synthesize(trades=3000, seed=1, symbols=2)


def test_the_script_passes_and_writes_its_artifact(tmp_path):
    script = Path(__file__).parents[2] / "scripts/rl_alpha_decay_gate.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Gate passed: decay 0" in done.stdout
    runs = json.loads((tmp_path / "artifacts/gate.json").read_text())["runs"]
    assert [run["policy"] for run in runs] == ["market", "resting limit", "mixed", "two symbols"]
    assert all(run["env"] == run["paper"] and run["env"]["fills"] > 50 for run in runs)


def test_with_a_tape_it_writes_nothing_and_a_failure_exits_with_1(tmp_path):
    TAPE.save(tmp_path / "tape")
    (tmp_path / "slow.toml").write_text('extends = "binance_um_futures"\nlatency_ms = 200\n')
    done = tapewise("gate", "--tape", "tape", "--paper-venue", "slow.toml", cwd=tmp_path)
    assert done.returncode == 1
    assert "market: the fills differ" in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["slow.toml", "tape"]
    assert "cap on decay" in refusal("gate", "--max-decay", "-1", cwd=tmp_path)


@pytest.mark.parametrize("difference", [{"latency_ms": 6}, {"taker_fee_bps": 5.01}, {"report_latency_ms": 1}])
def test_it_fails_when_one_side_differs(difference):
    result = run_gate(stack, lambda: stack(**difference), TAPE)
    assert not result["passed"]
    assert result["decay"] > 0


def test_a_cap_allows_a_small_difference():
    result = run_gate(stack, lambda: stack(taker_fee_bps=5.01), TAPE.select(1), max_decay=0.01)
    assert result["passed"]
    assert result["runs"][0]["decay"] == pytest.approx(0.01 / 5, rel=0.5)


def test_a_run_without_fills_fails():
    result = run_gate(stack, stack, tw.Tape.open(trades([100] * 30, gap=0)))
    assert (result["passed"], result["decay"], result["fills"]) == (False, 0, 0)


def test_it_compares_up_to_the_first_liquidation():
    tape = tw.Tape.open(trades([100.01] * 20 + [99] * 10 + [100_000] * 90))
    market = run_gate(stack, stack, tape)["runs"][0]
    assert market["env"] == market["paper"]
    assert market["env"]["end"] == 0


@pytest.mark.parametrize(
    ("env", "paper", "expected"), [(0, 0, 0), (10, 8, 0.2), (-8, -10, 0.2), (5, -5, 2), (0, 3, 1)]
)
def test_decay(env, paper, expected):
    assert decay(env, paper) == expected


def test_it_passes_on_real_trades(sample_data):
    result = tapewise_json("gate", "--tape", sample_data / "market/trades/generic/BTCUSDT.trades.csv.gz")
    assert (result["passed"], result["decay"]) == (True, 0)


def test_it_passes_on_two_real_symbols_with_their_books(sample_data, tmp_path):
    tapewise_json(
        "tape", "import", *sorted((sample_data / "market/books/binance_ws").iterdir()), tmp_path / "pair"
    )
    result = tapewise_json("gate", "--tape", tmp_path / "pair")
    assert (result["passed"], result["decay"], len(result["runs"])) == (True, 0, 4)
