"""After a kill, the page, `status`, `report` and `export` all tell the journal's figures."""

import polars as pl
import pytest

from support.daemon import eventually
from support.exchange import VENUES
from support.live import journal_rows
from support.rehearsal import PRICE, holding, rehearsal

FIGURES = "fills", "fees", "pnl", "equity_at_mark", "positions", "fills_digest"


def figures(summary):
    return {name: summary[name] for name in FIGURES}


def assert_files_agree_with_the_venue(live):
    """Return what `report` says."""
    report, fills = live.command("report", "state"), live.record()["fills"]
    live.command("export", "state", "tables")
    exported, curve = (pl.read_csv(live.folder / f"tables/{name}.csv") for name in ("fills", "equity"))
    fees = pytest.approx(sum(fill["fee"] for fill in fills))
    assert report["fills"] == len(exported) == len(fills)
    assert (report["fees"], exported["fee"].sum(), curve["fees"][-1]) == (fees, fees, fees)
    assert (report["equity_at_mark"], curve["equity"][-1]) == pytest.approx([10_000 + report["pnl"]] * 2)
    assert report["pnl"] == pytest.approx(sum((PRICE - f["price"]) * f["quantity"] - f["fee"] for f in fills))
    return report


@pytest.mark.parametrize("venue", VENUES)
def test_a_kill_just_after_a_fill(tmp_path, venue):
    with rehearsal(tmp_path, venue) as live:
        live.ask_for("rare_checkpoints")
        for qty in (1, 2):
            with live.daemon() as daemon:
                daemon.status_when(lambda status: status["ready"])
                live.hold(qty)
                query = "SELECT count(*) FROM entries WHERE qty"
                eventually(lambda qty=qty, query=query: journal_rows(tmp_path / "state", query) == [(qty,)])
            killed = assert_files_agree_with_the_venue(live)
        live.ask_for("rare_checkpoints", False)
        with live.daemon() as daemon:
            daemon.status_when(lambda status: status["ready"])
            page = holding(daemon, 2)
            assert len(page["recent_fills"]) == 2
            assert page["curve"][-1][1] == pytest.approx(page["equity_at_mark"])
            assert "tapewise_fills_total 2.0" in daemon.ask("/metrics")[1]
            told = page, live.command("status", "--state", "state"), daemon.stop()
        assert [figures(each) for each in (*told, assert_files_agree_with_the_venue(live))] == [
            figures(killed)
        ] * 4


def test_a_withdrawal_changes_neither_pnl_nor_drawdown(tmp_path):
    with rehearsal(tmp_path) as live:
        live.hold(5)
        with live.daemon() as daemon:
            before = holding(daemon, 5)
            live.inject("income", kind="transfer", amount=-9_000)
            after = daemon.status_when(lambda status: status["transfers"])
    assert (after["state"], after["transfers"], before["drawdown"] > 0) == ("running", -9_000, True)
    assert (after["pnl"], after["drawdown"]) == pytest.approx((before["pnl"], before["drawdown"]))
