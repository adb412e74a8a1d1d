"""A bundle with formulas in every command, with no other file."""

import numpy as np
import polars as pl
import pytest
import tomli_w

import tapewise as tw

from support import in_process
from support.daemon import started
from support.forks import tapewise, tapewise_json
from support.formulas import EVERY_KIND, OF_THE_TRADER, OF_TRADES, WATCHING, market, random_bundle


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formulas")
    (folder / "mine.toml").write_text(tomli_w.dumps({"reward": "pnl - fees", "features": EVERY_KIND}))
    tape = market(1_200).save(folder / "tape")
    random_bundle(tape).save(folder / "a.bundle")
    random_bundle(tape, dict(reversed(EVERY_KIND.items()))).save(folder / "reversed.bundle")
    return folder


def test_features_describes_a_set_and_writes_its_values(folder):
    flags = "features", "mine.toml", "--tape", "tape"
    described = in_process.tapewise_json(*flags, "--out", "values.parquet", cwd=folder)
    frame = tw.compute_features(folder / "tape", folder / "mine.toml", decision_interval="2s")
    assert pl.read_parquet(folder / "values.parquet").equals(frame)
    assert (described["watched"], described["reward"], described["warm_up_s"]) == (
        ["ETHUSDT"],
        "pnl - fees",
        2 + 2 + 12,  # the rsi's first bars, its change, and its average
    )
    assert described["features"][1]["max"] == frame["flow"][described["cold_decisions"] :].max()
    assert "ETHUSDT quotes" in " ".join(tapewise(*flags, cwd=folder).stdout.split())
    assert "too short to warm up rsi" in in_process.refusal("features", "indicators", *flags[2:], cwd=folder)
    assert "--out needs --tape" in in_process.refusal(*flags[:2], "--out", "x.csv", cwd=folder)
    assert in_process.tapewise_json("features", "microstructure", *flags[2:], cwd=folder)["warnings"] == []


def test_a_name_stays_text_in_a_spreadsheet(folder):
    (folder / "odd.toml").write_text("'=1+1' = 'side'")
    in_process.tapewise_json("features", "odd.toml", "--tape", "tape", "--out", "odd.csv", cwd=folder)
    assert (folder / "odd.csv").read_text().startswith("ts_ns,'=1+1\n")


def test_evaluate_both_gates_and_run_agree(folder):
    gate = tapewise_json("gate", "--live", "--policy", "a.bundle", "--tape", "tape", cwd=folder)
    assert gate["passed"]
    evaluated = in_process.tapewise_json("evaluate", "a.bundle", "--tape", "tape", cwd=folder)
    run = tapewise_json("run", "--tape", "tape", "--policy", "a.bundle", cwd=folder)
    assert run["fills_digest"] == gate["runs"][0]["env"]["fills_digest"]
    assert run["fills"] == evaluated["fills"] > 20
    assert list(run["positions"]) == ["BTCUSDT"]


def test_the_gate_makes_a_tape_that_is_long_enough(folder):
    slow = {"daily": 'zscore(close("1h"), 24)', "fast": 'of("ETHUSDT", change(price, "2s"))'}
    tape = market(1_200, book=False)
    events = tape.events.copy()
    events["ts_ns"] += 2_000 * (events["ts_ns"] - events["ts_ns"][0])
    random_bundle(tw.Tape.from_events(events, tape.symbols), slow).save(folder / "slow.bundle")
    assert tapewise_json("gate", "--policy", "slow.bundle", cwd=folder)["passed"]
    assert "too short to warm up daily" in in_process.refusal(
        "evaluate", "slow.bundle", "--tape", "tape", "--allow-mismatch", cwd=folder
    )
    done = tapewise("run", "--tape", "tape", "--policy", "slow.bundle", "--allow-mismatch", cwd=folder)
    assert "at the end, the policy waits for daily to warm up" in done.stderr


def test_train_and_walk_forward_put_the_formulas_in_the_bundle(folder):
    flags = "--tape", "tape", "--steps", 1, "--algorithm", "dqn", "--features", "mine.toml"
    in_process.tapewise_json("train", "--out", "trained.bundle", *flags, "--reward", "2 * pnl", cwd=folder)
    sweep = "walk-forward", "--folds", 1, "--seeds", 1, "--out", "sweep"
    in_process.tapewise_json(*sweep, *flags, cwd=folder)
    assert "other settings" in in_process.refusal(*sweep, *flags[:-2], cwd=folder)
    for bundle, reward in (("trained.bundle", "2 * pnl"), ("sweep/fold-0-seed-0.bundle", "pnl - fees")):
        settings = tw.Bundle.load(folder / bundle).info()["settings"]
        [symbol] = settings["symbols"].values()  # ether is watched, so it is not traded
        assert (list(symbol["observation"]["features"].items()), settings["reward"]) == (
            list(EVERY_KIND.items()),
            reward,
        )
    assert "does not go with --strategy" in in_process.refusal(
        *sweep, *flags, "--strategy", "hold", cwd=folder
    )


def test_a_market_that_lacks_a_stream_or_has_another_is_refused(folder):
    tape = tw.Tape.open(folder / "tape")
    tape.select(1).save(folder / "alone")
    random_bundle(market(600, book=False), OF_TRADES | WATCHING).save(folder / "bookless.bundle")
    for bundle, name, message in (
        ("a.bundle", "alone", "a formula watches ETHUSDT, but this market has only BTCUSDT"),
        (
            "bookless.bundle",
            "tape",
            "there is an order book, but the formulas were trained on quotes guessed",
        ),
    ):
        assert message in in_process.refusal("run", "--tape", name, "--policy", bundle, cwd=folder)


def test_a_swap_and_a_kill_change_no_fill(folder):
    flags = "run", "--tape", "tape", "--policy", "a.bundle"
    unbroken = tapewise_json(*flags, cwd=folder)
    with started(folder, *flags, "--state", "state", "--speed", 10) as daemon:
        cold = daemon.status_when(lambda status: status["state"] == "warming_up")
        assert any("to warm up" in problem for problem in cold["problems"])
        daemon.status_when(lambda status: status.get("fills"))
        assert daemon.control("swap", (folder / "a.bundle").read_bytes())[1]["state"] == "running"
    resumed = tapewise_json(*flags, "--state", "state", cwd=folder)
    assert 0 < resumed["resumed_at_trade"] < resumed["trades"]
    assert resumed["fills_digest"] == unbroken["fills_digest"]


def test_drift_is_told_by_the_names_of_the_markets_features(folder):
    from tapewise.strategies.bundles.inputs import market_inputs

    bundle = tw.Bundle.load(folder / "a.bundle")
    bundle._arrays["inputs"] = np.full_like(bundle._arrays["inputs"], 2)
    assert market_inputs(bundle.policy()).names == [
        n for n in EVERY_KIND if n not in {*OF_THE_TRADER, "funding"}
    ]
