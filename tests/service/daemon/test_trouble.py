"""Each trouble stops new risk, alarms, and shows its cause and remedy in the status and the log."""

import os
import shutil
import signal
import time

import pytest

from support.daemon import eventually, started
from support.exchange import VENUES
from support.forks import refusal, tapewise
from support.live import journal_rows
from support.rehearsal import holding, rehearsal

FRESH = "--limit", "max_data_age_seconds=1.5"


def assert_noticed(live, daemon, cause, remedy):
    status = daemon.status_when(lambda status: any(cause in text for text in status["troubles"]))
    [trouble] = (text for text in status["troubles"] if cause in text)
    assert (remedy in trouble, status["state"], daemon.ask("/readyz")[0]) == (True, "reduce_only", 503)
    assert "tapewise_troubles 0" not in daemon.ask("/metrics")[1]
    eventually(lambda: trouble in live.alarms_of("trouble") and not live.account()["open_orders"])
    shown = tapewise("status", "--state", "state", cwd=live.folder).stdout
    assert (trouble in " ".join(shown.split()), cause in daemon.log) == (True, True)


def assert_over(live, daemon):
    daemon.status_when(lambda s: s["state"] == "running" and s["ready"] and s["working_orders"])
    eventually(lambda: live.alarms_of("trouble_over"))


@pytest.mark.parametrize(
    ("strategy", "fault", "cause"),
    [("mine:Holder", "hang", "hangs or is too slow"), ("mine:policy", "nan", "nothing but NaN")],
)
def test_a_model_that_hangs_or_gives_nan(tmp_path, strategy, fault, cause):
    with rehearsal(tmp_path) as live:
        live.ask_for("bid")
        with live.daemon(*FRESH, strategy=("--strategy", strategy)) as daemon:
            holding(daemon, 0, working_orders=1)
            live.ask_for(fault)
            assert_noticed(live, daemon, cause, "swap in a bundle")
            live.ask_for(fault, False)
            assert_over(live, daemon)


@pytest.mark.parametrize(("venue", "serve_flags"), [("binanceusdm", ["--now"]), ("bybit", [])])
def test_a_feed_that_is_late(tmp_path, venue, serve_flags):
    with rehearsal(tmp_path, venue, serve_flags=serve_flags) as live:
        live.ask_for("bid")
        with live.daemon(*FRESH) as daemon:
            holding(daemon, 0, working_orders=1)
            live.inject("public_late", seconds=3)
            assert_noticed(live, daemon, "old when it is read", "Check the network")
            sent, seen = live.account()["orders"], daemon.status()["trades"]
            daemon.status_when(lambda status: status["trades"] > seen + 5)
            assert live.account()["orders"] == sent
            live.inject("public_late", seconds=0)
            assert_over(live, daemon)


@pytest.mark.parametrize("serve_flags", [["--now"], []])
def test_no_order_goes_out_on_the_backlog_of_a_suspended_process(tmp_path, serve_flags):
    with rehearsal(tmp_path, serve_flags=serve_flags) as live:
        with live.daemon(*FRESH, strategy=("--strategy", "mine:Stamper")) as daemon:
            daemon.status_when(lambda status: status["trades"] > 10)
            os.kill(daemon.pid, signal.SIGSTOP)
            time.sleep(4)
            os.kill(daemon.pid, signal.SIGCONT)
            eventually(lambda: live.alarms_of("trouble_over"))
            assert daemon.status()["reject_reasons"]["stale_data"] >= 10
        assert max(map(float, (tmp_path / "ages").read_text().split())) < 2


@pytest.mark.parametrize("venue", VENUES)
def test_a_tick_that_the_venue_changes(tmp_path, venue):
    with rehearsal(tmp_path, venue) as live:
        live.ask_for("bid")
        live.ask_for("requote")
        with live.daemon() as daemon:
            daemon.status_when(lambda status: status["cancels"])
            live.inject("rules", tick_size=0.5)
            assert_noticed(live, daemon, "changed the tick_size of SOL", "Start again")


def test_a_clock_that_jumps_a_day_lifts_no_loss_limit_and_blocks_no_exit(tmp_path):
    with rehearsal(tmp_path) as live:
        live.hold(5)
        with live.daemon("--limit", "max_daily_loss=0.07", "--limit", "max_orders_per_minute=50") as daemon:
            held = daemon.status_when(lambda s: s["state"] == "reduce_only" and not s["working_orders"])
            for is_ahead in (True, False):
                live.ask_for("tomorrow", is_ahead)
                seen = daemon.status()["trades"]
                status = daemon.status_when(lambda status, seen=seen: status["trades"] > seen + 5)
                assert [status[key] for key in ("state", "positions", "troubles")] == [
                    "reduce_only",
                    held["positions"],
                    [],
                ]
            live.flatten()
        assert live.is_flat()


@pytest.mark.parametrize("is_live", [True, False])
def test_a_damaged_journal_is_refused_and_left_as_it_is(tmp_path, is_live):
    with rehearsal(tmp_path) as live:
        live.hold(1)
        flags = live.flags()[not is_live :]
        with started(tmp_path, "run", *flags, env=live.env) as daemon:
            holding(daemon, 1)
            daemon.stop()
        path, sent = tmp_path / "state/journal.sqlite", live.account()["orders"]
        journal_rows(tmp_path / "state", "VACUUM")  # a free page may be zeroed, and no harm done
        whole, page = path.read_bytes(), 4096
        zeroed = [whole[:at] + bytes(page) + whole[at + page :] for at in range(0, len(whole), page)]
        for damaged in (b"", whole[: len(whole) // 2], *zeroed):
            path.write_bytes(damaged)
            assert "is damaged" in refusal("run", *flags, cwd=tmp_path, env=live.env)
            assert "is damaged" in refusal("report", "state", cwd=tmp_path)
            assert path.read_bytes() == damaged
        assert live.account()["orders"] == sent


@pytest.mark.parametrize("venue", VENUES)
def test_an_older_copy_of_the_state_halts_and_takes_its_later_order_back(tmp_path, venue):
    with rehearsal(tmp_path, venue) as live:
        with live.daemon() as daemon:
            daemon.stop()
        shutil.copytree(tmp_path / "state", tmp_path / "backup")
        live.hold(1)
        live.ask_for("bid")
        with live.daemon() as daemon:
            holding(daemon, 1, working_orders=1)
        shutil.rmtree(tmp_path / "state")
        (tmp_path / "backup").rename(tmp_path / "state")
        with live.daemon() as daemon:
            status = holding(daemon, 1)
            assert (status["state"], status["foreign_orders"], status["fills"]) == ("halted", 0, 1)
            assert "older copy" in status["risk_reason"]
            eventually(lambda: live.alarms_of("halted"))
            live.flatten()
        assert live.is_flat()
