"""Binance spot's own messages, through ccxt and our parsers. Each expected value was read from its file."""

import pytest

from tapewise.service.adapters.base.rest import Refused, units
from tapewise.service.persistence.records import OrderRecord
from tapewise.venue.messages import BUY, OrderType, Tif

from support.canned import Payloads, canned_venue, told

PAYLOADS = Payloads("binance-spot")


@pytest.fixture
def payload(request, sample_data):
    return PAYLOADS.read(sample_data, request.param)


@pytest.fixture
async def venue():
    async with canned_venue("binance") as venue:
        yield venue


def test_every_file_has_a_case(sample_data):
    assert PAYLOADS.files(sample_data) == PAYLOADS.named


@PAYLOADS.of("rest_exchange_info", "rest_account")
async def test_a_position_is_the_balance_of_its_coin(venue, payload, sample_data):
    for end, name in (("exchangeInfo", "rest_exchange_info"), ("account", "rest_account")):
        venue.replies[end] = PAYLOADS.read(sample_data, name)
    assert await venue.gateway.load_listing() == {"ETHBTC"}
    assert not venue.gateway.can_replace("ETHBTC")
    held = await venue.gateway.positions(["ETHBTC", "LTCBTC"], "BTC")
    assert [each.qty for each in held.values()] == [0, 476336868006011]
    assert (await venue.gateway.balances())["BTC"] == 4723846.89208129


@PAYLOADS.of("rest_my_trade")
async def test_a_listed_fill_names_no_client_id(venue, payload):
    venue.replies["myTrades"] = [payload]
    [fill], cursor = await venue.gateway.fills("BNBBTC", None)
    assert told(fill) == ("fill", "BNBBTC", "28457", 1499865549590, 10.1, "BNB", 12, 4.000001)
    assert (fill.venue_id, fill.client_id, cursor) == ("100234", None, "28458")


@PAYLOADS.of("rest_order_full")
async def test_a_market_orders_reply(venue, payload):
    venue.replies["order"] = payload
    order = OrderRecord("ours", 1, "BTCUSDT", BUY, 0, units(0.0005), Tif.GTC, False, 0, type=OrderType.MARKET)
    assert told(await venue.gateway.place(order))[2:] == ("5403233939", "fill", 0.0005)


@PAYLOADS.each(
    {
        "ws_execution_trade": [
            ("fill", "BNBUSDT", "109747654", 1611063861488, 0.000332, "BNB", 0.332, 46.866),
            ("BNBUSDT", "m4M6AD5MF3b1ERe65l4SPq", "1296882607", "accept", 0.332),
        ],
        "ws_execution_wrapped": [("ETHBTC", "mUvoqJxFIILMdfAW5iGSOW", "4293153", "accept", 0)],
        "ws_balance_update": [
            ("transfer", "", "balanceUpdate-IOTX-1629352505585-0.43750000", 1629352505585, -0.4375, "IOTX")
        ],
        "ws_account_position": [],
    }
)
async def test_an_account_event(venue, payload, expected):
    assert list(map(told, (await venue.stream(payload)).anything)) == expected


@PAYLOADS.of("ws_execution_wrapped")
async def test_a_cancelled_order_is_known_by_its_own_id(venue, payload):
    payload["event"] |= {"x": "CANCELED", "X": "CANCELED", "C": "ours"}
    assert told((await venue.stream(payload)).news[0]) == ("ETHBTC", "ours", "4293153", "cancel", 0)


@PAYLOADS.of("ws_stream_terminated")
async def test_the_end_of_a_subscription_ends_the_connection(venue, payload):
    with pytest.raises(Refused, match="ended the subscription"):
        await venue.stream({"subscriptionId": 0, "event": payload})


@PAYLOADS.of("ws_trade")
async def test_a_trade(venue, payload):
    async with venue.feed("ETHBTC") as reader:
        reader._take(payload)
    assert venue.rows() == [("trade", 1579481530910, 0, 0.019141, 0.007)]


@PAYLOADS.of("ws_depth")
@pytest.mark.parametrize(("version", "gaps"), [(156, 0), (158, 0), (155, 1)])
async def test_a_book_update_must_begin_where_the_last_ended(venue, payload, version, gaps):
    async with venue.feed("BNBBTC") as reader:
        reader._versions["BNBBTC"], reader.spawn = version, lambda work: work.close()
        reader._take(payload)
    levels = [("level", 1577554482280, 0, 0.0024, 10), ("level", 1577554482280, 1, 0.0026, 100)]
    assert (reader.counts["book_gaps"], venue.rows()) == (gaps, [] if gaps else levels)
