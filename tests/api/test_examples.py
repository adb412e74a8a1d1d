import os
import subprocess
import sys
from pathlib import Path

import pytest

import tapewise as tw

from support.cli import tapewise_json

EXAMPLES = Path(__file__).parents[2] / "examples"

# RLlib would start a Ray cluster of its own, which asks cloud metadata addresses where it is.
ON_A_QUIET_CLUSTER = """
import runpy, sys
from tapewise.workflows.sweep.ray_cluster import connected_to_ray
with connected_to_ray("local"):
    runpy.run_path(sys.argv[1])
"""


def run(folder, name, *launcher):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *launcher, EXAMPLES / name],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("name", "launcher", "bundle"),
    [("custom_reward.py", (), "custom_reward"), ("with_rllib.py", ("-c", ON_A_QUIET_CLUSTER), "rllib")],
)
def test_the_example_gives_a_bundle_that_passes_the_gate(name, launcher, bundle, tmp_path):
    run(tmp_path, name, *launcher)
    assert tapewise_json("gate", "--policy", f"{bundle}.bundle", cwd=tmp_path)["passed"]


def test_custom_features_trade_on_paper(tmp_path):
    assert int(run(tmp_path, "custom_features.py").split()[0]) > 0


def test_ones_own_loop_finds_the_signal(tmp_path):
    run(tmp_path, "own_loop.py")
    tw.synthesize(trades=20_000, seed=2, signal=1.0).save(tmp_path / "later")
    assert tapewise_json("evaluate", "own_loop.bundle", "--tape", "later", cwd=tmp_path)["verdict"] == "edge"
