"""The compose file, the image's commands, the unit and the example configs fit each other and the product."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tapewise.service.config import load_config

from support.daemon import started
from support.deploy import DEPLOY, ROOT, dashboards, lay_out_app, output_of, program, read_yaml

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
NO_SETTINGS = {name: value for name, value in os.environ.items() if name != "GRAFANA_PASSWORD"}


@pytest.fixture(scope="module")
def compose():
    has_plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose"], capture_output=True).returncode
    )
    command = ["docker", "compose"] if has_plugin else [program("docker-compose")]
    return [
        *command,
        "--env-file",
        os.devnull,
        "--file",
        DEPLOY / "compose.yaml",
        "config",
        "--format",
        "json",
    ]


@pytest.fixture(scope="module")
def services(compose):
    return json.loads(output_of(*compose, env=NO_SETTINGS | {"GRAFANA_PASSWORD": "made-up"}))["services"]


def test_compose_has_no_default_password(compose):
    done = subprocess.run(compose, env=NO_SETTINGS, capture_output=True, text=True)
    assert done.returncode
    assert "put GRAFANA_PASSWORD" in done.stderr


def test_compose_publishes_only_on_loopback_and_mounts_what_exists(services):
    assert {port.get("host_ip") for each in services.values() for port in each.get("ports", ())} == {
        "127.0.0.1"
    }
    mounts = [mount for each in services.values() for mount in each.get("volumes", ())]
    assert {Path(mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind"} == {True}


def test_grafana_is_led_to_the_dashboards_and_they_to_the_daemon(services):
    [source] = read_yaml(DEPLOY / "grafana/provisioning/datasources/prometheus.yaml")["datasources"]
    [provider] = read_yaml(DEPLOY / "grafana/provisioning/dashboards/tapewise.yaml")["providers"]
    mounted = {mount["target"]: mount["source"] for mount in services["grafana"]["volumes"]}
    assert len(list(Path(mounted[provider["options"]["path"]]).glob("*.json"))) == len(dashboards()) == 2
    panels = [panel for dashboard in dashboards() for panel in dashboard["panels"] if panel["type"] != "row"]
    assert {panel["datasource"]["uid"] for panel in panels} == {source["uid"]}

    [job] = read_yaml(DEPLOY / "prometheus/prometheus.yml")["scrape_configs"]
    [target] = job["static_configs"][0]["targets"]
    [alerting] = read_yaml(DEPLOY / "prometheus/prometheus.yml")["alerting"]["alertmanagers"]
    [alertmanager] = alerting["static_configs"][0]["targets"]
    for address in urlsplit(source["url"]), urlsplit(f"//{target}"), urlsplit(f"//{alertmanager}"):
        assert address.port == services[address.hostname]["ports"][0]["target"]
    assert f"TAPEWISE_PORT={urlsplit(f'//{target}').port} " in DOCKERFILE


@pytest.mark.parametrize("name", ["replay", "paper", "live"])
def test_an_example_config_loads_and_dials_no_real_exchange(name):
    config = load_config(DEPLOY / f"configs/{name}.toml")
    assert config.tape or urlsplit(config.exchange.url).hostname == "127.0.0.1"
    assert config.host == "127.0.0.1"


def test_the_images_command_runs_and_its_health_check_tells(tmp_path):
    check, command = map(json.loads, re.findall(r"CMD (\[.*\])", DOCKERFILE))

    def is_healthy(port):
        env = os.environ | {"TAPEWISE_PORT": str(port)}
        return subprocess.run([sys.executable, *check[1:]], env=env, capture_output=True).returncode == 0

    lay_out_app(tmp_path, trades=1_000)
    with started(tmp_path, *command, env={}) as daemon:
        assert is_healthy(urlsplit(daemon.url).port)
        daemon.status_when(lambda now: now["ready"])
        assert daemon.stop()["stopped_by"] == "SIGTERM"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert not is_healthy(deaf.getsockname()[1])


@pytest.mark.parametrize("drop_ins", [[], ["live.conf"]], ids=["paper", "live"])
def test_systemd_accepts_the_unit(tmp_path, drop_ins):
    (tmp_path / "tapewise.service.d").mkdir()
    for name in ("tapewise.service", *(f"tapewise.service.d/{name}" for name in drop_ins)):
        text = (DEPLOY / "systemd" / Path(name).name).read_text()
        (tmp_path / name).write_text(text.replace("/opt/tapewise/bin", str(Path(sys.executable).parent)))
    # A line that it cannot read gets only a warning, which names the file.
    assert "tapewise" not in output_of(program("systemd-analyze"), "verify", tmp_path / "tapewise.service")


def test_systemd_accepts_the_nightly_timer(tmp_path):
    names = "tapewise-nightly.timer", "tapewise-nightly.service", "tapewise.service"
    for name in names:
        text = (DEPLOY / "systemd" / name).read_text()
        (tmp_path / name).write_text(text.replace("/opt/tapewise/bin", str(Path(sys.executable).parent)))
    assert "tapewise" not in output_of(program("systemd-analyze"), "verify", *(tmp_path / n for n in names))
