"""Swaps, alarms, readiness and drift, with the daemon's parts in the test's own event loop."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import resources

import aiohttp
import numpy as np
import pytest
from aiohttp import web
from pydantic import SecretStr
from structlog.testing import capture_logs

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.assembly.modes import plan_run
from tapewise.service.config import RunConfig
from tapewise.service.daemon import listen
from tapewise.service.monitoring import alarms
from tapewise.service.monitoring.webhook import Webhook
from tapewise.service.node import Node
from tapewise.venue.errors import InputError
from tapewise.workflows import demo

from campaign import judge
from support.bundles import flow_follower, restless
from support.daemon import KEYS, running_node, strategy_of, swap_now
from support.exchange import BTC, btc_tape, until
from support.live import PRICE, venue_stack
from support.markets import stack

SHIPPED = tw.Bundle.load(resources.files("tapewise.workflows") / "demo.bundle")

LIMITS = {"max_position": 1, "max_daily_loss": 1_000}
# Every position here is in the second.
BRACKETS = [
    {"max_notional": 100, "maintenance_rate": 0.004, "max_leverage": 50},
    {"max_notional": 10**6, "maintenance_rate": 0.01, "max_leverage": 4},
]


@asynccontextmanager
async def receiver(answer):
    heard = []

    async def hear(request):
        heard.append(await request.json())
        return await answer()

    app = web.Application()
    app.router.add_post("/hush", hear)
    server = web.AppRunner(app, shutdown_timeout=0.01)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    try:
        yield SecretStr(f"http://127.0.0.1:{server.addresses[0][1]}/hush"), heard
    finally:
        await server.cleanup()


async def thanks():
    return web.Response()


@asynccontextmanager
async def holding_live(folder, monkeypatch, venue="binanceusdm", assumed=None):
    """Long 0.01, by the local exchange's account of it."""
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    async with LocalExchange(btc_tape([PRICE] * 50), venue_stack(venue), rate_limits=False) as exchange:
        place = {"name": venue, "url": exchange.url, "symbols": [BTC]}
        async with running_node(
            True, exchange=place, strategy="hold", state=folder, limits=LIMITS, venue=assumed or {}
        ) as node:
            assert node.board.problems() == ["no trade has come yet"]
            exchange.step()
            await until(lambda: not node.board.problems())
            strategy_of(node).emit_market_buy(1, 0.01)
            await until(lambda: exchange.orders)
            exchange.step()
            await until(lambda: node.board.summary()["fills"])
            yield exchange, node


async def swapped_run(folder, bundles, at=(), **settings):
    """Swap to the next bundle after each of these numbers of trades."""
    due, paths = list(at), [folder / f"{place}.bundle" for place in range(len(bundles))]
    for bundle, path in zip(bundles, paths, strict=True):
        bundle.save(path)

    def swap_if_due(node):
        if due and node.engine.stats.trades >= due[0]:
            swap_now(node, bundles[-len(due)])
            due.pop(0)

    async with running_node(policy=paths[0], port=0, on_dispatched=swap_if_due, **settings) as node:
        await asyncio.wait_for(node.task, 120)
    return node


async def test_swapping_a_policy_for_itself_changes_no_fill(tmp_path):
    tape = tw.synthesize(trades=4_000, seed=2, book=True).save(tmp_path / "tape")
    bundle = restless(tape, stack(latency_ms=300, report_latency_ms=300))
    plain = await swapped_run(tmp_path, [bundle], tape=tmp_path / "tape")
    swapped = await swapped_run(tmp_path, [bundle] * 8, range(300, 3_800, 500), tape=tmp_path / "tape")
    assert plain.board.summary()["fills"] > 20
    summary = swapped.board.summary()
    summary["strategies"]["main"]["policy"] = "0.bundle"
    assert summary == plain.board.summary()


async def test_a_policy_with_other_settings_takes_over_the_position_and_the_orders(tmp_path):
    tape = tw.synthesize(trades=4_000, seed=2).save(tmp_path / "tape")
    bundles = [
        restless(tape, stack(latency_ms=300)),
        flow_follower(gain=0, bias=0.5, venue=stack(latency_ms=300)),
    ]
    node = await swapped_run(tmp_path, bundles, [2_000], tape=tmp_path / "tape")
    status = node.board.status()
    assert (status["trades"], status["positions"], status["working_orders"]) == (4_000, {"BTCUSDT": 0.02}, 0)
    assert node.engine.hosts[0].contexts[1].position == 0.02


async def test_drift_is_small_on_a_market_like_trainings_and_large_on_another(tmp_path):
    tape = demo.demo_tape()
    wild = np.array(tape.events)
    wild["side"] = 0  # every taker buys
    drifts = []
    for name, events in (("calm", tape.events), ("wild", wild)):
        tw.Tape.from_events(events, tape.symbols).save(tmp_path / name)
        drifts.append((await swapped_run(tmp_path, [SHIPPED], tape=tmp_path / name)).board.status()["drift"])
    assert max(drifts[0].values()) < 1
    assert drifts[1]["flow_16s"] > 2


async def test_a_watched_bundle_keeps_its_compiled_decision(tmp_path, monkeypatch):
    monkeypatch.setattr("tapewise.strategies.policy.observe", None)  # only the way through `predict` calls it
    demo.demo_tape().save(tmp_path / "tape")
    status = (await swapped_run(tmp_path, [SHIPPED], tape=tmp_path / "tape")).board.status()
    assert status["fills"] > 0
    assert status["drift"]


async def test_it_is_healthy_but_not_ready_before_it_has_opened(tmp_path):
    btc_tape().save(tmp_path / "tape")
    async with AsyncExitStack() as resources:
        node = Node(plan_run(RunConfig(tape=tmp_path / "tape", strategy="hold", port=0)), resources)
        client = await resources.enter_async_context(
            aiohttp.ClientSession(await listen(node, resources, "t"))
        )
        codes = [(await client.get(path)).status for path in ("/healthz", "/readyz", "/metrics", "/status")]
        assert codes == [200, 503, 200, 200]
        assert (await client.post("/control/pause", headers={"Authorization": "Bearer t"})).status == 503


@asynccontextmanager
async def webhook_at(url):
    yield (webhook := Webhook(url, "the run"))
    await webhook.outbox.close()


async def test_the_webhook_hears_of_a_lost_feed_a_liquidation_and_a_halt(tmp_path, monkeypatch):
    monkeypatch.setattr(alarms, "_FEED_PATIENCE_S", 0.0)
    async with (
        receiver(thanks) as (url, heard),
        webhook_at(url) as webhook,
        holding_live(tmp_path, monkeypatch) as (exchange, node),
    ):
        node.bus.alarms.subscribe(webhook.post)
        node.board.freshness.max_age_s = 0.0
        await until(lambda: heard)
        assert "has had no trade" in node.board.problems()[0]
        node.board.freshness.max_age_s = 600.0
        await until(lambda: len(heard) == 2)
        exchange.inject("liquidation")
        await until(lambda: len(heard) == 4)
        exchange.inject("public_down", seconds=600)
        await until(lambda: len(heard) == 5)
        assert node.board.problems() == ["the feed is not connected"]
    assert [alarm["event"] for alarm in heard] == [
        "feed_lost",
        "feed_restored",
        "liquidation",
        "halted",
        "feed_lost",
    ]
    assert "the venue forced a sell of 0.01" in heard[3]["text"]


@pytest.mark.parametrize("venue", ["binanceusdm", "bybit"])
async def test_a_halted_live_run_flattens_past_a_webhook_that_hangs(tmp_path, monkeypatch, venue):
    monkeypatch.setattr("tapewise.service.monitoring.outbox._LAST_WORDS_S", 0.0)
    async with (
        receiver(asyncio.Event().wait) as (url, heard),
        webhook_at(url) as webhook,
        holding_live(tmp_path, monkeypatch, venue) as (exchange, node),
    ):
        node.bus.alarms.subscribe(webhook.post)
        strategy_of(node).emit_limit_buy(1, PRICE / 2, 0.01)
        node.broker.risk.halt("on purpose")
        await until(lambda: heard)
        exchange.inject("request_lost")  # so the first try comes to nothing
        node.broker.connection.reconciler._timing = type(node.broker.timing)(lag_s=0.0)
        monkeypatch.setattr(type(node.broker.gateway), "receive_window_s", lambda gateway, order: 0.0)
        node.controller.flatten()
        await until(lambda: len(exchange.orders) == 3)
        exchange.step()
        await until(lambda: node.board.state() == "halted")
        assert exchange.positions() == {"BTCUSDT": 0}

        with pytest.raises(InputError, match="pass --accept 1"):
            node.controller.resume(None)
        node.controller.resume(1)
        assert node.board.state() == "running"


async def test_a_failing_webhook_is_tried_again_and_its_address_is_not_logged(monkeypatch):
    monkeypatch.setattr("tapewise.service.monitoring.outbox._PAUSES_S", (0, 0, 0))
    answers = iter([500, 302, 200])

    async def answer():
        return web.Response(status=next(answers), headers={"Location": "/hush"})

    with capture_logs() as logs:
        async with receiver(answer) as (url, heard), webhook_at(url) as webhook:
            webhook.post("halted", "why")
        async with webhook_at(url) as dead:
            dead.post("halted", "why")
    assert (len(heard), webhook.outbox.failures, dead.outbox.failures) == (3, 2, 3)
    assert (len(logs), "hush" in str(logs)) == (5, False)


async def test_the_status_values_a_position_at_the_latest_price(tmp_path, monkeypatch):
    async with holding_live(tmp_path, monkeypatch) as (exchange, node):
        paid = exchange.fills[0].price / 1e8
        exchange._core.print_trade(exchange._core.listing(None), round((paid + 300) * 1e8), 10**6, True)
        await until(lambda: node.board.status()["holdings"][0]["mark"] == pytest.approx(paid + 300))
        assert node.board.status()["holdings"][0]["unrealized_pnl"] == pytest.approx(0.01 * 300)


async def test_margin_use_obeys_the_leverage_cap_of_the_positions_bracket(tmp_path, monkeypatch):
    tw.synthesize(trades=200, seed=2).save(tmp_path / "tape")
    bundle = flow_follower(gain=0, bias=0.5, venue=stack(brackets=BRACKETS))
    statuses = [(await swapped_run(tmp_path, [bundle], tape=tmp_path / "tape")).board.status()]
    assumed = {"symbol_brackets": {BTC: BRACKETS}}
    async with holding_live(tmp_path / "state", monkeypatch, assumed=assumed) as (_, node):
        statuses.append(node.board.status())
    for status in statuses:
        [held] = status["holdings"]
        assert 0 < status["margin_use"] == pytest.approx(held["notional"] / 4 / status["equity_at_mark"])


async def test_the_campaigns_judge_tells_a_halt_from_other_notes(tmp_path, monkeypatch):
    async with holding_live(tmp_path, monkeypatch) as (exchange, node):
        node.controller.record("restarted")
        assert list(judge._halts(exchange, tmp_path)) == []
        node.broker.risk.halt("on purpose")
        assert list(judge._halts(exchange, tmp_path)) == ["trading was restricted: halted 1: on purpose"]
