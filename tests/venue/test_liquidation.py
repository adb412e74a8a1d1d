"""Liquidation prices against Binance's formula, and who pays for a liquidation."""

import pytest

from support.venue import FREE, HOUR, Desk


def long_or_short(quantity, **overrides):
    desk = Desk(2_000.0, **FREE | overrides)
    desk.open_position(quantity, 50_000.0)
    return desk, desk.stack.liquidation()


@pytest.mark.parametrize(("quantity", "price"), [(0.4, 45_180.72), (-0.4, 54_780.88)])
def test_a_lone_position_goes_at_the_formulas_price(quantity, price):
    desk, engine = long_or_short(quantity)
    cent = 0.01 if quantity > 0 else -0.01
    assert engine.liquidation_price() == pytest.approx(price, abs=0.005)
    assert engine.on_mark(1, price + cent)["liquidations_count"] == 0
    assert engine.on_mark(1, price - cent)["liquidations_count"] == 1
    assert (desk.account.position(), engine.liquidation_price()) == (0, None)


def brackets(*rows):
    return [{"max_notional": top, "maintenance_rate": rate, "max_leverage": 20} for top, rate in rows]


def binance_example():
    """The account of Binance's worked example. Its cum amounts, 16,300 and 135,365, must be derived."""
    btc = brackets((50e3, 0.004), (250e3, 0.005), (1e6, 0.01), (5e6, 0.025), (20e6, 0.05))
    eth = brackets(
        (10e3, 0.005), (100e3, 0.0065), (500e3, 0.01), (1e6, 0.02), (2e6, 0.05), (5e6, 0.1), (10e6, 0.125)
    )
    desk = Desk(1_535_443.01, symbol_brackets={1: btc, 2: eth}, **FREE)
    desk.open_position(109.488, 32_481.98)
    desk.open_position(3_683.979, 1_456.84, symbol=2)
    desk.account.set_mark(1, 31_967.27)
    desk.account.set_mark(2, 1_335.18)
    return desk


@pytest.mark.parametrize(("symbol", "price"), [(1, 26_316.89), (2, 1_153.26)])
def test_binances_cross_margin_example(symbol, price):
    desk = binance_example()
    engine = desk.stack.liquidation()
    assert desk.account.total_unrealised_pnl() == pytest.approx(-56_354.57 - 448_192.89, abs=0.01)
    assert engine.liquidation_price(symbol) == pytest.approx(price, abs=0.005)
    assert engine.on_mark(symbol, price + 0.01)["liquidations_count"] == 0
    assert engine.on_mark(symbol, price - 0.01)["liquidations_count"] == 1
    assert desk.account.total_notional() == 0


def test_the_price_uses_the_bracket_that_it_lands_in():
    desk = Desk(50_000.0, **FREE)
    desk.open_position(6.4, 50_000.0)  # 320,000 now, but under 300,000 by then
    expected = (50_000 - 6.4 * 50_000) / (6.4 * 0.004 - 6.4)
    assert desk.stack.liquidation().liquidation_price() == pytest.approx(expected)


def test_a_stated_cum_replaces_the_derived_one():
    rows = brackets((1_000, 0.004), (2_000, 0.01))
    rows[1]["cum"] = 0
    _, engine = long_or_short(0.4, brackets=rows)
    assert engine.liquidation_price() == pytest.approx(18_000 / (0.4 * 0.99))


def test_a_long_with_no_leverage_has_no_liquidation_price():
    _, engine = long_or_short(0.01)
    assert engine.liquidation_price() is None


def test_liquidation_cancels_closes_and_charges():
    desk, engine = long_or_short(0.4, liquidation_fee_bps=10, insurance_fund=500)
    resting = desk.sell(0.1, 60_000.0), desk.buy(1, 10.0, symbol=2)
    desk.taker_sells(45_150.0)
    assert [desk.story(order) for order in resting] == [["accepted", "canceled: liquidation"]] * 2
    assert desk.fills(0) == [(0.4, 45_150.0, "taker")]
    assert desk.story(0) == ["liquidation: liquidation"]
    assert desk.account.equity() == pytest.approx(60 - 18.06)
    assert desk.stack.fees().total_paid() == pytest.approx(18.06)
    assert engine.insurance_fund_balance() == pytest.approx(518.06)


@pytest.mark.parametrize(("mark", "fund_change"), [(45_150.0, 60), (40_000.0, -2_000)])
def test_the_wallet_stops_at_zero_and_the_fund_bears_the_rest(mark, fund_change):
    desk, engine = long_or_short(0.4, insurance_fund=5_000)
    outcome = engine.on_mark(1, mark)
    assert outcome == {"liquidations_count": 1, "insurance_fund_delta": pytest.approx(fund_change)}
    assert desk.account.equity() == 0
    desk.taker_buys(mark)
    assert engine.liquidations_count() == 1
    desk.stack.reset()
    assert (engine.insurance_fund_balance(), engine.liquidations_count()) == (5_000, 0)


def test_closing_across_a_gap_cannot_leave_a_debt():
    desk, engine = long_or_short(0.4, insurance_fund=5_000)
    desk.sell(0.4)
    desk.taker_sells(40_000.0)
    assert (desk.account.equity(), engine.insurance_fund_balance()) == (0, 3_000)
    assert (desk.story(0), desk.fills(0)) == (["liquidation: liquidation"], [])


def test_funding_alone_can_liquidate():
    desk, engine = long_or_short(0.4, funding_rate=0.097)
    desk.taker_buys(50_000.0, after=8 * HOUR)  # 60 is left, against a maintenance margin of 80
    assert desk.story(0) == ["funding", "liquidation: liquidation"]
    assert engine.liquidations_count() == 1
