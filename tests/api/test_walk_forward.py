import subprocess
import sys
import tempfile
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import tapewise as tw
from tapewise.training.learning.recipe import Recipe
from tapewise.training.walk_forward import default_windows, plan_folds
from tapewise.workflows.datasets.tapes import TapeDataset
from tapewise.workflows.sweep.setting import Setting
from tapewise.workflows.sweep.sweep import Sweep

from support.cli import COMMAND
from support.in_process import refusal, tapewise_json
from support.markets import paper, stack

TAPE = tw.synthesize(trades=8_000, seed=1, signal=1.0)
SWEEP = "walk-forward", "--tape", "tape", "--folds", "2", "--seeds", "2", "--steps", "1"
ONE_WORKER = "--workers", "1"


@contextmanager
def in_this_process(setting):
    yield lambda do, jobs: (do(setting, job) for job in jobs)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    TAPE.save(folder / "tape")
    return folder


@pytest.fixture(scope="module")
def unbroken(folder):
    return tapewise_json(*SWEEP, "--out", "unbroken", "--workers", "2", cwd=folder)


def test_it_sums_up_folds_and_seeds(unbroken, folder):
    returns = [[run["return_pct"] for run in fold["runs"]] for fold in unbroken["folds"]]
    assert len(set(np.ravel(returns))) == 4
    assert (unbroken["n_folds"], unbroken["deflation"]["trials"]) == (2, 2)
    assert unbroken["mean_return_pct"] == pytest.approx(np.mean(returns))
    assert unbroken["return_pct"] == pytest.approx(np.sum(returns) / 2)
    for fold in unbroken["folds"]:
        bundle = tw.Bundle.load(folder / f"unbroken/fold-{fold['fold']}-seed-1.bundle")
        assert bundle.info()["tape"]["last_ts_ns"] < fold["test_start_ns"]


def test_ray_gives_the_same_result(unbroken, folder):
    assert tapewise_json(*SWEEP, "--ray", "local", *ONE_WORKER, cwd=folder) == unbroken


def test_a_killed_sweep_resumes(unbroken, folder):
    with subprocess.Popen([*COMMAND, *SWEEP, "--out", "broken", *ONE_WORKER], cwd=folder) as process:
        while not list(folder.glob("broken/*.result")):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.02)
        process.kill()
    resumed = tapewise_json(*SWEEP, "--out", "broken", *ONE_WORKER, cwd=folder)
    assert 0 < resumed["resumed_jobs"] < 4
    assert resumed | {"resumed_jobs": 0} == unbroken
    assert "other settings" in refusal(*SWEEP, "--out", "broken", "--mode", "sliding", cwd=folder)


def test_nothing_from_a_test_window_reaches_training(tmp_path):
    """Other prices, sizes, sides, ticks and lots in the test window leave the bundle the same."""
    folds = plan_folds(TAPE, 0.01, 0.005, 1, "anchored")
    events = TAPE.events.copy()
    is_later = events["ts_ns"] >= folds[0].test_start_ns
    events["price"][is_later] += np.arange(is_later.sum()) * 100_001
    events["qty"][is_later] += 7
    events["side"][is_later] ^= 1
    outcomes = []
    for name, rows in (("honest", TAPE.events), ("altered", events)):
        sweep = Sweep(
            Setting.of(TapeDataset([tw.Tape.from_events(rows)]), stack()), folds, Recipe(steps=30_000), [0]
        )
        figures, _ = sweep.run(in_this_process, tmp_path / name)
        outcomes.append(((tmp_path / name / "fold-0-seed-0.bundle").read_bytes(), figures["return_pct"]))
    assert outcomes[0][0] == outcomes[1][0]
    assert outcomes[0][1] != outcomes[1][1]


def test_a_rule_based_strategy_gets_the_same_keys(unbroken, folder):
    flags = "--strategy", "momentum", "--folds", "3", "--report", "sweep.html", *ONE_WORKER
    result = tapewise_json("walk-forward", "--tape", "tape", *flags, cwd=folder)
    assert (set(result), set(result["folds"][0])) == (set(unbroken), set(unbroken["folds"][0]))
    fold = result["folds"][1]
    runner, broker = paper(tw.Momentum([1]), tick_size=0.1, lot_size=0.001, min_notional=50)
    runner.replay(TAPE.slice(fold["test_start_ns"], fold["test_end_ns"]))
    account = broker.stack.account()
    assert fold["fills"] == len(broker.fills_list()) > 0
    assert fold["total_reward"] == pytest.approx(account.equity() + account.total_unrealised_pnl() - 10_000)
    assert "<h2>Folds</h2>" in (folder / "sweep.html").read_text()


def sweep_of(strategy):
    return Sweep(
        Setting.of(TapeDataset([TAPE]), stack()),
        plan_folds(TAPE, 0.01, 0.005, 1, "anchored"),
        Recipe(),
        [0],
        strategy,
    )


def test_a_strategy_whose_code_has_changed_is_not_judged_by_kept_results(tmp_path, monkeypatch):
    fills = []
    for code in (tw.Hold, tw.Momentum):
        monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(Mine=code))
        figures, _ = sweep_of("mine:Mine").run(in_this_process, tmp_path)
        fills.append(figures["folds"][0]["fills"])
    assert fills[0] == 0 < fills[1]


def test_a_strategys_failed_sweep_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(tw.InputError, match="unknown strategy"):
        sweep_of("moon").run(in_this_process)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--train-days", "0.01", "--test-days", "0.005"], "only 1 fit"),
        (["--train-days", "3"], "no fold fits"),
        (["--strategy", "moon"], "unknown strategy"),
    ],
)
def test_bad_input_gets_one_message(folder, flags, cause):
    assert cause in refusal("walk-forward", "--tape", "tape", *flags, *ONE_WORKER, cwd=folder)


@pytest.mark.parametrize("name", ["freqtrade/kraken/ETH_BTC-trades.feather", "bybit/BTCUSD2019-10-01.csv.gz"])
def test_it_runs_on_real_files(sample_data, name, tmp_path):
    tape = tw.Tape.open(sample_data / "market/trades" / name)
    folds = plan_folds(tape, *default_windows(tape, None, None, 2), 2, "anchored")
    result, _ = Sweep(Setting.of(TapeDataset([tape]), stack()), folds, Recipe(steps=1), [0]).run(
        in_this_process, tmp_path
    )
    assert [fold["steps"] > 100 for fold in result["folds"]] == [True, True]
