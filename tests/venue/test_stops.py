"""Stop orders in the simulated venue."""

import pytest

import tapewise as tw

from support.venue import FREE, Desk


@pytest.fixture
def desk():
    desk = Desk(**FREE)
    desk.open_position(1, 100)
    return desk


@pytest.mark.parametrize(
    ("printed", "fills"), [(95.1, []), (95, [(1, 95, "taker")]), (80, [(1, 80, "taker")])]
)
def test_a_stop_fills_at_the_print_that_reaches_it_also_across_a_gap(desk, printed, fills):
    stop = desk.stop("sell", 1, 95, reduce_only=True)
    desk.taker_sells(printed)
    assert desk.fills(stop) == fills


def test_a_buy_stop_opens_a_position_on_the_way_up():
    desk = Desk(**FREE)
    desk.taker_buys(100)
    stop = desk.stop("buy", 2, 105)
    for price in (90, 104.9, 107):
        desk.taker_buys(price)
    assert (desk.story(stop), desk.fills(stop)) == (["accepted", "fill"], [(2, 107, "taker")])


def test_it_walks_a_book_but_gets_nothing_better_than_the_print(desk):
    desk.book([(99, 0.25), (94, 0.25), (90, 5)], [(101, 1)])
    stop = desk.stop("sell", 1, 96)
    desk.taker_sells(95)
    assert desk.fills(stop) == [(0.25, 95, "taker"), (0.25, 94, "taker"), (0.5, 90, "taker")]


def test_a_stop_on_the_mark_ignores_a_wick_and_one_on_the_last_price_ignores_the_mark(desk):
    desk.mark(100)
    on_mark, on_last = desk.stop("sell", 0.5, 95, trigger="mark"), desk.stop("sell", 0.5, 90)
    desk.taker_sells(92)
    assert desk.fills(on_mark) == []
    desk.mark(85)
    desk.taker_sells(93)
    assert (desk.fills(on_mark), desk.story(on_last)) == ([(0.5, 93, "taker")], ["accepted"])


def test_one_that_has_been_passed_already_is_refused(desk):
    late, off_tick = desk.stop("sell", 1, 100), desk.stop("sell", 1, 95.05)
    desk.wait()
    assert (desk.story(late), desk.story(off_tick)) == (["rejected: would_trigger"], ["rejected: tick_size"])


def test_reduce_only_and_margin_are_checked_at_the_trigger():
    desk = Desk(**FREE)
    desk.taker_buys(100)
    needless, too_large = desk.stop("sell", 1, 95, reduce_only=True), desk.stop("sell", 1e4, 95)
    room = desk.sell(1_900, 200)
    desk.taker_sells(95)
    assert desk.story(needless) == ["accepted", "expired: reduce_only"]
    assert (desk.story(too_large), desk.story(room)) == (
        ["accepted", "expired: insufficient_margin"],
        ["accepted"],
    )


def test_a_stop_comes_before_the_liquidation_of_the_same_print():
    desk = Desk(10, **FREE)
    desk.open_position(1, 100)
    desk.stop("sell", 1, 95, reduce_only=True)
    desk.taker_sells(90.2)
    assert desk.stack.liquidation().liquidations_count() == 0
    assert desk.account.equity() == pytest.approx(0.2)


def test_a_trigger_must_be_a_price_of_a_known_kind(desk):
    for terms, cause in (
        ({"price": 0}, "a trigger price"),
        ({"price": 9, "trigger": "index"}, "'last' or 'mark'"),
    ):
        with pytest.raises(tw.InputError, match=cause):
            desk.executor.submit_order(9, "sell", quantity=1, type="stop", **terms)


def test_a_trigger_on_an_order_that_is_no_stop_is_refused():
    with pytest.raises(tw.InputError, match="trigger is for a stop"):
        tw.VenueStack.binance_um_futures().executor().submit_order(1, "buy", 100, 1, "limit", trigger="mark")
