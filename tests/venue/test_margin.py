"""Marks, and the initial margin that lets an order in."""

import pytest

from support.venue import FREE, SECOND, Desk

LACKING = ["rejected: insufficient_margin"]


def priced(equity=1_000.0, **overrides):
    """At 20 times leverage, 1,000 carries 200 units at 100."""
    desk = Desk(equity, **FREE | overrides)
    desk.taker_buys(100.0)
    desk.taker_buys(100.0, symbol=2)
    return desk


def verdict(desk, side, quantity, **options):
    order = desk.order(side, quantity, 50.0 if side == "buy" else 150.0, **options)
    desk.wait()
    return desk.story(order)


@pytest.mark.parametrize("side", ["buy", "sell"])
@pytest.mark.parametrize(("overrides", "most"), [({}, 200), ({"leverage": 2}, 20)])
def test_an_order_needs_its_notional_over_the_leverage(side, overrides, most):
    desk = priced(**overrides)
    assert verdict(desk, side, most + 0.001) == LACKING
    assert verdict(desk, side, most) == ["accepted"]


def test_the_bracket_caps_the_leverage():
    desk = priced(3_000.0, leverage=125)
    assert verdict(desk, "buy", 3_001) == LACKING  # past 300,000 only 100 times is allowed
    assert verdict(desk, "buy", 3_000) == ["accepted"]


def test_working_orders_tie_up_margin_on_their_larger_side_until_cancelled():
    desk = priced()
    assert verdict(desk, "buy", 150) == verdict(desk, "sell", 200) == ["accepted"]
    assert verdict(desk, "buy", 51) == LACKING
    desk.executor.cancel_all()
    assert verdict(desk, "buy", 200) == ["accepted"]


def test_symbols_share_one_margin_and_unrealised_profit_counts():
    desk = priced()
    desk.open_position(100, 100.0)
    assert verdict(desk, "buy", 101, symbol=2) == LACKING
    desk.taker_buys(110.0)  # equity 2,000, of which this position needs 550
    assert verdict(desk, "buy", 291, symbol=2) == LACKING
    assert verdict(desk, "buy", 290, symbol=2) == ["accepted"]


def test_an_account_short_of_margin_can_still_get_out():
    desk = priced()
    desk.open_position(200, 100.0)
    desk.taker_sells(98.0)
    assert verdict(desk, "buy", 1) == verdict(desk, "sell", 401) == LACKING
    assert verdict(desk, "sell", 200) == verdict(desk, "sell", 999, reduce_only=True) == ["accepted"]


def test_market_orders_sent_before_any_price_are_checked_in_turn_at_the_first():
    desk = Desk(1_000.0)
    first, second = desk.buy(150), desk.buy(150)
    desk.taker_buys(100.0)
    assert desk.story(first) == ["accepted", "fill"]
    assert desk.story(second) == ["accepted", *LACKING]


def test_a_position_cannot_outgrow_its_integer():
    desk = Desk(1e12)
    for _ in range(3):
        desk.open_position(4e10, 0.1)
    assert desk.account.position() == 4e10
    assert desk.story(3) == LACKING


def test_the_mark_is_the_last_trade_until_one_is_set():
    desk = priced()
    desk.open_position(1, 100.0)
    desk.account.set_mark(1, 107.0)
    assert desk.account.total_unrealised_pnl() == 7
    desk.taker_sells(99.0)
    assert desk.account.total_unrealised_pnl() == -1


def test_a_mark_stream_overrules_trades_until_it_has_been_silent_for_a_minute():
    desk = priced()
    desk.open_position(200, 100.0)
    desk.mark(101.0)
    desk.taker_sells(50.0, after=60 * SECOND - 1)
    assert desk.account.total_unrealised_pnl() == 200
    desk.taker_sells(99.0, after=1)
    assert desk.account.total_unrealised_pnl() == -200
    desk.mark(50.0)
    assert desk.stack.liquidation().liquidations_count() == 1
