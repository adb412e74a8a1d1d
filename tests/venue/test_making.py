"""Resting orders on a tape of trades alone: the queue, cancels and reduce-only."""

import pytest

from support.venue import Desk


def resting_buy(quantity=3, **overrides):
    """A bid at 100.0, behind an estimated queue of 10."""
    desk = Desk(**overrides)
    desk.taker_buys(100.1, quantity=10)
    order = desk.buy(quantity, 100.0)
    desk.wait()
    return desk, order


@pytest.mark.parametrize("show", [Desk.taker_sells, Desk.taker_buys])
def test_a_print_through_the_price_fills_in_full_at_the_price(show):
    desk, order = resting_buy()
    show(desk, 99.0, quantity=0.001)
    assert desk.fills(order) == [(3, 100.0, "maker")]
    assert desk.executor.fills_list()[0]["fee"] == 0.06


def test_a_resting_sell_mirrors_a_resting_buy():
    desk = Desk()
    desk.taker_sells(100.0, quantity=10)
    order = desk.sell(3, 100.1)
    desk.taker_sells(100.1, quantity=50)
    desk.taker_buys(100.1, quantity=11)
    desk.taker_buys(100.2)
    assert desk.fills(order) == [(1, 100.1, "maker"), (2, 100.1, "maker")]


def test_prints_at_the_price_fill_only_what_gets_past_the_queue():
    desk, order = resting_buy()
    for quantity in (6, 4):
        desk.taker_sells(100.0, quantity)
    assert desk.fills(order) == []
    for quantity in (0.5, 1, 50):
        desk.taker_sells(100.0, quantity)
    assert [quantity for quantity, _, _ in desk.fills(order)] == [0.5, 1, 1.5]
    assert [report["leaves"] for report in desk.reports()] == [3, 2.5, 1.5, 0]


def test_other_prints_leave_the_queue_alone():
    desk, order = resting_buy()
    desk.taker_buys(100.0, quantity=100)
    desk.taker_sells(100.1, quantity=100)
    desk.taker_sells(100.0, quantity=100, symbol=2)
    desk.taker_sells(100.0, quantity=11)
    assert desk.fills(order) == [(1, 100.0, "maker")]


def test_queue_factor_scales_the_queue():
    desk, order = resting_buy(queue_factor=2.5)
    desk.taker_sells(100.0, quantity=26)
    assert desk.fills(order) == [(1, 100.0, "maker")]


def test_the_estimated_queue_is_never_zero():
    desk = Desk()
    desk.taker_buys(100.1, quantity=0)
    order = desk.buy(1, 100.0)
    desk.taker_sells(100.0, quantity=1)
    assert desk.fills(order) == [(0.99999999, 100.0, "maker")]


def test_an_order_that_came_before_any_print_queues_behind_the_first():
    desk = Desk()
    order = desk.buy(1, 100.0)
    desk.taker_sells(100.0, quantity=5)
    assert desk.fills(order) == []
    desk.taker_sells(100.0, quantity=0.25)
    assert desk.fills(order) == [(0.25, 100.0, "maker")]


def test_our_orders_share_a_print_oldest_first():
    desk, first = resting_buy()
    second = desk.buy(3, 100.0)
    desk.taker_sells(100.0, quantity=14)
    assert desk.fills(first) + desk.fills(second) == [(3, 100.0, "maker"), (1, 100.0, "maker")]


def test_a_partial_fill_is_in_whole_lots():
    desk, order = resting_buy()
    desk.stack.set_instrument(1, tick_size=0.1, lot_size=0.5)
    desk.taker_sells(100.0, quantity=11.4)
    assert desk.fills(order) == [(1, 100.0, "maker")]


def test_a_cancel_ends_what_is_left():
    desk, order = resting_buy()
    desk.taker_sells(100.0, quantity=11)
    desk.executor.cancel_order(order)
    desk.taker_sells(99.0)
    assert desk.story(order) == ["accepted", "fill", "canceled"]
    assert desk.reports()[-1]["leaves"] == 2
    assert desk.account.position() == 1


def test_a_cancel_of_an_unknown_order_is_rejected():
    desk, _ = resting_buy()
    desk.executor.cancel_order(77)
    desk.wait()
    assert desk.story(77) == ["cancel_rejected: unknown_order"]


def test_cancel_all_reaches_orders_still_on_their_way_and_can_keep_to_a_symbol():
    desk, working = resting_buy()
    sent, other = desk.buy(1, 90.0), desk.buy(1, 90.0, symbol=2)
    desk.executor.cancel_all(1)
    desk.wait()
    assert desk.story(working) == desk.story(sent) == ["accepted", "canceled"]
    assert desk.story(other) == ["accepted"]


@pytest.mark.parametrize("position", [0, 1])
def test_reduce_only_cannot_open_or_add(position):
    desk = Desk()
    if position:
        desk.open_position(position, 100.0)
    order = desk.buy(1, reduce_only=True)
    desk.taker_buys(100.0)
    assert desk.story(order) == ["rejected: reduce_only"]


def test_reduce_only_stops_at_flat():
    desk = Desk()
    desk.open_position(2, 100.0)
    order = desk.sell(5, reduce_only=True)
    desk.taker_sells(100.0)
    assert desk.story(order) == ["accepted", "fill", "expired: reduce_only"]
    assert desk.account.position() == 0


def test_a_resting_reduce_only_never_flips_a_position_closed_meanwhile():
    desk = Desk()
    desk.open_position(2, 100.0)
    order = desk.sell(2, 101.0, reduce_only=True)
    desk.open_position(-2, 100.0)
    desk.taker_buys(102.0)
    assert desk.story(order) == ["accepted", "expired: reduce_only"]
    assert desk.account.position() == 0
