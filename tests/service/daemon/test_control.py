"""An operator's view of a daemon: its commands, probes, metrics and page."""

import http.client
import json
import shutil
import socket
import stat
import subprocess

import pytest
from playwright.sync_api import expect

import tapewise as tw

from support.browser import INK, browser_page, needs_chromium
from support.bundles import flow_follower
from support.daemon import TOKEN, eventually, started
from support.forks import refusal, tapewise, tapewise_json
from support.live import journal_rows

MARKUP = '<img src=x onerror=alert(1)>"\\'
STRATEGIES = f"""
import pathlib, time
import tapewise as tw

class Holder(tw.Strategy):
    def on_trade(self, ctx, trade):
        if ctx.is_flat() and not self.open_orders():
            self.emit_market_buy(1, 0.02)
            self.emit_limit_buy(1, round(trade.price / 2), 0.01)
        while pathlib.Path("hang").exists():
            pathlib.Path("hung").touch()
            time.sleep(0.05)
        if pathlib.Path("fail").exists():
            raise ValueError({MARKUP!r})

    def get_state(self):
        return {{}}
"""
HOLDER = "--tape", "tape", "--strategy", "mine:Holder", "--speed", "20"


@pytest.fixture
def folder(tmp_path):
    tw.synthesize(trades=50_000, seed=1).save(tmp_path / "tape")
    (tmp_path / "mine.py").write_text(STRATEGIES)
    return tmp_path


def holding(daemon):
    return daemon.status_when(
        lambda status: any(status["positions"].values()) and status["working_orders"] == 1
    )


def is_flat(status):
    return not (any(status["positions"].values()) or status["working_orders"])


def test_pause_flatten_and_resume_from_the_command_line_across_a_kill(folder):
    def command(name):
        return tapewise_json(name, "--state", "state", cwd=folder)

    with started(folder, "run", *HOLDER, "--state", "state", env={}) as daemon:
        token = json.loads((folder / "state/control.json").read_text())["token"]
        assert stat.S_IMODE((folder / "state/control.json").stat().st_mode) == 0o600
        holding(daemon)
        assert command("pause")["state"] == "paused"
        assert daemon.status_when(lambda status: not status["working_orders"])["positions"] == {
            "BTCUSDT": 0.02
        }
        assert "needs the daemon's token" in refusal("resume", "--url", daemon.url)
        assert "another run is trading" in refusal("run", *HOLDER, "--state", "state", code=1, cwd=folder)
        seen = daemon.log + daemon.ask("/metrics")[1] + daemon.ask("/status")[1]
    with started(folder, "run", *HOLDER, "--state", "state", env={}) as daemon:
        assert "paused" in tapewise("status", "--state", "state", cwd=folder).stdout
        assert is_flat(command("flatten"))
        assert daemon.status_when(lambda status: status["rejects"])["reject_reasons"].keys() == {"paused"}
        assert command("resume")["state"] == "running"
        holding(daemon)
        daemon.stop()
    notes = [text for (text,) in journal_rows(folder / "state", "SELECT text FROM notes")]
    assert notes == ["operator: pause", "restarted", "operator: flatten", "flat", "operator: resume"]
    assert token not in seen + (folder / "state/journal.sqlite").read_text("latin-1")
    assert "no daemon is listening" in refusal("status", "--state", "state", cwd=folder)


def test_a_request_without_the_token_or_too_large_changes_nothing(folder):
    with started(folder, "run", *HOLDER, "--log-level", "debug") as daemon:
        holding(daemon)
        for action in ("pause", "flatten", "swap"):
            assert daemon.ask(f"/control/{action}", b"")[0] == 401
            assert daemon.ask(f"/control/{action}", b"", Authorization=f"Bearer {TOKEN}é")[0] == 401
        assert daemon.ask("/control/flatten", Authorization=f"Bearer {TOKEN}")[0] == 405
        assert (
            daemon.ask("/control/flatten", b"", Authorization=f"Bearer {TOKEN}", Extra="x" * 9_000)[0] == 400
        )
        assert daemon.ask("/control/pause", b"", Authorization=f"Bearer {TOKEN * 900}")[0] == 400
        assert daemon.control("flatten", b"x" * 2_000)[0] == 413
        assert daemon.ask("/status", Host="rebound.example")[0] == 403
        huge = http.client.HTTPConnection(daemon.url.removeprefix("http://"))
        huge.request(
            "POST", "/control/swap", None, {"Authorization": f"Bearer {TOKEN}", "Content-Length": "9" * 12}
        )
        assert huge.getresponse().status == 413
        huge.close()
        assert holding(daemon)["state"] == "running"
        assert 'tapewise_control_actions_total{action="flatten"} 0.0' in daemon.ask("/metrics")[1]
        assert TOKEN not in daemon.log


def test_flatten_works_past_a_stuck_strategy_and_stuck_clients(folder):
    with started(folder, "run", *HOLDER, "--state", "state") as daemon:
        holding(daemon)
        (folder / "hang").touch()
        eventually((folder / "hung").exists)
        address = "127.0.0.1", int(daemon.url.rpartition(":")[2])
        with socket.create_connection(address) as half_spoken, socket.create_connection(address) as deaf:
            half_spoken.sendall(b"GET /metrics HT")
            deaf.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1_000)
            assert daemon.control("flatten")[0] == 200
            assert daemon.status_when(is_flat)["fills"] == 2
            daemon.status_when(lambda status: status["state"] == "paused")  # else it would go on flattening
    (folder / "hang").unlink()
    with started(folder, "run", *HOLDER, "--state", "state") as daemon:
        assert daemon.status()["state"] == "paused"
        daemon.control("resume")
        assert holding(daemon)["positions"] == {"BTCUSDT": 0.02}  # it knows that it was flattened


def test_a_failed_strategy_leaves_the_daemon_up_and_a_swap_survives_a_kill(folder):
    flow_follower(gain=0, bias=-0.5).save(folder / "short.bundle")
    flow_follower(tick_size=0.5).save(folder / "coarse.bundle")
    with started(folder, "run", *HOLDER, "--state", "state") as daemon:
        holding(daemon)
        (folder / "fail").touch()
        assert "ValueError" in daemon.status_when(lambda status: status["state"] == "failed")["failure"]
        assert "Swap in a bundle" in daemon.control("resume")[1]["error"]
        assert "is not a tapewise bundle" in daemon.control("swap", b"junk")[1]["error"]
        assert "tick size" in daemon.control("swap", (folder / "coarse.bundle").read_bytes())[1]["error"]
        env = {"TAPEWISE_CONTROL_TOKEN": TOKEN}
        swapped = tapewise_json("swap", "short.bundle", "--url", daemon.url, cwd=folder, env=env)
        assert (swapped["state"], swapped["positions"]) == ("paused", {"BTCUSDT": 0.02})
        assert "asks for only one position" in swapped["warnings"][0]
    with started(folder, "run", *HOLDER, "--state", "state") as daemon:
        assert daemon.control("resume")[0] == 200
        status = daemon.status_when(lambda status: status["positions"] == {"BTCUSDT": -0.02})
        assert (status["fills"], status["recent_fills"][0]["quantity"]) == (2, 0.04)
        assert status["warnings"] == swapped["warnings"]
        flow_follower().save(folder / "varied.bundle")
        assert daemon.control("swap", (folder / "varied.bundle").read_bytes())[1]["warnings"] == []


def flags_with_markup(folder):
    events = tw.Tape.open(folder / "tape").events
    tw.Tape.from_events(events, [tw.TapeSymbol(1, MARKUP, 0.1, 0.001)]).save(folder / "<b>tape")
    return "--tape", "<b>tape", *HOLDER[2:], "--state", "state"


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool on PATH")
def test_promtool_accepts_the_metrics_of_a_symbol_with_markup(folder):
    with started(folder, "run", *flags_with_markup(folder)) as daemon:
        holding(daemon)
        metrics = daemon.ask("/metrics")[1]
    assert subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True).returncode == 0


@needs_chromium
def test_chromium_shows_the_console_and_the_report_with_markup_as_text(folder):
    flags = flags_with_markup(folder)
    with browser_page() as page:
        with started(folder, "run", *flags) as daemon:
            holding(daemon)
            page.goto(daemon.url)
            expect(page.locator("#verdict")).to_have_text("Trading on paper.")
            expect(page.locator("h1")).to_have_text("Paper run of mine:Holder on <b>tape")
            for table, text in (
                ("positions", "0.02"),
                ("orders", "0.01"),
                ("fills", "taker"),
                ("feed", "ago"),
            ):
                expect(page.locator(f"#{table} tr", has_text=MARKUP)).to_contain_text(text)
            page.wait_for_function(f"() => ({INK})('equity', [31, 95, 191]) > 100")
            (folder / "fail").touch()
            expect(page.locator("#verdict")).to_contain_text(f"ValueError: {MARKUP}")
            page.get_by_role("button", name="Flatten").click()
            expect(page.locator("#consequence")).to_contain_text(f"+0.02 of {MARKUP}")
            assert tapewise("report", "state", cwd=folder).returncode == 0
        expect(page.locator("#verdict")).to_have_text("The daemon does not answer.")
        assert page.locator("img, b").count() == 0
        assert all(url.startswith(daemon.url) for url in page.requested)

        page.goto((folder / "report.html").as_uri())
        expect(page.locator("h2").last).to_have_text(f"Fills of {MARKUP}")
        expect(page.locator("#chart-4 .scatterlayer .point")).to_have_count(1)
        assert page.locator("img, b").count() == 0
