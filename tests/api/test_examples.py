import os
import runpy
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import torch
from nbclient import NotebookClient

import tapewise as tw

from support.in_process import tapewise_json

EXAMPLES = Path(__file__).parents[2] / "examples"

# RLlib would start a Ray cluster of its own, which asks cloud metadata addresses where it is.
ON_A_QUIET_CLUSTER = """
import runpy, sys
from tapewise.workflows.sweep.ray_cluster import connected_to_ray
with connected_to_ray("local"):
    runpy.run_path(sys.argv[1])
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs an example in this process, which has imported torch already."""
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield lambda name: runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    torch.set_num_threads(threads)


def test_a_custom_reward_gives_a_bundle_that_passes_the_gate(run, tmp_path):
    run("custom_reward.py")
    assert tapewise_json("gate", "--policy", "custom_reward.bundle", cwd=tmp_path)["passed"]


def test_rllib_gives_a_bundle_that_passes_the_gate(tmp_path):
    command = [sys.executable, "-c", ON_A_QUIET_CLUSTER, EXAMPLES / "with_rllib.py"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert tapewise_json("gate", "--policy", "rllib.bundle", cwd=tmp_path)["passed"]


def test_custom_features_trade_on_paper_and_pass_the_gate(run, capsys, tmp_path):
    run("custom_features.py")
    assert int(capsys.readouterr().out.split()[0]) > 0
    bundle = (tmp_path / "custom_features.bundle").rename(tmp_path / "streak.bundle")
    tw.synthesize(trades=1_000, seed=2, signal=1.0).save(tmp_path / "later")
    flags = "--tape", "later", "--policy", bundle, "--builder", f"{EXAMPLES}/custom_features.py:WithStreak"
    assert tapewise_json("gate", *flags, cwd=tmp_path)["passed"]
    assert list(tmp_path.glob("*.bundle")) == [bundle]  # importing it trained nothing


def test_ones_own_loop_finds_the_signal(run, tmp_path):
    run("own_loop.py")
    tw.synthesize(trades=20_000, seed=2, signal=1.0).save(tmp_path / "later")
    assert tapewise_json("evaluate", "own_loop.bundle", "--tape", "later", cwd=tmp_path)["verdict"] == "edge"


def test_the_notebook_runs_in_a_real_kernel_and_shows_tables_and_charts(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    notebook = nbformat.read(EXAMPLES / "from_a_frame.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    tables = "".join(data.get("text/html", "") for data in shown)
    assert all(text in tables for text in (": edge<", "buy and hold", "A is better", "Parity gate: passed"))
    assert sum("application/vnd.plotly.v1+json" in data for data in shown) == 5
    assert len(nbformat.writes(notebook)) < 2_000_000
    assert tw.Bundle.load(tmp_path / "trades.bundle").symbol_ids == [1]


def test_the_quoter_is_ahead_of_both_baselines(run, capsys):
    run("quoting.py")
    assert capsys.readouterr().out.count("by +") == 2


def test_a_shared_network_has_an_edge_on_other_coins(run, capsys):
    run("universe.py")
    assert capsys.readouterr().out.startswith("edge: +")


def test_the_execution_policy_saves_over_every_baseline_and_completes_its_order(run, capsys):
    run("execution.py")
    assert [line[:5] if line[0] != "+" else "+" for line in capsys.readouterr().out.splitlines()] == [
        *"+++",
        "sold ",
    ]
