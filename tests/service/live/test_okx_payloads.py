"""OKX's own messages, through ccxt and our parsers. Each expected value was read from its file."""

from decimal import Decimal

import pytest

from tapewise.service.adapters.base.gateway import AccountModes, KeyRights, VenuePosition
from tapewise.service.adapters.base.rest import KeyRefused, OutcomeUnknown, Refused, units
from tapewise.service.adapters.clients import gateway_for, new_client
from tapewise.service.adapters.okx.messages import listed_fill, order_news, relay
from tapewise.service.persistence.records import OrderRecord
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import BUY, Reason, Tif

from support.canned import Heard, Payloads, canned_venue, told

PAYLOADS = Payloads("okx")
BTC, ETH = "BTC-USDT-SWAP", "ETH-USDT-SWAP"
SIZES = {BTC: Decimal("0.01"), ETH: Decimal("0.1")}
ORDER = OrderRecord("ours", 1, BTC, BUY, units(100), units("0.0123"), Tif.GTC, False, 0)


@pytest.fixture
def payload(request, sample_data):
    return PAYLOADS.read(sample_data, request.param)


@pytest.fixture
async def venue(sample_data):
    async with canned_venue("okx") as venue:
        venue.replies["instruments"] = PAYLOADS.read(sample_data, "rest_instruments_swap")
        await venue.gateway.load_listing()
        yield venue


def reply_of(*rows):
    return {"code": "0", "msg": "", "data": rows}


def test_every_file_has_a_case(sample_data):
    assert PAYLOADS.files(sample_data) == PAYLOADS.named


@PAYLOADS.of("rest_instruments_swap")
async def test_rules_in_contracts_become_rules_in_coins(venue, payload):
    names = "ETH/USDT:USDT", "BTCUSDT"
    eth, btc = await venue.gateway.load_markets([Instrument(i, name=name) for i, name in enumerate(names)])
    assert (eth.name, eth.instrument.lot_size, eth.max_market_qty) == (ETH, 0.001, units(2_000))
    assert (btc.name, btc.instrument.lot_size, btc.instrument.tick_size) == (BTC, 0.0001, 0.1)
    with pytest.raises(InputError, match="inverse"):
        await venue.gateway.load_markets([Instrument(1, name="BTC-USD-SWAP")])


@PAYLOADS.of("rest_account_config")
async def test_the_accounts_modes_and_the_keys_rights(venue, payload):
    venue.replies["config"] = payload
    assert await venue.gateway.account_modes([BTC]) == AccountModes(is_hedged=True)
    assert await venue.gateway.key_rights() == KeyRights(True, can_withdraw=True, is_bound_to_addresses=False)


@PAYLOADS.of("rest_balance")
async def test_the_wallet_has_the_isolated_margin_but_no_unrealised_pnl(venue, payload):
    venue.replies["balance"] = payload
    assert await venue.gateway.balances() == {"USDT": pytest.approx(99.89469657 + 0.0273)}


@PAYLOADS.of("rest_positions")
async def test_a_position_and_its_margin_mode(venue, payload):
    venue.replies |= {"positions": payload, "leverage-info": reply_of({"instId": BTC, "lever": "10"})}
    assert await venue.gateway.positions([BTC], "USDT") == {
        BTC: VenuePosition(units(0.005), 10_000, units(10_000))
    }
    assert await venue.gateway.margin_settings([BTC]) == {BTC: (10, True)}
    with pytest.raises(Refused, match="second position"):
        await venue.gateway.set_margin_mode(BTC, is_isolated=False)


@PAYLOADS.of("rest_orders_pending")
async def test_open_orders_come_with_their_terms(venue, payload):
    venue.replies |= {"orders-pending": payload, "orders-algo-pending": reply_of()}
    [news] = await venue.gateway.open_orders([BTC], "USDT")
    assert told(news) == (BTC, "client-order-1", "1234567890123456789", "accept", 0)
    assert (news.side, news.price, news.qty) == (BUY, units(103_500), units(0.001))


@PAYLOADS.of("rest_place_order")
async def test_a_reply_only_acknowledges(venue, payload):
    venue.replies["order"] = reply_of(payload)
    assert told(await venue.gateway.place(ORDER)) == (BTC, "ours", "12345678901234567890", "acknowledge", 0)


@PAYLOADS.of("rest_order_error")
async def test_an_orders_code_is_in_its_row_and_the_status_says_little(venue, payload):
    venue.replies["order"] = payload
    with pytest.raises(Refused) as refusal:
        await venue.gateway.place(ORDER)
    assert refusal.value.reason == Reason.INSUFFICIENT_MARGIN
    for code, venue.status, kind in (
        (50004, 400, OutcomeUnknown),
        (50102, 401, Refused),
        (50113, 401, KeyRefused),
    ):
        venue.replies["order"] = {"code": str(code), "msg": "", "data": []}
        with pytest.raises(kind) as failure:
            await venue.gateway.place(ORDER)
        assert failure.type is kind
    assert venue.gateway.rest.clock_was_refused.is_set()
    venue.replies["order"], venue.status = {"code": "50061", "msg": "", "data": []}, 200
    with pytest.raises(Refused):
        await venue.gateway.place(ORDER)
    assert venue.gateway.rest.limiter.is_paused


@PAYLOADS.of("rest_cancel_all_after")
async def test_the_switchs_reply(venue, payload):
    venue.replies["cancel-all-after"] = payload
    await venue.gateway.cancel_all_after("", 840)
    assert '"timeOut":"120"' in venue.gateway.exchange.last_request_body


@PAYLOADS.each(
    {
        "rest_fills": ("fill", "ETH-USDT", "107601752", 1621927314985, 0.000007533, "ETH", 0.007533, 2654.98),
        "rest_fill_empty_fee": ("fill", "BTC-USDT", "123456789", 1625097600000, 0, "USDT", 0.001, 42000.5),
    }
)
def test_a_listed_fill(payload, expected):
    [row] = payload.get("data", [payload])
    assert told(listed_fill(row, {row["instId"]: Decimal(1)})) == expected


@PAYLOADS.of("rest_bill_funding")
async def test_funding_is_a_bill(venue, payload):
    venue.replies["bills"] = reply_of(payload)
    [entry], latest_ns = await venue.gateway.income(["ETH-USD-SWAP"], None)
    paid = ("funding", "ETH-USD-SWAP", "bill-377970609204146187", 1636387215588, -0.000014875271224, "ETH")
    assert (told(entry), latest_ns) == (paid, entry.ts_ns)


@PAYLOADS.of("ws_orders")
def test_a_trade_id_marks_a_fill(payload):
    relay(payload, heard := Heard(), SIZES, True)
    assert list(map(told, heard.anything)) == [
        ("fill", BTC, "1518905529", 1746947317402, 0.021776769, "USDT", 0.0003, 103698.9),
        (BTC, "001BTCUSDT20250106001", "2497956918703120384", "fill", 0.0003),
    ]


@PAYLOADS.of("ws_orders_liquidation", "ws_orders_adl")
def test_a_forced_fill_is_left_to_the_list_so_that_it_has_one_id(payload):
    relay(payload, heard := Heard(), SIZES, True)
    assert (heard.anything, heard.unread) == ([], 1)
    assert order_news(payload["data"][0], SIZES).is_forced


@PAYLOADS.of("ws_books_update")
@pytest.mark.parametrize(
    ("numbers", "gaps"),
    [([(123457, 123457)], 0), ([(123457, 7), (7, 8)], 0), ([(123456, 123457)], 0), ([(123458, 123459)], 1)],
    ids=["idle", "lowered", "repeated", "gap"],
)
async def test_the_book_follows_the_link_to_the_last_number(venue, payload, numbers, gaps):
    async with venue.feed("BTC-USDT", contract_size=0.01) as reader:
        reader.break_off = lambda reason: None
        [update] = payload["data"]
        reader._take(payload | {"action": "snapshot", "data": [update | {"prevSeqId": -1, "seqId": 123456}]})
        venue.rows()
        reader._take(payload)
        assert venue.rows()[0] == ("level", 1597026383085, 0, 8476.97, 2.56)
        for previous, number in numbers:
            reader._take(payload | {"data": [update | {"prevSeqId": previous, "seqId": number}]})
        assert reader.counts["book_gaps"] == gaps


@PAYLOADS.of("ws_books_snapshot")
async def test_a_snapshot_needs_no_checksum(venue, payload):
    payload["arg"]["channel"], payload["data"][0]["seqId"] = "books", 1
    async with venue.feed("BTC-USDT") as reader:
        reader._take(payload)
    assert [row[3:] for row in venue.rows()[1:3]] == [(31684.9, 0.01), (31682.9, 0.0001)]


@PAYLOADS.of("ws_funding_rate")
async def test_the_coming_settlement(venue, payload):
    async with venue.feed(BTC) as reader:
        reader._take(payload)
    assert venue.announced == [(1744590349506, 0.0001)]


PAYLOADS.named.add("ws_market_messages")  # it is empty


async def test_demo_trading_has_a_header_its_own_sockets_and_another_identity():
    keys = dict.fromkeys(("apiKey", "secret", "password"), "made-up")
    real, demo = (new_client("okx", demo=demo, config=keys) for demo in (False, True))
    assert [client.headers.get("x-simulated-trading") for client in (real, demo)] == [None, "1"]
    assert demo.get_url("", "private").startswith("wss://wspap.")
    assert gateway_for(demo, False).identity == gateway_for(real, False).identity + " (demo)"
