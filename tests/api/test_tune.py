import subprocess

import numpy as np
import pandas as pd
import pytest

import tapewise as tw

from support.cli import COMMAND
from support.in_process import output, refusal, tapewise_json

TAPE = tw.synthesize(trades=24_000, seed=1, signal=1.0)
FEATURES = """
flow = 'sum(side * qty, "5s") / sum(qty, "5s")'
size = 'mean(qty, 10)'
held = "position"
"""
TUNE = "tune", "--features", "features.toml", "--trials", "10", "--batch", "5", "--steps", "30000"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tune")
    TAPE.save(folder / "tape")
    (folder / "features.toml").write_text(FEATURES)
    return folder


@pytest.fixture(scope="module")
def tuned(folder):
    return tapewise_json(*TUNE, "--tape", "tape", "--out", "tuned", "--workers", 2, cwd=folder)


def test_it_searches_prunes_and_keeps_the_best(tuned, folder):
    trials, info = tuned["trials"], tw.Bundle.load(folder / "tuned").info()
    complete = [trial for trial in trials if trial["state"] == "complete"]
    assert {len(trial["returns_pct"]) < 3 for trial in trials if trial["state"] == "pruned"} == {True}
    assert tuned["best"] == max(complete, key=lambda trial: np.mean(trial["returns_pct"]))
    assert (trials[0]["decision_interval"], trials[0]["set"]["gamma"]) == ("2s", 0.95)
    for key in ("decision_interval", "features", "set"):
        assert len({str(trial[key]) for trial in trials}) > 2
    [symbol] = info["settings"]["symbols"].values()
    assert list(symbol["observation"]["features"]) == tuned["best"]["features"]
    assert tuned["best"]["set"].items() <= info["training"].items()
    assert (info["training"]["trials"], info["training"]["tries"]) == (10, tuned["evidence"]["tries"])
    assert info["training"]["tries"] > 10
    assert info["tape"]["last_ts_ns"] < tuned["holdout_start_ns"] == TAPE.events["ts_ns"][19_200]
    assert (tuned["verdict"], tuned["evidence"]["seen_share"]) == ("edge", 0)


def test_what_is_held_back_changes_only_the_judgement_even_after_a_kill(tuned, folder):
    events = TAPE.events.copy()
    is_later = events["ts_ns"] >= tuned["holdout_start_ns"]
    events["side"][is_later] ^= 1
    events["qty"][is_later] *= 3
    tw.Tape.from_events(events, TAPE.symbols, prints=TAPE.prints).save(folder / "altered")
    flags = *TUNE, "--tape", "altered", "--out", "other"
    with subprocess.Popen([*COMMAND, *flags, "--workers", "1"], cwd=folder) as process:
        while not (folder / "other.trials").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.02)
        process.kill()
    assert "another seed" in refusal(*flags, "--seed", 1, cwd=folder)
    other = tapewise_json(*flags, "--workers", 1, cwd=folder)
    assert other["resumed_jobs"] > tuned["resumed_jobs"] == 0
    assert other["trials"] == tuned["trials"]
    assert (folder / "other").read_bytes() == (folder / "tuned").read_bytes()
    assert other["return_pct"] != tuned["return_pct"]


def test_a_finished_search_is_not_done_again(tuned, folder):
    printed, said = output(*TUNE, "--tape", "tape", "--out", "tuned", "--report", "tuned.html", cwd=folder)
    assert f"Kept {sum(len(trial['returns_pct']) for trial in tuned['trials'])} finished jobs" in said
    assert f"trial {tuned['best']['trial']}" in printed
    assert "Return during training" in (folder / "tuned.html").read_text()


def test_on_bars_and_with_a_setting_that_stays(tmp_path):
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 600).cumsum())
    pd.DataFrame({"date": pd.date_range("2020-01-01", periods=600), "close": closes}).to_csv(
        tmp_path / "A.csv"
    )
    flags = "--bars", "A.csv", "--trials", 3, "--steps", 1, "--set", "gamma=0.5", "--workers", 1
    result = tapewise_json("tune", "--out", "tuned", *flags, cwd=tmp_path)
    assert (result["verdict"] != "edge", "gamma" in result["best"]["set"]) == (True, False)
    assert "log_std_init" not in result["best"]["set"]
    assert tw.Bundle.load(tmp_path / "tuned").info()["training"]["gamma"] == 0.5


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--trials", 0], "trials: Input should be greater"),
        (["--holdout-share", 0.0001], "too little data"),
        (["--symbol", "DOGE", "--workers", 1, "--batch", 1], "no trades of 'DOGE'"),
        (["--out", "notes"], "notes.trials is not a search's record"),
    ],
)
def test_bad_input_gets_one_message(folder, flags, cause):
    (folder / "notes.trials").write_text("mine")
    assert cause in refusal("tune", "--tape", "tape", "--out", "none", *flags, cwd=folder)
