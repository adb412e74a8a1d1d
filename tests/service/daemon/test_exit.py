"""`flatten` closes a live position, whatever else is wrong."""

import os
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest

from support.bundles import flow_follower
from support.cli import COMMAND
from support.daemon import eventually
from support.exchange import VENUES
from support.forks import refusal, running
from support.live import journal_rows
from support.rehearsal import flat_tape, holding, rehearsal


def killed_with(live, qty):
    live.hold(qty)
    live.ask_for("bid")
    with live.daemon() as daemon:
        holding(daemon, qty, working_orders=len(live.names))
    live.hold(0)
    live.ask_for("bid", False)


def sells(live):
    return [fill["quantity"] for fill in live.record()["fills"] if fill["side"] == "sell"]


@pytest.mark.parametrize("venue", VENUES)
@pytest.mark.parametrize("is_known_at_start", [True, False])
def test_above_the_largest_market_order(tmp_path, venue, is_known_at_start):
    with rehearsal(tmp_path, venue) as live:
        if is_known_at_start:
            live.inject("rules", max_market_qty=1.2)
        live.hold(3)
        with live.daemon() as daemon:
            rejects = holding(daemon, 3)["rejects"]  # an order on a refilled trade is refused as stale
            live.hold(0)
            live.inject("rules", max_market_qty=1.2)
            status = live.flatten()
        assert live.is_flat()
        assert (len(sells(live)), status["rejects"] == rejects) == (3, is_known_at_start)


@pytest.mark.parametrize("cause", ["full", "locked"])
def test_while_the_journal_cannot_be_written(tmp_path, cause):
    with rehearsal(tmp_path) as live:
        live.hold(1)
        live.ask_for("bid")
        with live.daemon() as daemon, closing(sqlite3.connect(tmp_path / "state/journal.sqlite")) as rival:
            holding(daemon, 1, working_orders=1)
            if cause == "full":
                resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (0, 0))
            else:
                rival.execute("BEGIN IMMEDIATE")
            status = live.flatten()
            assert (live.is_flat(), status["state"]) == (True, "halted")
            assert "cannot write" in status["risk_reason"]
        live.hold(0)
        live.ask_for("bid", False)
        with live.daemon() as daemon:
            assert holding(daemon, 0)["fills"] == 2  # the restart reads the closing fill from the venue


@pytest.mark.parametrize("venue", VENUES)
def test_after_a_restart_with_the_market_stream_down(tmp_path, venue):
    with rehearsal(tmp_path, venue) as live:
        killed_with(live, 1)
        live.inject("public_down", seconds=600)
        with live.daemon() as daemon:
            assert not live.flatten()["ready"]
            assert (live.is_flat(), daemon.status()["feed"]["connected"]) == (True, False)


def test_during_a_cold_compile(tmp_path):
    with rehearsal(tmp_path) as live:
        killed_with(live, 1)
        flow_follower(flat_tape(live.names, 60)).save(tmp_path / "bundle")
        command = *COMMAND, "run", *live.flags("--port", "0", strategy=("--policy", "bundle"))
        env = os.environ | live.env | {"NUMBA_CACHE_DIR": str(tmp_path / "cold")}
        (tmp_path / "state/control.json").unlink()
        with (
            (tmp_path / "log").open("w") as log,
            subprocess.Popen(command, cwd=tmp_path, env=env, stderr=log) as cold,
        ):
            try:
                eventually((tmp_path / "state/control.json").exists)
                status = live.flatten()
            finally:
                cold.kill()
        assert (live.is_flat(), status["positions"]) == (True, {"SOLUSDT": 0})
        assert status["problems"] == ["it is starting, and has not started its strategy yet"]


@pytest.mark.parametrize("venue", VENUES)
def test_on_thirty_symbols_with_one_order_each_and_no_reject(tmp_path, venue):
    with rehearsal(tmp_path, venue, [f"COIN{number}USDT" for number in range(30)]) as live:
        live.hold(1)
        with live.daemon() as daemon:
            holding(daemon, 1)
            live.hold(0)
            before = daemon.status()
            status = live.flatten()
        assert live.is_flat()
        assert (status["orders"] - before["orders"], status["rejects"] - before["rejects"]) == (30, 0)


@pytest.mark.parametrize("venue", VENUES)
@pytest.mark.parametrize("forgotten", [False, True])
def test_a_symbol_that_was_delisted_while_the_run_was_stopped(tmp_path, venue, forgotten):
    with rehearsal(tmp_path, venue, ("SOLUSDT", "OLDUSDT")) as live:
        killed_with(live, 1)
        live.inject("delisting", symbol="OLDUSDT", forgotten=forgotten)
        with running("run", *live.flags("--port", "0"), cwd=tmp_path, env=live.env) as unchanged:
            eventually(
                lambda: "the daemon stays up so that you can flatten" in unchanged.log_path.read_text()
            )
            assert "does not trade OLDUSDT any more" in live.flatten()["failure"]
            assert live.is_flat()
        assert journal_rows(tmp_path / "state", "SELECT sum(abs(qty)) FROM holdings") == [(0,)]
        with live.daemon(names=["SOLUSDT"]) as daemon:
            status = daemon.status_when(lambda status: status["ready"])
            assert status["equity"] == pytest.approx(live.account()["balances"]["USDT"])
            live.command("resume", "--state", "state", "--accept", status["restriction"])
            live.hold(1)
            eventually(lambda: live.account()["positions"]["SOLUSDT"] == 1)


def test_a_delisted_symbol_can_be_left_out_at_once(tmp_path):
    with rehearsal(tmp_path, names=("SOLUSDT", "OLDUSDT")) as live:
        killed_with(live, 1)
        assert "must list it too" in refusal(
            "run", *live.flags(names=["SOLUSDT"]), cwd=tmp_path, env=live.env
        )
        live.inject("delisting", symbol="OLDUSDT")
        with live.daemon(names=["SOLUSDT"]):
            assert live.flatten()["positions"] == {"SOLUSDT": 0, "OLDUSDT": 0}
        assert live.is_flat()
