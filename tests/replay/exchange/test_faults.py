"""Each fault does to a real ccxt client what it says."""

import asyncio

import ccxt
import pytest

from tapewise.replay.exchange.faults import FAULTS
from tapewise.venue.errors import InputError

from support.exchange import BTC, COIN_VENUES, local_exchange, until, watching


@pytest.fixture(params=COIN_VENUES)
async def served(request):
    async with local_exchange(venue=request.param) as (exchange, client):
        exchange.step()
        yield exchange, client


def bid(client, **params):
    return client.create_order(BTC, "limit", "buy", 0.01, 49_000, params)


async def go_long(exchange, client):
    await client.create_order(BTC, "market", "buy", 0.1)
    exchange.step()


async def test_a_spoilt_reply_hides_an_order_that_was_placed(served):
    exchange, client = served
    for placed, fault in enumerate(("reply_503", "reply_cut", "reply_reset"), 1):
        exchange.inject(fault)
        with pytest.raises(ccxt.BaseError):
            await bid(client)
        assert len(await client.fetch_open_orders(BTC)) == placed
    exchange.inject("reply_empty")
    assert (await bid(client))["id"] is None
    exchange.inject("reply_timeout")
    client.timeout = 300
    with pytest.raises(ccxt.RequestTimeout):
        await bid(client)
    await until(lambda: len(exchange.orders) == 5)


async def test_a_request_may_be_lost_or_arrive_after_its_503(served):
    exchange, client = served
    exchange.inject("request_lost")
    exchange.inject("request_late", seconds=0.05)
    for client_id in ("lost", "late"):
        with pytest.raises(ccxt.BaseError):
            await bid(client, clientOrderId=client_id)
    await until(lambda: exchange.orders)
    assert [order.client_id for order in exchange.orders] == ["late"]


async def test_a_fault_waits_for_its_kind_of_request(served):
    exchange, client = served
    exchange.inject("reply_503", on="cancel")
    order = await bid(client)
    with pytest.raises(ccxt.BaseError):
        await client.cancel_order(order["id"], BTC)
    assert (exchange.orders[0].state, list(exchange.faults.log)) == ("canceled", ["reply_503"])


async def test_the_event_comes_before_the_reply_and_may_repeat(served):
    exchange, client = served
    messages = tap(client)
    async with watching(exchange, client.watch_orders):
        messages.clear()
        exchange.inject("event_before_reply")
        exchange.inject("repeat", times=1)
        await bid(client, clientOrderId="early")
        assert str(messages).count("'early'") == 2


async def test_an_acknowledged_order_is_not_found_for_a_while(served):
    exchange, client = served
    exchange.inject("not_found", seconds=600)
    order = await bid(client)
    with pytest.raises(ccxt.OrderNotFound):
        await client.cancel_order(order["id"], BTC)
    assert await client.fetch_open_orders(BTC) == []
    exchange.faults.clear()
    assert len(await client.fetch_open_orders(BTC)) == 1


async def test_a_fill_wins_the_race_with_a_cancel(served):
    exchange, client = served
    order = await bid(client)
    exchange.inject("cancel_race")
    with pytest.raises(ccxt.OrderNotFound):
        await client.cancel_order(order["id"], BTC)
    assert exchange.positions() == {"BTCUSDT": 0.01}


async def test_a_rate_limit_names_its_pause_and_counts_who_ignores_it(served):
    exchange, client = served
    exchange.inject("rate_limit", seconds=600)
    for call in (client.fetch_time(), client.fetch_trades(BTC)):
        with pytest.raises((ccxt.DDoSProtection, ccxt.RateLimitExceeded)):
            await call
        assert 500 < int(client.last_response_headers["Retry-After"]) <= 600
    assert exchange.faults.calls_while_limited == 1


@pytest.mark.parametrize("seconds", [-600, 600])
async def test_a_drifting_clock_fails_signed_calls_until_the_client_measures_it(served, seconds):
    exchange, client = served
    exchange.inject("clock_drift", seconds=seconds)
    with pytest.raises(ccxt.InvalidNonce):
        await bid(client)
    await client.load_time_difference()
    assert (await bid(client))["id"]


async def test_a_fill_while_the_private_socket_is_down_is_never_streamed(served):
    exchange, client = served
    messages = tap(client)
    await bid(client)
    waiting = asyncio.create_task(client.watch_my_trades(BTC))
    await until(lambda: exchange.subscriptions)
    exchange.inject("private_down", seconds=0)
    exchange.trade(48_000, 1)
    with pytest.raises(ccxt.NetworkError):
        await waiting
    assert "49000" not in str(messages)
    assert len(await client.fetch_my_trades(BTC)) == 1


async def test_liquidation_funding_and_a_foreign_fee_reach_stream_and_record(served):
    exchange, client = served
    messages = tap(client)
    async with watching(exchange, client.watch_my_trades):
        exchange.inject("fee_currency")
        await go_long(exchange, client)
        assert exchange.balances()["USDT"] == 10_000
        assert "BNB" in (await client.fetch_my_trades(BTC))[0]["info"].values()  # ccxt overlooks Bybit's
        await bid(client)
        exchange.inject("funding")
        exchange.inject("liquidation")
        await exchange.delivered()
    assert [(fill.kind, fill.fee_asset) for fill in exchange.fills] == [
        ("trade", "BNB"),
        ("funding", "USDT"),
        ("liquidation", "USDT"),
    ]
    assert (exchange.positions(), await client.fetch_open_orders(BTC)) == ({"BTCUSDT": 0}, [])
    assert [abs(row["amount"]) for row in await client.fetch_funding_history(BTC)] == [0.5]
    words = ("FUNDING_FEE", "autoclose-") if client.id == "binanceusdm" else ("'Funding'", "BustTrade")
    assert all(word in str(messages) for word in words)


async def test_a_refusal_has_the_venues_code_or_the_one_given(served):
    exchange, client = served
    usual, given = (-4411, -2023) if client.id == "binanceusdm" else (110044, 30208)
    exchange.inject("refusal")
    exchange.inject("refusal", code=given, times=2)
    for code in (usual, given, given):
        with pytest.raises(ccxt.BaseError, match=f":{code},"):
            await bid(client)
    assert exchange.orders == []
    order = await bid(client)
    exchange.inject("refusal", on="cancel")
    with pytest.raises(ccxt.BaseError, match=f":{usual},"):
        await client.cancel_order(order["id"], BTC)
    assert [order.state for order in exchange.orders] == ["open"]


async def test_a_margin_call_names_the_position_and_closes_nothing():
    async with local_exchange() as (exchange, client):
        exchange.step()
        await go_long(exchange, client)
        messages = tap(client)
        async with watching(exchange, client.watch_orders):
            exchange.inject("margin_call")
            await exchange.delivered()
        [call] = [message for message in messages if "'MARGIN_CALL'" in message]
        assert all(part in call for part in ("'s': 'BTCUSDT'", "'pa': '0.1'", "'mp': '50000'", "'mm': '20'"))
        assert exchange.positions() == {"BTCUSDT": 0.1}


async def test_each_kind_of_income_moves_the_wallet_and_is_listed_by_its_name(served):
    exchange, client = served
    for kind in ("referral", "rebate", "transfer", "special_funding", "insurance"):
        exchange.inject("income", kind=kind, amount=-0.5)
    exchange.inject("income", kind="transfer", amount=100)
    names = (
        "REFERRAL_KICKBACK COMMISSION_REBATE TRANSFER SPECIAL_FUNDING_FEE INSURANCE_CLEAR TRANSFER"
        if client.id == "binanceusdm"
        else "FEE_REFUND FEE_REFUND TRANSFER_OUT DIVIDEND_SETTLEMENT INTEREST TRANSFER_IN"
    )
    assert await wallet_history(client) == list(zip(names.split(), [-0.5] * 5 + [100], strict=True))
    assert (await client.fetch_balance())["total"]["USDT"] == 10_097.5


@pytest.mark.parametrize(("fault", "amount"), [("funding", -0.5), ("income", 0.025)])
async def test_money_may_move_before_any_query_lists_it(served, fault, amount):
    exchange, client = served
    await go_long(exchange, client)
    listed, wallet = await wallet_history(client), exchange.balances()["USDT"]
    exchange.inject(fault, seconds=600)
    assert exchange.balances()["USDT"] == pytest.approx(wallet + amount, abs=1e-7, rel=0)
    assert (await wallet_history(client), await client.fetch_funding_history(BTC)) == (listed, [])
    exchange.faults.clear()
    assert [change for _, change in (await wallet_history(client))[len(listed) :]] == [amount]


async def test_hedge_mode_refuses_one_way_orders(served):
    exchange, client = served
    exchange.inject("hedge_mode")
    with pytest.raises(ccxt.ExchangeError, match=r"position (side|idx)"):
        await bid(client)
    await client.set_position_mode(False, BTC)
    assert (await bid(client))["id"]


async def test_a_foreign_order_shows_among_the_open_ones(served):
    exchange, client = served
    exchange.inject("foreign_order")
    [order] = await client.fetch_open_orders(BTC)
    assert (order["clientOrderId"][:4], order["price"]) == ("web_", 40_000)


async def test_an_idle_listen_key_expires_and_cannot_be_extended():
    async with local_exchange(listen_key_ttl_s=0.05) as (exchange, client):
        await client.fapiPrivatePostListenKey()
        await asyncio.sleep(0.1)
        with pytest.raises(ccxt.AuthenticationError, match="-1125"):
            await client.fapiPrivatePutListenKey()
    async with local_exchange() as (exchange, client):
        waiting = asyncio.create_task(client.watch_orders(BTC))
        await until(lambda: exchange.subscriptions)
        exchange.inject("listen_key_expiry")
        with pytest.raises(ccxt.NetworkError, match="listenKey expired"):
            await waiting


async def test_a_seed_fixes_the_faults_and_draws_every_kind():
    async def drawn(seed):
        async with local_exchange() as (exchange, _):
            names = []
            inject = exchange.faults.inject
            exchange.faults.inject = lambda name, **options: (names.append(name), inject(name, **options))
            exchange.faults.start_random(seed, every_s=1e-6)
            await until(lambda: len(names) >= 600)
            return names[:600]

    first = await drawn(1)
    assert first == await drawn(1) != await drawn(2)
    assert set(first) == set(FAULTS)


async def test_a_mistyped_fault_is_explained():
    async with local_exchange() as (exchange, _):
        for name, options, message in (
            ("reply_500", {}, "choose from reply_503"),
            ("burst", {"row": 1}, "its options: rows"),
            ("burst", {"rows": -1}, "rows: Input should be greater"),
            ("bad_print", {"symbol": "X"}, "it lists BTCUSDT"),
        ):
            with pytest.raises(InputError, match=message):
                exchange.inject(name, **options)


async def wallet_history(client):
    """The kind and amount of each change, oldest first."""
    if client.id == "binanceusdm":
        return [(row["incomeType"], float(row["income"])) for row in await client.fapiPrivateGetIncome()]
    rows = (await client.privateGetV5AccountTransactionLog())["result"]["list"]
    return [(row["type"], float(row["change"])) for row in reversed(rows)]


def tap(client):
    """Every websocket message that the client gets from now on."""
    messages, handle = [], client.handle_message
    client.handle_message = lambda socket, message: (messages.append(str(message)), handle(socket, message))
    return messages
