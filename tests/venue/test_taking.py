"""Taker fills on a tape of trades alone."""

import math

import pytest

from support.venue import MS, Desk


def quoted(**overrides):
    """The prints show a bid of 100.0 and an ask of 100.5."""
    desk = Desk(**overrides)
    desk.taker_sells(100.0)
    desk.taker_buys(100.5)
    return desk


def test_a_market_order_fills_at_the_next_print_of_its_own_side():
    desk = quoted()
    order = desk.buy(2)
    desk.wait()
    assert desk.story(order) == ["accepted"]
    desk.taker_buys(101.0)
    assert desk.executor.fills_list() == [
        {
            "order_id": order,
            "symbol": 1,
            "side": "buy",
            "price": 101.0,
            "quantity": 2.0,
            "fee": 0.101,
            "is_maker": False,
            "timestamp_ns": desk.now,
        }
    ]


def test_a_market_order_pays_the_spread_on_a_print_of_the_other_side():
    desk = quoted()
    bought = desk.buy(1)
    desk.taker_sells(100.0)
    sold = desk.sell(1)
    desk.taker_buys(100.5)
    assert desk.fills(bought) == [(1, 100.5, "taker")]
    assert desk.fills(sold) == [(1, 100.0, "taker")]


@pytest.mark.parametrize("buy_print", [100.0, 99.0])
def test_the_spread_is_at_least_a_tick(buy_print):
    desk = Desk()
    desk.taker_buys(buy_print)
    order = desk.buy(1)
    desk.taker_sells(100.0)
    assert desk.fills(order) == [(1, 100.1, "taker")]


def swept(step_ns=0):
    """Sellers have driven the price down by 9."""
    desk = quoted()
    desk.taker_sells(100.0)
    for price in (97.0, 91.0):
        desk.taker_sells(price, after=step_ns)
    return desk


@pytest.mark.parametrize(
    ("step_ns", "wait_ms", "price"), [(0, 10, 93.7), (0, 50, 92.5), (0, 100, 91.5), (MS, 10, 91.5)]
)
def test_buying_into_a_sweep_pays_a_third_of_the_hole_until_it_refills(step_ns, wait_ms, price):
    desk = swept(step_ns)
    bought, sold = desk.buy(1), desk.sell(1)
    desk.taker_sells(91.0, after=wait_ms * MS)
    assert desk.fills(bought) + desk.fills(sold) == [(1, price, "taker"), (1, 91.0, "taker")]


def test_a_sweep_makes_no_room_for_a_post_only():
    desk = swept()
    order = desk.buy(1, 91.5, tif="post_only")
    desk.wait()
    assert desk.story(order) == ["rejected: post_only_would_cross"]


def test_a_print_of_another_symbol_fills_nothing():
    desk = quoted()
    order = desk.buy(1)
    desk.taker_buys(50.0, symbol=2)
    assert desk.story(order) == ["accepted"]


def deep(**overrides):
    """The next print of 10 makes the recent volume exactly 10."""
    desk = Desk(1e6, impact_bps=10, **overrides)
    desk.taker_buys(1000.0, quantity=0)
    return desk


@pytest.mark.parametrize(
    ("quantity", "depth_factor", "price"),
    [
        (10, 1, 1000.0),
        (20, 1, 1000.5),  # 10 bp on the excess half
        (50, 1, 1001.6),  # 10 bp * sqrt(4) on four fifths
        (50, 5, 1000.0),
        (10.01, 1, 1000.1),  # rounded against us
    ],
)
def test_size_beyond_recent_volume_costs_more(quantity, depth_factor, price):
    desk = deep(depth_factor=depth_factor)
    order = desk.buy(quantity)
    desk.taker_buys(1000.0, quantity=10)
    assert desk.fills(order) == [(quantity, price, "taker")]


def test_a_large_sell_slips_down():
    desk = deep()
    order = desk.sell(20)
    desk.taker_sells(1000.0, quantity=10)
    assert desk.fills(order) == [(20, 999.5, "taker")]


def test_splitting_an_order_on_one_print_saves_nothing():
    desk = deep()
    first, second = desk.buy(10), desk.buy(10)
    desk.taker_buys(1000.0, quantity=10)
    assert desk.fills(first) + desk.fills(second) == [(10, 1000.0, "taker"), (10, 1001.0, "taker")]


def test_a_crossing_limit_takes_at_the_market_and_not_at_its_price():
    desk = quoted()
    order = desk.buy(1, 105.0)
    desk.taker_buys(100.5)
    assert desk.fills(order) == [(1, 100.5, "taker")]


@pytest.mark.parametrize(("tif", "ending"), [("gtc", []), ("ioc", ["expired: no_liquidity"])])
def test_a_crossing_limit_takes_only_up_to_its_price(tif, ending):
    desk = deep()
    order = desk.buy(100, 1001.5, tif=tif)  # the twentieth unit slips 1.5 * 10 bp
    desk.taker_buys(1000.0, quantity=10)
    assert desk.fills(order) == [(20, 1000.5, "taker")]
    assert desk.story(order) == ["accepted", "fill", *ending]


def test_a_crossing_limit_rests_if_the_price_runs_away():
    desk = quoted()
    order = desk.buy(1, 100.5)
    desk.taker_buys(100.6)
    assert desk.fills(order) == []
    desk.taker_sells(100.4)
    assert desk.fills(order) == [(1, 100.5, "maker")]


def test_an_ioc_that_does_not_cross_expires_on_arrival():
    desk = quoted()
    order = desk.buy(1, 100.4, tif="ioc")
    desk.taker_sells(99.0)
    assert desk.story(order) == ["accepted", "expired: no_liquidity"]


@pytest.mark.parametrize(
    ("side", "price", "story"),
    [
        ("buy", 100.5, ["rejected: post_only_would_cross"]),
        ("buy", 100.4, ["accepted"]),
        ("sell", 100.0, ["rejected: post_only_would_cross"]),
        ("sell", 100.1, ["accepted"]),
    ],
)
def test_a_post_only_is_judged_on_the_estimated_quotes(side, price, story):
    desk = quoted()
    order = desk.order(side, 1, price, tif="post_only")
    desk.wait()
    assert desk.story(order) == story


def test_crossing_is_judged_before_the_print_that_finds_the_order():
    desk = quoted()
    order = desk.buy(1, 100.4, tif="post_only")
    desk.taker_buys(99.0)
    assert desk.fills(order) == [(1, 100.4, "maker")]


def test_a_cancel_cannot_take_back_an_order_that_crossed():
    desk = deep()
    market, limit = desk.sell(1), desk.buy(100, 1001.5)
    desk.executor.cancel_all()
    desk.taker_buys(1000.0, quantity=10)
    assert desk.story(market) == ["accepted", "fill"]
    assert desk.story(limit) == ["accepted", "fill", "canceled"]


def test_an_absurd_sell_keeps_a_price_above_zero():
    desk = Desk(1e12, impact_bps=10_000)
    desk.taker_sells(100.0, quantity=1e-8)
    order = desk.sell(1e6)
    desk.taker_sells(100.0, quantity=1e-8)
    assert desk.fills(order) == [(1e6, 50.0, "taker")]
    assert math.isfinite(desk.account.equity())
