"""What must come through the account's stream."""

from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import SecretStr
from structlog.testing import capture_logs

from tapewise.service.monitoring.latency import Latencies
from tapewise.service.monitoring.metrics import RunCollector
from tapewise.service.monitoring.webhook import Webhook

from support.daemon import KEYS, running_node
from support.exchange import BTC, VENUES, until
from support.live import PRICE, journal_rows, stage_of

NO_QUERIES = {"retry_s": 600}  # so only the stream can bring news
FREE = {"taker_fee_bps": 0}  # so after a round trip the account is as a new server's


@asynccontextmanager
async def heard_webhook():
    """Also yields the texts that were posted, by event."""

    async def hear(request):
        alarm = await request.json()
        posted[alarm["event"]] = alarm["text"]
        return web.Response()

    posted = {}
    async with RawTestServer(hear) as server:
        yield (webhook := Webhook(SecretStr(str(server.make_url("/"))), "run")), posted
        await webhook.outbox.close()


async def round_trip(rig):
    await rig.hold(0.01)
    order_id = rig.hand.emit_market_sell(1, 0.01)
    await rig.trade(is_buy=False)
    await rig.hear(order_id, "accepted", "filled")


async def test_binance_is_asked_for_each_event_by_name(binance):
    exchange = binance.exchange
    exchange.inject("named_events_only")
    async with binance.rig(timing=NO_QUERIES | {"max_backoff_s": 0}) as rig:
        order_id, sync = rig.hand.emit_limit_buy(1, PRICE - 100, 0.01), rig.connection.sync
        await rig.trade(PRICE - 200, is_buy=False)
        await rig.hear(order_id, "accepted", "filled")
        exchange.inject("funding")
        await rig.hear(0, "funding")
        exchange.inject("margin_call")
        await until(lambda: sync.margin_calls)
        exchange.inject("listen_key_expiry")
        await until(lambda: sync._connections == 2)


async def test_a_margin_call_is_logged_counted_and_posted(binance, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    async with binance.rig() as rig:
        await rig.hold(0.01)
    async with (
        heard_webhook() as (webhook, posted),
        running_node(
            True,
            exchange={"name": binance.venue, "url": binance.exchange.url, "symbols": [BTC]},
            strategy="hold",
            state=binance.folder,
            limits={"max_position": 1, "max_daily_loss": 1_000},
        ) as node,
    ):
        node.bus.alarms.subscribe(webhook.post)
        with capture_logs() as logs:
            binance.exchange.inject("margin_call")
            await until(lambda: "margin_call" in posted)
        text = posted["margin_call"]
        assert "called for margin on BTCUSDT" in text
        assert {"event": text, "log_level": "error"} in logs
        collector = RunCollector(
            node.board, Latencies(node.engine, node.broker), node.checkpoints, webhook.outbox
        )
        metrics = {metric.name: metric for metric in collector.collect()}
        assert metrics["tapewise_margin_calls"].samples[0].value == 1
        assert node.board.summary()["risk_state"] == "running"


@pytest.mark.parametrize("venue", VENUES)
@pytest.mark.parametrize("is_streamed", [True, False])
async def test_a_fill_is_booked_after_the_local_exchange_has_restarted(venue, tmp_path, is_streamed):
    """Its tape starts again too, so the fill is dated before the journal's own start."""
    async with stage_of(venue, tmp_path, **FREE) as first:
        for folder in (None, tmp_path):
            async with first.rig(state=folder) as rig:
                await round_trip(rig)
    async with stage_of(venue, tmp_path, **FREE) as second:
        second.exchange.inject("private_silent", enabled=not is_streamed)
        async with second.rig() as rig:
            await round_trip(rig)
            await rig.reconcile()
            await rig.assert_in_sync()
    assert journal_rows(tmp_path, "SELECT count(*) FROM entries") == [(4,)]


@pytest.mark.parametrize("venue", VENUES)
async def test_a_run_goes_on_while_the_local_exchange_restarts(venue, tmp_path):
    async with AsyncExitStack() as server:
        first = await server.enter_async_context(stage_of(venue, tmp_path, **FREE))
        async with first.rig() as rig:
            await round_trip(rig)
            await server.aclose()
            port = {"port": urlsplit(first.exchange.url).port}
            rig.exchange = (await server.enter_async_context(stage_of(venue, None, port, **FREE))).exchange
            await until(lambda: rig.connection.sync._connections > 1)
            await rig.assert_in_sync()
            await rig.hold(0.02)
            await rig.assert_in_sync()
