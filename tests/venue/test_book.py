"""Matching against a book: walking the levels, and queueing behind what they show."""

import pytest

from support.venue import SECOND, Desk

BIDS = [(100.0, 10), (99.9, 20), (99.5, 30)]
ASKS = [(100.1, 1), (100.2, 2), (100.5, 3)]


def booked(**overrides):
    desk = Desk(**overrides)
    desk.book(BIDS, ASKS)
    return desk


def test_a_market_order_walks_the_levels_on_arrival():
    desk = booked()
    sent_ns = desk.now
    bought, sold = desk.buy(4), desk.sell(15)
    desk.wait()
    assert desk.fills(bought) == [(1, 100.1, "taker"), (2, 100.2, "taker"), (1, 100.5, "taker")]
    assert desk.fills(sold) == [(10, 100.0, "taker"), (5, 99.9, "taker")]
    assert {fill["timestamp_ns"] for fill in desk.executor.fills_list()} == {sent_ns + 5_000_000}


def test_an_order_meets_the_book_as_it_stands_at_arrival():
    desk = booked()
    order = desk.buy(1)
    desk.book(BIDS, [(101.0, 5)], after=4_999_999)
    desk.book(BIDS, [(102.0, 5)], after=1)
    assert desk.fills(order) == [(1, 101.0, "taker")]


def test_what_we_took_is_gone_until_that_level_updates():
    desk = booked()
    desk.buy(2)
    desk.level("bid", 100.0, 11)
    starved = desk.buy(2)
    desk.level("ask", 100.1, 7)
    fed = desk.buy(2)
    desk.wait()
    assert desk.fills(starved) == [(1, 100.2, "taker"), (1, 100.5, "taker")]
    assert desk.fills(fed) == [(2, 100.1, "taker")]


def test_the_rest_of_a_market_order_expires_beyond_the_visible_book():
    desk = booked()
    order = desk.buy(10)
    desk.wait()
    assert desk.story(order) == ["accepted", "fill", "fill", "fill", "expired: no_liquidity"]
    assert desk.account.position() == 6


@pytest.mark.parametrize(("tif", "rest"), [("gtc", [(2, 100.2, "maker")]), ("ioc", [])])
def test_a_crossing_limit_stops_at_its_price(tif, rest):
    desk = booked()
    order = desk.buy(5, 100.2, tif=tif)
    desk.taker_sells(100.2, quantity=2)  # what is left stands alone at the new best bid
    assert desk.fills(order) == [(1, 100.1, "taker"), (2, 100.2, "taker"), *rest]


def test_a_post_only_is_judged_on_the_book_and_not_on_prints():
    desk = booked()
    desk.taker_buys(105.0)
    crossing, resting = desk.buy(1, 100.1, tif="post_only"), desk.sell(1, 100.1, tif="post_only")
    desk.wait()
    assert desk.story(crossing) == ["rejected: post_only_would_cross"]
    assert desk.story(resting) == ["accepted"]


def queue_ahead(desk, order, price=100.0):
    """Measured: what a print of 100 fails to fill of an order of 100."""
    desk.taker_sells(price, quantity=100)
    return 100 - sum(quantity for quantity, _, _ in desk.fills(order))


@pytest.mark.parametrize(("price", "ahead"), [(100.0, 10), (99.9, 20), (99.7, 0)])
def test_an_order_joins_behind_the_displayed_size(price, ahead):
    desk = booked()
    assert queue_ahead(desk, desk.buy(100, price), price) == ahead


def test_behind_the_last_level_shown_the_queue_is_estimated_from_prints():
    desk = booked()
    desk.taker_buys(100.1, quantity=7)
    assert queue_ahead(desk, desk.buy(100, 99.0), 99.0) == 7


@pytest.mark.parametrize(
    ("model", "sizes", "ahead"),
    [
        ({}, [40], 10),
        ({}, [40, 20], 10),
        ({}, [40, 4, 40], 4),
        ({}, [0], 0),
        # 10 ahead and 30 behind: 20 cancelled, of which 10^n / (10^n + 30^n) were ahead.
        ({"queue_model": "probabilistic", "queue_power": 1}, [40, 20], 5),
        ({"queue_model": "probabilistic", "queue_power": 2}, [40, 20], 8),
        ({"queue_model": "probabilistic"}, [6], 6),
    ],
)
def test_how_cancels_move_the_queue(model, sizes, ahead):
    desk = booked(**model)
    order = desk.buy(100, 100.0)
    for size in sizes:
        desk.level("bid", 100.0, size)
    assert queue_ahead(desk, order) == pytest.approx(ahead, abs=2e-8)


@pytest.mark.parametrize("queue_model", ["cautious", "probabilistic"])
def test_a_print_and_its_book_update_count_once(queue_model):
    desk = booked(queue_model=queue_model)
    order = desk.buy(100, 100.0)
    desk.level("bid", 100.0, 40)
    desk.taker_sells(100.0, quantity=4)
    desk.level("bid", 100.0, 36)
    assert queue_ahead(desk, order) == 6


def test_a_snapshot_keeps_our_place():
    desk = booked()
    order = desk.buy(100, 100.0)
    desk.book([(100.0, 50)], ASKS)
    assert queue_ahead(desk, order) == 10


def test_a_book_that_crosses_our_price_fills_nothing_without_a_print():
    desk = booked()
    order = desk.buy(1, 100.0)
    desk.book([(99.0, 5)], [(99.1, 5)])
    assert desk.story(order) == ["accepted"]
    desk.taker_buys(99.1)
    assert desk.fills(order) == [(1, 100.0, "maker")]


@pytest.mark.parametrize(
    ("silence", "print_price", "fill_price"),
    [(5 * SECOND, 110.0, 100.1), (5 * SECOND + 1, 110.0, 111.0), (60 * SECOND, 100.1, 100.1)],
)
def test_a_silent_book_gives_way_to_prints_outside_it(silence, print_price, fill_price):
    desk = booked()
    desk.taker_buys(print_price, after=silence)
    order = desk.buy(1)
    desk.taker_buys(111.0)
    assert desk.fills(order) == [(1, fill_price, "taker")]


def test_before_any_print_the_mark_is_the_mid():
    desk = booked()
    desk.buy(1)
    desk.wait()
    assert desk.account.total_notional() == pytest.approx(100.05)


def test_a_fill_on_a_one_sided_book_is_not_marked_at_zero():
    desk = Desk(100.0)
    desk.book([], [(100.0, 5)])
    desk.buy(2)
    desk.book([], [(100.0, 3)])
    assert desk.stack.liquidation().liquidations_count() == 0
    assert desk.account.total_notional() == 200
