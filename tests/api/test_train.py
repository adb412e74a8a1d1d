"""From a tape to a paper run, by the command line."""

import json

import pytest
from typer.testing import CliRunner

import tapewise as tw
from tapewise.cli import app

from support import cli
from support.daemon import eventually
from support.forks import refusal, running, tapewise, tapewise_json

TRAIN = "train", "--tape", "past", "--steps", "100000", "--seed", "1"
NO_TORCH = "torch", "stable_baselines3"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    for name, seed in (("past", 1), ("later", 2)):
        tw.synthesize(trades=20_000, seed=seed, signal=1.0).save(folder / name)
    tw.synthesize(trades=100, seed=0, symbols=2).select(2).save(folder / "ether")
    result = cli.tapewise_json(*TRAIN, "--out", "policy", cwd=folder)
    assert result["steps"] >= 100_000
    assert min(result["steps_per_second"], result["cpu_seconds"]) > 0
    return folder


def test_run_gate_and_evaluate_agree_without_torch(folder):
    def result(*args):
        return tapewise_json(*args, "--tape", "later", cwd=folder, without=NO_TORCH)

    run, gate, judged = (
        result("run", "--policy", "policy"),
        result("gate", "--policy", "policy"),
        result("evaluate", "policy"),
    )
    assert (gate["passed"], gate["decay"], judged["verdict"]) == (True, 0, "edge")
    assert run["fills_digest"] == gate["runs"][0]["env"]["fills_digest"]
    assert (run["fills"], run["equity_at_mark"] - 10_000) == (judged["fills"], judged["pnl"]["net"])


def test_a_killed_run_resumes_to_the_same_bundle(folder, monkeypatch):
    monkeypatch.chdir(folder)
    checkpoint = folder / "again.checkpoint"
    with running(*TRAIN, "--out", "again") as command:
        eventually(lambda: checkpoint.exists() or not command.process.is_alive(), 600)
    resumed = CliRunner().invoke(app, [*TRAIN, "--out", "again", "--json"], catch_exceptions=False)
    assert json.loads(resumed.stdout)["resumed_at_step"] > 0
    assert (folder / "again").read_bytes() == (folder / "policy").read_bytes()
    assert not checkpoint.exists()


def test_only_stable_baselines_needs_the_extra(folder):
    tapewise_json(*TRAIN, "--out", "plain", "--threads", "2", cwd=folder, without=NO_TORCH)
    assert (folder / "plain").read_bytes() == (folder / "policy").read_bytes()
    message = refusal(*TRAIN, "--out", "none", "--learner", "sb3", cwd=folder, without=NO_TORCH)
    assert message.endswith("run pip install '.[train]' in tapewise's folder\n")


@pytest.mark.parametrize("command", [("run", "--policy"), ("gate", "--policy"), ("evaluate",)])
def test_a_bundle_that_does_not_fit_is_refused(folder, command):
    assert "tick size 0.01 differs from the bundle's 0.1" in refusal(
        *command, "policy", "--tape", "ether", cwd=folder
    )


def test_another_venue_needs_the_flag(folder):
    flags = "run", "--policy", "policy", "--tape", "later", "--venue", "okx_swap"
    assert "the venue's name is okx_swap" in refusal(*flags, cwd=folder)
    done = tapewise(*flags, "--allow-mismatch", cwd=folder)
    assert (done.returncode, "warning: the bundle does not fit" in done.stderr) == (0, True)


def test_a_cut_bundle_and_slips_in_a_path_lose_nothing(folder):
    (folder / "cut").write_bytes((folder / "policy").read_bytes()[:-9])
    assert "cut short or damaged" in refusal("evaluate", "cut", "--tape", "later", cwd=folder)
    assert "not an HTML file" in refusal(
        "evaluate", "policy", "--tape", "later", "--report", "policy", cwd=folder
    )
    assert "is a folder" in refusal(*TRAIN, "--out", "past", cwd=folder)
