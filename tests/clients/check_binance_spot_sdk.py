"""Binance's own SDK for spot. It parses into typed models, and warns of what does not fit."""

import pytest
from binance_common.configuration import (
    ConfigurationRestAPI,
    ConfigurationWebSocketAPI,
    ConfigurationWebSocketStreams,
)
from binance_common.errors import BadRequestError
from binance_sdk_spot.spot import Spot

from serving import KEY, SECRET, SYMBOL, until

SERVE_FLAGS = "--venue", "spot"


@pytest.fixture
def sdk(server):
    return Spot(
        config_rest_api=ConfigurationRestAPI(KEY, SECRET, base_path=server.url, timeout=20_000, retries=0),
        config_ws_api=ConfigurationWebSocketAPI(KEY, SECRET, stream_url=f"{server.socket_url}/ws-api/v3"),
        config_ws_streams=ConfigurationWebSocketStreams(stream_url=server.socket_url),
    )


def parsed(value):
    value = getattr(value, "actual_instance", value)
    assert not isinstance(value, dict), "it does not fit the SDK's model"
    return getattr(value, "root", value)


async def test_market_data(server, sdk):
    [rules] = parsed(sdk.rest_api.exchange_info().data()).symbols
    assert (rules.symbol, rules.base_asset, rules.cancel_replace_allowed) == (SYMBOL, "BTC", True)
    streams, seen = await sdk.websocket_streams.create_connection(), []
    (await streams.agg_trade(symbol=SYMBOL.lower())).on("message", seen.append)
    await until(lambda: server.record()["subscriptions"])
    trades = server.play()
    await until(lambda: len(seen) == len(trades))
    await streams.close_connection()
    listed = parsed(sdk.rest_api.agg_trades(symbol=SYMBOL, from_id=trades[0]["trade_id"], limit=1_000).data())
    for rows in (seen, listed):
        assert [(t.a, float(t.p), float(t.q)) for t in rows] == [
            (t["trade_id"], t["price"], t["quantity"]) for t in trades
        ]
    book = parsed(sdk.rest_api.depth(symbol=SYMBOL).data())
    assert float(parsed(book.bids[0])[0]) == server.market()["bids"][0][0]


async def test_orders_a_stop_and_the_balances(server, sdk):
    rest, socket, events = sdk.rest_api, await sdk.websocket_api.create_connection(), []
    (await socket.user_data_stream_subscribe_signature()).stream.on("message", events.append)
    price = server.market()["bids"][0][0]
    rest.new_order(symbol=SYMBOL, side="BUY", type="MARKET", quantity=0.02, new_client_order_id="taker")
    server.play_until_filled("taker")
    stop = {"symbol": SYMBOL, "side": "SELL", "type": "STOP_LOSS", "quantity": 0.019}
    first = parsed(rest.new_order(**stop, stop_price=round(price * 0.9)).data())
    server.play()
    which = {"cancel_replace_mode": "STOP_ON_FAILURE", "cancel_order_id": first.order_id}
    parsed(rest.order_cancel_replace(**stop, **which, stop_price=round(price * 0.95)).data())
    server.play()
    [waiting] = parsed(rest.get_open_orders(symbol=SYMBOL).data())
    assert (waiting.type, float(waiting.stop_price)) == ("STOP_LOSS", round(price * 0.95))
    with pytest.raises(BadRequestError, match="Unknown order"):
        rest.delete_order(symbol=SYMBOL, order_id=first.order_id)

    fills = [
        (float(f.qty), float(f.commission), f.commission_asset)
        for f in parsed(rest.my_trades(symbol=SYMBOL).data())
    ]
    assert fills == [(fill["quantity"], fill["fee"], "BTC") for fill in server.fills("trade")]
    balances = {
        each.asset: float(each.free) + float(each.locked)
        for each in parsed(rest.get_account().data()).balances
    }
    assert balances == {"USDT": server.wallet(), "BTC": pytest.approx(0.01998)}

    def reports():
        return [each.x for each in map(parsed, events) if type(each).__name__ == "ExecutionReport"]

    await until(lambda: reports()[-2:] == ["CANCELED", "NEW"])
    assert reports().count("TRADE") == len(fills)
    await socket.close_connection()
