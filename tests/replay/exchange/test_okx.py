"""An unmodified ccxt client trades on OKX's protocol. A contract is 0.01 BTC."""

import asyncio

import ccxt
import pytest

from support.exchange import BTC, btc_tape, local_exchange, until, watching


@pytest.fixture
async def served():
    async with local_exchange(venue="okx", rate_limits=False) as (exchange, client):
        exchange.step()
        yield exchange, client


async def test_a_round_trip_shows_in_streams_fills_position_and_balance(served):
    exchange, client = served
    assert (client.market(BTC)["contractSize"], client.market(BTC)["precision"]["amount"]) == (0.01, 0.1)
    async with watching(exchange, client.watch_my_trades) as streamed:
        await client.create_order(BTC, "market", "buy", 10)
        exchange.step()
        await client.create_order(BTC, "limit", "sell", 4, 50_100)
        exchange.trade(50_200, 1)
        await until(lambda: len(streamed) == 2)
    expected = [("buy", 50_000, 10, "taker"), ("sell", 50_100, 4, "maker")]
    for seen in (streamed, fills := await client.fetch_my_trades(BTC)):
        assert [(f["side"], f["price"], f["amount"], f["takerOrMaker"]) for f in seen] == expected
    assert [fill["fee"]["cost"] for fill in fills] == [2.5, 0.4008]
    [position] = await client.fetch_positions([BTC])
    assert (position["side"], position["contracts"], exchange.positions()) == ("long", 6, {"BTCUSDT": 0.06})
    assert (await client.fetch_balance())["USDT"]["total"] == pytest.approx(10_000 + 4 + 12 - 2.9008)
    exchange.inject("funding")
    assert [row["amount"] for row in await client.fetch_funding_history(BTC)] == [-0.3012]


async def test_a_stop_is_an_algo_order_that_triggers_an_ordinary_one(served):
    exchange, client = served
    stop = await client.create_order(BTC, "market", "buy", 1, None, {"stopLossPrice": 50_100})
    assert await client.fetch_open_orders(BTC) == []
    [waiting] = await client.fetch_open_orders(BTC, params={"ordType": "conditional"})
    assert (waiting["id"], waiting["stopLossPrice"]) == (stop["id"], 50_100)
    exchange.trade(50_200, 1)
    [order] = await client.fetch_closed_orders(BTC)
    assert (order["info"]["algoId"], order["average"]) == (stop["id"], 50_200)
    assert order["info"]["ordId"] != stop["id"]


async def test_refusals_carry_its_codes(served):
    _, client = served
    order = await client.create_order(BTC, "limit", "buy", 1, 49_000, {"clientOrderId": "a"})
    for size, params, error, code in (
        (10_000, {}, ccxt.InsufficientFunds, 51008),
        (1, {"reduceOnly": True}, ccxt.InvalidOrder, 51169),
        (1, {"clientOrderId": "a"}, ccxt.InvalidOrder, 51016),
        (1, {"clientOrderId": "no-dashes"}, ccxt.BadRequest, 51000),
    ):
        with pytest.raises(error, match=str(code)):
            await client.create_order(BTC, "limit", "buy", size, 49_000, params)
    await client.cancel_order(order["id"], BTC)
    with pytest.raises(ccxt.OrderNotFound):
        await client.cancel_order(order["id"], BTC)


async def test_the_switch_takes_the_orders_of_its_tag_and_no_stop(served):
    exchange, client = served
    for tag in ("ours", "theirs"):
        await client.create_order(BTC, "limit", "buy", 1, 49_000, {"clientOrderId": tag, "tag": tag})
    await client.create_order(BTC, "market", "buy", 1, None, {"stopLossPrice": 50_100})
    with pytest.raises(ccxt.BadRequest, match="timeOut"):
        await client.cancel_all_orders_after(9_000)
    await client.cancel_all_orders_after(10_000, {"tag": "ours"})
    [timer] = exchange._site._timers.values()
    assert 9 < timer.when() - asyncio.get_running_loop().time() <= 10
    timer._run()
    assert [order.state for order in exchange.orders] == ["canceled", "open", "open"]


@pytest.mark.parametrize("wrong", ["apiKey", "secret", "password"])
async def test_a_wrong_key_secret_or_passphrase_places_nothing(wrong):
    async with local_exchange(venue="okx", api_password="test-password") as (exchange, client):
        setattr(client, wrong, "wrong")
        with pytest.raises(ccxt.AuthenticationError):
            await client.create_order(BTC, "limit", "buy", 1, 49_000)
        with pytest.raises(ccxt.AuthenticationError):
            await client.watch_orders(BTC)
        assert exchange.orders == []


async def test_market_queries_show_only_what_has_been_released():
    async with local_exchange(btc_tape([100, 103, 99, 101, 500], qty=2), "okx") as (exchange, client):
        exchange.step(4)
        trades = await client.fetch_trades(BTC)
        assert [(trade["price"], trade["amount"]) for trade in trades] == [
            (p, 200) for p in (100, 103, 99, 101)
        ]
        assert [candle[1:] for candle in await client.fetch_ohlcv(BTC)] == [[100, 103, 99, 101, 8]]
        assert (await client.fetch_ticker(BTC))["last"] == 101
        funding = await client.fetch_funding_rate(BTC)
        assert (funding["fundingRate"], funding["fundingDatetime"][11:16]) == (0.0001, "08:00")
