"""What every broker must do alike on spot. The fees are 5 bp to take and 2 bp to make."""

import pytest

from support.contract import SPOT_RIGS, is_fallback, rig_of, skip_unless_it_has_stops
from support.live import PRICE


@pytest.fixture(params=SPOT_RIGS)
async def rig(request, tmp_path):
    async with rig_of(*request.param.split(), folder=tmp_path) as rig:
        yield rig


async def buy(rig, qty):
    order = rig.hand.emit_market_buy(1, qty)
    await rig.trade()
    assert rig.hand.story(order) == ["accepted", "filled"]


async def test_a_buy_pays_its_fee_in_coin_and_a_sale_in_cash(rig):
    await buy(rig, 0.1)
    assert rig.hand.ctx.position == rig.position() == 0.09995
    rig.hand.emit_market_sell(1, 0.099)
    await rig.trade(PRICE + 100, is_buy=False)
    fills = [(fill["side"], fill["quantity"], fill["fee"]) for fill in rig.broker.fills_list()]
    assert fills == [("buy", 0.09995, 2.5), ("sell", 0.099, 2.47995)]
    assert rig.hand.ctx.position == rig.position() == 0.00095


@pytest.mark.parametrize("tif", ["gtc", "post_only"])
async def test_a_resting_order_fills_as_a_maker_at_its_own_price(rig, tif):
    order = rig.hand.emit_limit_buy(1, PRICE - 100, 0.01, tif)
    await rig.trade()
    await rig.trade(PRICE - 200, is_buy=False)
    fill = rig.hand.events[-1]
    assert (rig.hand.story(order), fill.fill_price, fill.is_maker) == (
        ["accepted", "filled"],
        PRICE - 100,
        True,
    )
    assert (rig.hand.open_orders(), rig.position()) == ([], 0.009998)


async def test_a_cancel_ends_the_rest_of_a_partly_filled_order(rig):
    await rig.trade(qty=0.001)
    order = rig.hand.emit_limit_buy(1, PRICE - 10, 3)
    await rig.trade(qty=0.001)
    while not rig.hand.ctx.position:  # until the queue ahead is gone
        await rig.trade(PRICE - 10, 2.5, is_buy=False)
    rig.hand.emit_cancel_all()
    await rig.trade()
    assert rig.hand.story(order) == ["accepted", "partially_filled", "canceled"]
    assert rig.hand.ctx.position == rig.position()


async def test_each_refusal_has_its_reason_and_leaves_nothing_behind(rig):
    hand = rig.hand
    orders = {
        "post_only_would_cross": hand.emit_limit_buy(1, PRICE + 100, 0.01, "post_only"),
        "tick_size": hand.emit_limit_buy(1, PRICE - 100.05, 0.01),
        "lot_size": hand.emit_market_buy(1, 0.0105),
        "min_notional": hand.emit_limit_buy(1, PRICE - 100, 0.001),
        "insufficient_shares": hand.emit_market_sell(1, 0.01),
        "insufficient_cash": hand.emit_market_buy(1, 9),
    }
    await rig.trade()
    named = ("tick_size", "lot_size", "insufficient_shares") if is_fallback(rig) else orders
    assert {why: hand.story(order) for why, order in orders.items()} == {
        why: [f"rejected: {why if why in named else 'venue_refused'}"] for why in orders
    }
    assert (hand.open_orders(), rig.inner.portfolio.working, rig.position()) == ([], {}, 0)


async def test_a_stop_waits_for_its_price_and_ties_up_its_coins(rig):
    skip_unless_it_has_stops(rig)
    await buy(rig, 0.011)
    hand = rig.hand
    late = hand.emit_stop_sell(1, PRICE + 50, 0.01)
    await rig.trade()
    stop, second = hand.emit_stop_sell(1, PRICE - 100, 0.01), hand.emit_market_sell(1, 0.01)
    await rig.trade(PRICE - 99.9)
    await rig.trade(PRICE - 150, is_buy=False)
    assert [hand.story(order) for order in (late, stop, second)] == [
        ["rejected: would_trigger"],
        ["accepted", "filled"],
        ["rejected: insufficient_shares"],
    ]
    assert (hand.events[-1].fill_price, rig.position()) == (PRICE - 150, 0.0009945)
