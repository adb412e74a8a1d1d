"""OKX's own SDK. It hands on plain dicts. A contract is 0.01 BTC."""

import json
from functools import partial

import pytest
import websockets
from okx import Account, MarketData, PublicData, Trade
from okx.websocket.WsPrivateAsync import WsPrivateAsync
from okx.websocket.WsPublicAsync import WsPublicAsync

from serving import KEY, SECRET, SYMBOL, until

PASSWORD, SWAP = "test-password", "BTC-USDT-SWAP"
SERVE_FLAGS = "--venue", "okx_swap", "--api-password", PASSWORD


@pytest.fixture
def api(server):
    return lambda kind: kind(KEY, SECRET, PASSWORD, flag="0", domain=server.url)


@pytest.fixture
async def follow(server, monkeypatch):
    """Subscribes, and returns a list that fills with the channel's rows."""
    connect, sockets = websockets.connect, []
    monkeypatch.setattr(websockets, "connect", lambda url, ssl: connect(url))  # it insists on TLS

    async def subscribe(access, is_signed, **topic):
        kind = partial(WsPrivateAsync, KEY, PASSWORD, SECRET) if is_signed else WsPublicAsync
        sockets.append(socket := kind(f"{server.socket_url}/ws/v5/{access}"))
        rows, before = [], server.record()["subscriptions"]
        await socket.start()
        await socket.subscribe([topic], lambda text: rows.extend(json.loads(text).get("data", ())))
        await until(lambda: server.record()["subscriptions"] > before)
        return rows

    yield subscribe
    for socket in sockets:
        await socket.stop()


def data(reply):
    assert reply["code"] == "0", reply
    return reply["data"]


async def test_market_data(server, api, follow):
    [rules] = data(api(PublicData.PublicAPI).get_instruments("SWAP"))
    assert (rules["instId"], rules["ctVal"], rules["lotSz"]) == (SWAP, "0.01", "0.1")
    seen = await follow("business", False, channel="trades-all", instId=SWAP)
    books = await follow("public", False, channel="books", instId=SWAP)
    trades = server.play()
    await until(lambda: len(seen) == len(trades))
    expected = [(t["trade_id"], t["price"], pytest.approx(t["quantity"] * 100)) for t in trades]
    listed = data(api(MarketData.MarketAPI).get_trades(SWAP, limit=len(trades)))
    for rows in (seen, listed[::-1]):
        assert [(int(row["tradeId"]), float(row["px"]), float(row["sz"])) for row in rows] == expected
    assert [book["prevSeqId"] for book in books] == [-1, *(book["seqId"] for book in books[:-1])]
    [book] = data(api(MarketData.MarketAPI).get_orderbook(SWAP))
    assert float(book["bids"][0][0]) == server.market()["bids"][0][0]


async def test_orders_a_stop_and_the_account(server, api, follow):
    trade, account = api(Trade.TradeAPI), api(Account.AccountAPI)
    updates = await follow("private", True, channel="orders", instType="SWAP")
    assert data(account.set_leverage("5", "isolated", instId=SWAP))[0]["lever"] == "5"
    price = server.market()["bids"][0][0]
    data(trade.place_order(SWAP, "isolated", "buy", "market", "2", clOrdId="taker"))
    server.play_until_filled("taker")
    data(
        trade.place_order(
            SWAP, "isolated", "buy", "post_only", "1", clOrdId="far", px=str(round(price * 0.9))
        )
    )
    terms = {"slTriggerPx": str(round(price * 0.95)), "slOrdPx": "-1", "reduceOnly": "true"}
    [stop] = data(trade.place_algo_order(SWAP, "isolated", "sell", "conditional", "2", **terms))
    server.play()
    assert [row["clOrdId"] for row in data(trade.get_order_list())] == ["far"]
    assert [row["algoId"] for row in data(trade.order_algos_list("conditional"))] == [stop["algoId"]]
    data(trade.cancel_order(SWAP, clOrdId="far"))
    data(trade.cancel_algo_order([{"instId": SWAP, "algoId": stop["algoId"]}]))
    server.play()
    assert trade.cancel_order(SWAP, clOrdId="far")["data"][0]["sCode"] == "51400"
    await until(lambda: updates and updates[-1]["state"] == "canceled")

    server.fault("funding")
    expected = [(fill["price"], pytest.approx(fill["quantity"] * 100)) for fill in server.fills("trade")]
    for rows in ([row for row in updates if row["tradeId"]], data(trade.get_fills())[::-1]):
        assert [(float(row["fillPx"]), float(row["fillSz"])) for row in rows] == expected
    [position] = data(account.get_positions())
    assert (position["pos"], position["mgnMode"], server.record()["positions"]) == (
        "2",
        "isolated",
        {SYMBOL: 0.02},
    )
    [wallet] = data(account.get_account_balance())[0]["details"]
    assert float(wallet["cashBal"]) + float(position["margin"]) == server.wallet()
    assert (
        10_000 + sum(float(bill["balChg"]) for bill in data(account.get_account_bills())) == server.wallet()
    )
