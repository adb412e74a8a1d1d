"""What every broker must do alike: on paper, and through each adapter of the registry.

The fallback is run on every protocol too. test_spot_contract.py has what holds on spot alone.
"""

import pytest

from support.contract import PERPETUAL_RIGS, SPOT_RIGS, is_fallback, rig_of, skip_unless_it_has_stops
from support.exchange import VENUES
from support.live import PRICE

on_spot_too = pytest.mark.parametrize("rig", [*PERPETUAL_RIGS, *SPOT_RIGS], indirect=True)


@pytest.fixture(params=PERPETUAL_RIGS)
async def rig(request, tmp_path):
    async with rig_of(*request.param.split(), folder=tmp_path) as rig:
        yield rig


async def test_a_market_order_fills_as_a_taker_and_a_flip_moves_the_entry_price(rig):
    hand = rig.hand
    buy = hand.emit_market_buy(1, 0.3 - 0.1)
    await rig.trade(PRICE + 10)
    sell = hand.emit_market_sell(1, 0.3)
    await rig.trade(PRICE + 20, is_buy=False)
    assert hand.story(buy) == hand.story(sell) == ["accepted", "filled"]
    assert (hand.ctx.position, rig.position(), hand.ctx.entry_price) == (-0.1, -0.1, PRICE + 20)
    fills = [{key: fill[key] for key in fill if key != "timestamp_ns"} for fill in rig.broker.fills_list()]
    taker = {"symbol": 1, "is_maker": False}
    assert fills == [
        taker | {"order_id": 1, "side": "buy", "price": PRICE + 10, "quantity": 0.2, "fee": 5.001},
        taker | {"order_id": 2, "side": "sell", "price": PRICE + 20, "quantity": 0.3, "fee": 7.503},
    ]


@pytest.mark.parametrize("tif", ["gtc", "post_only"])
async def test_a_resting_order_fills_as_a_maker_at_its_own_price(rig, tif):
    order = rig.hand.emit_limit_sell(1, PRICE + 100.1, 0.01, tif)
    await rig.trade()
    assert (rig.hand.story(order), len(rig.hand.open_orders())) == (["accepted"], 1)
    await rig.trade(PRICE + 200)
    fill = rig.hand.events[-1]
    assert (fill.status, fill.fill_price, fill.is_maker, fill.fee) == (
        "filled",
        PRICE + 100.1,
        True,
        0.1002002,
    )
    assert (rig.hand.open_orders(), rig.position()) == ([], -0.01)


async def test_a_cancel_ends_the_rest_of_a_partly_filled_order(rig):
    await rig.trade(qty=0.001)
    order = rig.hand.emit_limit_buy(1, PRICE - 10, 3)
    await rig.trade(qty=0.001)
    while not rig.hand.ctx.position:  # until the queue ahead is gone
        await rig.trade(PRICE - 10, 2.5, is_buy=False)
    rig.hand.emit_cancel_all()
    await rig.trade()
    assert rig.hand.story(order) == ["accepted", "partially_filled", "canceled"]
    assert rig.hand.events[-1].remaining_qty == pytest.approx(3 - rig.position())
    assert rig.hand.ctx.position == rig.position()


@on_spot_too
async def test_a_cancel_sent_with_its_order_ends_it(rig):
    order = rig.hand.emit_limit_buy(1, PRICE - 100, 0.01)
    rig.hand.emit_cancel(order)
    await rig.trade()
    assert rig.hand.story(order) == ["accepted", "canceled"]


@on_spot_too
async def test_an_ioc_takes_what_it_can_and_never_rests(rig):
    misses, hits = (rig.hand.emit_limit_buy(1, PRICE + reach, 0.01, "ioc") for reach in (-100, 100))
    await rig.trade()
    assert rig.hand.story(misses) == ["accepted", "expired: no_liquidity"]
    assert (rig.hand.story(hits), rig.hand.open_orders()) == (["accepted", "filled"], [])


async def test_a_reduce_only_order_stops_at_flat(rig):
    rig.hand.emit_market_buy(1, 0.01)
    await rig.trade()
    order = rig.hand.emit_market_sell(1, 0.03, reduce_only=True)
    await rig.trade()
    assert rig.hand.story(order) == ["accepted", "partially_filled", "expired: reduce_only"]
    assert rig.hand.ctx.position == rig.position() == 0


@pytest.mark.parametrize("sold", [0.004, 0.01, 0.02])
async def test_a_resting_reduce_only_order_expires_with_nothing_left_to_reduce(rig, sold):
    rig.hand.emit_market_buy(1, 0.01)
    await rig.trade()
    order = rig.hand.emit_limit_sell(1, PRICE + 100, 0.01, reduce_only=True)
    await rig.trade()
    rig.hand.emit_market_sell(1, sold)
    await rig.trade()
    await rig.trade(PRICE + 200)
    assert rig.hand.story(order) == [
        "accepted",
        *["partially_filled"] * (sold < 0.01),
        "expired: reduce_only",
    ]


async def test_each_refusal_has_its_reason_and_leaves_nothing_behind(rig):
    if is_fallback(rig) and rig.client.name == "OKX" and "51169" not in rig.client.exceptions["exact"]:
        pytest.skip("an older ccxt lacks this code, so there the order stays unknown, as it must")
    hand = rig.hand
    orders = {
        "post_only_would_cross": hand.emit_limit_buy(1, PRICE + 100, 0.01, "post_only"),
        "tick_size": hand.emit_limit_buy(1, PRICE - 100.05, 0.01),
        "lot_size": hand.emit_market_buy(1, 0.0105),
        "min_notional": hand.emit_limit_buy(1, PRICE - 100, 0.001),
        "reduce_only": hand.emit_market_sell(1, 0.01, reduce_only=True),
        "insufficient_margin": hand.emit_market_buy(1, 9),
        "max_position": hand.emit_market_sell(1, 11),
    }
    await rig.trade()
    # The fallback knows no venue's error codes, so it names only what is refused on our side.
    named = ("tick_size", "lot_size", "max_position") if is_fallback(rig) else orders
    assert {why: hand.story(order) for why, order in orders.items()} == {
        why: [f"rejected: {why if why in named else 'venue_refused'}"] for why in orders
    }
    assert (hand.open_orders(), rig.inner.portfolio.working, rig.position()) == ([], {}, 0)


@pytest.mark.parametrize("trigger", ["last", "mark"])
async def test_a_stop_waits_for_its_price_and_fills_past_it(rig, trigger):
    skip_unless_it_has_stops(rig)
    hand = rig.hand
    stop = hand.emit_stop_buy(1, PRICE + 100, 0.01, trigger=trigger)
    await rig.trade(PRICE + 99.9)
    [waiting] = hand.open_orders()
    assert (waiting.order_type, waiting.trigger, waiting.trigger_price) == ("stop", trigger, PRICE + 100)
    await rig.trade(PRICE + 150)
    assert (hand.story(stop), hand.events[-1].fill_price) == (["accepted", "filled"], PRICE + 150)
    assert (hand.open_orders(), rig.position(), rig.broker.risk_reason) == ([], 0.01, None)


async def test_a_stop_can_be_cancelled_refused_or_find_nothing_to_reduce(rig):
    skip_unless_it_has_stops(rig)
    hand = rig.hand
    unwanted, late = hand.emit_stop_sell(1, PRICE - 50, 0.01), hand.emit_stop_sell(1, PRICE + 50, 0.01)
    needless = hand.emit_stop_sell(1, PRICE - 50, 0.01, reduce_only=True)
    await rig.trade()
    hand.emit_cancel(unwanted)
    await rig.trade()
    await rig.trade(PRICE - 100)
    assert [hand.story(order) for order in (unwanted, late, needless)] == [
        ["accepted", "canceled"],
        ["rejected: would_trigger"],
        ["accepted", "expired: reduce_only"],
    ]
    assert (hand.open_orders(), rig.position()) == ([], 0)


async def test_a_stops_fill_withdraws_the_order_that_would_now_pass_max_position(tmp_path):
    for kind in ("paper", "own"):
        async with rig_of(
            kind, VENUES[0], tmp_path, limits={"max_position": 0.02, "stop_loss_pct": 1}
        ) as rig:
            rig.hand.emit_market_buy(1, 0.02)
            await rig.trade()
            flip = rig.hand.emit_limit_sell(1, PRICE + 100, 0.04)
            for price in (PRICE, PRICE, PRICE - 600, PRICE - 600, PRICE + 200):
                await rig.trade(price)
            assert (rig.hand.story(flip), rig.position()) == (["accepted", "canceled"], 0)
