"""From a file of bars to a paper run, by the command line."""

import json

import polars as pl
import pytest
from typer.testing import CliRunner

import tapewise as tw
from tapewise.cli import app

from support.cli import tapewise_json
from support.stocks import walk

LATER = "--bars", "bars.csv", "--start", "2021-09-01"


def result(*args, code=0):
    """In this process, as each new one takes seconds to load the engine."""
    done = CliRunner().invoke(app, [*map(str, args), "--json"], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """Returns that persist, so that there is something to learn."""
    folder, frame = tmp_path_factory.mktemp("bars"), walk(900, 3, seed=1, gaps=0.03, trend=0.6)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        frame.write_csv("bars.csv")
        frame.with_columns(pl.col("tic") + "X").filter(pl.col("tic") != "T2X").write_csv("others.csv")
        chosen = "--symbol", "t0", "--symbol", "T1", "--window-size", 2, "--turbulence-threshold", 9
        result(
            "train",
            "--bars",
            "bars.csv",
            "--end",
            "2021-09-01",
            "--steps",
            100_000,
            "--out",
            "policy",
            *chosen,
        )
        yield folder


def test_the_gate_passes_at_the_close_and_evaluate_prices_the_next_open(folder):
    judged = result("evaluate", "policy", *LATER, "--report", "report.html")
    at_close = result("gate", "--policy", "policy", *LATER)
    at_open = result("gate", "--policy", "policy", *LATER, "--fill", "next-open", code=1)
    assert (at_close["passed"], at_close["decay"], at_close["fills"]) == (True, 0, judged["fills"])
    assert judged["verdict"] == "edge"
    assert judged["return_pct"] == at_close["runs"][0]["paper"]["return_pct"]
    assert judged["next_open"]["return_pct"] == at_open["runs"][0]["paper"]["return_pct"]
    assert judged["next_open"]["cost_pct"] == judged["return_pct"] - judged["next_open"]["return_pct"] != 0
    assert judged["stressed_return_pct"] < judged["return_pct"] > judged["baselines"]["random"]["return_pct"]
    assert not any("overlap" in warning for warning in judged["warnings"])
    page = (folder / "report.html").read_text()
    assert all(text in page for text in (">at the next open</td>", "Price and fills: T1"))


def test_run_gives_what_evaluate_promised():
    judged = result("evaluate", "policy", *LATER)
    ran = tapewise_json("run", "--policy", "policy", *LATER, "--state", "state")
    assert ran["fills"] == judged["next_open"]["fills"]
    assert 100 * (ran["equity_at_mark"] / 1e6 - 1) == pytest.approx(judged["next_open"]["return_pct"])


def test_the_gate_needs_no_bundle():
    gate = result("gate", "--bars", "bars.csv", "--end", "2020-06")
    assert (gate["passed"], [run["policy"] for run in gate["runs"]]) == (True, ["trend", "mixed"])


def test_walk_forward_tests_each_fold_on_later_bars(folder):
    plan = "--folds", 2, "--seeds", 1, "--steps", 1, "--workers", 1, "--train-days", 500, "--test-days", 100
    sweep = result("walk-forward", "--bars", "bars.csv", *plan, "--out", "sweep", "--report", "sweep.html")
    assert [fold["steps"] for fold in sweep["folds"]] == [100, 100]
    runs = [fold["runs"][0] for fold in sweep["folds"]]
    assert sweep["next_open"]["return_pct"] == sum(run["next_open"]["return_pct"] for run in runs)
    trained = tw.Bundle.load(folder / "sweep/fold-1-seed-0.bundle").info()["tape"]
    assert trained["last_ts_ns"] < sweep["folds"][1]["test_start_ns"]


def test_other_tickers_need_allow_mismatch():
    with pytest.raises(tw.InputError, match="the asset is T0X, but it was trained on T0"):
        result("evaluate", "policy", "--bars", "others.csv")
    with pytest.warns(RuntimeWarning, match="does not fit"):
        assert result("evaluate", "policy", "--bars", "others.csv", "--allow-mismatch")["fills"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --out x", "give --tape TAPE, or --bars FILE"),
        ("train --out x --bars bars.csv --tape t", "not both"),
        ("train --out x --tape t --start 2020", "--start needs --bars"),
        ("train --out x --bars bars.csv --decide-every 3", "--decide-every does not go with --bars"),
        ("train --out x --bars bars.csv --algorithm sac", "use ppo or dqn"),
        ("train --out x --bars bars.csv --venue okx_swap", "use --venue spot"),
        ("train --out x --bars bars.csv --end 2020-01-09", "too few bars"),
        ("evaluate policy --tape t", "trained on bars"),
        ("evaluate policy --bars bars.csv --symbol T0", "trades T0, T1, but the bars have T0"),
        ("gate --bars bars.csv --fill later", "'close' or 'next-open'"),
        ("run --policy policy --tape t --start 2020", "--start needs --bars"),
        ("run --policy policy --tape t --bars bars.csv", "only one"),
        ("run --strategy hold --bars bars.csv --venue deribit", "use --venue spot"),
        ("gate --bars bars.csv --live", "--live does not go with --bars"),
    ],
)
def test_a_wrong_command_is_explained(command, message):
    with pytest.raises(tw.InputError, match=message):
        result(*command.split())
