"""A live run on the real feed, in this process."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

import tapewise as tw
from tapewise.service.config import RunConfig
from tapewise.service.daemon import open_session

from support.exchange import BTC, KEY, SECRET, until
from support.live import PATIENT, PRICE, Hand, stage_of
from support.markets import SECOND


class Eager(Hand):
    def __init__(self, symbols, breaks=False):
        super().__init__(symbols)
        self.orders, self.breaks = {}, breaks

    def on_trade(self, ctx, trade):
        self.orders[trade.price] = self.emit_limit_buy(1, PRICE - 1000, 0.01)

    def on_order_update(self, ctx, event):
        super().on_order_update(ctx, event)
        assert not self.breaks, "on purpose"


@asynccontextmanager
async def trading(stage, monkeypatch, is_live=True, **params):
    monkeypatch.setenv("TAPEWISE_API_KEY", KEY)
    monkeypatch.setenv("TAPEWISE_API_SECRET", SECRET)
    monkeypatch.setattr(
        "tapewise.service.data.exchange_setup.load_strategy", lambda _, ids, __: Eager(ids, **params)
    )
    config = RunConfig(
        exchange={"name": stage.venue, "url": stage.exchange.url, "symbols": [BTC]},
        strategy="eager",
        state=stage.folder if is_live else None,
        limits={"max_position": 1, "max_daily_loss": 1000},
    )
    session = open_session(config, is_live)
    session.timing = PATIENT
    async with AsyncExitStack() as resources:
        await session.open(resources)
        task = asyncio.create_task(session.run())
        try:
            yield session, session.runner._strategies[0], task
        finally:
            task.cancel()
            await asyncio.wait([task])


async def test_trades_that_refill_a_gap_are_seen_but_add_no_risk(stage, monkeypatch):
    exchange = stage.exchange
    async with trading(stage, monkeypatch) as (session, hand, _):
        exchange.inject("public_down", seconds=600)
        await until(lambda: not session._feed.is_connected)
        exchange.trade(PRICE + 1, 1)
        exchange.faults.clear()
        await until(lambda: hand.story(hand.orders.get(PRICE + 1)) and session._feed.is_connected)
        exchange.trade(PRICE + 2, 1)
        await until(lambda: hand.story(hand.orders.get(PRICE + 2)))
        assert [hand.story(order) for order in hand.orders.values()] == [
            ["rejected: stale_data"],
            ["accepted"],
        ]


async def test_a_strategy_that_raises_in_a_silent_market_ends_the_run_and_its_orders(stage, monkeypatch):
    async def trade():
        async with trading(stage, monkeypatch, breaks=True) as (_, _, task):
            stage.exchange.trade(PRICE, 1)
            await task

    with pytest.raises(tw.RunError, match=r"(?s)the strategy raised AssertionError.*Eager.on_order_update"):
        await trade()
    assert [order.state for order in stage.exchange.orders] == ["canceled"]


async def test_paper_on_a_feed_pays_the_funding_rate_that_the_venue_announces(tmp_path, monkeypatch):
    async with (
        stage_of("binanceusdm", tmp_path, funding_rate=0.002) as stage,
        trading(stage, monkeypatch, is_live=False) as (session, hand, _),
    ):
        stage.exchange._core.wait_until(stage.exchange.now_ns + SECOND)  # marks come once a second
        stage.exchange.trade(PRICE, 1)
        await until(lambda: hand.orders and session._feed.counts["marks"])
        for ts_ns, price in ((SECOND, PRICE - 1001), (8 * 3600 * SECOND, PRICE)):
            session.runner.on_trade(1, price, 1, False, stage.exchange.now_ns + ts_ns)
        assert session.summary()["funding"] == pytest.approx(0.01 * PRICE * 0.002, rel=0.03)
