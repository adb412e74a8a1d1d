"""The files in deploy/, and the programs that read them."""

import json
import os
import shutil
import subprocess
from importlib import resources
from pathlib import Path

import pytest
import yaml

import tapewise as tw

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
ALERTS = DEPLOY / "prometheus/alerts.yml"


def read_yaml(path):
    return yaml.safe_load(path.read_text())


def alert_rules():
    return [rule for group in read_yaml(ALERTS)["groups"] for rule in group["rules"]]


def dashboards():
    return [json.loads(path.read_text()) for path in sorted(DEPLOY.glob("grafana/dashboards/*.json"))]


def program(name):
    """Its path. A developer may lack it, but CI may not."""
    if path := shutil.which(name):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed: see .ci/run")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def lay_out_app(folder, trades):
    """The example configs beside the demo bundle and a tape, as in the image."""
    shutil.copytree(DEPLOY / "configs", folder, dirs_exist_ok=True)
    (folder / "policy.bundle").write_bytes(
        (resources.files("tapewise.workflows") / "demo.bundle").read_bytes()
    )
    tw.synthesize(trades=trades, seed=2, signal=0.3).save(folder / "tape")
