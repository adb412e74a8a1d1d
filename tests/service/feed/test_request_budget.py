"""The feed's REST calls draw on the same budget as the broker's. The venue counts their weight."""

import asyncio
from contextlib import asynccontextmanager

import numpy as np
import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.adapters.base.limiter import Call
from tapewise.service.data.feed import Feed

from support.daemon import KEYS, running_node, strategy_of
from support.exchange import BTC, VENUES, btc_tape, client_of, until
from support.live import PRICE, venue_stack

NAMES = [f"C{number}USDT" for number in range(1, 51)]


def tape_of_50():
    events = np.array(btc_tape([PRICE] * 100).events)
    events["symbol_id"] = [*range(1, 51)] * 2
    return tw.Tape.from_events(
        events, [tw.TapeSymbol(i, name, 0.1, 0.001) for i, name in enumerate(NAMES, 1)]
    )


@asynccontextmanager
async def on_50_books(folder, monkeypatch, is_live):
    """Also yields the weight of each call that Binance has counted."""
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    async with LocalExchange(tape_of_50(), venue_stack()) as exchange:
        meter, weights = exchange._gateways[0]._weight, []
        monkeypatch.setattr(
            meter, "admits", lambda cost, count=meter.admits: weights.append(cost) or count(cost)
        )
        async with running_node(
            is_live,
            exchange={"name": "binanceusdm", "url": exchange.url, "symbols": NAMES, "book": True},
            strategy="hold",
            state=folder if is_live else None,
            limits={"max_position": 1, "max_daily_loss": 1_000},
        ) as node:
            yield exchange, node, weights


async def reconnect_until_out_of_room(exchange, feed):
    """Refilling 50 symbols and reading their books again would cost 2,000 more."""
    exchange.step(50)
    await until(lambda: feed.counts["trades"] == 50)
    exchange.inject("public_down", seconds=0)
    await until(lambda: not feed.limiter.has_room(Call.MARKET_DATA, 20))
    await asyncio.sleep(0.3)  # time for calls that ignore the budget to arrive


async def test_50_books_on_paper_stay_within_the_feeds_share(tmp_path, monkeypatch):
    async with on_50_books(tmp_path, monkeypatch, is_live=False) as (exchange, node, weights):
        assert exchange.requests.count("GET /fapi/v1/depth") == 50
        await reconnect_until_out_of_room(exchange, node.source.feed)
        assert 1_000 < sum(weights) <= 0.7 * 2_400 + 1  # the list of markets came first


async def test_50_books_live_leave_room_for_a_cancel_and_a_reconciliation(tmp_path, monkeypatch):
    async with on_50_books(tmp_path, monkeypatch, is_live=True) as (exchange, node, weights):
        connection, order_id = node.broker.connection, strategy_of(node).emit_limit_buy(1, PRICE / 2, 0.01)
        await until(lambda: exchange.orders)
        await reconnect_until_out_of_room(exchange, node.source.feed)
        strategy_of(node).emit_cancel(order_id)
        await until(lambda: exchange.orders[0].state == "canceled")
        assert await connection.sync.reconcile()
        assert sum(weights) <= 0.8 * 2_400
        assert not node.source.feed.limiter.is_paused
        connection.sync.has_reconciled.clear()  # a last pass would wait for the next minute's budget


@pytest.mark.parametrize("venue", VENUES)
async def test_a_refusal_for_the_rate_pauses_every_call_of_a_feed(venue):
    async with (
        LocalExchange(btc_tape()) as exchange,
        client_of(exchange, venue) as client,
        Feed(client, {1: BTC}, mark=False) as feed,
    ):
        exchange.inject("rate_limit", seconds=200)
        exchange.inject("public_down", seconds=0)
        await until(lambda: feed.limiter.is_paused, 10)
        assert feed.limiter.pause_left_s > 100 * (venue != "okx")  # which names no pause
        assert not feed.limiter.has_room(Call.QUERY)  # as the reading of the venue's clock would ask
