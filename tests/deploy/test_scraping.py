"""A real Prometheus scrapes a live run of the example config against `tapewise serve`."""

import json
import math
import re
import time
import urllib.parse
from types import SimpleNamespace

import pytest

from support.daemon import eventually, started
from support.deploy import (
    alert_rules,
    dashboards,
    lay_out_app,
    output_of,
    program,
    prometheus_of,
)

SELECTOR = re.compile(r"\b(?:tapewise_\w+|process_\w+|up\b)(?:\{[^}]*\})?")
# So few that some are rejected, which a panel shows.
FEW_ORDERS = "--limit", "max_orders_per_minute=5"


def ask(prometheus, path, **parameters):
    code, text = prometheus.ask(f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
    assert code == 200, (parameters, text)
    return json.loads(text)["data"]


def has_data(prometheus, query):
    """A quantile of no observations is NaN, and draws nothing."""
    series = ask(prometheus, "query", query=query)["result"]
    return bool(series) and all(math.isfinite(float(each["value"][1])) for each in series)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    program("prometheus")
    folder = tmp_path_factory.mktemp("app")
    lay_out_app(folder, trades=20_000)
    with (
        started(folder, "serve", "tape", "--paused", "--loop") as exchange,
        started(folder, "run", "live.toml", "--live", "--url", exchange.url, *FEW_ORDERS) as daemon,
        prometheus_of(instance := daemon.url.removeprefix("http://"), folder) as prometheus,
    ):
        # A rate needs a sample from before the first order.
        eventually(lambda: has_data(prometheus, "tapewise_orders_total"))
        assert exchange.ask("/tapewise/play?speed=100", b"")[0] == 200
        daemon.status_when(
            lambda now: now["fills"] and now["rejects"] and now["drift"] and now["twin"]["orders"]
        )
        exchange.ask("/tapewise/play?speed=1", b"")
        traded_at = time.time()
        eventually(lambda: has_data(prometheus, f"timestamp(tapewise_orders_total) > {traded_at + 0.5}"))
        yield SimpleNamespace(daemon=daemon, prometheus=prometheus, instance=instance)


@pytest.mark.parametrize("dashboard", dashboards(), ids=lambda dashboard: dashboard["uid"])
def test_every_query_of_every_panel_returns_data(watched, dashboard):
    [variable] = dashboard["templating"]["list"]
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    [choice] = ask(watched.prometheus, f"label/{label}/values", **{"match[]": selector})
    assert choice == watched.instance

    empty = []
    for panel in (panel for panel in dashboard["panels"] if panel["type"] != "row"):
        assert panel["targets"], panel["title"]
        for target in panel["targets"]:
            query = target["expr"].replace(f"${variable['name']}", choice).replace("$__rate_interval", "5m")
            if not has_data(watched.prometheus, query):
                empty.append(query)
                continue
            labels = ask(watched.prometheus, "query", query=query)["result"][0]["metric"]
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels.keys(), query
    assert empty == []


def test_the_alerts_ask_for_series_that_exist(watched):
    """Their unit tests make their own series up, so they would miss a renamed metric."""
    for rule in alert_rules():
        selectors = SELECTOR.findall(rule["expr"])
        assert selectors, rule["alert"]
        assert [selector for selector in selectors if not has_data(watched.prometheus, selector)] == []


def test_every_rule_runs_and_none_calls_a_healthy_run_critical(watched):
    rules = [rule for group in ask(watched.prometheus, "rules")["groups"] for rule in group["rules"]]
    assert [rule["health"] for rule in rules] == ["ok"] * len(alert_rules())
    # A fill on its way puts the account in doubt for a moment, and that alert is pending meanwhile.
    eventually(lambda: not has_data(watched.prometheus, 'ALERTS{severity="critical"}'), patience_s=20)


def test_promtool_accepts_the_metrics(watched):
    metrics = watched.daemon.ask("/metrics")[1]
    assert "tapewise_twin_latency_seconds{" in metrics
    assert output_of(program("promtool"), "check", "metrics", input=metrics) == ""
