"""A real alert goes from a dead daemon through Prometheus and Alertmanager to a receiver."""

from contextlib import ExitStack

import yaml

from support.daemon import eventually, started
from support.deploy import ALERTS, alertmanager_of, lay_out_app, prometheus_of, read_yaml
from support.receiver import receiver


def test_a_killed_daemon_is_reported_with_its_runbook(tmp_path):
    rules = read_yaml(ALERTS)
    [down] = (r for group in rules["groups"] for r in group["rules"] if r["alert"] == "TapewiseDown")
    down["for"] = "1s"
    (hasty := tmp_path / ALERTS.name).write_text(yaml.safe_dump(rules))
    lay_out_app(tmp_path, trades=1_000)
    with (
        receiver() as (received, url),
        alertmanager_of(url, tmp_path) as alertmanager,
        ExitStack() as running,
    ):
        daemon = running.enter_context(started(tmp_path, "run", "replay.toml"))
        addresses = [each.url.removeprefix("http://") for each in (daemon, alertmanager)]
        with prometheus_of(addresses[0], tmp_path, addresses[1], hasty) as prometheus:
            eventually(lambda: '"health":"up"' in prometheus.ask("/api/v1/targets")[1])
            assert received == []
            running.close()
            [alert] = eventually(lambda: received)[0]["alerts"]
    assert (alert["labels"]["alertname"], alert["labels"]["instance"]) == ("TapewiseDown", addresses[0])
    assert alert["annotations"]["runbook"] == "docs/runbook.md#tapewisedown"
