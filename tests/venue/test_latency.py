"""Delays on the way to the venue and back."""

import numpy as np
import pytest

from support.venue import MS, SECOND, Desk


def started(**overrides):
    desk = Desk(**overrides)
    desk.taker_buys(100.0)
    return desk


@pytest.mark.parametrize(("overrides", "delay"), [({}, 5 * MS), ({"latency_ms": 0.25}, 250_000)])
def test_an_order_meets_the_first_print_at_or_after_its_arrival(overrides, delay):
    desk = started(**overrides)
    order = desk.buy(1)
    desk.taker_buys(101.0, after=delay - 1)
    desk.taker_buys(102.0, after=1)
    assert desk.fills(order) == [(1, 102.0, "taker")]


def test_with_no_latency_an_order_still_misses_its_own_instant():
    desk = started(latency_ms=0)
    order = desk.buy(1)
    desk.taker_buys(101.0, after=0)
    desk.taker_buys(102.0, after=1)
    assert desk.fills(order) == [(1, 102.0, "taker")]


def test_a_cancel_can_lose_the_race():
    desk = started()
    order = desk.buy(1, 99.0)
    desk.wait()
    desk.executor.cancel_order(order)
    desk.taker_sells(98.0, after=4 * MS)
    desk.wait()
    assert desk.story(order) == ["accepted", "fill", "cancel_rejected: unknown_order"]


def test_the_clock_never_goes_back():
    desk = started()
    order = desk.buy(1)
    desk.wait(after=SECOND)
    latest = desk.now
    desk.taker_buys(101.0, after=-SECOND)
    assert desk.fills(order) == [(1, 101.0, "taker")]
    assert desk.reports()[-1]["timestamp_ns"] == latest


def test_a_report_comes_late_while_the_account_is_already_true():
    desk = started(report_latency_ms=100)
    order = desk.buy(1)
    desk.taker_buys(100.0, after=10 * MS)
    filled_ns = desk.now
    assert (desk.story(order), desk.account.position()) == ([], 1)
    desk.taker_buys(100.0, at=filled_ns + 100 * MS - 1)
    assert desk.story(order) == ["accepted"]
    desk.taker_buys(100.0, after=1)
    assert desk.story(order) == ["accepted", "fill"]
    assert desk.reports()[-1]["timestamp_ns"] == filled_ns


def order_delays_ms(latency_ms, seed=0, count=1_000):
    desk, delays = started(latency_ms=latency_ms, seed=seed), []
    for _ in range(count):
        sent_ns = desk.now
        desk.buy(1, 50.0, tif="ioc")
        desk.wait(after=61 * SECOND)
        delays.append((desk.reports()[-1]["timestamp_ns"] - sent_ns) / MS)
    return delays


def test_log_normal_delays_have_the_given_median_and_tail():
    delays = order_delays_ms({"median": 10, "p99": 80}, count=4_000)
    assert np.median(delays) == pytest.approx(10, rel=0.06)
    assert np.mean(np.array(delays) > 80) == pytest.approx(0.01, abs=0.005)


def test_uniform_delays_fill_their_range():
    quantiles = np.quantile(order_delays_ms({"min": 2, "max": 12}), [0, 0.25, 0.5, 0.75, 1])
    assert quantiles == pytest.approx([2, 4.5, 7, 9.5, 12], abs=0.5)


def test_sampled_delays_are_equally_likely():
    values, counts = np.unique(order_delays_ms({"samples": [7, 1, 3, 3]}), return_counts=True)
    assert list(values) == [1, 3, 7]
    assert counts == pytest.approx([250, 500, 250], abs=50)


def test_the_seed_decides_the_delays():
    first, again, other = (order_delays_ms({"min": 1, "max": 9}, seed, count=20) for seed in (1, 1, 2))
    assert first == again != other


def test_nothing_overtakes_in_either_direction():
    jitter = {"min": 0, "max": 500}
    desk = started(latency_ms=jitter, report_latency_ms=jitter)
    orders = []
    for _ in range(50):
        orders.append(desk.buy(1, 50.0))
        desk.executor.cancel_order(orders[-1])
        desk.wait(after=MS)
    desk.wait(after=2 * SECOND)
    heard = [(report["order_id"], report["status"]) for report in desk.reports()]
    assert heard == [(order, status) for order in orders for status in ("accepted", "canceled")]


def test_report_delays_are_drawn_from_their_own_distribution():
    desk = started(report_latency_ms={"samples": [10, 30]})
    prompt = 0
    for _ in range(400):
        order = desk.buy(1, 50.05)
        desk.wait(after=15 * MS - 1)
        assert desk.story(order) == []
        desk.wait(after=1)
        prompt += len(desk.story(order))
        desk.wait(after=20 * MS)
        assert desk.story(order) == ["rejected: tick_size"]
    assert prompt == pytest.approx(200, abs=35)


def test_an_event_with_no_time_waits_for_what_was_sent():
    desk = started(latency_ms=250)
    order = desk.buy(1)
    desk.executor.on_trade_qty(1, 101.0, 1.0, True)
    assert desk.fills(order) == [(1, 101.0, "taker")]
