"""What strict clients need of the messages, and ccxt lets pass. `make clients` runs those clients."""

import aiohttp
import pytest

from tapewise.replay.exchange.server import LocalExchange
from tapewise.replay.exchange.wire import decimal

from support.exchange import BTC, btc_tape, local_exchange, until

SYMBOL = {"symbol": "BTCUSDT"}
LINEAR = {"category": "linear"} | SYMBOL


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


def lacking(row, names):
    return set(names.split()) - row.keys()


async def fill(exchange, client, side, qty, price):
    await client.create_order(BTC, "market", side, qty)
    exchange.trade(price, 100)
    return exchange.fills[-1]


async def read_until(socket, is_wanted):
    while not is_wanted(message := await socket.receive_json(timeout=30)):
        pass
    return message


@pytest.mark.parametrize(
    ("units", "places", "text"),
    [(0, 0, "0"), (0, 2, "0.00"), (10**9, 0, "10"), (10**9, 1, "10.0"), (-1, 1, "-0.00000001")],
)
def test_a_number_is_padded_and_never_cut(units, places, text):
    assert decimal(units, places) == text


async def test_market_data_has_the_decimals_of_the_tick_and_the_lot(http):
    async with LocalExchange(btc_tape()) as exchange:

        async def get(path):
            async with http.get(f"{exchange.url}{path}symbol=BTCUSDT") as reply:
                return await reply.json()

        exchange.trade(50_000, 2)
        [row] = await get("/fapi/v1/aggTrades?")
        assert (row["p"], row["q"], row["nq"]) == ("50000.0", "2.000", "2.000")
        [row] = await get("/fapi/v1/trades?")
        assert (row["price"], row["qty"], row["quoteQty"]) == ("50000.0", "2.000", "100000")
        [row] = (await get("/v5/market/recent-trade?category=linear&"))["result"]["list"]
        assert (row["price"], row["size"]) == ("50000.0", "2.000")
        [row] = (await get("/v5/market/kline?category=linear&interval=1&"))["result"]["list"]
        assert row[1:6] == ["50000.0"] * 4 + ["2.000"]
        touch = await get("/fapi/v1/ticker/bookTicker?")
        assert (touch["bidPrice"], touch["askQty"]) == ("50000.0", "0.000")


async def test_candles_and_tickers_sum_up_the_trades():
    async with local_exchange() as (exchange, client):
        exchange.trade(50_000, 1)
        exchange.trade(51_000, 3, is_buy=False)
        [candle] = await client.fapiPublicGetKlines(SYMBOL | {"interval": "1m"})
        assert candle[9:11] == ["1.000", "50000"]  # what takers bought
        day = await client.fapiPublicGetTicker24hr(SYMBOL)
        names = "priceChange", "priceChangePercent", "weightedAvgPrice", "lastQty", "firstId", "lastId"
        assert [str(day[name]) for name in names] == ["1000.0", "2.000", "50750", "3.000", "1", "2"]
    async with local_exchange(venue="bybit") as (exchange, client):
        exchange.trade(50_000, 1)
        exchange.trade(51_000, 3)
        [day] = (await client.publicGetV5MarketTickers(LINEAR))["result"]["list"]
        assert (day["prevPrice1h"], day["price24hPcnt"]) == ("50000.0", "0.02")
        assert not lacking(day, "openInterest openInterestValue deliveryTime basis predictedDeliveryPrice")


async def test_a_combined_stream_names_each_message_as_the_client_did(http):
    async with (
        LocalExchange(btc_tape()) as exchange,
        http.ws_connect(f"{exchange.url}/market/stream?streams=btcusdt@aggTrade") as socket,
        http.ws_connect(f"{exchange.url}/market/ws/btcusdt@aggTrade") as bare,
    ):
        await socket.send_json({"method": "SUBSCRIBE", "params": ["btcusdt@markPrice@1s"], "id": "a"})
        assert await socket.receive_json() == {"result": None, "id": "a"}
        await until(lambda: exchange.subscriptions == 3)
        exchange.step()
        trade, mark = await socket.receive_json(), await socket.receive_json()
        assert trade == {"stream": "btcusdt@aggTrade", "data": await bare.receive_json()}
        assert (mark["stream"], mark["data"]["ap"]) == ("btcusdt@markPrice@1s", "50000")
        assert trade["data"]["st"] == mark["data"]["st"] == 1
        await socket.send_json({"method": "UNSUBSCRIBE", "params": ["btcusdt@aggTrade"], "id": 2})
        await socket.send_json({"method": "LIST_SUBSCRIPTIONS", "id": 3})
        listed = await read_until(socket, lambda message: message["id"] == 3)
        assert listed["result"] == ["btcusdt@markPrice@1s"]


@pytest.mark.parametrize("path", ["ws/{}", "ws?listenKey={}", "stream?streams={}", "stream"])
async def test_binances_user_stream_takes_its_key_in_the_address_or_in_a_request(http, path):
    async with local_exchange() as (exchange, client):
        key = (await client.fapiPrivatePostListenKey())["listenKey"]
        async with http.ws_connect(f"{exchange.url}/private/{path.format(key)}") as socket:
            if path == "stream":
                await socket.send_json({"method": "SUBSCRIBE", "params": [key], "id": 1})
                await socket.receive_json()
            await until(lambda: exchange.subscriptions)
            exchange.inject("income")
            message = await socket.receive_json()
            if path.startswith("stream"):
                assert message["stream"] == key
                message = message["data"]
            assert message["e"] == "ACCOUNT_UPDATE"


async def test_binances_account_events_are_whole(http):
    async with local_exchange() as (exchange, client):
        exchange.step()
        key = (await client.fapiPrivatePostListenKey())["listenKey"]
        async with http.ws_connect(f"{exchange.url}/private/ws/{key}") as socket:
            await until(lambda: exchange.subscriptions)
            await client.create_order(BTC, "limit", "buy", 0.01, 49_000)
            order = (await socket.receive_json())["o"]
            assert (order["b"], order["a"]) == ("490", "0")
            assert not lacking(order, "pP si ss V pm gtd")
            exchange.trade(48_000, 1)
            [position] = (await socket.receive_json())["a"]["P"]
            assert (position["bep"], position["cr"]) == ("49009.8", "0")
            exchange.inject("funding")
            funding = await read_until(socket, lambda message: "a" in message)
            assert (funding["a"]["m"], funding["a"]["S"]) == ("FUNDING_FEE", "BTCUSDT")
            exchange.inject("liquidation")
            forced = (await read_until(socket, lambda message: "o" in message))["o"]
            assert forced["o"] == forced["ot"] == "LIQUIDATION"


async def test_binance_gives_an_orders_average_price_only_to_a_query():
    async with local_exchange() as (exchange, client):
        exchange.step()
        placed = await client.create_order(BTC, "limit", "buy", 0.01, 49_000)
        exchange.trade(48_000, 1)
        other = await client.create_order(BTC, "limit", "buy", 0.01, 40_000)
        canceled = await client.cancel_order(other["id"], BTC)
        for reply in (placed["info"], canceled["info"]):
            assert not reply.keys() & {"avgPrice", "cumQuote"}
            assert not lacking(reply, "cumQty priceProtect priceMatch selfTradePreventionMode goodTillDate")
        found = await client.fetch_order(placed["id"], BTC)
        assert (found["average"], found["cost"]) == (49_000, 490)
        assert not lacking(found["info"], "pair cumBase time")
        assert not lacking((await client.fetch_my_trades(BTC))[0]["info"], "marginAsset pair baseQty")


async def test_the_break_even_price_covers_this_positions_fees_and_no_earlier_ones():
    async with local_exchange() as (exchange, client):

        async def break_even():
            [row] = await client.fapiPrivateV2GetPositionRisk(SYMBOL)
            return float(row["breakEvenPrice"])

        exchange.step()
        opened = await fill(exchange, client, "buy", 0.2, 50_000)
        assert await break_even() == pytest.approx(opened.price / 1e8 * 1.0005)
        cut = await fill(exchange, client, "sell", 0.1, 51_000)
        spent = opened.value + opened.fee - cut.value + cut.fee
        assert await break_even() == pytest.approx(spent / 0.1)
        flipped = await fill(exchange, client, "sell", 0.3, 52_000)
        assert await break_even() == pytest.approx(flipped.price / 1e8 * 0.9995)
        await fill(exchange, client, "buy", 0.2, 52_000)
        assert await break_even() == 0


async def test_binances_rules_and_account_are_whole():
    async with local_exchange() as (exchange, client):
        exchange.step()
        info = await client.fapiPublicGetExchangeInfo()
        [rules] = info["symbols"]
        assert (info["exchangeFilters"], rules["liquidationFee"]) == ([], "0.0125")
        assert not lacking(
            rules, "underlyingType underlyingSubType settlePlan triggerProtect marketTakeBound"
        )
        assert not lacking(
            rules, "maintMarginPercent requiredMarginPercent baseAssetPrecision quotePrecision"
        )
        [funding] = await client.fapiPublicGetFundingInfo()
        assert not lacking(funding, "adjustedFundingRateCap adjustedFundingRateFloor disclaimer")
        assert not lacking(
            await client.fapiPublicGetPremiumIndex(SYMBOL), "estimatedSettlePrice interestRate"
        )
        [tiers] = await client.fapiPrivateGetLeverageBracket()
        assert [repr(tiers["brackets"][0][f"notional{end}"]) for end in ("Floor", "Cap")] == ["0", "300000"]

        assert (await client.set_leverage(100, BTC))["maxNotionalValue"] == "800000"
        await client.create_order(BTC, "limit", "sell", 0.01, 51_000)
        [old], [new] = (
            await client.fapiPrivateV2GetPositionRisk(),
            await client.fapiPrivateV3GetPositionRisk(),
        )
        assert (old["leverage"], old["marginType"], old["maxNotionalValue"]) == ("100", "cross", "800000")
        assert (new["bidNotional"], new["askNotional"], "leverage" in new) == ("0", "510", False)
        account = await client.fapiPrivateV2GetAccount()
        assert not lacking(account, "feeTier canTrade canDeposit canWithdraw updateTime")
        assert account["maxWithdrawAmount"] == account["assets"][0]["maxWithdrawAmount"] == "9995"


async def test_bybits_rows_are_whole():
    async with local_exchange(venue="bybit") as (exchange, client):

        async def first(method, **parameters):
            return (await getattr(client, method)(parameters or LINEAR))["result"]["list"][0]

        exchange.step()
        rules = await first("publicGetV5MarketInstrumentsInfo")
        assert not lacking(rules | rules["lotSizeFilter"], "deliveryFeeRate postOnlyMaxOrderQty")
        await client.create_order(BTC, "limit", "buy", 0.01, 40_000)
        order = await first("privateGetV5OrderRealtime")
        assert (order["leavesValue"], order["lastPriceOnCreated"]) == ("400", "50000")
        assert not lacking(order, "triggerBy triggerDirection takeProfit stopLoss closeOnTrigger smpType")

        assert int((await first("privateGetV5PositionList"))["seq"]) == -1
        await fill(exchange, client, "buy", 0.1, 50_000)
        last = await fill(exchange, client, "sell", 0.3, 51_000)
        execution = await first("privateGetV5ExecutionList")
        assert (execution["closedSize"], execution["markPrice"]) == ("0.1", "51000")
        assert not lacking(execution, "isLeverage tradeIv markIv indexPrice underlyingPrice blockTradeId")
        position = await first("privateGetV5PositionList")
        assert (int(position["seq"]), position["riskLimitValue"]) == (last.fill_id, "2000000")
        assert not lacking(position, "riskId bustPrice trailingStop tpslMode autoAddMargin adlRankIndicator")
        wallet = await first("privateGetV5AccountWalletBalance", accountType="UNIFIED")
        assert not lacking(
            wallet | wallet["coin"][0], "accountIMRate accountMMRate accountLTV usdValue bonus"
        )
        for row in (position, wallet["coin"][0]):
            assert float(row["cumRealisedPnl"]) == pytest.approx(exchange.balances()["USDT"] - 10_000)


async def test_bybits_messages_are_numbered(http):
    async with (
        LocalExchange(btc_tape()) as exchange,
        http.ws_connect(f"{exchange.url}/v5/public/linear") as public,
        http.ws_connect(f"{exchange.url}/v5/private") as private,
    ):
        await public.send_json({"op": "subscribe", "args": ["tickers.BTCUSDT"]})
        await private.send_json({"op": "auth", "args": ["any", 10**14, "any"]})
        await private.send_json({"op": "subscribe", "args": ["wallet"]})
        await until(lambda: exchange.subscriptions == 2)
        exchange.step()
        exchange.inject("income")
        exchange.inject("income")
        tickers = [await read_until(public, lambda message: "topic" in message) for _ in range(2)]
        assert [(ticker["type"], ticker["cs"]) for ticker in tickers] == [("snapshot", 1), ("delta", 1)]
        wallets = [await read_until(private, lambda message: "topic" in message) for _ in range(2)]
        assert wallets[0]["id"] != wallets[1]["id"]


async def test_the_record_shows_the_market_that_a_client_should_see(http):
    async with LocalExchange(btc_tape()) as exchange:
        exchange.trade(50_000.5, 2, is_buy=False)
        async with http.get(f"{exchange.url}/tapewise/record") as reply:
            record = await reply.json()
        trade = {"trade_id": 1, "ts_ns": exchange.now_ns, "side": "sell", "price": 50_000.5, "quantity": 2}
        assert record["markets"] == {"BTCUSDT": {"mark": 50_000.5, "bids": [], "asks": [], "trades": [trade]}}
        assert record["subscriptions"] == 0
