"""`keep` prunes a journal while its daemon runs."""

import pytest

import tapewise as tw
from tapewise.service.persistence import retention
from tapewise.venue.units import DAY_NS

from support.daemon import running_node
from support.live import journal_rows, stage_of

QUICK = {"fast_trades": 3, "slow_trades": 20, "threshold_bps": 0.1}


async def test_a_paper_run_keeps_only_the_latest_fills_and_ends_as_it_would_have(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "_EVERY_S", 0)
    monkeypatch.setattr(retention, "_ROWS_AT_ONCE", 7)
    tw.synthesize(trades=6_000, seed=4).save(tmp_path / "tape")
    settings, summaries = {"tape": tmp_path / "tape", "strategy": "momentum", "params": QUICK}, []
    for more in ({}, {"state": tmp_path, "keep": "5m"}):
        async with running_node(**settings, **more) as node:
            await node.task
            for _ in range(100):
                node.bus.ticks.publish()
            summaries.append(node.board.summary())
    [(count, span_ns)] = journal_rows(tmp_path, "SELECT count(*), max(ts_ns) - min(ts_ns) FROM entries")
    assert summaries[0] == summaries[1]
    assert (0 < count < summaries[0]["fills"] / 2, span_ns < 300e9) == (True, True)


@pytest.mark.parametrize("venue", ["bybit", "okx"])  # their lists repeat what was read before
async def test_a_live_run_books_no_pruned_fill_or_payment_again(tmp_path, venue):
    async with stage_of(venue, tmp_path, funding_interval_hours=1_000) as stage:
        async with stage.rig() as rig:
            await rig.hold(0.01)
            stage.exchange.inject("income", kind="transfer", amount=5)
            await rig.reconcile()
            stage.exchange._core.wait_until(stage.exchange.now_ns + 2 * DAY_NS)
            await rig.hold(0.01)
            pruning = retention.Retention(rig.connection.journal, DAY_NS, rig.inner.forget_entries)
            for _ in range(5):
                pruning.step()
            await rig.hold(0.01)
            rig.connection.reconciler.is_income_due = True
            await rig.reconcile()
            await rig.assert_in_sync()
        async with stage.rig() as rig:
            await rig.assert_in_sync()
    assert journal_rows(tmp_path, "SELECT kind FROM entries") == [("fill",)] * 2
