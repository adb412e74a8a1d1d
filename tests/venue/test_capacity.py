"""Floods. The tests compile with bounds checks, so a table that overran would raise."""

from collections import Counter

import pytest

from support.venue import HOUR, MS, SECOND, Desk


def tally(desk):
    return Counter((report["status"], report["reason"]) for report in desk.reports())


def test_a_full_venue_refuses_orders_and_has_room_again_after_a_cancel():
    desk = Desk(max_working_orders=2)
    first, _, refused = (desk.buy(1, 50.0) for _ in range(3))
    desk.executor.cancel_order(first)
    last = desk.buy(1, 50.0)
    desk.wait()
    assert (desk.story(refused), desk.story(last)) == (["rejected: too_many_orders"], ["accepted"])


@pytest.mark.parametrize("report_latency_ms", [0, 60_000])
def test_a_flood_of_orders_and_cancels_is_answered_one_for_one(report_latency_ms):
    desk = Desk(max_working_orders=4, report_latency_ms=report_latency_ms)
    desk.taker_buys(100.0)
    for _ in range(3_000):
        desk.executor.cancel_order(desk.buy(1, 50.0))
    desk.wait(after=HOUR)
    assert tally(desk) == {
        ("accepted", None): 8,
        ("canceled", None): 8,
        ("rejected", "too_many_orders"): 2_992,
        ("cancel_rejected", "too_many_orders"): 2_992,
    }


def test_a_line_that_never_empties_loses_nothing():
    desk = Desk(1e9, max_working_orders=4, report_latency_ms=60_000)
    desk.taker_buys(100.0)
    for _ in range(6_000):
        desk.buy(1)
        desk.taker_buys(100.0, after=MS)
    assert 12_000 - len(desk.reports()) <= 256 + 2 * 5  # the backlog, and the five orders on their way
    desk.taker_buys(100.0, after=MS * 5)
    desk.wait(after=HOUR)
    assert [fill["order_id"] for fill in desk.executor.fills_list()] == list(range(1, 6_001))
    assert tally(desk) == {("accepted", None): 6_000, ("fill", None): 6_000}


def test_the_largest_burst_fits():
    """A full backlog, then in one call: a full line of orders that eat four whole ladders."""
    desk = Desk(1e6, max_working_orders=2, report_latency_ms=60_000, maker_fee_bps=0, taker_fee_bps=1_000)
    for symbol in (1, 2):
        bids = [(1_000 - level / 10, 1) for level in range(1_024)]
        desk.book(bids, [(2_000.1 - price, size) for price, size in bids], symbol)
    for _ in range(256):
        desk.executor.cancel_order(999)
        desk.wait()
    for symbol in (1, 2):
        desk.buy(1_100, symbol=symbol)
        desk.sell(1_100, symbol=symbol)
    for _ in range(4):
        desk.buy(1, symbol=2)
    desk.taker_buys(1_000.0, after=61 * SECOND)
    assert tally(desk)["fill", None] == len(desk.executor.fills_list()) == 4 * 1_024
    assert tally(desk)["expired", "no_liquidity"] == 8


def test_a_book_deeper_than_the_table_keeps_its_best_levels():
    desk = Desk(1e7)
    desk.book([], [(1_000 + level, 1) for level in range(1_500, 0, -1)])
    order = desk.buy(2_000)
    desk.wait()
    assert [price for _, price, _ in desk.fills(order)] == list(range(1_001, 2_025))
