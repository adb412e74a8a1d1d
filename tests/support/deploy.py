"""The files in deploy/, and the programs that read them."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

import pytest
import yaml

import tapewise as tw

from support.daemon import Process, eventually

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


@contextmanager
def _serving(line, folder):
    """A program of the Prometheus family, on a free loopback port."""
    log_path = folder / f"{line[0]}.log"
    line = [program(line[0]), *line[1:], "--web.listen-address=127.0.0.1:0"]
    with log_path.open("w") as log, subprocess.Popen(line, cwd=folder, stderr=log) as popen:
        try:
            server, address = Process(log_path), re.compile(r'Listening on".* address=(\S+)')
            eventually(lambda: address.search(server.log) or popen.poll() is not None)
            assert popen.poll() is None, server.log
            server.url = "http://" + address.search(server.log)[1]
            eventually(lambda: server.ask("/-/ready")[0] == 200)
            yield server
        finally:
            popen.kill()


def prometheus_of(target, folder, alertmanager=None, rules=ALERTS):
    """With the shipped config, but for its addresses and pace."""
    config = read_yaml(DEPLOY / "prometheus/prometheus.yml")
    config["global"] = dict.fromkeys(config["global"], "500ms")
    config["rule_files"] = [str(rules.parent / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [target]
    config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [alertmanager] * bool(
        alertmanager
    )
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    return _serving(["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=series"], folder)


def alertmanager_of(receiver_url, folder):
    """Likewise."""
    config = read_yaml(DEPLOY / "alertmanager/alertmanager.yml")
    config["route"]["group_wait"] = "0s"
    config["receivers"][0]["webhook_configs"][0]["url"] = receiver_url
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    flags = "--config.file=alertmanager.yml", "--storage.path=alerts", "--cluster.listen-address="
    return _serving(["prometheus-alertmanager", *flags], folder)
