"""Isolated margin. The liquidation prices are Binance's formula, worked by hand."""

import pytest

from support.venue import FREE, HOUR, Desk

BRACKETS = [{"max_notional": 1e6, "maintenance_rate": 0.004, "max_leverage": 100}]


def isolated(equity=10_000.0, **overrides):
    terms = {"margin_mode": "isolated", "leverage": 10, "brackets": BRACKETS, "liquidation_fee_bps": 0}
    return Desk(equity, **FREE | terms | {"funding_rate": 0} | overrides)


def liquidation_price(desk):
    return desk.stack.liquidation().liquidation_price(1)


# (2,000 - s * 0.4 * 50,000) / (0.4 * 0.004 - s * 0.4), where s is the side
@pytest.mark.parametrize(
    ("quantity", "price", "safe", "fatal"),
    [(0.4, 45_180.72, 45_180.8, 45_180.7), (-0.4, 54_780.88, 54_780.8, 54_780.9)],
)
def test_it_is_liquidated_at_that_price_however_full_the_wallet(quantity, price, safe, fatal):
    desk = isolated(1e6)
    desk.open_position(quantity, 50_000)
    assert liquidation_price(desk) == pytest.approx(price, abs=0.005)
    desk.taker_buys(safe)
    assert desk.account.position(1) == quantity
    desk.taker_buys(fatal)
    assert desk.account.position(1) == 0
    assert desk.account.equity() == pytest.approx(1e6 + quantity * (fatal - 50_000))


def test_a_gap_takes_only_its_margin_and_leaves_the_other_symbol_alone():
    desk = isolated()
    desk.open_position(0.4, 50_000)
    desk.open_position(10, 100, symbol=2)
    own, other = desk.sell(0.1, 60_000), desk.sell(1, 200, symbol=2)
    desk.taker_sells(20_000)
    assert (desk.account.equity(), desk.account.position(2)) == (8_000, 10)
    assert (desk.story(own), desk.story(other)) == (["accepted", "canceled: liquidation"], ["accepted"])


def test_adding_brings_margin_and_closing_frees_its_share():
    desk = isolated()
    desk.open_position(0.4, 50_000)
    desk.open_position(0.4, 60_000)
    expected = (4_400 - 44_000) / (0.8 * 0.004 - 0.8)
    assert liquidation_price(desk) == pytest.approx(expected)
    desk.open_position(-0.6, 58_000)
    assert liquidation_price(desk) == pytest.approx(expected)
    desk.open_position(-0.6, 50_000)
    assert liquidation_price(desk) == pytest.approx(54_780.88, abs=0.005)


def test_funding_comes_out_of_its_margin():
    desk = isolated(funding_rate=0.01)
    desk.open_position(0.4, 50_000)
    desk.wait(after=8 * HOUR)
    assert liquidation_price(desk) == pytest.approx((1_800 - 20_000) / (0.4 * 0.004 - 0.4))


@pytest.mark.parametrize(
    ("mode", "story"), [("cross", "accepted"), ("isolated", "rejected: insufficient_margin")]
)
def test_an_unrealised_gain_pays_for_no_other_order(mode, story):
    desk = isolated(2_100, margin_mode=mode)
    desk.open_position(0.4, 50_000)
    desk.taker_buys(60_000)
    desk.taker_buys(100, symbol=2)
    order = desk.buy(20, 90, symbol=2)
    desk.wait()
    assert desk.story(order) == [story]


def test_a_mark_that_is_set_by_hand_liquidates_it_too():
    desk = isolated(1e6)
    desk.open_position(0.4, 50_000)
    assert desk.stack.liquidation().on_mark(1, 45_180.8)["liquidations_count"] == 0
    assert desk.stack.liquidation().on_mark(1, 45_180.7)["liquidations_count"] == 1
