"""Signatures, limits, playing, and clients that misbehave."""

import asyncio
import itertools
import json
import time
from types import SimpleNamespace

import aiohttp
import ccxt
import numpy as np
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import tapewise as tw
from tapewise.replay.exchange import gateway, sockets
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.adapters.clients import new_client
from tapewise.venue.errors import InputError, RunError

from support.exchange import (
    ALL_VENUES,
    BTC,
    COIN_VENUES,
    KEY,
    btc_on,
    btc_tape,
    client_of,
    local_exchange,
    until,
    watching,
)
from support.markets import SECOND, T0, trades


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.mark.parametrize("venue", COIN_VENUES)
@pytest.mark.parametrize("wrong", ["apiKey", "secret"])
async def test_a_wrong_key_or_secret_places_nothing(venue, wrong):
    async with local_exchange(venue=venue) as (exchange, client):
        await client.fetch_balance()
        setattr(client, wrong, "wrong")
        with pytest.raises(ccxt.AuthenticationError):
            await client.create_order(BTC, "limit", "buy", 0.01, 49_000)
        if venue == "bybit":
            with pytest.raises(ccxt.ExchangeError, match="Invalid apikey or signature"):
                await client.watch_orders(BTC)
        assert exchange.orders == []


def rsa_pair():
    key, pem = rsa.generate_private_key(65_537, 2_048), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    return private.decode(), public.decode()


@pytest.mark.parametrize("venue", COIN_VENUES)
async def test_a_public_key_admits_only_its_own_rsa_signatures(venue):
    (private, public), (other, _) = rsa_pair(), rsa_pair()
    async with (
        LocalExchange(btc_tape(), api_key=KEY, api_secret=public) as exchange,
        client_of(exchange, venue, secret=private) as client,
    ):
        exchange.step()
        await client.create_order(BTC, "limit", "buy", 0.01, 49_000)
        for client.secret in (other, "hmac"):
            with pytest.raises(ccxt.AuthenticationError):
                await client.create_order(BTC, "limit", "buy", 0.01, 49_000)
        assert len(exchange.orders) == 1


@pytest.mark.parametrize("venue", COIN_VENUES)
async def test_a_restarted_server_repeats_no_order_or_fill_id(venue):
    trades = []
    for _ in range(2):
        async with local_exchange(venue=venue) as (exchange, client):
            exchange.step()
            for side in ("buy", "sell"):
                await client.create_order(BTC, "market", side, 0.01)
                exchange.step()
            trades += await client.fetch_my_trades(BTC)
    assert len({trade["id"] for trade in trades}) == len({trade["order"] for trade in trades}) == 4


async def test_both_protocols_trade_one_account_and_a_lone_symbol_is_btc():
    async with (
        LocalExchange(trades([50_000.5] * 3, qty=0.125)) as exchange,
        client_of(exchange, "binanceusdm") as binance,
        client_of(exchange, "bybit") as bybit,
    ):
        exchange.step()
        await binance.create_order(BTC, "market", "sell", 0.5)
        exchange.step()
        [position] = await bybit.fetch_positions([BTC])
        assert (position["side"], position["contracts"]) == ("short", 0.5)


@pytest.mark.parametrize("exchange_id", [*ALL_VENUES, "kraken"])
async def test_a_pointed_client_keeps_no_other_address(exchange_id):
    client = new_client(exchange_id, url="http://127.0.0.1:1", demo=exchange_id != "kraken")
    addresses = [part.split("/")[0] for part in json.dumps(client.urls).split("://")[1:]]
    assert {address.split('"')[0] for address in addresses} == {"127.0.0.1:1"}
    async with local_exchange() as (other, _):
        with pytest.raises(ccxt.NotSupported):
            await client.fetch(f"{other.url}/fapi/v1/ping")
        assert "GET /fapi/v1/ping" not in other.requests
    await client.close()


async def test_binance_answers_overuse_with_429_and_then_bans(http):
    async with LocalExchange(btc_tape()) as exchange:
        statuses = []
        while 418 not in statuses:
            async with http.get(f"{exchange.url}/fapi/v1/depth?symbol=BTCUSDT&limit=1000") as reply:
                statuses.append(reply.status)
        assert statuses[:120] == [200] * 120
        assert statuses[-50:] == [429] * 49 + [418]
        assert 0 < int(reply.headers["Retry-After"]) <= 120


async def test_bybit_refuses_a_flood_of_queries_and_then_bans(monkeypatch):
    async with local_exchange(venue="bybit") as (_, client):
        frozen = SimpleNamespace(time=lambda: 2e9, monotonic=time.monotonic)
        monkeypatch.setattr(gateway, "time", frozen)  # so that no window ends, however slow the machine
        results = await asyncio.gather(
            *(client.privateGetV5AccountInfo() for _ in range(610)), return_exceptions=True
        )
        assert sum(isinstance(result, dict) for result in results) == 50
        assert sum("10006" in str(result) for result in results if isinstance(result, Exception)) == 550
        with pytest.raises(ccxt.RateLimitExceeded, match="403"):
            await client.fetch_time()


async def test_bybit_limits_orders_in_tape_time():
    async with local_exchange(venue="bybit") as (exchange, client):
        exchange.step()
        sent = [client.create_order(BTC, "limit", "buy", 0.01, 49_000) for _ in range(11)]
        results = await asyncio.gather(*sent, return_exceptions=True)
        assert sum(isinstance(result, ccxt.RateLimitExceeded) for result in results) == 1
        exchange.step()
        assert (await client.create_order(BTC, "limit", "buy", 0.01, 49_000))["id"]


async def test_a_stream_on_binances_wrong_path_is_acknowledged_and_silent(http):
    async with LocalExchange(btc_tape()) as exchange, http.ws_connect(f"{exchange.url}/public/ws") as socket:
        await socket.send_json(
            {"method": "SUBSCRIBE", "params": ["btcusdt@aggTrade", "btcusdt@trade"], "id": 1}
        )
        assert await socket.receive_json() == {"result": None, "id": 1}
        exchange.step(2)
        assert [(await socket.receive_json())["e"] for _ in range(2)] == ["trade", "trade"]


@pytest.mark.parametrize("venue", ALL_VENUES)
async def test_ccxts_own_book_follows_the_tape(venue):
    async with local_exchange(tw.synthesize(trades=200, seed=1, book=True), venue) as (exchange, client):
        exchange.step(20)
        book = await client.watch_order_book(btc_on(venue))
        exchange.step(300)
        await exchange.delivered()
        fetched = await client.fetch_order_book(btc_on(venue))
        if venue == "okx":  # its query adds a count to each level
            fetched = {side: [level[:2] for level in fetched[side]] for side in ("bids", "asks")}
        assert (list(book["bids"]), list(book["asks"])) == (fetched["bids"], fetched["asks"])
        assert len(fetched["bids"]) == 8


async def test_a_client_that_reads_nothing_is_cut_off_and_the_other_misses_nothing(http, monkeypatch):
    monkeypatch.setattr(sockets, "MAX_BACKLOG_BYTES", 100_000)
    async with LocalExchange(btc_tape()) as exchange:
        exchange.looping = True
        url = f"{exchange.url}/market/ws/btcusdt@aggTrade"
        async with http.ws_connect(url) as _slow, http.ws_connect(url) as quick:
            ids = itertools.count(1)
            while exchange.status()["sockets"] == 2:
                exchange.step(500)
                for _ in range(500):
                    assert (await quick.receive_json())["a"] == next(ids)
            exchange.step()
            assert (await quick.receive_json())["a"] == next(ids)


async def test_playing_answers_a_market_order_with_its_fill_and_pausing_stops_the_clock():
    async with local_exchange(btc_tape([50_000] * 1_000, gap=SECOND // 100)) as (exchange, client):
        exchange.looping = True
        exchange.play(20, await_client=True)
        await asyncio.sleep(0.02)
        assert exchange.status()["rows"] == 0
        async with watching(exchange, client.watch_trades) as seen:
            await until(lambda: seen)
            assert (await client.create_order(BTC, "market", "buy", 0.01))["status"] == "closed"
        exchange.pause()
        before = exchange.status()
        await asyncio.sleep(0.02)
        assert exchange.status()["rows"] == before["rows"]


async def test_the_price_of_the_fee_coin_does_not_start_a_tape_that_awaits_its_first_client():
    async with local_exchange() as (exchange, client):
        exchange.play(await_client=True)
        assert (await client.fapiPublicGetPremiumIndex({"symbol": "BNBUSDT"}))["markPrice"] == "600"
        assert exchange.status()["state"] == "waiting"
        await client.fapiPublicGetPremiumIndex({"symbol": "BTCUSDT"})
        assert exchange.status()["state"] == "playing"


async def test_seek_and_loop_never_turn_the_clock_back():
    async with LocalExchange(btc_tape([1, 2, 3, 4])) as exchange:
        exchange.looping = True
        exchange.seek(T0 + 2 * SECOND)
        first = exchange.step(4)
        exchange.seek(T0)
        rows = np.concatenate([first, exchange.step(2)])
        assert (rows["price"] // 10**8).tolist() == [3, 4, 1, 2, 1, 2]
        assert ((rows["ts_ns"] - T0) // SECOND).tolist() == [2, 3, 4, 5, 6, 7]
        with pytest.raises(InputError, match="ends before"):
            exchange.seek(T0 + 60 * SECOND)


async def test_playing_after_a_seek_does_not_wait_out_the_part_skipped():
    async with LocalExchange(btc_tape([1, 2], gap=86_400 * SECOND)) as exchange:
        exchange.seek(T0 + SECOND)
        exchange.play(1)
        await until(lambda: exchange.has_ended)
        assert exchange.status()["rows"] == 1


async def test_damage_deep_in_a_tape_is_an_error_and_not_its_end(tmp_path):
    tw.synthesize(trades=40_000, seed=1).save(tmp_path / "tape")
    [segment] = (tmp_path / "tape").glob("*.floxlog")
    with segment.open("r+b") as file:
        file.seek(2_300_000)
        file.write(b"broken")
    with pytest.raises(InputError, match="is damaged at byte"):
        async with LocalExchange(tmp_path / "tape") as exchange:
            exchange.inject("burst", rows=40_000)


async def test_it_is_steered_over_http_but_not_by_a_web_page(http):
    async with LocalExchange(btc_tape(range(1, 50))) as exchange:

        async def post(path, **options):
            async with http.post(f"{exchange.url}/tapewise/{path}", **options) as reply:
                return reply.status, await reply.json()

        await post("seek?to=+10s")
        assert (await post("step?rows=2"))[1]["ts_ns"] == T0 + 11 * SECOND
        assert (await post("fault", data={"name": "foreign_order"}))[1]["open_orders"] == 1
        assert (await post("play", headers={"Origin": "http://127.0.0.1"}))[0] == 403
        for bad in ("play?speed=0", "play?speed=nan", "seek", "seek?to=soon", "step?rows=x", "fault?name=x"):
            assert (await post(bad))[0] == 400
        await post("play?speed=1000000")
        await exchange.ended()
        async with http.get(f"{exchange.url}/tapewise/record") as reply:
            record = await reply.json()
        assert (record["state"], record["orders"][0]["client_id"][:4]) == ("ended", "web_")


async def test_junk_gets_a_refusal_and_never_a_server_error(http):
    junk = ["", "-1", "1e400", "NaN", "9" * 30, "0.000000001", "٣", "\x00", "BTCUSDT", "linear", "1"]
    names = "symbol quantity qty price limit orderId orderLinkId fromId startTime endTime cursor leverage"
    async with LocalExchange(btc_tape(), rate_limits=False) as exchange:
        exchange.step()
        now = str(ccxt.Exchange.milliseconds())
        headers = dict.fromkeys(("X-MBX-APIKEY", "X-BAPI-API-KEY", "X-BAPI-SIGN"), "k")
        headers |= {"X-BAPI-TIMESTAMP": now, "X-BAPI-RECV-WINDOW": "60000"}
        good = {"signature": "s", "timestamp": now, "recvWindow": "60000", "category": "linear"}
        routes = [route for route in exchange._runner.app.router.routes() if route.method != "HEAD"]
        for route, value in itertools.product(routes, junk):
            path = route.resource.canonical.replace("{version}", "v3")
            if path.startswith(("/fapi", "/v5")) and not path.startswith(("/v5/private", "/v5/public")):
                fields = good | dict.fromkeys(names.split(), value) | {"symbol": value and "BTCUSDT"}
                fields |= {"side": "BUY" if "fapi" in path else "Buy", "type": "LIMIT", "orderType": "Limit"}
                fields |= {"timeInForce": "GTC", "interval": "1m" if "fapi" in path else "1"}
                body = {"json": fields} if route.method == "POST" and "v5" in path else {"params": fields}
                async with http.request(route.method, exchange.url + path, headers=headers, **body) as reply:
                    assert reply.status in (200, 400), (path, value)
        async with http.post(f"{exchange.url}/fapi/v1/order", data=b"x" * 100_000) as reply:
            assert reply.status == 413
        for path in ("/market/ws", "/v5/public/linear", "/v5/private"):
            async with http.ws_connect(exchange.url + path) as socket:
                for text in (
                    "{",
                    "[" * 5_000,
                    '{"op": "auth", "args": ["k", [], "s"]}',
                    '{"op": "subscribe"}',
                ):
                    await socket.send_str(text)
                    answer = await socket.receive_json()
                    assert "error" in answer or answer["success"] is False


async def test_a_port_in_use_is_explained():
    async with LocalExchange(btc_tape()) as exchange:
        with pytest.raises(RunError, match="Choose another --port"):
            await LocalExchange(btc_tape(), port=int(exchange.url.rpartition(":")[2])).__aenter__()
