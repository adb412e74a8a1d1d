"""Binance's own SDK for USD-M futures. It parses into typed models, and warns of what does not fit."""

from collections import defaultdict

import pytest
from binance_common.configuration import ConfigurationRestAPI, ConfigurationWebSocketStreams
from binance_common.errors import BadRequestError
from binance_sdk_derivatives_trading_usds_futures.derivatives_trading_usds_futures import (
    DerivativesTradingUsdsFutures,
)
from pydantic import BaseModel

from serving import INCOME_KINDS, KEY, SECRET, SYMBOL, last_mark, until

# Every field of a model is optional, so a missing one would pass unseen. These are the ones that may be.
UNSENT = {
    *("activate_price", "price_rate", "OrderTradeUpdateO.AP", "OrderTradeUpdateO.cr"),  # trailing stops
    "OrderTradeUpdateO.M",  # amendments
    "AccountUpdateA.S",  # only with funding, where it is checked
    "notional_coef",  # only for an account with brackets of its own
    "rpi_commission_rate",  # RPI orders
}


def whole(parsed):
    """The parsed value, once it is known to lack no field."""
    parsed = getattr(parsed, "actual_instance", parsed)
    parsed = getattr(parsed, "root", parsed)
    assert isinstance(parsed, BaseModel | list)
    assert not (names := set(missing(parsed))), sorted(names)
    return parsed


def missing(value):
    if isinstance(value, list):
        for item in value:
            yield from missing(item)
    elif isinstance(value, BaseModel) and not hasattr(value, "filter_type"):  # one model serves all filters
        for name, field in value:
            if field is not None:
                yield from missing(field)
            elif not UNSENT & {name, full_name := f"{type(value).__name__}.{name}"}:
                yield full_name


class Rest:
    def __init__(self, api):
        self._api = api

    def __getattr__(self, name):
        return lambda **parameters: whole(getattr(self._api, name)(**parameters).data())


@pytest.fixture
def sdk(server):
    return DerivativesTradingUsdsFutures(
        config_rest_api=ConfigurationRestAPI(KEY, SECRET, base_path=server.url, timeout=20_000, retries=0),
        config_ws_streams=ConfigurationWebSocketStreams(stream_url=server.socket_url),
    )


@pytest.fixture
def rest(sdk):
    return Rest(sdk.rest_api)


@pytest.fixture
async def streams(sdk):
    streams = await sdk.websocket_streams.create_connection()
    yield streams
    await streams.close_connection()


async def follow(streams, subscribing):
    """A list that fills with the stream's messages."""
    seen = []
    (await subscribing).on("message", lambda message: seen.append(whole(message)))
    await until(lambda: not any(connection.pending_request for connection in streams.connections))
    return seen


@pytest.fixture
async def events(rest, streams):
    """The user stream's events, by the name of their model."""
    seen = await follow(streams, streams.user_data(rest.start_user_data_stream().listen_key))

    def of_kind(name):
        return [event for event in seen if type(event).__name__ == name]

    return of_kind


def numbers(levels):
    return [[float(price), float(qty)] for price, qty in levels]


def buy(server, rest):
    """The reply waits for the fill, so the tape must play."""
    server.steer("play", speed=20)
    order = rest.new_order(
        symbol=SYMBOL, side="BUY", type="MARKET", quantity=0.01, new_order_resp_type="RESULT"
    )
    server.steer("pause")
    assert order.status == "FILLED"


def limit(rest, client_id, price, tif="GTC"):
    terms = {"side": "SELL", "type": "LIMIT", "time_in_force": tif, "quantity": 0.004}
    return rest.new_order(symbol=SYMBOL, price=price, new_client_order_id=client_id, **terms)


def recorded(server):
    names = "fill_id", "order_id", "side", "price", "quantity", "fee", "is_maker"
    return [tuple(fill[name] for name in names) for fill in server.fills("trade", "liquidation")]


def streamed(events):
    updates = [event.o for event in events("OrderTradeUpdate") if event.o.x == "TRADE"]
    return [(o.t, o.i, o.S.lower(), float(o.L), float(o.l), float(o.n), o.m) for o in updates]


def listed(rest):
    return [
        (t.id, t.order_id, t.side.lower(), float(t.price), float(t.qty), float(t.commission), t.maker)
        for t in rest.account_trade_list(symbol=SYMBOL)
    ]


def test_market_queries(server, rest):
    market = server.market()
    trades = [(t["trade_id"], t["price"], t["quantity"], t["side"] == "sell") for t in market["trades"]]
    [rules] = rest.exchange_information().symbols
    assert (rules.symbol, rules.filters[0].tick_size, rules.filters[1].step_size) == (SYMBOL, "0.1", "0.001")
    assert rest.check_server_time().server_time > 0
    book = rest.order_book(symbol=SYMBOL)
    assert (numbers(book.bids), numbers(book.asks)) == (market["bids"], market["asks"])
    touch = rest.symbol_order_book_ticker(symbol=SYMBOL)
    assert numbers([(touch.bid_price, touch.bid_qty)]) == market["bids"][:1]
    rows = rest.compressed_aggregate_trades_list(symbol=SYMBOL, limit=1_000)
    assert [(row.a, float(row.p), float(row.q), row.m) for row in rows] == trades
    rows = rest.recent_trades_list(symbol=SYMBOL, limit=1_000)
    assert [(row.id, float(row.price), float(row.qty), row.is_buyer_maker) for row in rows] == trades
    assert float(rest.mark_price(symbol=SYMBOL).mark_price) == market["mark"]
    day = rest.ticker24hr_price_change_statistics(symbol=SYMBOL)
    assert (day.count, day.last_id, float(day.last_price)) == (len(trades), *trades[-1][:2])
    candles = rest.kline_candlestick_data(symbol=SYMBOL, interval="1m")
    bought = sum(qty for _, _, qty, is_sale in trades if not is_sale)
    assert sum(float(candle[9]) for candle in candles) == pytest.approx(bought)
    assert [row.funding_interval_hours for row in rest.get_funding_rate_info()] == [8]


async def test_market_streams(server, rest, streams):
    prints = await follow(streams, streams.aggregate_trade_streams(SYMBOL))
    marks = await follow(streams, streams.mark_price_stream(SYMBOL, update_speed="1s"))
    touches = await follow(streams, streams.individual_symbol_book_ticker_streams(SYMBOL))
    updates = await follow(streams, streams.diff_book_depth_streams(SYMBOL, update_speed="100ms"))
    opening = rest.order_book(symbol=SYMBOL)
    trades = server.play()
    market, version = server.market(), rest.order_book(symbol=SYMBOL).last_update_id
    await until(lambda: len(prints) >= len(trades) and updates[-1:] and updates[-1].u == version)
    await until(lambda: touches[-1].u == version and marks and float(marks[-1].p) == last_mark(trades))
    assert [(p.a, p.T * 10**6, float(p.p), float(p.q), p.m) for p in prints] == [
        (t["trade_id"], t["ts_ns"], t["price"], t["quantity"], t["side"] == "sell") for t in trades
    ]
    assert [update.pu for update in updates] == list(range(opening.last_update_id, version))
    book = defaultdict(dict, b=dict(numbers(opening.bids)), a=dict(numbers(opening.asks)))
    for update in updates:
        book["b"].update(numbers(update.b))
        book["a"].update(numbers(update.a))
    for side, name in (("b", "bids"), ("a", "asks")):
        assert {price: qty for price, qty in book[side].items() if qty} == dict(market[name])
    assert len(touches) == len(updates)
    assert numbers([(touches[-1].a, touches[-1].A)]) == market["asks"][:1]


async def test_trading(server, rest, events):
    assert rest.change_initial_leverage(symbol=SYMBOL, leverage=10).leverage == 10
    buy(server, rest)
    ask = server.market()["asks"][0][0]
    far = limit(rest, "far", round(ask * 1.05))
    assert [order.order_id for order in rest.current_all_open_orders(symbol=SYMBOL)] == [far.order_id]
    assert rest.cancel_order(symbol=SYMBOL, order_id=far.order_id).status == "CANCELED"
    limit(rest, "near", ask, "GTX")
    server.play_until_filled("near")
    assert rest.query_order(symbol=SYMBOL, orig_client_order_id="near").executed_qty == "0.004"
    orders = [(o["order_id"], o["state"].upper()) for o in server.record()["orders"]]
    assert [(order.order_id, order.status) for order in rest.all_orders(symbol=SYMBOL)] == orders
    await until(lambda: list({e.o.i: e.o.X for e in events("OrderTradeUpdate")}.items()) == orders)
    assert streamed(events) == listed(rest) == recorded(server)
    assert {is_maker for *_, is_maker in recorded(server)} == {True, False}

    update = events("AccountUpdate")[-1].a
    positions = [
        update.P[0].pa,
        *(row.position_amt for row in rest.position_information_v2() + rest.position_information_v3()),
        *(row.position_amt for row in rest.account_information_v2().positions),
        *(row.position_amt for row in rest.account_information_v3().positions),
    ]
    assert list(map(float, positions)) == [server.record()["positions"][SYMBOL]] * 5 == [0.006] * 5
    wallets = [
        update.B[0].wb,
        rest.account_information_v2().total_wallet_balance,
        rest.account_information_v3().assets[0].wallet_balance,
        rest.futures_account_balance_v2()[0].balance,
        rest.futures_account_balance_v3()[0].balance,
    ]
    assert list(map(float, wallets)) == [server.wallet()] * 5

    assert rest.symbol_configuration(symbol=SYMBOL)[0].leverage == 10
    assert rest.futures_account_configuration().can_trade
    assert rest.get_current_position_mode().dual_side_position is False
    assert rest.user_commission_rate(symbol=SYMBOL).taker_commission_rate == "0.0005"
    assert rest.notional_and_leverage_brackets()[0].brackets[0].notional_cap == 300_000
    assert rest.auto_cancel_all_open_orders(symbol=SYMBOL, countdown_time=60_000).countdown_time == "60000"
    assert rest.cancel_all_open_orders(symbol=SYMBOL).code == 200
    assert rest.keepalive_user_data_stream().listen_key
    with pytest.raises(BadRequestError) as refusal:
        limit(rest, "crossing", round(ask * 0.95), "GTX")
    assert refusal.value.status_code == -5022


async def test_rare_events(server, rest, events):
    buy(server, rest)
    server.fault("funding")
    for kind in INCOME_KINDS:
        server.fault("income", kind=kind, amount=-0.5)
    for name in ("margin_call", "liquidation", "listen_key_expiry"):
        server.fault(name)
    await until(lambda: events("ListenKeyExpired"))
    [funding] = server.fills("funding")
    changes = [-funding["fee"], *(income["amount"] for income in server.record()["incomes"])]
    updates = [event.a for event in events("AccountUpdate")]
    assert [float(update.B[0].bc) for update in updates if update.m != "ORDER"] == changes
    assert [update.S for update in updates if update.m == "FUNDING_FEE"] == [SYMBOL] * 2
    assert (updates[-1].P[0].pa, float(updates[-1].B[0].wb)) == ("0", server.wallet())
    [call] = events("MarginCall")
    assert (call.p[0].pa, float(call.p[0].mp)) == ("0.01", server.market()["mark"])
    assert streamed(events) == listed(rest) == recorded(server)
    forced = events("OrderTradeUpdate")[-1].o
    assert (forced.o, forced.c[:10]) == ("LIQUIDATION", "autoclose-")
    assert 10_000 + sum(float(row.income) for row in rest.get_income_history()) == server.wallet()
