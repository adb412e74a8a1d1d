"""Each lasting condition does to a real ccxt client what it says."""

import asyncio
import json
import time
from types import SimpleNamespace

import aiohttp
import ccxt
import pytest

from tapewise.replay.exchange import sockets

from support.exchange import BTC, COIN_VENUES, btc_tape, client_of, local_exchange, until, watching
from support.markets import SECOND

HOUR = 3_600 * SECOND


@pytest.fixture(params=COIN_VENUES)
async def served(request):
    async with local_exchange(venue=request.param) as (exchange, client):
        exchange.step()
        yield exchange, client


def by_venue(client, binance, bybit):
    return binance if client.id == "binanceusdm" else bybit


def bid(client, qty=0.01, price=49_000):
    return client.create_order(BTC, "limit", "buy", qty, price)


async def go_long(exchange, client):
    await client.create_order(BTC, "market", "buy", 0.1)
    exchange.step()


async def test_new_rules_refuse_orders_made_for_the_old_ones(served):
    exchange, client = served
    exchange.inject("rules", tick_size=10, lot_size=0.01, min_notional=600, max_market_qty=0.3)
    for qty, price, code in (
        (0.02, 49_001, by_venue(client, "-4014", "10001")),
        (0.025, 49_000, by_venue(client, "-1111", "10001")),
        (0.01, 49_000, by_venue(client, "-4164", "110094")),
    ):
        with pytest.raises(ccxt.ExchangeError, match=code):
            await bid(client, qty, price)
    with pytest.raises(ccxt.ExchangeError, match=by_venue(client, "-4005", "too large")):
        await client.create_order(BTC, "market", "buy", 0.31)
    market = (await client.load_markets(reload=True))[BTC]
    assert (market["precision"]["price"], market["precision"]["amount"]) == (10, 0.01)
    assert market["limits"]["cost"]["min"] == 600
    assert '"0.3"' in json.dumps(market["info"])
    await bid(client, 0.02)
    await client.create_order(BTC, "market", "buy", 0.3)
    exchange.step()
    assert [order.state for order in exchange.orders[-2:]] == ["open", "filled"]


async def test_a_delisting_settles_at_the_mark_and_may_forget_the_name(served):
    exchange, client = served
    await go_long(exchange, client)
    await bid(client)
    exchange.trade(51_000, 1)
    exchange.inject("delisting")
    assert (exchange.positions(), await client.fetch_open_orders(BTC)) == ({"BTCUSDT": 0}, [])
    opened, settled = exchange.fills
    assert (settled.price, settled.fee) == (51_000 * 10**8, 0)
    assert exchange.balances()["USDT"] == pytest.approx(10_000 + settled.value - opened.value - opened.fee)
    with pytest.raises(ccxt.BaseError, match=by_venue(client, "-4141", "110074")):
        await bid(client)
    exchange.inject("delisting", forgotten=True)
    with pytest.raises(ccxt.ExchangeError, match=by_venue(client, "-1121", "symbol invalid")):
        await client.fetch_open_orders(BTC)


@pytest.mark.parametrize("venue", COIN_VENUES)
async def test_a_shorter_funding_interval_is_stated_and_paid(venue):
    async with local_exchange(btc_tape(gap=HOUR // 4), venue) as (exchange, client):
        exchange.step()
        await go_long(exchange, client)
        exchange.inject("funding_interval", hours=1)
        exchange.step(12)
        times = [fill.ts_ns for fill in exchange.fills if fill.kind == "funding"]
        assert [ts_ns - times[0] // HOUR * HOUR for ts_ns in times] == [0, HOUR, 2 * HOUR]
        if venue == "bybit":
            assert int((await client.load_markets(reload=True))[BTC]["info"]["fundingInterval"]) == 60
        else:
            assert (await client.fetch_funding_intervals())[BTC]["interval"] == "1h"


async def test_late_market_messages_are_held_back_and_the_accounts_are_not(served, monkeypatch):
    exchange, client = served
    waits, is_over, now = [], asyncio.Event(), time.monotonic()

    async def sleep(seconds):
        waits.append(seconds)
        await is_over.wait()

    async with (
        watching(exchange, client.watch_trades) as trades,
        watching(exchange, client.watch_orders) as orders,
    ):
        monkeypatch.setattr(sockets, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
        monkeypatch.setattr(sockets, "time", SimpleNamespace(monotonic=lambda: now))
        exchange.inject("public_late", seconds=8)
        exchange.step()
        await bid(client)
        await until(lambda: orders and waits)
        assert (trades, waits) == ([], [pytest.approx(8)])
        is_over.set()
        await until(lambda: trades)
        exchange.inject("public_late", seconds=0)
        exchange.step()
        await until(lambda: len(trades) == 2)
        assert len(waits) == 1


async def test_a_silent_account_stream_stays_open_and_replays_nothing(served):
    exchange, client = served
    async with watching(exchange, client.watch_orders) as seen:
        exchange.inject("private_silent")
        await bid(client)
        exchange.inject("private_silent", enabled=False)
        heard = await bid(client)
        await until(lambda: seen)
        assert [order["id"] for order in seen] == [heard["id"]]


async def test_binance_may_send_only_the_events_that_the_address_names():
    async with local_exchange() as (exchange, client), aiohttp.ClientSession() as http:
        exchange.step()
        exchange.inject("named_events_only")
        key = (await client.fapiPrivatePostListenKey())["listenKey"]
        address = f"{exchange.url}/private/ws?listenKey={key}"
        async with (
            http.ws_connect(address) as bare,
            http.ws_connect(f"{address}&events=ORDER_TRADE_UPDATE/MARGIN_CALL") as named,
        ):
            await until(lambda: exchange.subscriptions == 2)
            exchange.inject("income")
            await bid(client)
            exchange.inject("margin_call")
            assert [(await named.receive_json())["e"] for _ in range(2)] == [
                "ORDER_TRADE_UPDATE",
                "MARGIN_CALL",
            ]
            await bare.send_json({"method": "LIST_SUBSCRIPTIONS", "id": 1})
            assert await bare.receive_json() == {"result": [], "id": 1}


async def test_a_blocked_country_gets_no_answer_and_places_nothing(served):
    exchange, client = served
    exchange.inject("blocked_country")
    for call in (client.fetch_time, lambda: bid(client)):
        with pytest.raises(
            ccxt.BaseError, match=by_venue(client, "451.*restricted", "(?s)403.*your country")
        ):
            await call()
    exchange.inject("blocked_country", enabled=False)
    assert (await client.fetch_open_orders(BTC), exchange.orders) == ([], [])


@pytest.mark.parametrize(
    ("kind", "on_binance", "on_bybit"),
    [("single_asset", "USDT", "USDT"), ("multi_assets", "USDT", "USDC"), ("credits", "BNFCR", "USDC")],
)
async def test_the_kind_of_account_decides_what_the_wallet_holds(kind, on_binance, on_bybit):
    async with local_exchange() as (exchange, binance), client_of(exchange, "bybit") as bybit:
        exchange.inject("account_kind", kind=kind)
        for client, coin in ((binance, on_binance), (bybit, on_bybit)):
            totals = (await client.fetch_balance())["total"]
            assert {name: total for name, total in totals.items() if total} == {coin: 10_000}
        assert (await binance.fapiPrivateGetAccountConfig())["multiAssetsMargin"] is (kind != "single_asset")


async def test_a_key_states_its_rights_and_is_held_to_them(served):
    exchange, client = served

    async def rights():
        if client.id == "binanceusdm":
            reply = await client.sapiGetAccountApiRestrictions()
            return reply["enableFutures"], reply["enableWithdrawals"]
        reply = (await client.privateGetV5UserQueryApi())["result"]
        return not int(reply["readOnly"]), "Withdraw" in reply["permissions"]["Wallet"]

    order = await bid(client)
    assert await rights() == (True, False)
    exchange.inject("key_rights", trade=False, withdraw=True)
    assert await rights() == (False, True)
    for call in (lambda: bid(client), lambda: client.cancel_order(order["id"], BTC)):
        with pytest.raises(ccxt.AuthenticationError, match=by_venue(client, "-2015", "10005")):
            await call()
    assert len(await client.fetch_open_orders(BTC)) == 1


async def test_a_tax_on_the_fee_leaves_the_wallet_and_shows_in_the_fill(served):
    exchange, client = served
    exchange.inject("fee_tax", percent=18)
    await go_long(exchange, client)
    [fill], [trade] = exchange.fills, await client.fetch_my_trades(BTC)
    assert exchange.balances()["USDT"] == pytest.approx(10_000 - 1.18 * fill.fee, abs=1e-7, rel=0)
    if client.id == "binanceusdm":
        assert float(trade["info"]["commission"]) == pytest.approx(1.18 * fill.fee)
    else:
        [tax] = json.loads(trade["info"]["extraFees"])
        assert (float(trade["info"]["execFee"]), float(tax["fee"])) == pytest.approx(
            (fill.fee, 0.18 * fill.fee)
        )
