"""Swaps, alarms, readiness and drift, with the daemon's parts in the test's own event loop."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import numpy as np
import pytest
from aiohttp import web
from pydantic import SecretStr
from structlog.testing import capture_logs

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.config import RunConfig
from tapewise.service.control.actions import Actions
from tapewise.service.daemon import open_session
from tapewise.service.monitoring import alarms
from tapewise.service.monitoring.server import serving
from tapewise.service.monitoring.status import state_of, status_of, unreadiness
from tapewise.service.monitoring.webhook import Webhook
from tapewise.service.supervisor import Supervisor
from tapewise.venue.errors import InputError
from tapewise.workflows import demo

from campaign import judge
from support.bundles import flow_follower, restless
from support.daemon import KEYS, supervised
from support.exchange import BTC, btc_tape, until
from support.live import PRICE, venue_stack
from support.markets import stack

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
        async with supervised(
            True, exchange=place, strategy="hold", state=folder, limits=LIMITS, venue=assumed or {}
        ) as supervisor:
            assert unreadiness(supervisor) == ["no trade has come yet"]
            exchange.step()
            await until(lambda: not unreadiness(supervisor))
            supervisor.session.strategy.emit_market_buy(1, 0.01)
            await until(lambda: exchange.orders)
            exchange.step()
            await until(lambda: supervisor.summary()["fills"])
            yield exchange, supervisor


async def swapped_run(folder, bundles, at=(), **settings):
    """Swap to the next bundle after each of these numbers of trades."""
    due, paths = list(at), [folder / f"{place}.bundle" for place in range(len(bundles))]
    for bundle, path in zip(bundles, paths, strict=True):
        bundle.save(path)

    def progress(trades, _):
        if due and trades >= due[0]:
            found[0].swap(bundles[-len(due)], "x")
            due.pop(0)

    found, config = [], RunConfig(policy=paths[0], port=0, **settings)
    found.append(Supervisor(open_session(config), config, progress, True))
    async with asyncio.timeout(120), AsyncExitStack() as resources:
        await found[0].run(resources)
    return found[0]


async def test_swapping_a_policy_for_itself_changes_no_fill(tmp_path):
    tape = tw.synthesize(trades=4_000, seed=2, book=True).save(tmp_path / "tape")
    bundle = restless(tape, stack(latency_ms=300, report_latency_ms=300))
    plain = await swapped_run(tmp_path, [bundle], tape=tmp_path / "tape")
    swapped = await swapped_run(tmp_path, [bundle] * 8, range(300, 3_800, 500), tape=tmp_path / "tape")
    assert plain.summary()["fills"] > 20
    assert swapped.summary() == plain.summary()


async def test_a_policy_with_other_settings_takes_over_the_position_and_the_orders(tmp_path):
    tape = tw.synthesize(trades=4_000, seed=2).save(tmp_path / "tape")
    bundles = [
        restless(tape, stack(latency_ms=300)),
        flow_follower(gain=0, bias=0.5, venue=stack(latency_ms=300)),
    ]
    supervisor = await swapped_run(tmp_path, bundles, [2_000], tape=tmp_path / "tape")
    status = status_of(supervisor)
    assert (status["trades"], status["positions"], status["working_orders"]) == (4_000, {"BTCUSDT": 0.02}, 0)
    assert supervisor.session.host.contexts[1].position == 0.02


async def test_drift_is_small_on_a_market_like_trainings_and_large_on_another(tmp_path):
    tape = demo.demo_tape()
    wild = np.array(tape.events)
    wild["side"] = 0  # every taker buys
    drifts = []
    for name, events in (("calm", tape.events), ("wild", wild)):
        tw.Tape.from_events(events, tape.symbols).save(tmp_path / name)
        drifts.append(
            status_of(await swapped_run(tmp_path, [demo.demo_bundle()], tape=tmp_path / name))["drift"]
        )
    assert max(drifts[0].values()) < 1
    assert drifts[1]["flow_16s"] > 2


async def test_it_is_healthy_but_not_ready_before_it_has_opened(tmp_path):
    btc_tape().save(tmp_path / "tape")
    config = RunConfig(tape=tmp_path / "tape", strategy="hold")
    supervisor = Supervisor(open_session(config), config, print, True)
    async with serving(supervisor, "127.0.0.1", 0, "t") as url, aiohttp.ClientSession(url) as client:
        codes = [(await client.get(path)).status for path in ("/healthz", "/readyz", "/metrics", "/status")]
        assert codes == [200, 503, 200, 200]
        assert (await client.post("/control/pause", headers={"Authorization": "Bearer t"})).status == 503


async def test_the_webhook_hears_of_a_lost_feed_a_liquidation_and_a_halt(tmp_path, monkeypatch):
    monkeypatch.setattr(alarms, "_FEED_PATIENCE_S", 0.0)
    async with (
        receiver(thanks) as (url, heard),
        Webhook(url, "the run") as webhook,
        holding_live(tmp_path, monkeypatch) as (exchange, supervisor),
    ):
        supervisor.webhook, supervisor.freshness.max_age_s = webhook, 0.0
        await until(lambda: heard)
        assert "has had no trade" in unreadiness(supervisor)[0]
        supervisor.freshness.max_age_s = 600.0
        await until(lambda: len(heard) == 2)
        exchange.inject("liquidation")
        await until(lambda: len(heard) == 4)
        exchange.inject("public_down", seconds=600)
        await until(lambda: len(heard) == 5)
        assert unreadiness(supervisor) == ["the feed is not connected"]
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
    monkeypatch.setattr("tapewise.service.monitoring.webhook._LAST_WORDS_S", 0.0)
    async with (
        receiver(asyncio.Event().wait) as (url, heard),
        Webhook(url, "the run") as webhook,
        holding_live(tmp_path, monkeypatch, venue) as (exchange, supervisor),
    ):
        supervisor.webhook, actions = webhook, Actions(supervisor)
        supervisor.session.strategy.emit_limit_buy(1, PRICE / 2, 0.01)
        supervisor.session.broker._risk.halt("on purpose")
        await until(lambda: heard)
        exchange.inject("request_lost")  # so the first try comes to nothing
        supervisor.session.connection.reconciler._timing = type(supervisor.session.timing)(lag_s=0.0)
        monkeypatch.setattr(type(supervisor.session.connection.gateway), "receive_window_s", 0.0)
        actions.flatten()
        await until(lambda: len(exchange.orders) == 3)
        exchange.step()
        await until(lambda: state_of(supervisor) == "halted")
        assert exchange.positions() == {"BTCUSDT": 0}

        with pytest.raises(InputError, match="pass --accept 1"):
            actions.resume(None)
        actions.resume(1)
        assert state_of(supervisor) == "running"


async def test_a_failing_webhook_is_tried_again_and_its_address_is_not_logged(monkeypatch):
    monkeypatch.setattr("tapewise.service.monitoring.webhook._PAUSES_S", (0, 0, 0))
    answers = iter([500, 302, 200])

    async def answer():
        return web.Response(status=next(answers), headers={"Location": "/hush"})

    with capture_logs() as logs:
        async with receiver(answer) as (url, heard), Webhook(url, "the run") as webhook:
            webhook.post("halted", "why")
        async with Webhook(url, "the run") as dead:
            dead.post("halted", "why")
    assert (len(heard), webhook.failures, dead.failures) == (3, 2, 3)
    assert (len(logs), "hush" in str(logs)) == (5, False)


async def test_the_status_values_a_position_at_the_latest_price(tmp_path, monkeypatch):
    async with holding_live(tmp_path, monkeypatch) as (exchange, supervisor):
        paid = exchange.fills[0].price / 1e8
        exchange._core.print_trade(exchange._core.listing(None), round((paid + 300) * 1e8), 10**6, True)
        await until(lambda: status_of(supervisor)["holdings"][0]["mark"] == pytest.approx(paid + 300))
        assert status_of(supervisor)["holdings"][0]["unrealized_pnl"] == pytest.approx(0.01 * 300)


async def test_margin_use_obeys_the_leverage_cap_of_the_positions_bracket(tmp_path, monkeypatch):
    tw.synthesize(trades=200, seed=2).save(tmp_path / "tape")
    bundle = flow_follower(gain=0, bias=0.5, venue=stack(brackets=BRACKETS))
    statuses = [status_of(await swapped_run(tmp_path, [bundle], tape=tmp_path / "tape"))]
    assumed = {"symbol_brackets": {BTC: BRACKETS}}
    async with holding_live(tmp_path / "state", monkeypatch, assumed=assumed) as (_, supervisor):
        statuses.append(status_of(supervisor))
    for status in statuses:
        [held] = status["holdings"]
        assert 0 < status["margin_use"] == pytest.approx(held["notional"] / 4 / status["equity_at_mark"])


async def test_the_campaigns_judge_tells_a_halt_from_other_notes(tmp_path, monkeypatch):
    async with holding_live(tmp_path, monkeypatch) as (exchange, supervisor):
        supervisor.record("restarted")
        assert list(judge._halts(exchange, tmp_path)) == []
        supervisor.session.broker._risk.halt("on purpose")
        assert list(judge._halts(exchange, tmp_path)) == ["trading was restricted: halted 1: on purpose"]
