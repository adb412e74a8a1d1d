"""A live run on the real feed, in this process."""

import re
from contextlib import asynccontextmanager

import pytest

import tapewise as tw
from tapewise.venue.messages import trade_event

from support.daemon import running_node, strategy_of
from support.exchange import BTC, KEY, PASSWORD, SECRET, until
from support.live import PRICE, Hand, stage_of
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
    monkeypatch.setenv("TAPEWISE_API_PASSWORD", PASSWORD)
    monkeypatch.setattr("tapewise.service.config.load_strategy", lambda _, ids, __: Eager(ids, **params))
    async with running_node(
        is_live,
        exchange={"name": stage.venue, "url": stage.exchange.url, "symbols": [BTC]},
        strategy="eager",
        state=stage.folder if is_live else None,
        limits={"max_position": 1, "max_daily_loss": 1000},
    ) as node:
        yield node, strategy_of(node), node.task


async def test_trades_that_refill_a_gap_are_seen_but_add_no_risk(stage, monkeypatch):
    exchange = stage.exchange
    async with trading(stage, monkeypatch) as (node, hand, _):
        exchange.inject("public_down", seconds=600)
        await until(lambda: not node.source.is_connected)
        exchange.trade(PRICE + 1, 1)
        exchange.faults.clear()
        await until(lambda: hand.story(hand.orders.get(PRICE + 1)) and node.source.is_connected)
        exchange.trade(PRICE + 2, 1)
        await until(lambda: hand.story(hand.orders.get(PRICE + 2)))
        assert [hand.story(order) for order in hand.orders.values()] == [
            ["rejected: stale_data"],
            ["accepted"],
        ]


async def test_a_strategy_that_raises_in_a_silent_market_ends_the_run_and_its_orders(stage, monkeypatch):
    async with trading(stage, monkeypatch, breaks=True) as (node, _, task):
        stage.exchange.trade(PRICE, 1)
        await task
    assert isinstance(node.failure, tw.RunError)
    assert re.match(r"(?s)the strategy raised AssertionError.*Eager.on_order_update", str(node.failure))
    assert [order.state for order in stage.exchange.orders] == ["canceled"]


async def test_paper_on_a_feed_pays_the_funding_rate_that_the_venue_announces(tmp_path, monkeypatch):
    async with (
        stage_of("binanceusdm", tmp_path, funding_rate=0.002) as stage,
        trading(stage, monkeypatch, is_live=False) as (node, hand, _),
    ):
        stage.exchange._core.wait_until(stage.exchange.now_ns + SECOND)  # marks come once a second
        stage.exchange.trade(PRICE, 1)
        await until(lambda: hand.orders and node.source.counts["marks"])
        for ts_ns, price in ((SECOND, PRICE - 1001), (8 * 3600 * SECOND, PRICE)):
            node.engine.dispatch_one(trade_event(1, price, 1, False, stage.exchange.now_ns + ts_ns))
        assert node.board.summary()["funding"] == pytest.approx(0.01 * PRICE * 0.002, rel=0.03)
