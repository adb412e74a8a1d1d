import re

from support.deploy import ALERTS, DEPLOY, ROOT, alert_rules, output_of, program, read_yaml

NAMES = [rule["alert"] for rule in alert_rules()]
UNIT_TESTS = ALERTS.with_suffix(".test.yml")


def test_promtool_accepts_the_config_and_the_rules():
    promtool = program("promtool")
    assert "1 rule files" in output_of(promtool, "check", "config", DEPLOY / "prometheus/prometheus.yml")
    assert f"{len(NAMES)} rules found" in output_of(promtool, "check", "rules", "--lint-fatal", ALERTS)


def test_each_alert_fires_when_it_should_and_not_before():
    output_of(program("promtool"), "test", "rules", UNIT_TESTS)
    expected = [
        re.search(r'alertname="(\w+)"', sample["labels"])[1]
        for test in read_yaml(UNIT_TESTS)["tests"]
        for check in test["promql_expr_test"]
        for sample in check.get("exp_samples", ())
    ]
    assert expected == NAMES


def test_each_alert_has_its_entry_in_the_runbook():
    assert re.findall(r"^### (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE) == NAMES
    for rule in alert_rules():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
