"""Unmodified ccxt clients trade on the protocols of Binance USD-M and Bybit."""

import asyncio

import ccxt
import pytest

from support.exchange import BTC, COIN_VENUES, btc_tape, local_exchange, until, watching
from support.markets import stack

pytestmark = pytest.mark.parametrize("venue", COIN_VENUES)
WEEK_MS = 7 * 86_400_000


def code(venue, binance, bybit):
    return str(binance if venue == "binanceusdm" else bybit)


async def test_markets_state_the_tapes_rules(venue):
    async with local_exchange(venue=venue) as (_, client):
        market = client.market(BTC)
        assert (market["linear"], market["swap"], market["active"]) == (True, True, True)
        assert (market["precision"]["price"], market["precision"]["amount"]) == (0.1, 0.001)
        assert market["limits"]["cost"]["min"] == (50 if venue == "binanceusdm" else 5)


async def test_a_round_trip_shows_in_streams_fills_position_and_balance(venue):
    async with local_exchange(btc_tape([50_000, 50_000]), venue) as (exchange, client):
        exchange.step()
        async with watching(exchange, client.watch_my_trades) as streamed:
            await client.create_order(BTC, "market", "buy", 0.1)
            exchange.step()
            await client.create_order(BTC, "limit", "sell", 0.04, 50_100)
            exchange.trade(50_200, 1)
            await until(lambda: len(streamed) == 2)
        fills = await client.fetch_my_trades(BTC)
        taker_fee = 2.5 if venue == "binanceusdm" else 2.75
        expected = [("buy", 50_000, 0.1, "taker", taker_fee), ("sell", 50_100, 0.04, "maker", 0.4008)]
        for seen in (streamed, fills):
            assert [
                (f["side"], f["price"], f["amount"], f["takerOrMaker"], f["fee"]["cost"]) for f in seen
            ] == expected
        [position] = await client.fetch_positions([BTC])
        assert (position["side"], position["contracts"], position["entryPrice"]) == ("long", 0.06, 50_000)
        wallet = 10_000 + 4 - taker_fee - 0.4008
        assert exchange.balances() == {"USDT": pytest.approx(wallet)}
        total = (await client.fetch_balance())["USDT"]["total"]
        assert total == pytest.approx(
            wallet + (12 if venue == "binanceusdm" else 0)
        )  # Binance's is at the mark


async def test_ccxts_position_cache_follows_the_stream(venue):
    async with local_exchange(venue=venue) as (exchange, client):
        exchange.step()
        await asyncio.wait_for(client.watch_positions([BTC]), 30)  # ccxt's opening snapshot
        waiting = asyncio.create_task(client.watch_positions([BTC]))
        await until(lambda: exchange.subscriptions)
        await client.create_order(BTC, "market", "sell", 0.02)
        exchange.step()
        [position] = [each for each in await asyncio.wait_for(waiting, 30) if each["contracts"]]
        assert (position["contracts"], position["info"]["pa" if venue == "binanceusdm" else "side"]) == (
            0.02,
            "-0.02" if venue == "binanceusdm" else "Sell",
        )


async def test_a_cancel_works_once(venue):
    async with local_exchange(venue=venue) as (exchange, client):
        exchange.step()
        order = await client.create_order(BTC, "limit", "buy", 0.01, 49_000, {"clientOrderId": "a"})
        assert [each["clientOrderId"] for each in await client.fetch_open_orders(BTC)] == ["a"]
        await client.cancel_order(order["id"], BTC)
        with pytest.raises(ccxt.OrderNotFound):
            await client.cancel_order(order["id"], BTC)
        assert await client.fetch_open_orders(BTC) == []
        assert [each["status"] for each in await client.fetch_canceled_orders(BTC)] == ["canceled"]


async def test_refusals_carry_the_venues_codes_and_leave_no_order(venue):
    async with local_exchange(venue=venue, stack=stack()) as (exchange, client):
        exchange.step()
        for qty, price, params, error, codes in (
            (100, 49_000, {}, ccxt.InsufficientFunds, (-2019, 110007)),
            (0.001, 40_000, {}, ccxt.ExchangeError, (-4164, 110094)),
            (0.01, 49_000, {"reduceOnly": True}, ccxt.InvalidOrder, (-2022, 110017)),
            (0.01, 49_000, {"clientOrderId": "no spaces"}, ccxt.ExchangeError, (-4015, 10001)),
        ):
            with pytest.raises(error, match=code(venue, *codes)):
                await client.create_order(BTC, "limit", "buy", qty, price, params)
        with pytest.raises(ccxt.ExchangeError, match=r"triggerPrice|only stop-market"):
            await client.create_order(BTC, "limit", "buy", 0.01, 49_000, {"stopLossPrice": 51_000})
        assert await client.fetch_open_orders(BTC) == await client.fetch_closed_orders(BTC) == []
        assert [order.state for order in exchange.orders] == ["rejected"] * 3
        assert exchange._reports_published == 0


async def test_a_crossing_post_only_is_refused_by_binance_and_cancelled_by_bybit(venue):
    async with local_exchange(venue=venue) as (exchange, client):
        exchange.step()
        placing = client.create_order(BTC, "limit", "buy", 0.01, 51_000, {"postOnly": True})
        if venue == "binanceusdm":
            with pytest.raises(ccxt.OrderNotFillable, match="-5022"):
                await placing
        else:
            order = await client.fetch_order((await placing)["id"], BTC, {"acknowledged": True})
            assert (order["status"], order["info"]["rejectReason"]) == (
                "canceled",
                "EC_PostOnlyWillTakeLiquidity",
            )


async def test_binance_lets_a_finished_orders_client_id_trade_again(venue):
    async with local_exchange(venue=venue) as (exchange, client):
        exchange.step()

        def send():
            return client.create_order(BTC, "market", "buy", 0.01, params={"clientOrderId": "same"})

        await send()
        with pytest.raises(ccxt.InvalidOrder, match=code(venue, -4116, 110072)):
            await send()
        exchange.step()
        await asyncio.gather(send(), return_exceptions=True)
        exchange.step()
        assert exchange.positions() == {"BTCUSDT": 0.02 if venue == "binanceusdm" else 0.01}


async def test_fills_come_in_pages(venue):
    async with local_exchange(venue=venue, stack=stack(rate_limits=())) as (exchange, client):
        exchange.step()
        await client.create_order(BTC, "limit", "buy", 1.5, 49_000)
        exchange.trade(49_000, 300, is_buy=False)  # the queue ahead
        for _ in range(130):
            exchange.trade(49_000, 0.01, is_buy=False)
        base = exchange.fills[0].fill_id - 1
        if venue == "binanceusdm":
            latest = await client.fetch_my_trades(BTC, limit=100)
            assert [int(fill["id"]) - base for fill in latest] == list(range(31, 131))
            first = await client.fetch_my_trades(BTC, limit=2, params={"fromId": base + 7})
            assert [int(fill["id"]) - base for fill in first] == [7, 8]
            with pytest.raises(ccxt.BadRequest, match="-1128"):
                await client.fapiPrivateGetUserTrades({"symbol": "BTCUSDT", "fromId": 1, "startTime": 1})
        else:
            pages, query = [], {"category": "linear", "limit": 500}
            while query.get("cursor") != "":
                page = (await client.privateGetV5ExecutionList(query))["result"]
                pages.append([int(row["seq"]) - base for row in page["list"]])
                query["cursor"] = page["nextPageCursor"]
            assert pages == [list(range(130, 30, -1)), list(range(30, 0, -1)), []]


async def test_the_dead_mans_switch_cancels_orders_and_keeps_the_position(venue):
    async with local_exchange(venue=venue) as (exchange, client):
        exchange.step()
        await client.create_order(BTC, "market", "buy", 0.01)
        exchange.step()
        await client.create_order(BTC, "limit", "buy", 0.01, 49_000)
        if venue == "binanceusdm":
            await client.fapiPrivatePostCountdownCancelAll({"symbol": "BTCUSDT", "countdownTime": 20})
        else:
            await client.cancel_all_orders_after(3_000)
            url = await client.get_url_by_market_type(BTC, True)
            await client.authenticate(url)
            await client.client(url).send({"op": "subscribe", "args": ["dcp.future"]})
            await exchange.delivered()
            await client.close_ws_clients()
        await until(lambda: exchange.orders[-1].state == "canceled")
        assert exchange.positions() == {"BTCUSDT": 0.01}


async def test_leverage_changes_what_the_margin_allows(venue):
    async with local_exchange(venue=venue) as (exchange, client):
        exchange.step()
        await client.set_leverage(2, BTC)
        with pytest.raises(ccxt.InsufficientFunds):
            await client.create_order(BTC, "limit", "buy", 1, 49_000)
        await client.set_leverage(10, BTC)
        await client.create_order(BTC, "limit", "buy", 1, 49_000)
        assert (await client.fetch_balance())["USDT"]["used"] == 5_000


async def test_market_queries_show_only_what_has_been_released(venue):
    async with local_exchange(btc_tape([100, 103, 99, 101, 500], qty=2), venue) as (exchange, client):
        exchange.step(4)
        assert [trade["price"] for trade in await client.fetch_trades(BTC)] == [100, 103, 99, 101]
        assert [candle[1:] for candle in await client.fetch_ohlcv(BTC)] == [[100, 103, 99, 101, 8]]
        assert (await client.fetch_ticker(BTC))["last"] == 101
        funding = await client.fetch_funding_rate(BTC)
        assert (funding["fundingRate"], funding["fundingDatetime"][11:16]) == (0.0001, "08:00")


async def test_fills_are_found_by_time_within_a_week(venue):
    async with local_exchange(venue=venue) as (exchange, client):
        exchange.step()
        for _ in range(3):
            await client.create_order(BTC, "market", "buy", 0.01)
            exchange.step()
        first, second, third = (fill.ts_ns // 10**6 for fill in exchange.fills)

        async def times(**span):
            query = {"symbol": "BTCUSDT", "category": "linear", **span}
            if venue == "binanceusdm":
                return [int(row["time"]) for row in await client.fapiPrivateGetUserTrades(query)]
            rows = (await client.privateGetV5ExecutionList(query))["result"]["list"]
            return [int(row["execTime"]) for row in reversed(rows)]

        assert await times(startTime=second) == [second, third]
        assert await times(endTime=second) == [first, second]
        assert await times(startTime=second - WEEK_MS) == [first, second]
        with pytest.raises(ccxt.BadRequest, match=code(venue, -1127, "7 days")):
            await times(startTime=second - WEEK_MS - 1, endTime=second)
