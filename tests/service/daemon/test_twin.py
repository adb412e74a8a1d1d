"""The twin and `calibrate`, against a local exchange whose latency and slippage the run is not told."""

import asyncio
from dataclasses import replace

import polars as pl
import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.execution.twin.gap import TwinGap
from tapewise.service.persistence.records import Comparison
from tapewise.service.risk.limits import RiskLimits
from tapewise.venue.errors import InputError
from tapewise.venue.profile import load_profile
from tapewise.workflows.runs.calibration import calibrate_run
from tapewise.workflows.runs.pruning import prune_run
from tapewise.workflows.runs.report import write_run_report
from tapewise.workflows.runs.tables import export_run

from support.daemon import KEYS, running_node
from support.exchange import BTC, PRESETS, VENUES, btc_tape, until
from support.live import PRICE, journal_rows, venue_stack
from support.markets import SECOND

ORDERS, EVERY = 24, 12
# It climbs 1 every 10 ms, so a buy that is 70 ms late pays 7 more.
RAMP = btc_tape([PRICE + step for step in range(ORDERS * EVERY + 1)], gap=SECOND // 100)
LIMITS = {"max_position": 1, "max_daily_loss": 1_000}
FEES = {"taker_fee_bps": 5, "maker_fee_bps": 2}


class Buyer(tw.Strategy):
    seen = 0
    limit_above = None

    def on_trade(self, ctx, trade):
        if self.seen % EVERY == 0 and self.seen < ORDERS * EVERY:
            if self.limit_above:
                self.emit_limit_buy(1, trade.price + self.limit_above, 0.002, "ioc")
            else:
                self.emit_market_buy(1, 0.002)
        self.seen += 1


@pytest.fixture(autouse=True)
def strategy(monkeypatch):
    monkeypatch.setattr("tapewise.service.config.load_strategy", lambda _, ids, __: Buyer(ids))
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)


async def live_run(folder, venue="binanceusdm", assumed=None, limits=None, then=None, tape=RAMP, **true):
    """The tape waits for each order, so the only latency is the exchange's."""
    async with LocalExchange(tape, venue_stack(venue, **true), rate_limits=False) as exchange:
        place = {"name": venue, "url": exchange.url, "symbols": [BTC]}
        assumed = {"preset": str(assumed or PRESETS[venue])} | FEES
        settings = {"exchange": place, "venue": assumed, "limits": LIMITS | (limits or {}), "state": folder}
        async with running_node(True, strategy="x", **settings) as node:
            [host], orders = node.engine.hosts, node.broker.connection.orders
            exchange.step()
            for _ in range(ORDERS):
                await until(lambda: host.strategy.seen == exchange.status()["rows"])
                await until(lambda: not (host.is_behind or orders.placing))
                exchange.step(EVERY)
                await asyncio.sleep(0.11 if venue == "bybit" else 0)  # it allows 10 orders a second
            await until(lambda: node.twin.count == len(exchange.orders) >= 20)
            await (then(exchange, node) if then else asyncio.sleep(0))
    return node.board.summary()["twin"]


@pytest.mark.parametrize("venue", VENUES)
async def test_it_shows_a_hidden_latency_and_slippage_and_calibrating_closes_the_gap(tmp_path, venue):
    hidden = {"latency_ms": 80, "slippage_bps": 1}
    before = await live_run(tmp_path / "first", venue, **hidden)
    assert (before["orders"], before["live_latency_ms"], before["twin_latency_ms"]) == (ORDERS, 80, 5)
    assert before["pnl_gap"] == pytest.approx(-ORDERS * 0.002 * (7 + 5), rel=0.01)
    assert before["price_gap_bps"] == pytest.approx((7 + 5) / PRICE * 1e4, rel=0.01)

    fit = calibrate_run(tmp_path / "first", tmp_path / "fitted.toml")
    assert (fit.latency_ms, fit.slippage_bps) == (80, pytest.approx(1, abs=0.01))
    assert load_profile(tmp_path / "fitted.toml").brackets == load_profile(PRESETS[venue]).brackets
    after = await live_run(tmp_path / "second", venue, tmp_path / "fitted.toml", **hidden)
    assert after["twin_latency_ms"] == 80
    assert after["price_error_bps"] == after["pnl_gap"] == pytest.approx(0, abs=1e-6)


async def test_it_shows_fills_that_latency_costs_and_they_reach_the_report_and_the_export(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(Buyer, "limit_above", 4)
    gap = await live_run(tmp_path, latency_ms=80)
    assert (gap["live_fill_rate"], gap["twin_fill_rate"], gap["price_gap_bps"]) == (0, 1, None)
    _, _, facts = write_run_report(tmp_path, tmp_path / "report.html")
    assert dict(facts)["  filled"] == "0% live, 100% in the twin"
    assert export_run(tmp_path, tmp_path / "out", "parquet")["orders"] == ORDERS
    assert pl.read_parquet(tmp_path / "out/twin.parquet")["live_latency_ms"].to_list() == [80] * ORDERS


@pytest.mark.parametrize("limit", [{"max_twin_gap_ms": 50}, {"max_twin_gap_bps": 1}])
async def test_a_limit_on_the_gap_halts_until_it_is_accepted(tmp_path, limit):
    async def accept(_, node):
        await until(lambda: node.board.state() == "halted")
        assert next(iter(limit)) in node.board.summary()["risk_reason"]
        node.controller.resume(node.board.summary()["restriction"])
        await asyncio.sleep(0.3)
        assert node.board.state() == "running"

    await live_run(tmp_path, limits=limit, then=accept, latency_ms=80)


@pytest.mark.filterwarnings("ignore:Buyer keeps no state")
async def test_a_pruned_live_journal_books_no_fill_twice(tmp_path):
    days = btc_tape([PRICE] * (ORDERS * EVERY + 1), gap=900 * SECOND)

    async def restart(exchange, node):
        node.task.cancel()
        await asyncio.wait([node.task])
        await node.resources.aclose()
        with pytest.raises(InputError, match="at least 1d"):
            prune_run(tmp_path, SECOND)
        assert prune_run(tmp_path, 86_400 * SECOND)["rows_deleted"] > ORDERS / 2
        async with running_node(True, **dict(node.config)) as again:
            assert (again.board.summary()["risk_state"], again.board.summary()["fills"]) == (
                "running",
                ORDERS,
            )
            assert again.board.summary()["positions"] == {BTC: exchange.positions()["BTCUSDT"]}

    await live_run(tmp_path, then=restart, tape=days)
    assert journal_rows(tmp_path, "SELECT count(*) FROM entries WHERE kind = 'fill'")[0][0] < ORDERS / 2


async def test_calibrating_needs_a_live_run_and_overwrites_only_its_own(tmp_path):
    RAMP.save(tmp_path / "tape")
    async with running_node(tape=tmp_path / "tape", strategy="hold", state=tmp_path):
        (tmp_path / "mine.toml").write_text("latency_ms = 3")
    for out, cause in (("new.toml", "not from `run --live`"), ("mine.toml", "not written by calibrate")):
        with pytest.raises(InputError, match=cause):
            calibrate_run(tmp_path, tmp_path / out)


def test_a_few_bad_orders_do_not_halt():
    order = Comparison(1, 0, "BTC", -1, 1.0, 1.0, 1.0, 99.0, 100.0, pnl_gap=-1.0)
    limits = RiskLimits(max_twin_gap_bps=50)
    assert TwinGap.of([order]).price_gap_bps == pytest.approx(100)
    assert TwinGap.of([order] * 19).breach(limits) is None
    assert "100.00 bps more" in TwinGap.of([order] * 20).breach(limits)
    assert TwinGap.of([replace(order, pnl_gap=1.0)] * 20).breach(limits) is None
