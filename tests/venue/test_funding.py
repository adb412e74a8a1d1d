"""Funding, on the venue's schedule and from a history."""

import pytest

from support.venue import DAY, FREE, HOUR, MIDNIGHT, MS, Desk


def holding(quantity=10, history=None, **overrides):
    """A position worth 1,000 a ten, opened just after 01:00."""
    desk = Desk(**FREE | overrides)
    if history:
        desk.stack.funding().set_history(1, [(MIDNIGHT + round(ts_ns), rate) for ts_ns, rate in history])
    desk.open_position(quantity, 100.0)
    return desk


def payments(desk, hours):
    """(hour, amount) for each settlement, as seen by looking every half hour."""
    for half_hours in range(3, 2 * hours + 2):
        desk.wait(at=MIDNIGHT + half_hours * HOUR // 2)
    reports = [report for report in desk.reports() if report["status"] == "funding"]
    return [(round((report["timestamp_ns"] - MIDNIGHT) / HOUR, 3), report["fee"]) for report in reports]


@pytest.mark.parametrize(
    ("quantity", "rate", "paid"), [(10, 1e-4, 0.1), (-10, 1e-4, -0.1), (10, -3e-4, -0.3)]
)
def test_longs_pay_a_positive_rate_three_times_a_day(quantity, rate, paid):
    desk = holding(quantity, funding_rate=rate)
    assert payments(desk, 24) == [(8, paid), (16, paid), (24, paid)]
    assert desk.account.equity() == pytest.approx(10_000 - 3 * paid, abs=1e-9)
    assert desk.stack.funding().total_paid() == pytest.approx(3 * paid)


def test_the_interval_is_a_setting():
    desk = holding(funding_interval_hours=4)
    assert payments(desk, 9) == [(4, 0.1), (8, 0.1)]
    assert (desk.stack.funding().interval_ns(), desk.stack.funding().constant_rate()) == (4 * HOUR, 1e-4)


def test_funding_uses_the_mark_from_before_the_event_and_rounds_to_the_wire():
    desk = holding(0.33333333)
    desk.taker_buys(123.4, at=MIDNIGHT + 8 * HOUR - 1)
    assert desk.stack.funding().total_paid() == 0
    desk.taker_buys(500.0, after=1)
    assert desk.stack.funding().total_paid() == 0.00411333


def test_a_fill_at_the_funding_time_comes_after_it():
    desk = holding()
    desk.sell(10)
    desk.buy(3, symbol=2)
    desk.taker_buys(100.0, symbol=2, at=MIDNIGHT + 8 * HOUR)
    desk.taker_sells(100.0, after=0)
    assert desk.stack.funding().total_paid() == 0.1


def test_a_gap_in_the_tape_pays_every_period_in_one_report():
    desk = holding()
    desk.taker_buys(100.0, after=10 * DAY)
    assert desk.reports()[-1]["fee"] == pytest.approx(3.0)
    assert desk.story(0) == ["funding"]


def test_a_flat_account_pays_nothing():
    desk = holding()
    desk.open_position(-10, 100.0)
    assert payments(desk, 24) == []


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        pytest.param(
            [(0, 0.009), (8 * HOUR, 0.002), (16 * HOUR, -0.003)],
            [(8, 2), (16, -3), (24, 0.1)],
            id="the schedule takes over at its end",
        ),
        pytest.param(
            [(0, 0.009), (8 * HOUR + 3 * MS, 0.002), (16 * HOUR, 0.003), (24 * HOUR + MS, 0.004)],
            [(8, 2), (16, 3), (24, 4)],
            id="stamps a little late",
        ),
        pytest.param([(8 * HOUR - MS, 0.002)], [(8, 2), (16, 0.1), (24, 0.1)], id="a stamp a little early"),
        pytest.param([(16 * HOUR + MS, 0.002)], [(8, 0.1), (16, 2), (24, 0.1)], id="a late start"),
        pytest.param([(8 * HOUR, 0.002), (24 * HOUR, 0.004)], [(8, 2), (16, 0.1), (24, 4)], id="a gap"),
        pytest.param(
            [(hour * HOUR, 0.001) for hour in (8, 12, 16, 17, 24)],
            [(8, 1), (12, 1), (16, 1), (17, 1), (24, 1)],
            id="the interval changes",
        ),
        pytest.param(
            [(hour * HOUR, 0.001) for hour in (-4, 4, 12, 20, 28)],
            [(4, 1), (12, 1), (20, 1)],
            id="other hours than the schedule's",
        ),
    ],
)
def test_a_history_replaces_the_schedule_where_it_reaches(history, expected):
    assert payments(holding(history=history), 24) == expected


def test_a_history_is_per_symbol_can_come_late_and_survives_a_reset():
    desk = holding()
    desk.stack.funding().set_history(2, [(MIDNIGHT + 8 * HOUR, 0.005)])
    for _ in range(2):
        desk.open_position(10, 100.0, symbol=2)
        desk.wait(at=MIDNIGHT + 9 * HOUR)
        assert desk.reports()[-1]["fee"] == 5
        desk.stack.reset()
        desk.now = MIDNIGHT + HOUR
    assert [(r["symbol"], r["fee"]) for r in desk.reports() if r["status"] == "funding"] == [
        (1, 0.1),
        (2, 5),
        (2, 5),
    ]


def test_listing_a_symbol_moves_no_settlement():
    desk = holding(history=[(12 * HOUR, 0.002)])
    desk.wait(at=MIDNIGHT + 7 * HOUR)
    desk.stack.set_instrument(3)
    assert payments(desk, 13) == [(8, 0.1), (12, 2)]


@pytest.mark.parametrize(
    "history",
    [[(0, 1e-4), (1, 1e-4)], [(0, float("nan"))], [(0, 2)], [(-1, 1e-4)], [(2**70, 1e-4)], [(0, None)], [5]],
)
def test_a_bad_history_is_refused_and_the_old_one_stays(history):
    desk = holding(history=[(8 * HOUR, 0.002)])
    with pytest.raises(ValueError, match="funding history of symbol 1"):
        desk.stack.funding().set_history(1, history)
    assert payments(desk, 8) == [(8, 2)]
