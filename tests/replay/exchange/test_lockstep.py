"""A stepped exchange answers at once, and fills exactly as the simulated venue does when driven by hand."""

import random

import ccxt
import pytest

import tapewise as tw
from tapewise.venue.engine.calls import dispatch_event
from tapewise.venue.messages import Event

from support.exchange import BTC, COIN_VENUES, btc_tape, local_exchange, watching
from support.markets import stack


@pytest.mark.parametrize(
    ("venue", "book", "latency_ms"),
    [("binanceusdm", False, 300), ("binanceusdm", True, 0), ("bybit", True, {"min": 1, "max": 900})],
)
async def test_random_orders_get_the_fills_of_the_venue_driven_by_hand(venue, book, latency_ms):
    tape, chance = tw.synthesize(trades=400, seed=3, book=book), random.Random(1)
    by_hand = stack(latency_ms=latency_ms)
    by_hand.set_instrument(1, 0.1, 0.001, 50)
    by_hand._simulator.revise(has_book=True)
    executor, ids = by_hand.executor(), {}
    async with local_exchange(tape, venue, stack(latency_ms=latency_ms), rate_limits=False) as (
        exchange,
        client,
    ):
        while len(rows := exchange.step()):
            for row in rows[list(Event._fields)].tolist():
                if dispatch_event(by_hand._simulator.venue, Event(*row)):
                    by_hand._simulator.collect_reports()
            while rows["kind"][0] == 0 and chance.random() < 0.3:
                side, tif = chance.choice(["buy", "sell"]), chance.choice(["gtc", "ioc", "post_only", None])
                price = round(rows["price"][0] / 1e8 + chance.randint(-10, 10) / 10, 1) if tif else None
                kind, number = "limit" if tif else "market", len(exchange.orders)
                params = (
                    {"postOnly": True} if tif == "post_only" else {"timeInForce": tif.upper()} if tif else {}
                )
                executor.submit_order(number + 1, side, price, 0.01, kind, tif=tif or "gtc")
                try:
                    ids[number] = (await client.create_order(BTC, kind, side, 0.01, price, params))["id"]
                except ccxt.OrderNotFillable:
                    assert tif == "post_only"
                working = [n for n in ids if not exchange.orders[n].is_done]
                if len(working) > 3:
                    executor.cancel_order(working[0] + 1)
                    try:
                        await client.cancel_order(ids.pop(working[0]), BTC)
                    except ccxt.OrderNotFound:
                        assert exchange.orders[working[0]].is_done
    served = [(f.ts_ns, f.price / 1e8, f.qty / 1e8, f.fee) for f in exchange.fills if f.kind == "trade"]
    assert served == [(f["timestamp_ns"], f["price"], f["quantity"], f["fee"]) for f in executor.fills_list()]
    assert len(served) > 50
    assert {fill.is_maker for fill in exchange.fills} == {True, False}
    assert exchange.balances()["USDT"] == by_hand.account().equity()


@pytest.mark.parametrize("venue", COIN_VENUES)
async def test_an_order_whose_fate_hangs_on_unreleased_rows_is_acknowledged_then_refused_on_the_stream(venue):
    tape = btc_tape([50_000, 49_000, 49_000, 49_000], gap=3_000_000)
    async with local_exchange(tape, venue) as (exchange, client):
        exchange.step()
        async with watching(exchange, client.watch_orders) as updates:
            await client.create_order(BTC, "limit", "buy", 0.01, 49_500, {"postOnly": True})
            exchange.step()
            assert (exchange.orders[0].state, exchange._reports_published) == ("in_transit", 0)
            exchange.step()
            await exchange.delivered()
        assert (exchange._reports_published, exchange.fills) == (1, [])
        assert [update["status"] for update in updates] == [
            "rejected" if venue == "binanceusdm" else "canceled"
        ]


async def test_times_are_floored_to_milliseconds():
    async with local_exchange(btc_tape([1, 2, 3], gap=700_000)) as (exchange, _):
        times = exchange.step(5)["ts_ns"]
        assert (times - times[0]).tolist() == [0, 0, 1_000_000]
        assert exchange.has_ended
