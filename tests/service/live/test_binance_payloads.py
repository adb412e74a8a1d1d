"""Binance's own messages, through ccxt and our parsers. Each expected value was read from its file."""

import pytest

from tapewise.service.adapters.base.gateway import AccountModes, MarginSetting, VenuePosition
from tapewise.service.adapters.base.rest import Refused, units
from tapewise.service.adapters.binance.messages import order_news
from tapewise.service.persistence.records import OrderRecord
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import BUY, Tif

from support.canned import Payloads, canned_venue, told

PAYLOADS = Payloads("binance-usdm")
BTC, SOME_MS = "BTCUSDT", 1568879465651
ORDER = OrderRecord("ours", 1, BTC, BUY, units(100), units(1), Tif.GTC, False, 0)


@pytest.fixture
def payload(request, sample_data):
    return PAYLOADS.read(sample_data, request.param)


@pytest.fixture
async def venue():
    async with canned_venue("binanceusdm") as venue:
        yield venue


def test_every_file_has_a_case(sample_data):
    assert PAYLOADS.files(sample_data) == PAYLOADS.named


@PAYLOADS.of("rest_account_config")
async def test_the_accounts_modes(venue, payload):
    venue.replies["accountConfig"] = payload
    assert await venue.gateway.account_modes([BTC]) == AccountModes(is_hedged=True, is_multi_assets=False)


@PAYLOADS.of("rest_account_v3")
async def test_the_wallet_is_taken_by_asset(venue, payload):
    venue.replies["account"] = payload
    assert await venue.gateway.balances() == {"USDT": 23.72469206, "USDC": 103.12345678}


@PAYLOADS.of("rest_positions_v3")
async def test_a_flat_row_does_not_hide_a_position(venue, payload):
    venue.replies["positionRisk"] = payload
    assert await venue.gateway.positions([BTC, "ETHUSDT"], "USDT") == {
        BTC: VenuePosition(units("0.001"), 22185.2, units("21123.05052574")),
        "ETHUSDT": VenuePosition(),
    }


@PAYLOADS.of("rest_symbol_config")
async def test_leverage_and_margin_type(venue, payload):
    venue.replies["symbolConfig"] = payload
    assert await venue.gateway.margin_settings([BTC]) == {BTC: MarginSetting(21, is_isolated=False)}


@PAYLOADS.each(
    {
        "rest_exchange_info": {"BLZUSDT": (0.0001, 1, 5, 590_119)},
        "rest_exchange_info_old": {BTC: (0.1, 0.001, 10, 1_000), "ETHUSDT": (0.01, 0.001, 10, 10_000)},
    }
)
async def test_tick_lot_minimum_and_the_largest_market_order(venue, payload, expected):
    venue.replies["exchangeInfo"] = payload
    assert await venue.gateway.load_listing() == expected.keys()
    for market in await venue.gateway.load_markets([Instrument(1, name=name) for name in expected]):
        rules, (*steps, largest) = market.instrument, expected[market.name]
        assert [rules.tick_size, rules.lot_size, rules.min_notional] == steps
        assert (market.currency, market.max_market_qty) == ("USDT", units(largest))


@PAYLOADS.of("rest_exchange_info_old")
async def test_a_dated_future_is_refused_by_name(venue, payload):
    venue.replies["exchangeInfo"] = payload
    with pytest.raises(InputError, match="BTCUSDT_220325 is no linear perpetual"):
        await venue.gateway.load_markets([Instrument(1, name="BTCUSDT_220325")])


@PAYLOADS.each(
    {
        "rest_order_new": (BTC, "web_pCCGp9AIHjziKLlpGpXI", "151007482392", "acknowledge", 0),
        "rest_order_place": (BTC, "testOrder", "22542179", "acknowledge", 0),
    }
)
async def test_an_orders_reply_only_acknowledges(venue, payload, expected):
    venue.replies["order"] = payload
    assert told(await venue.gateway.place(ORDER)) == expected


@PAYLOADS.of("rest_order_cancel")
async def test_a_cancels_reply(venue, payload):
    venue.replies["order"] = payload
    assert told(await venue.gateway.cancel(ORDER)) == (BTC, "myOrder1", "283194212", "cancel", 0)


@PAYLOADS.of("rest_order_get")
async def test_a_lookup(venue, payload):
    venue.replies["order"] = payload
    assert told(await venue.gateway.find(BTC, "abc", None)) == (BTC, "abc", "1917641", "accept", 0)


@PAYLOADS.of("rest_open_orders")
async def test_open_orders_come_with_their_terms(venue, payload):
    venue.replies |= {"openOrders": payload, "openAlgoOrders": []}
    [news] = await venue.gateway.open_orders([BTC], "USDT")
    assert told(news) == (BTC, "abc", "1917641", "accept", 0)
    assert (news.side, news.price, news.qty) == (BUY, 0, units("0.4"))


@PAYLOADS.of("rest_force_orders")
def test_the_client_id_marks_a_forced_order(payload):
    assert [(*told(news), news.is_forced) for news in map(order_news, payload)] == [
        (BTC, "autoclose-1596107620040000020", "6071832819", "fill", 0.001, True),
        (BTC, "adl_autoclose", "6072734303", "fill", 0.001, True),
    ]


@PAYLOADS.each(
    {
        "rest_user_trade": ("477128891", 1612733566708, -0.00076959, -0.001, 38479.55, True, "13809777875"),
        "rest_user_trade_rebate": ("698759", 1569514978020, -0.0781901, -0.002, 7819.01, False, "25851813"),
    }
)
async def test_a_listed_fill_whose_fee_is_received(venue, payload, expected):
    venue.replies["userTrades"] = [payload]
    [fill], cursor = await venue.gateway.fills(BTC, None)
    fill_id, time_ms, fee, qty, price, is_maker, order_id = expected
    assert told(fill) == ("fill", BTC, fill_id, time_ms, fee, "USDT", qty, price)
    assert (fill.is_maker, fill.venue_id, fill.client_id) == (is_maker, order_id, None)
    assert int(cursor) == int(fill_id) + 1


@PAYLOADS.of("rest_income_funding")
async def test_funding_keeps_every_digit_of_its_id(venue, payload):
    venue.replies["income"] = [payload]
    [payment], _ = await venue.gateway.income(["ETHUSDT"], 0)
    its_id = "funding-4480321991774044580"
    assert told(payment) == ("funding", "ETHUSDT", its_id, 1621584000000, -0.00134317, "USDT")


@PAYLOADS.of("rest_income_mixed")
async def test_a_commission_is_part_of_its_fill_unless_the_symbol_is_not_ours(venue, payload):
    venue.replies["income"] = payload
    [transfer], latest_ns = await venue.gateway.income([BTC], 0)
    assert (transfer.kind, transfer.market, transfer.paid) == ("transfer", "", 0.375)
    assert latest_ns == 1570636800000 * 10**6
    payments, _ = await venue.gateway.income(["ETHUSDT"], 0)
    assert [(payment.kind, payment.paid) for payment in payments] == [("transfer", 0.375), ("transfer", 0.01)]
    assert len({payment.entry_id for payment in payments}) == 2  # the two rows share a tranId


@PAYLOADS.of("rest_countdown")
async def test_the_dead_mans_switch_is_confirmed(venue, payload):
    venue.replies["countdownCancelAll"] = payload
    await venue.gateway.cancel_all_after(BTC, 100)
    assert {name: venue.queries[0][name] for name in payload} == {"symbol": BTC, "countdownTime": "100000"}


@PAYLOADS.of(
    "rest_algo_order_new",
    "rest_algo_order_get",
    "rest_algo_order_cancel",
    "rest_open_algo_orders",
    "rest_leverage",
    "rest_funding_info",
)
async def test_the_reply_to_a_call_that_we_never_make_cannot_pass_for_an_order(venue, payload):
    venue.replies["order"] = payload
    with pytest.raises((KeyError, TypeError)):  # the desk then counts its order as unknown
        await venue.gateway.place(ORDER)


@PAYLOADS.of("rest_margin_type_error")
async def test_a_margin_mode_that_cannot_be_set_is_a_plain_refusal(venue, payload):
    venue.replies["marginType"], venue.status = payload, 400
    with pytest.raises(Refused, match="-4048"):
        await venue.gateway.set_margin_mode(BTC, is_isolated=True)


@PAYLOADS.each(
    {
        "ws_order_new": (BTC, "TEST", "8886774", "accept", 0),
        "ws_order_reduce_only_cut": ("ETHUSDT", "O-12345-test-reduce-only", "8765432200", "accept", 0),
        "ws_order_calculated_pending": (BTC, "autoclose-pending-0000", "8887004", "accept", 0),
    }
)
async def test_an_order_event_with_no_fill(venue, payload, expected):
    assert list(map(told, (await venue.stream(payload)).anything)) == [expected]


@PAYLOADS.of("ws_order_trade_partial")
async def test_a_partial_fill(venue, payload):
    fill, news = (await venue.stream(payload)).anything
    assert told(fill) == ("fill", BTC, "12345678", SOME_MS, 0.01, "USDT", 0.001, 7100.5)
    assert (fill.is_maker, fill.client_id) == (True, "TEST")
    assert told(news) == (BTC, "TEST", "8886774", "accept", 0.001)


@PAYLOADS.of("ws_order_trade_body")
async def test_a_fee_in_bnb_is_valued_at_its_mark(venue, payload):
    venue.replies["premiumIndex"] = {"markPrice": "44.5"}
    await venue.gateway.price_fees("USDT")
    fill, news = (await venue.stream({"e": "ORDER_TRADE_UPDATE", "o": payload})).anything
    assert told(fill) == ("fill", BTC, "458032604", 1612095165362, 0.00027086, "BNB", -0.001, 33468.46)
    assert fill.value == pytest.approx(0.01205327)
    assert told(news) == (BTC, "pb2jD6ZQHpfzSdUac8VqMK", "13351197194", "fill", 0.001)


@PAYLOADS.each(
    {
        "ws_order_calculated": (BTC, "12345999", SOME_MS, 0.06937084, "USDT", -0.014, 9910.12),
        "ws_order_adl": (BTC, "12346001", SOME_MS, 0.105, "USDT", 0.005, 42_000),
        "ws_order_settlement": (BTC, "12346002", SOME_MS, 0.25, "USDT", -0.01, 50_000),
        "ws_order_insurance": (BTC, "12346003", SOME_MS, 0.45, "USDT", -0.02, 45_000),
        "ws_order_delivery": ("BTCUSD_240329", "12346003", 1711929600000, 0, "", -1, 70_000),
    }
)
async def test_a_forced_fill(venue, payload, expected):
    fill, news = (await venue.stream(payload)).anything
    assert (told(fill), news.is_forced) == (("liquidation", *expected), True)


@PAYLOADS.each(
    {
        "ws_algo_triggering": ("1000000033225453", "accept", 0, None),
        "ws_algo_triggered": ("1000000033225453", "accept", 0, "88937381063"),
        "ws_algo_finished": ("1000000033225453", "fill", 38, "88937381063"),
        "ws_algo_finished_canceled": ("1000000033225454", "fill", 0, "88937381064"),  # it ends, with no fill
        "ws_algo_canceled": ("2148719", "cancel", 0, None),
    }
)
async def test_a_stops_news_names_the_order_that_it_has_triggered(venue, payload, expected):
    [news] = (await venue.stream(payload)).anything
    assert (news.is_of_stop, *told(news)[2:], news.child_id) == (True, *expected)


@PAYLOADS.of("ws_trade_lite", "ws_account_update", "ws_account_update_bnfcr")
async def test_the_echoes_of_a_fill_are_left_alone(venue, payload):
    heard = await venue.stream(payload)
    assert (heard.is_connected, heard.anything) == (True, [])


@PAYLOADS.of("ws_account_update")
async def test_with_another_cause_than_an_order_the_balances_are_passed_on(venue, payload):
    payload["a"]["m"] = "FUNDING_FEE"
    assert (await venue.stream(payload)).anything == [{"USDT": 122624.12345678, "BUSD": 1}]


@PAYLOADS.of("ws_account_update_bnfcr")
async def test_a_wallet_in_credits_is_refused_by_name(venue, payload):
    payload["a"]["m"] = "DEPOSIT"
    [balances] = (await venue.stream(payload)).wallets
    assert "wallet in BNFCR" in venue.gateway.unsupported_account(AccountModes(False), balances, "USDT")


@PAYLOADS.each(
    {
        "ws_margin_call": ("margin_call", "margin on ETHUSDT"),
        "ws_leverage_update": ("account_changed", "leverage of BTCUSDT was changed to 25"),
    }
)
async def test_a_warning(venue, payload, expected):
    [(event, text)] = (await venue.stream(payload)).anything
    assert event == expected[0]
    assert expected[1] in text


@PAYLOADS.of("rest_agg_trades")
async def test_the_trades_that_refill_a_gap(venue, payload):
    venue.replies["aggTrades"] = payload
    async with venue.feed(BTC) as reader:
        reader.sequencers[BTC].last_id = 26128
        await reader.sequencers[BTC].refill()
    assert venue.rows() == [("trade", 1498793709153, 1, 0.01633102, 4.70443515)]
    assert (reader.sequencers[BTC].last_id, venue.intake.counts["gaps"]) == (26129, 0)


@PAYLOADS.of("rest_depth")
async def test_a_books_snapshot(venue, payload):
    venue.replies["depth"], time_ms = payload, 1589436922959
    async with venue.feed(BTC) as reader:
        await reader._load_book(reader.channels[BTC])
    assert venue.rows() == [
        ("clear", time_ms, 0, 0, 0),
        ("level", time_ms, 0, 4, 431),
        ("level", time_ms, 1, 4.000002, 12),
    ]
    assert reader._versions == {BTC: 1027024}


@PAYLOADS.of("ws_mark_price")
async def test_a_mark_names_the_next_funding(venue, payload):
    async with venue.feed(BTC) as reader:
        reader._tap(None, payload)
    assert venue.rows() == [("mark", 1562305380000, 0, 11794.15, 0)]
    assert venue.announced == [(1562306400000, 0.00038167)]


@PAYLOADS.of("ws_trade_kinds")
async def test_an_rpi_print_is_a_trade_and_an_na_print_is_not(venue, payload):
    async with venue.feed(BTC, "1000PEPEUSDT", "DOGEUSDT") as reader:
        for message in payload:
            reader._tap(None, message)
    assert venue.rows() == [
        ("trade", 1790370834848, 1, 83680, 0.001),
        ("trade", 1790371723021, 0, 0.0044478, 10403),
    ]
    assert venue.intake.counts == {"trades": 2, "bad_prints": 1}


@PAYLOADS.of("ws_market_messages")
async def test_market_messages_of_several_years(venue, payload):
    """They are no sequence, so each gets a reader of its own."""
    venue.replies["depth"] = payload.pop(4)["data"] | {"T": 1}  # it is from before snapshots had a time
    read = []
    for frame in payload:
        async with venue.feed(frame["data"]["s"]) as reader:
            if "depth" in frame["stream"]:
                await reader._load_book(reader.channels[BTC])
                assert len(venue.rows()) == 4
            reader._tap(None, frame["data"])
        dropped = [name for name in ("bad_messages", "bad_prints") if venue.intake.counts[name]]
        read.append([*venue.rows(), *venue.announced, *dropped])
    bid = ("level", 1573948821948, 0, 8493.78, 0.162)
    assert read == [
        ["bad_messages"],  # it has no id
        [("mark", 1569888003001, 0, 8291.34697815, 0), (1569916800000, 0.0001)],
        [("trade", 1574381164086, 0, 7627.6, 0.044)],
        [bid, ("level", 1573948821948, 1, 4096, 2.425419)],
        [bid],
        [("mark", 1597536008000, 0, 11857.56, 0), (1597564800000, 0.0001564)],
        ["bad_prints"],  # the insurance fund's
        [("trade", 1596240000519, 1, 11343.67, 0.467)],
        [("mark", 1609830121004, 0, 31799.2773, 0)],  # a dated future has no funding
    ]
