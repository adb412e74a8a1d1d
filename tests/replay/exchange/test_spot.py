"""An unmodified ccxt client trades on Binance spot's protocol."""

import ccxt
import ccxt.pro
import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange

from support.exchange import KEY, SECRET, btc_tape, until

BTC = "BTC/USDT"


@pytest.fixture
async def served():
    stack, keys = (
        tw.VenueStack.from_venue("spot"),
        {"apiKey": KEY, "secret": SECRET, "enableRateLimit": False},
    )
    async with (
        LocalExchange(btc_tape(), stack, api_key=KEY, api_secret=SECRET) as exchange,
        tw.point_at(ccxt.pro.binance(keys | {"timeout_on_exit": 0}), exchange.url) as client,
    ):
        exchange.step()
        yield exchange, client


async def totals(client):
    return {asset: total for asset, total in (await client.fetch_balance())["total"].items() if total}


async def test_each_fee_comes_out_of_what_is_received(served):
    exchange, client = served
    await client.create_order(BTC, "market", "buy", 0.1)
    exchange.step()
    assert await totals(client) == exchange.balances() == {"USDT": 5_000, "BTC": 0.0999}
    await client.create_order(BTC, "limit", "sell", 0.099, 50_100)
    assert (await client.fetch_balance())["BTC"] == {"free": 0.0009, "used": 0.099, "total": 0.0999}
    exchange.trade(50_200, 1)
    fees = [
        (fill["amount"], fill["fee"]["cost"], fill["fee"]["currency"])
        for fill in await client.fetch_my_trades(BTC)
    ]
    assert fees == [(0.1, 0.0001, "BTC"), (0.099, 4.9599, "USDT")]
    assert await totals(client) == {"USDT": pytest.approx(9_954.9401), "BTC": 0.0009}


async def test_a_fee_in_bnb_leaves_the_coins_whole(served):
    exchange, client = served
    exchange.inject("fee_currency")
    await client.create_order(BTC, "market", "buy", 0.12)
    exchange.step()
    assert await totals(client) == {"USDT": 4_000, "BTC": 0.12, "BNB": 9.99}


async def test_the_account_stream_comes_by_the_websocket_api(served):
    _, client = served
    await client.load_markets()
    await client.ensure_user_data_stream_ws_subscribe_signature()
    order = await client.create_order(BTC, "limit", "buy", 0.01, 49_000, {"clientOrderId": "a"})
    await client.cancel_order(order["id"], BTC)
    await until(lambda: client.orders and client.orders[0]["status"] == "canceled")
    assert client.orders[0]["clientOrderId"] == "a"


async def test_refusals_carry_its_words(served):
    exchange, client = served
    for terms, error in (
        (("market", "sell", 0.01), ccxt.InsufficientFunds),
        (("limit", "buy", 1, 49_000), ccxt.InsufficientFunds),
        (("limit", "buy", 0.01, 51_000, {"postOnly": True}), ccxt.OrderImmediatelyFillable),
    ):
        with pytest.raises(error):
            await client.create_order(BTC, *terms)
    assert await client.fetch_orders(BTC) == []
    with pytest.raises(tw.InputError, match="liquidation cannot happen to a spot account"):
        exchange.inject("liquidation")


async def test_a_stop_is_replaced_in_one_step_or_not_at_all(served):
    exchange, client = served
    exchange.inject("coins", qty=0.02)
    old = await client.create_order(BTC, "market", "sell", 0.01, None, {"stopLossPrice": 49_000})
    await client.edit_order(old["id"], BTC, "market", "sell", 0.02, None, {"stopPrice": 49_500})
    with pytest.raises(ccxt.BaseError, match="-2022"):
        await client.edit_order(old["id"], BTC, "market", "sell", 0.02, None, {"stopPrice": 49_600})
    assert [(order["amount"], order["triggerPrice"]) for order in await client.fetch_open_orders(BTC)] == [
        (0.02, 49_500)
    ]
