"""Bybit's own messages, through ccxt and our parsers. Each expected value was read from its file."""

import pytest

from tapewise.service.adapters.base.gateway import AccountModes, MarginSetting, VenuePosition
from tapewise.service.adapters.base.rest import Refused, units
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import SELL

from support.canned import Payloads, canned_venue, told

PAYLOADS = Payloads("bybit")
BTC, XRP = "BTCUSDT", "XRPUSDT"
SUBSCRIBED = {"op": "subscribe", "success": True}
CLOSED_ORDER = BTC, "", "f5f2d355-9a11-4af3-9b83-aa1d6ab6ddfe", "fill", 0.001
REJECTED_IDS = "O-20251001-164609-APEX-000-49", "5cf98598-39a7-459e-97bf-76ca765ee021"
XRP_FILL = "fill", XRP, "7e2ae69c-4edf-5800-a352-893d52b446aa", 1672364174443, 0.005061, "USDT", -25, 0.3374


@pytest.fixture
def payload(request, sample_data):
    return PAYLOADS.read(sample_data, request.param)


@pytest.fixture
async def venue():
    async with canned_venue("bybit") as venue:
        yield venue


def reply_of(payload):
    """Some files hold a single row."""
    return payload if "retCode" in payload else {"retCode": 0, "result": {"list": [payload]}}


def test_every_file_has_a_case(sample_data):
    assert PAYLOADS.files(sample_data) == PAYLOADS.named


@PAYLOADS.of("rest_time")
async def test_the_clock(venue, payload):
    venue.replies["time"], clock = payload, venue.gateway.rest.clock
    await venue.gateway.set_clock()
    assert clock.now_ms() // 3_600_000 == 1666879482792 // 3_600_000


@PAYLOADS.of("rest_instruments_linear")
async def test_tick_lot_and_the_largest_order(venue, payload):
    nothing = {"retCode": 0, "result": {"list": []}}
    venue.replies["instruments-info"] = lambda query: nothing if "status" in query else payload
    [market] = await venue.gateway.load_markets([Instrument(1, name=BTC)])
    assert (market.name, market.currency, market.max_market_qty) == (BTC, "USDT", units(100))
    assert (market.instrument.tick_size, market.instrument.lot_size) == (0.5, 0.001)


@PAYLOADS.of("rest_wallet")
async def test_a_wallet_with_no_usdt_is_refused_by_name(venue, payload):
    venue.replies["wallet-balance"] = payload
    balances = await venue.gateway.balances()
    assert balances == {"BTC": 0.805994}
    assert "holds BTC but no USDT" in venue.gateway.unsupported_account(AccountModes(False), balances, "USDT")


@PAYLOADS.of("rest_wallet_borrowed")
async def test_a_loan_is_no_part_of_the_wallet(venue, payload):
    venue.replies["wallet-balance"] = payload
    assert await venue.gateway.balances() == {"USDT": 1_000}


@PAYLOADS.each(
    {
        "rest_position": {XRP: (100, 0.3615, 0.3432, 10)},
        "rest_positions": {
            BTC: (0.5, 50_000, 50_500, 10),
            "ETHUSDT": (-5, 3_000, 2_950, 5),
            "SOLUSDT": (0, 0, 0, 10),
        },
    }
)
async def test_positions_and_their_leverage(venue, payload, expected):
    venue.replies |= {"list": payload, "info": {"retCode": 0, "result": {"marginMode": "REGULAR_MARGIN"}}}
    gateway, names = venue.gateway, list(expected)
    positions, margins = await gateway.positions(names, "USDT"), await gateway.margin_settings(names)
    for name, (qty, entry_price, mark, leverage) in expected.items():
        assert positions[name] == VenuePosition(units(qty), entry_price, units(mark))
        assert margins[name] == MarginSetting(leverage, is_isolated=False)
    assert not (await gateway.account_modes(names)).is_hedged


@PAYLOADS.each(
    {
        "rest_order_row": CLOSED_ORDER,
        "rest_open_orders": CLOSED_ORDER,
        "rest_order_rejected_after_fill": (BTC, *REJECTED_IDS, "reject", 0.005),
    }
)
async def test_a_lookup(venue, payload, expected):
    venue.replies["realtime"] = reply_of(payload)
    assert told(await venue.gateway.find(BTC, None, expected[2])) == expected


@PAYLOADS.of("rest_open_orders")
async def test_a_cursor_goes_back_as_it_came(venue, payload):
    page = payload["result"]
    page["list"] *= 50
    venue.replies["realtime"] = lambda query: (
        payload | {"result": {"list": []} if "cursor" in query else page}
    )
    assert len(await venue.gateway.open_orders([BTC], "USDT")) == 50
    assert venue.queries[1]["cursor"].split(":")[1] == "1757837618905,aee7453a-a100-465f-857a-3db780e9329a"


@PAYLOADS.of("rest_orders_tp_sl")
async def test_stops_are_among_the_open_orders_with_their_triggers(venue, payload):
    venue.replies["realtime"] = payload
    orders = await venue.gateway.open_orders([BTC], "USDT")
    assert [(*told(news), news.side, news.price, news.qty) for news in orders] == [
        (BTC, "client-tp-001", "tp-order-001", "accept", 0, SELL, units(55_000), units(0.5)),
        (BTC, "client-sl-001", "sl-order-001", "accept", 0, SELL, units(48_000), units(0.5)),
    ]


@PAYLOADS.each(
    {
        "rest_executions": (
            *("fill", "ETHPERP", "e0cbe81d-0f18-5866-9415-cf319b5dab3b", 1672282722429),
            *(0.071409, "USDC", 0.1, 1190.15),
        ),
        "rest_execution_funding_row": (
            *("funding", "XMRUSDT", "8d1ef156-4ec6-4445-9a6c-1c0c24dbd046", 1710950400000),
            *(-0.10232512, "USDT"),
        ),
    }
)
async def test_a_listed_execution(venue, payload, expected):
    venue.replies["list"] = reply_of(payload)
    [entry], cursor = await venue.gateway.fills(expected[1], None)
    assert (told(entry), cursor) == (expected, expected[2])


@PAYLOADS.of("rest_set_margin_mode")
async def test_a_margin_mode_that_cannot_be_set_is_a_plain_refusal(venue, payload):
    venue.replies["set-margin-mode"] = payload
    with pytest.raises(Refused, match="3400045"):
        await venue.gateway.set_margin_mode(BTC, is_isolated=True)


@PAYLOADS.of("ws_auth_success")
async def test_a_login_is_not_yet_a_subscription(venue, payload):
    assert not (await venue.stream(payload)).is_connected
    assert (await venue.stream(payload, SUBSCRIBED)).is_connected


@PAYLOADS.each({"ws_auth_failure": "refused auth: Invalid apikey", "ws_error": "a request: error:invalid op"})
async def test_a_streams_refusal_is_given_in_its_words(venue, payload, expected):
    with pytest.raises(Refused, match=expected):
        await venue.stream(payload)


@PAYLOADS.each(
    {
        "ws_execution": XRP_FILL,
        "ws_execution_current": XRP_FILL,
        "ws_execution_row": (
            *("fill", BTC, "135dbae5-cbed-5275-9290-3956bb2ed907", 1757837580469),
            *(0.0679239, "USDT", 0.001, 123_498),
        ),
        "ws_execution_btc": (
            *("fill", BTC, "0ab1bdf7-4219-438b-b30a-32ec863018f7", 1746270400353),
            *(26.3725275, "USDT", -0.5, 95900.1),
        ),
        "ws_execution_adl": (
            *("liquidation", BTC, "0ab1bdf7-4219-438b-b30a-32ec863018f8", 1746270400398),
            *(0, "USDT", -0.5, 95_850),
        ),
    }
)
async def test_a_streamed_fill(venue, payload, expected):
    message = payload if "topic" in payload else {"topic": "execution", "data": [payload]}
    assert list(map(told, (await venue.stream(message)).anything)) == [expected]


@PAYLOADS.each(
    {
        "ws_order_filled": ("test-client-order-001", "5cf98598-39a7-459e-97bf-76ca765ee020", "fill", 0.1),
        "ws_order_stop_loss": ("test-client-sl-001", "test-stop-loss-001", "accept", 0),
        "ws_order_stop_market": ("test-client-stop-market-001", "test-stop-market-001", "accept", 0),
    }
)
async def test_a_streamed_order(venue, payload, expected):
    assert list(map(told, (await venue.stream(payload)).anything)) == [(BTC, *expected)]


@PAYLOADS.of("ws_order_option", "ws_order_rejected_after_fill")
async def test_options_and_spot_are_left_alone(venue, payload):
    heard = await venue.stream(payload, SUBSCRIBED)
    assert (heard.is_connected, heard.anything) == (True, [])


@PAYLOADS.of("ws_order_rejected_after_fill")
async def test_a_rejection_tells_what_had_filled(venue, payload):
    payload["data"][0]["category"] = "linear"
    assert list(map(told, (await venue.stream(payload)).news)) == [("APEXUSDT", *REJECTED_IDS, "reject", 50)]


@PAYLOADS.of("rest_recent_trades")
async def test_the_trades_that_refill_a_gap(venue, payload):
    venue.replies["recent-trade"] = payload
    async with venue.feed(BTC) as reader:
        reader.sequencers[BTC].last_id = 0
        await reader.sequencers[BTC].refill()
    assert venue.rows() == [("trade", 1709891679000, 0, 27450.5, 0.005)]


@PAYLOADS.of("ws_market_messages")
async def test_market_messages(venue, payload):
    async with venue.feed("LTCUSDT", BTC, "BTCPERP") as reader:
        for message in payload:
            reader._tap(None, message)
    assert venue.rows() == [
        ("trade", 1680688979983, 0, 94.53, 0.4),
        ("clear", 1680673820717, 0, 0, 0),
        ("level", 1680673820717, 0, 28552, 0.047),
        ("level", 1680673820717, 1, 28552.1, 25.433),
        ("level", 1680673821137, 0, 28552, 0.012),
        ("clear", 1680673821591, 0, 0, 0),
        ("level", 1680673821591, 0, 28555.2, 0.597),
        ("level", 1680673821591, 1, 28555.3, 0.225),
        ("level", 1680673821651, 0, 28555.2, 0.677),
        ("level", 1680673821651, 1, 28555.3, 0.029),
        ("mark", 1680673821770, 0, 28552.81, 0),
    ]  # the last message has a lower version than the book, and is passed over
    assert (venue.announced, venue.intake.counts["bad_messages"]) == ([(1680681600000, 0.0001)], 0)
