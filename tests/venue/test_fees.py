"""Fee tiers, and the account that pays them."""

import pytest

from support.venue import DAY, FREE, MIDNIGHT, Desk


def test_a_fill_counts_toward_the_tier_of_later_fills():
    desk = Desk(1e7)
    fees = desk.stack.fees()
    tiers = []
    for quantity in (499, 1, 500, 100):
        desk.open_position(quantity, 10_000.0)
        tiers.append(fees.current_tier_index())
    assert tiers == [0, 1, 2, 2]
    assert [fill["fee"] for fill in desk.executor.fills_list()] == [2_495, 5, 2_500, 400]
    assert (fees.total_paid(), fees.rolling_notional_30d()) == (5_400, 11e6)


def test_volume_drops_out_after_thirty_utc_days():
    desk = Desk(1e7, funding_rate=0)
    fees = desk.stack.fees()
    desk.open_position(600, 10_000.0)
    desk.wait(at=MIDNIGHT + 10 * DAY)
    desk.open_position(-600, 10_000.0)
    seen = []
    for ts_ns in (30 * DAY - 1, 30 * DAY, 40 * DAY - 1, 40 * DAY, 400 * DAY):
        quoted = fees.fee_for(MIDNIGHT + ts_ns, 10_000, True)
        desk.wait(at=MIDNIGHT + ts_ns)
        seen.append((fees.rolling_notional_30d(), fees.current_tier_index(), quoted))
    assert seen == [(12e6, 2, 1.6), (6e6, 1, 1.8), (6e6, 1, 1.8), (0, 0, 2), (0, 0, 2)]


def test_a_quote_charges_nothing_and_rounds_to_the_wire():
    desk = Desk()
    assert desk.stack.fees().fee_for(desk.now, 1.23456789, False) == 0.00061728
    assert desk.account.equity() == 10_000


def test_one_order_pays_each_fill_by_its_own_liquidity():
    desk = Desk()
    desk.book([(99.0, 1)], [(100.0, 1), (101.0, 1)])
    desk.buy(2, 100.0)
    desk.taker_sells(99.0)
    assert [fill["fee"] for fill in desk.executor.fills_list()] == [0.05, 0.02]


@pytest.mark.parametrize(
    ("overrides", "fee"),
    [
        ({"taker_fee_bps": 10}, 1),
        ({"always_maker": True}, 0.2),
        ({"always_maker": True, "maker_fee_bps": -1}, -0.1),
    ],
)
def test_fee_overrides(overrides, fee):
    desk = Desk(**overrides)
    desk.open_position(10, 100.0)
    assert desk.account.equity() == 10_000 - fee


def test_positions_average_their_cost_and_realise_on_the_way_out():
    desk = Desk(**FREE)
    account, seen = desk.account, []
    for quantity, price in ((1, 100.0), (3, 120.0), (-2, 125.0), (-5, 110.0), (3, 90.0)):
        desk.open_position(quantity, price)
        seen.append(
            (account.position(), account.entry_price(), account.equity(), account.total_unrealised_pnl())
        )
    assert seen == [
        (1, 100, 10_000, 0),
        (4, 115, 10_000, 20),
        (2, 115, 10_020, 20),
        (-3, 110, 10_010, 0),
        (0, 0, 10_070, 0),
    ]


def test_totals_run_over_every_symbol():
    desk = Desk(**FREE)
    desk.open_position(2, 100.0)
    desk.open_position(-5, 40.0, symbol=2)
    desk.account.set_mark(1, 103.0)
    desk.taker_buys(42.0, symbol=2)
    assert desk.account.total_unrealised_pnl() == 6 - 10
    assert desk.account.total_notional() == 206 + 210
