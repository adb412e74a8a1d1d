"""One thing goes wrong at the venue. No order may be lost or doubled."""

import time

import pytest

import tapewise as tw

from support.exchange import market_on, until
from support.live import PRICE, Hand, journal_rows

BID = PRICE - 100
LOST_REPLIES = ["reply_503", "reply_timeout", "reply_cut", "reply_empty", "reply_reset"]
EACH_ORDER_NEEDS_A_NEW_PAGE = """
CREATE TEMP TRIGGER pad AFTER INSERT ON orders BEGIN INSERT INTO notes VALUES (0, zeroblob(9999)); END
"""


async def cut_stream(rig):
    rig.exchange.inject("private_down", seconds=600)
    await until(lambda: "stream is down" in (rig.broker.risk_reason or ""))


@pytest.mark.parametrize("fault", LOST_REPLIES)
async def test_an_order_whose_reply_is_lost_is_placed_once_and_reserved_meanwhile(stage, fault):
    retrying = {"options": {"maxRetriesOnFailure": 3}}  # ccxt's own resending must not apply
    async with stage.rig(client=retrying, limits={"max_position": 0.05}) as rig:
        exchange, hand, ledger = rig.exchange, rig.hand, rig.connection.ledger
        for peer in exchange._site.hub.peers:
            peer.is_mute = True
        exchange.inject(fault)
        async with rig.connection.sync._querying:  # so that nothing can settle it yet
            if fault == "reply_timeout":
                rig.client.timeout = 500
            order = hand.emit_limit_buy(1, BID, 0.04)
            await until(lambda: ledger.working[order].state == "unknown" and exchange.orders)
            rig.client.timeout = 10_000
            assert journal_rows(stage.folder, "SELECT state FROM orders") == [("unknown",)]
            await rig.hear(hand.emit_limit_buy(1, BID, 0.02), "rejected: max_position")
            exchange.trade(BID - 1, 1, is_buy=False)
        await rig.hear(order, "accepted", "filled")
        await rig.assert_in_sync()
    assert (len(exchange.orders), rig.position()) == (1, 0.04)


@pytest.mark.parametrize("fault", [*LOST_REPLIES[2:], "reply_503", "request_lost"])
async def test_a_cancel_is_repeated_until_its_order_has_ended(rig, fault):
    order = rig.hand.emit_limit_buy(1, BID, 0.01)
    await rig.hear(order, "accepted")
    rig.exchange.inject(fault, on="cancel")
    rig.hand.emit_cancel(order)
    await rig.hear(order, "accepted", "canceled")


async def test_an_order_that_never_arrived_is_given_up_and_not_resent(stage):
    options = {"client": {"options": {"recvWindow": 1000}}, "timing": {"lag_s": 0.1}}
    async with stage.rig(**options, limits={"max_position": 0.05}) as rig:
        rig.exchange.inject("request_lost")
        await rig.hear(rig.hand.emit_market_buy(1, 0.05), "rejected: never_arrived")
        assert (rig.exchange.orders, rig.inner.portfolio.working) == ([], {})


async def test_an_order_is_awaited_for_as_long_as_the_venue_could_take_it(stage):
    async with stage.rig(client={"options": {"recvWindow": 50_000}}, timing={"lag_s": 0}) as rig:
        rig.exchange.inject("request_late", seconds=0.7)
        await rig.hear(rig.hand.emit_limit_buy(1, BID, 0.01), "accepted")
        await rig.assert_in_sync()


async def test_an_acknowledged_order_that_is_briefly_not_found_stays_working(stage):
    async with stage.rig(client={"options": {"recvWindow": 3000}}, timing={"lag_s": 0}) as rig:
        rig.exchange.inject("not_found", seconds=600)
        order = rig.hand.emit_limit_buy(1, BID, 0.01)
        await rig.hear(order, "accepted")
        rig.hand.emit_cancel(order)
        for _ in range(5):
            await rig.reconcile()
        assert len(rig.hand.open_orders()) == 1
        rig.exchange.orders[0].hidden_until = 0
        await rig.hear(order, "accepted", "canceled")


async def test_an_order_that_vanishes_for_good_halts(stage):
    async with stage.rig(timing={"vanish_s": 0, "reconcile_s": 0.05}) as rig:
        rig.exchange.inject("not_found", seconds=600)
        await rig.hear(rig.hand.emit_limit_buy(1, BID, 0.01), "accepted", "rejected: never_arrived")
        assert "does not show what became of it" in rig.broker.risk_reason
        rig.exchange.orders[0].hidden_until = 0
        await until(lambda: rig.exchange.orders[0].state == "canceled")


async def test_the_streams_events_may_come_before_the_reply_and_twice(rig):
    rig.exchange.inject("event_before_reply")
    rig.exchange.inject("repeat", times=100)
    order = rig.hand.emit_limit_buy(1, BID, 0.01)
    await rig.trade(BID - 1, is_buy=False)
    await rig.reconcile()
    assert rig.hand.story(order) == ["accepted", "filled"]
    await rig.assert_in_sync()


async def test_three_quick_partial_fills_reach_the_strategy_in_a_silent_market(stage):
    async with stage.rig(timing={"retry_s": 600}) as rig:
        order = rig.hand.emit_limit_buy(1, BID, 3.5)
        await rig.hear(order, "accepted")
        while len(rig.exchange.fills) < 3:
            rig.exchange.trade(BID, 1, is_buy=False)
        await rig.hear(order, "accepted", *["partially_filled"] * 3)
        await rig.assert_in_sync()


async def test_a_fill_while_the_stream_is_down_is_found_and_no_risk_is_added_meanwhile(rig):
    hand = rig.hand
    order = hand.emit_limit_buy(1, BID, 0.02)
    await rig.hear(order, "accepted")
    await cut_stream(rig)
    rig.exchange.trade(BID - 1, 1, is_buy=False)
    await rig.hear(order, "accepted", "filled")
    await rig.hear(hand.emit_market_buy(1, 0.01), "rejected: in_doubt")
    flip = hand.emit_market_sell(1, 0.03)
    await rig.trade()
    await rig.hear(flip, "accepted", "filled")
    assert (rig.position(), rig.exchange.orders[-1].reduce_only) == (0, True)
    rig.exchange.faults.clear()
    await rig.assert_in_sync()


async def test_fills_booked_out_of_order_are_no_difference(stage):
    async with stage.rig(timing={"lag_s": 0}) as rig:
        hand, sync = rig.hand, rig.connection.sync
        hand.emit_market_buy(1, 0.1)
        await rig.trade()
        missed, heard = hand.emit_limit_buy(1, PRICE - 1000, 0.1), hand.emit_limit_sell(1, PRICE + 1000, 0.1)
        await rig.settle()
        async with sync._querying:
            for is_mute, price in ((True, PRICE - 1001), (False, PRICE + 1001)):
                for peer in rig.exchange._site.hub.peers:
                    peer.is_mute = is_mute
                rig.exchange.trade(price, 1)
            await rig.hear(heard, "accepted", "filled")
        for _ in range(4):
            await rig.reconcile()
        assert (hand.story(missed), hand.ctx.entry_price) == (["accepted", "filled"], PRICE - 500)
        await rig.assert_in_sync()


async def test_more_fills_and_orders_than_a_page_holds_are_all_read(stage):
    async with stage.rig() as rig:
        rig.connection.gateway.rest.limiter._own = dict.fromkeys(rig.connection.gateway.rest.limiter._own, ())
        orders = [rig.hand.emit_limit_buy(1, BID, 0.002) for _ in range(130)]
        await rig.settle()
        await rig.reconcile()
        assert not any("order/history" in request for request in rig.exchange.requests)
        await cut_stream(rig)
        rig.exchange.trade(BID - 1, 1, is_buy=False)
        await until(lambda: not rig.hand.open_orders())
        assert all(rig.hand.story(order) == ["accepted", "filled"] for order in orders)
        assert rig.hand.ctx.position == rig.position() == 0.26


async def test_a_stream_that_stays_open_but_silent_is_replaced(stage):
    async with stage.rig(timing={"reconcile_s": 0.2}) as rig:
        order = rig.hand.emit_limit_buy(1, BID, 0.01)
        await rig.hear(order, "accepted")
        peers = rig.exchange._site.hub.peers
        for peer in peers:
            peer.is_mute = True
        rig.exchange.trade(BID - 1, 1, is_buy=False)
        await rig.hear(order, "accepted", "filled")
        await until(lambda: any(not peer.is_mute for peer in peers))
        await rig.assert_in_sync()


async def test_an_idle_account_extends_its_listen_key_again_and_again(binance):
    async with binance.rig(timing={"upkeep_s": 0.05}):
        await until(lambda: binance.exchange.requests.count("PUT /fapi/v1/listenKey") >= 3)
    assert binance.exchange.requests.count("POST /fapi/v1/listenKey") == 1


@pytest.mark.parametrize("is_silent", [False, True])
async def test_an_expired_listen_key_is_replaced(binance, is_silent):
    async with binance.rig(timing={"upkeep_s": 0.1 if is_silent else 600}) as rig:
        rig.exchange.inject("listen_key_expiry", silent=is_silent)
        await until(lambda: rig.exchange.requests.count("POST /fapi/v1/listenKey") == 2)
        await rig.assert_in_sync()
        order = rig.hand.emit_limit_buy(1, BID, 0.01)
        async with rig.connection.sync._querying:  # so only the stream can tell
            await rig.trade(BID - 1, is_buy=False)
            await rig.hear(order, "accepted", "filled")


async def test_a_cancel_that_races_a_fill_loses_nothing(rig):
    order = rig.hand.emit_limit_buy(1, BID, 0.01)
    await rig.hear(order, "accepted")
    rig.exchange.inject("cancel_race")
    rig.hand.emit_cancel(order)
    await rig.hear(order, "accepted", "filled", "cancel_rejected: unknown_order")
    await rig.assert_in_sync()


async def test_a_429_pauses_every_call_for_as_long_as_it_asks(stage):
    async with stage.rig(timing={"reconcile_s": 0.05}) as rig:
        hand, limiter = rig.hand, rig.connection.gateway.rest.limiter
        resting = hand.emit_limit_buy(1, BID, 0.01)
        await rig.hear(resting, "accepted")
        async with rig.connection.sync._querying:  # so that no call is on its way already
            await rig.settle()
            rig.exchange.inject("rate_limit", on="order", seconds=2)
            refused = hand.emit_limit_buy(1, BID, 0.01)
            await until(lambda: limiter.is_paused)
        held_back = hand.emit_limit_buy(1, BID, 0.01)
        hand.emit_cancel(resting)
        await rig.client.fetch_time()  # the user's own call waits too
        await rig.hear(resting, "accepted", "canceled")
        assert hand.story(refused) == hand.story(held_back) == ["rejected: rate_limit"]
        assert (rig.exchange.faults.calls_while_limited, len(rig.exchange.orders)) == (0, 1)


async def test_cancels_keep_room_when_everything_else_has_none(binance):
    async with binance.rig() as rig:
        order = rig.hand.emit_limit_buy(1, BID, 0.01)
        await rig.hear(order, "accepted")
        budget = rig.connection.gateway.rest.limiter._shared
        budget.spend(2200)
        await rig.hear(rig.hand.emit_limit_buy(1, BID, 0.01), "rejected: rate_limit")
        rig.hand.emit_cancel(order)
        await rig.hear(order, "accepted", "canceled")
        budget.spend(-2000)


@pytest.mark.parametrize("drift_s", [-40, 40])
async def test_a_drifting_clock_costs_one_refusal(rig, drift_s):
    rig.exchange.inject("clock_drift", seconds=drift_s)
    await rig.hear(rig.hand.emit_limit_buy(1, BID, 0.01), "rejected: venue_refused")
    await rig.reconcile()
    await rig.assert_in_sync()
    await rig.hear(rig.hand.emit_limit_buy(1, BID, 0.01), "accepted")


@pytest.mark.parametrize("is_streamed", [True, False])
async def test_a_liquidation_flattens_the_strategy_and_halts(rig, is_streamed):
    rig.hand.emit_market_buy(1, 0.04)
    quote = rig.hand.emit_limit_buy(1, BID, 0.01, "post_only")
    await rig.trade()
    if not is_streamed:
        await cut_stream(rig)
    rig.exchange.inject("liquidation")
    await rig.hear(0, "liquidation: liquidation")
    await rig.hear(quote, "accepted", "expired" if rig.client.id == "binanceusdm" else "canceled")
    assert rig.broker.risk_reason.startswith(
        f"the venue forced a sell of 0.04 {market_on(rig.client.id)} at 50000"
    )
    await rig.hear(rig.hand.emit_market_buy(1, 0.01), "rejected: halted")
    rig.exchange.faults.clear()
    rig.broker.resume()
    await rig.assert_in_sync()


@pytest.mark.parametrize("is_streamed", [True, False])
async def test_funding_moves_the_wallet_once_and_the_position_never(rig, is_streamed):
    rig.hand.emit_market_buy(1, 0.04)
    await rig.trade()
    if not is_streamed:
        await cut_stream(rig)
    rig.exchange.inject("funding")
    await rig.hear(0, "funding")
    rig.exchange.faults.clear()
    await rig.assert_in_sync()
    assert (rig.hand.story(0), rig.hand.events[-1].fee, rig.hand.ctx.position) == (["funding"], 0.2, 0.04)


async def test_a_fee_in_another_currency_is_kept_apart(rig):
    rig.exchange.inject("fee_currency")
    rig.hand.emit_market_buy(1, 0.04)
    await rig.trade()
    await rig.reconcile()
    await rig.assert_in_sync()
    assert rig.connection.ledger.wallet == 10_000
    assert rig.inner.figures()["other_fees"] == {"BNB": rig.exchange.fills[0].fee}


async def test_an_account_in_hedge_mode_is_refused(stage):
    stage.exchange.inject("hedge_mode")
    with pytest.raises(tw.InputError, match="hedge mode: switch it to one-way"):
        async with stage.rig():
            pass


async def test_a_full_disk_sends_no_order_but_still_cancels_and_books_fills(stage):
    async with stage.rig() as rig:
        hand, exchange, journal = rig.hand, rig.exchange, rig.connection.journal
        filled, canceled = hand.emit_limit_buy(1, BID, 0.01), hand.emit_limit_buy(1, BID - 500, 0.01)
        await rig.hear(canceled, "accepted")
        await rig.hear(filled, "accepted")
        journal._db.execute("PRAGMA max_page_count = 1")
        journal._db.execute(EACH_ORDER_NEEDS_A_NEW_PAGE)
        unsaved = hand.emit_market_buy(1, 0.01)
        exchange.trade(BID - 1, 1, is_buy=False)
        await rig.hear(unsaved, "rejected: halted")
        await rig.hear(canceled, "accepted", "canceled")
        assert (hand.ctx.position, len(exchange.orders)) == (0.01, 2)
        assert "database or disk is full" in rig.broker.risk_reason
        rig.broker.resume()
        assert rig.broker.risk_state == "halted"
    assert journal_rows(stage.folder, "SELECT qty FROM holdings") == [(0,)]
    async with stage.rig() as rig:
        await rig.assert_in_sync()
        assert (rig.hand.ctx.position, rig.hand.open_orders()) == (0.01, [])


async def test_orders_that_are_not_ours_are_left_alone_and_their_fills_halt(stage):
    stage.exchange.inject("foreign_order", price=BID, qty=0.01)
    stage.exchange.inject("foreign_order", price=BID - 1000, qty=0.01)
    async with stage.rig() as rig:
        assert len(rig.connection.reconciler.foreign[market_on(stage.venue)]) == 2
        ours = rig.hand.emit_limit_buy(1, BID - 500, 0.01)
        await rig.trade(BID - 1, is_buy=False)
        await rig.hear(ours, "accepted", "canceled")
        assert (
            rig.broker.risk_reason
            == f"a buy of 0.01 {market_on(stage.venue)} at 49900.0 came from someone else's order"
        )
        assert rig.hand.ctx.position == 0.01
    assert stage.exchange.orders[1].state == "open"


@pytest.mark.parametrize("has_strangers", [False, True])
async def test_the_dead_mans_switch_is_armed_unless_it_would_hit_others_orders(binance, has_strangers):
    timers = binance.exchange._site._timers
    async with binance.rig(timing={"reconcile_s": 0.05}):
        await until(lambda: "countdown BTCUSDT" in timers)
        if has_strangers:
            binance.exchange.inject("foreign_order")
            await until(lambda: "countdown BTCUSDT" not in timers)
    assert "countdown BTCUSDT" not in timers


async def test_an_order_that_a_blocked_event_loop_held_up_is_not_sent_late(binance):
    async with binance.rig(timing={"max_wait_s": 0.01}) as rig:
        order = rig.hand.emit_market_buy(1, 0.01)
        time.sleep(0.02)  # noqa: ASYNC251
        await rig.hear(order, "rejected: stale_data")
    assert binance.exchange.orders == []


async def test_quotes_are_withdrawn_when_the_data_stops(stage):
    async with stage.rig(limits={"max_data_age_seconds": 60}) as rig:
        await rig.trade()
        order = rig.hand.emit_limit_buy(1, BID, 0.01)
        await rig.hear(order, "accepted")
        now_ns = rig.inner.risk.clock()
        rig.inner.risk.clock = lambda: now_ns + 61 * 10**9
        await rig.hear(order, "accepted", "canceled")
        await rig.hear(rig.hand.emit_limit_buy(1, BID, 0.01), "rejected: stale_data")


async def test_what_a_strategy_raises_in_a_silent_market_is_not_swallowed(stage):
    class Broken(Hand):
        def on_order_update(self, ctx, event):
            raise ZeroDivisionError

    async def trade():
        async with stage.rig(Broken()) as rig:
            rig.hand.emit_limit_buy(1, BID, 0.01)
            await rig.settle()

    with pytest.raises(ZeroDivisionError):
        await trade()
    assert [order.state for order in stage.exchange.orders] == ["canceled"]
