"""Bybit's own SDK. It hands on plain dicts, but keeps the book and the ticker itself."""

import copy
import threading
from collections import defaultdict

import pytest
from pybit import unified_trading
from pybit.exceptions import InvalidRequestError

from serving import INCOME_KINDS, KEY, SECRET, SYMBOL, last_mark, until

LINEAR = {"category": "linear", "symbol": SYMBOL}
EXECUTION_TYPES = {"trade": "Trade", "funding": "Funding", "liquidation": "BustTrade"}


class Socket(unified_trading.WebSocket):
    """It notes a subscription only after sending it, and on loopback the answer could come first."""

    _turn = threading.Lock()

    def subscribe(self, *arguments):
        with self._turn:
            super().subscribe(*arguments)

    def _on_message(self, message):
        with self._turn:
            super()._on_message(message)


@pytest.fixture
def http(server):
    client = unified_trading.HTTP(api_key=KEY, api_secret=SECRET)
    client.endpoint = server.url
    return client


@pytest.fixture
def follow(server, monkeypatch):
    """Subscribes, and returns the data of each stream's messages, by its name."""
    # It has no option for an address without TLS.
    monkeypatch.setattr(unified_trading, "PUBLIC_WSS", server.socket_url + "/v5/public/{CHANNEL_TYPE}")
    monkeypatch.setattr(unified_trading, "PRIVATE_WSS", server.socket_url + "/v5/private")
    sockets, seen = [], defaultdict(list)

    async def subscribe(channel, **streams):
        keys = {"api_key": KEY, "api_secret": SECRET, "private_auth_expire": 20}
        sockets.append(socket := Socket(channel, testnet=False, **keys))
        before = server.record()["subscriptions"]
        for name, arguments in streams.items():

            def keep(message, name=name):
                data = copy.deepcopy(message["data"])  # it goes on changing its book and ticker
                seen[name] += data if isinstance(data, list) else [data]

            getattr(socket, f"{name}_stream")(*arguments, callback=keep)
        await until(lambda: server.record()["subscriptions"] == before + len(streams))
        return seen

    yield subscribe
    for socket in sockets:
        socket.exit()


@pytest.fixture
async def account(follow):
    return await follow("private", order=(), execution=(), position=(), wallet=())


def rows(reply):
    return reply["result"]["list"]


def sides(book):
    bids, asks = ([[float(price), float(qty)] for price, qty in book[side]] for side in "ba")
    return sorted(bids, reverse=True), sorted(asks)


def buy(server, http):
    http.place_order(**LINEAR, side="Buy", orderType="Market", qty="0.01", orderLinkId="market")
    server.play_until_filled("market")


def limit(http, client_id, price):
    terms = {"side": "Sell", "orderType": "Limit", "timeInForce": "PostOnly", "qty": "0.004"}
    return http.place_order(**LINEAR, **terms, price=price, orderLinkId=client_id)["result"]


def recorded(server):
    names = "client_id", "side", "price", "quantity", "fee", "is_maker"
    return [(EXECUTION_TYPES[f["kind"]], *(f[name] for name in names)) for f in server.record()["fills"]]


def executions(found):
    return [
        (
            *(row["execType"], row["orderLinkId"], row["side"].lower()),
            *(float(row["execPrice"]), float(row["execQty"]), float(row["execFee"]), row["isMaker"]),
        )
        for row in found
    ]


def test_market_queries(server, http):
    market = server.market()
    [rules] = rows(http.get_instruments_info(**LINEAR))
    assert (rules["priceFilter"]["tickSize"], rules["lotSizeFilter"]["qtyStep"]) == ("0.1", "0.001")
    assert int(http.get_server_time()["result"]["timeSecond"]) > 0
    assert sides(http.get_orderbook(**LINEAR)["result"]) == (market["bids"], market["asks"])
    trades = rows(http.get_public_trade_history(**LINEAR, limit=1_000))[::-1]
    assert [(float(t["price"]), float(t["size"]), t["side"].lower()) for t in trades] == [
        (t["price"], t["quantity"], t["side"]) for t in market["trades"]
    ]
    assert float(rows(http.get_tickers(**LINEAR))[0]["markPrice"]) == market["mark"]
    volume = sum(float(candle[5]) for candle in rows(http.get_kline(**LINEAR, interval=1)))
    assert volume == pytest.approx(sum(trade["quantity"] for trade in market["trades"]))
    assert rows(http.get_risk_limit(**LINEAR))[0]["riskLimitValue"] == "300000"


async def test_market_streams(server, follow):
    seen = await follow("linear", trade=(SYMBOL,), orderbook=(50, SYMBOL), ticker=(SYMBOL,))
    trades, market = server.play(), server.market()
    await until(lambda: len(seen["trade"]) >= len(trades))
    await until(lambda: sides(seen["orderbook"][-1]) == (market["bids"], market["asks"]))
    await until(lambda: float(seen["ticker"][-1]["markPrice"]) == last_mark(trades))
    assert [(t["T"] * 10**6, float(t["p"]), float(t["v"]), t["S"].lower()) for t in seen["trade"]] == [
        (t["ts_ns"], t["price"], t["quantity"], t["side"]) for t in trades
    ]
    numbers = [book["u"] for book in seen["orderbook"]]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))


async def test_trading(server, http, account):
    http.set_leverage(**LINEAR, buyLeverage="10", sellLeverage="10")
    buy(server, http)
    ask = server.market()["asks"][0][0]
    far = limit(http, "far", round(ask * 1.05))
    assert [order["orderId"] for order in rows(http.get_open_orders(**LINEAR))] == [far["orderId"]]
    assert http.cancel_order(**LINEAR, orderId=far["orderId"])["result"] == far
    limit(http, "near", ask)
    server.play_until_filled("near")
    states = {"market": "Filled", "far": "Cancelled", "near": "Filled"}
    assert [order["state"] for order in server.record()["orders"]] == ["filled", "canceled", "filled"]
    assert {o["orderLinkId"]: o["orderStatus"] for o in rows(http.get_order_history(**LINEAR))} == states
    await until(lambda: len(account["wallet"]) == len(recorded(server)))
    assert {order["orderLinkId"]: order["orderStatus"] for order in account["order"]} == states
    listed = rows(http.get_executions(**LINEAR))[::-1]
    assert executions(account["execution"]) == executions(listed) == recorded(server)
    assert {is_maker for *_, is_maker in recorded(server)} == {True, False}

    for row in (account["position"][-1], *rows(http.get_positions(**LINEAR))):
        assert (row["side"], row["leverage"]) == ("Buy", "10")
        assert float(row["size"]) == server.record()["positions"][SYMBOL] == 0.006
    for row in (account["wallet"][-1], *rows(http.get_wallet_balance(accountType="UNIFIED"))):
        assert float(row["coin"][0]["walletBalance"]) == server.wallet()
    assert rows(http.get_fee_rates(**LINEAR))[0]["takerFeeRate"] == "0.0005"
    assert http.get_account_info()["result"]["marginMode"] == "REGULAR_MARGIN"
    assert http.get_api_key_information()["result"]["readOnly"] == 0
    assert rows(http.cancel_all_orders(**LINEAR)) == []
    with pytest.raises(InvalidRequestError) as refusal:
        limit(http, "far", round(ask * 1.05))
    assert refusal.value.status_code == 110072


async def test_rare_events(server, http, account):
    buy(server, http)
    server.fault("funding")
    for kind in INCOME_KINDS:
        server.fault("income", kind=kind, amount=-0.5)
    server.fault("liquidation")
    await until(lambda: len(account["wallet"]) == len(recorded(server)) + len(INCOME_KINDS))
    listed = rows(http.get_executions(**LINEAR))[::-1]
    assert executions(account["execution"]) == executions(listed) == recorded(server)
    assert [row["execType"] for row in listed[-2:]] == ["Funding", "BustTrade"]
    assert (account["order"][-1]["createType"], account["position"][-1]["size"]) == ("CreateByLiq", "0")
    log = rows(http.get_transaction_log(accountType="UNIFIED"))[::-1]
    assert [row["coin"][0]["walletBalance"] for row in account["wallet"]][-7:] == [
        row["cashBalance"] for row in log[-7:]
    ]
    assert 10_000 + sum(float(row["change"]) for row in log) == server.wallet()
