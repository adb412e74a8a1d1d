"""Rate limits, outages and instrument rules."""

import random
from collections import deque

import pytest

from tapewise.venue.engine.rate_limits import (
    MAX_SLOTS,
    RateLimit,
    count_request,
    has_room,
    has_room_after,
    set_rate_limit,
)
from tapewise.venue.messages import BUY, new_order

from support.venue import HOUR, MIDNIGHT, MS, SECOND, Desk

START = MIDNIGHT + HOUR


def admitted(desk, count, at):
    """How many of `count` orders that arrive together get past the rate limits."""
    desk.wait(at=at - 5 * MS)
    orders = [desk.buy(1, 50.0, tif="ioc") for _ in range(count)]
    desk.wait(at=at)
    return sum(desk.story(order) != ["rejected: rate_limit"] for order in orders)


def test_a_request_holds_its_place_for_a_whole_window_from_its_own_time():
    desk = Desk(rate_limits=[{"requests": 3, "per_seconds": 10}])
    times = (9 * SECOND, 10 * SECOND + 5 * MS, 19 * SECOND - 6 * MS, 19 * SECOND, 21 * SECOND, 999 * SECOND)
    assert [admitted(desk, 2, START + ts_ns) for ts_ns in times] == [2, 1, 0, 2, 1, 2]


@pytest.mark.parametrize("requests", [1, 7, MAX_SLOTS, 3 * MAX_SLOTS + 1])
def test_the_ring_admits_what_a_plain_list_of_times_would(requests):
    rule, chance, now_ns, times = (
        RateLimit.allocate(free_at_ns=MAX_SLOTS),
        random.Random(requests),
        0,
        deque(),
    )
    set_rate_limit(rule, requests, 2 * requests, is_for_cancels=False)
    for _ in range(500 + 6 * requests):
        now_ns += chance.choice([0, 0, 1, 3])
        while times and times[0] <= now_ns - rule.window_ns:
            times.popleft()
        if has_room(rule, now_ns):
            count_request(rule, now_ns)
            times.append(now_ns)
            assert len(times) <= requests
        else:
            assert len(times) >= requests - 2 * (rule.per_slot - 1)
        if rule.per_slot == 1:
            assert has_room_after(rule, now_ns, 2) == (len(times) + 2 < requests)


def test_every_limit_binds_and_a_refused_order_uses_none():
    desk = Desk(rate_limits=[{"requests": 5, "per_seconds": 60}, {"requests": 2, "per_seconds": 1}])
    assert [admitted(desk, 9, START + second * SECOND) for second in (1, 2, 3, 4, 60, 61)] == [
        2,
        2,
        1,
        0,
        0,
        2,
    ]


def test_cancels_have_their_own_limit():
    desk = Desk(rate_limits=[{"requests": 1, "per_seconds": 1, "applies_to": "cancels"}])
    desk.wait()
    first, second = desk.buy(1, 50.0), desk.buy(1, 50.0)
    desk.executor.cancel_all()
    desk.wait(after=SECOND)
    desk.executor.cancel_all()
    desk.wait()
    assert desk.story(first) == ["accepted", "canceled"]
    assert desk.story(second) == ["accepted", "cancel_rejected: rate_limit", "canceled"]


@pytest.mark.parametrize(
    ("arrival", "story"),
    [(-1, "accepted"), (0, "rejected: outage"), (SECOND - 1, "rejected: outage"), (SECOND, "accepted")],
)
def test_an_outage_is_judged_at_arrival(arrival, story):
    desk = Desk(outages=[(START, START + SECOND)])
    desk.wait(at=START + arrival - 5 * MS)
    order = desk.buy(1, 50.0)
    desk.wait(after=5 * SECOND)
    assert desk.story(order) == [story]


def test_in_an_outage_an_order_can_fill_but_not_be_cancelled():
    desk = Desk(outages=[("2024-01-01T02:00:01+01:00", "2024-01-01 01:00:09")])
    order = desk.buy(1, 50.0)
    desk.wait(after=2 * SECOND)
    desk.executor.cancel_order(order)
    desk.taker_sells(49.0)
    assert desk.story(order) == ["accepted", "cancel_rejected: outage", "fill"]


@pytest.mark.parametrize(
    ("quantity", "price", "story"),
    [
        (1, 90.05, "rejected: tick_size"),
        (1.0005, 90.0, "rejected: lot_size"),
        (0.699, 70.0, "rejected: min_notional"),
        (0.7, 70.0, "accepted"),
        (0.489, None, "rejected: min_notional"),
        (0.49, None, "accepted"),
    ],
)
def test_instrument_rules(quantity, price, story):
    desk = Desk()
    desk.stack.set_instrument(1, tick_size=0.1, lot_size=0.001, min_notional=49)
    desk.taker_buys(100.0)
    order = desk.buy(quantity, price)
    desk.wait()
    assert desk.story(order) == [story]


def test_an_instrument_with_no_rules_takes_anything():
    desk = Desk()
    order = desk.buy(1e-8, 0.12345678, symbol=9)
    desk.wait()
    assert desk.story(order) == ["accepted"]


def test_reduce_only_may_close_less_than_the_minimum():
    desk = Desk()
    desk.open_position(0.1, 100.0)
    desk.stack.set_instrument(1, tick_size=0.1, min_notional=50)
    desk.sell(0.1, reduce_only=True)
    desk.taker_sells(100.0)
    assert desk.account.position() == 0


def test_an_id_is_taken_only_while_its_order_works():
    desk = Desk()
    for _ in range(2):
        desk.executor.submit_order(7, "buy", 50.0, 1, "limit")
    desk.executor.cancel_order(7)
    desk.executor.submit_order(7, "buy", 50.0, 1, "limit")
    desk.wait()
    assert desk.story(7) == ["accepted", "rejected: duplicate_order_id", "canceled", "accepted"]


@pytest.mark.parametrize(("symbol", "qty", "reason"), [(9, 1, "unknown_symbol"), (1, 0, "lot_size")])
def test_the_engine_refuses_a_raw_request_that_no_caller_checked(symbol, qty, reason):
    desk = Desk()
    desk.stack._simulator.send(new_order(1, symbol, BUY, 0, qty, 0, False))
    desk.wait()
    assert desk.story(1) == [f"rejected: {reason}"]
