"""The cash account, against sums done by hand."""

import numpy as np
import pytest

from tapewise import VenueStack

from support.venue import DAY, MIDNIGHT


class Account:
    def __init__(self, cash=1_000.0, **overrides):
        self.stack = VenueStack.spot(1, cash, **{"buy_cost_pct": 0.01, "sell_cost_pct": 0.02} | overrides)
        self.executor, self.account, self.day, self.orders = self.stack.executor(), self.stack.account(), 0, 0

    def prints(self, *prices):
        self.day += 1
        for symbol, price in enumerate(prices, 1):
            self.executor.on_trade_qty(symbol, price, 1.0, True, MIDNIGHT + self.day * DAY)

    def order(self, side, shares, price=None, symbol=1):
        self.orders += 1
        self.executor.submit_order(
            self.orders, side, price, shares, "limit" if price else "market", symbol=symbol
        )

    def fills(self):
        return [(fill["symbol"], fill["quantity"], fill["price"]) for fill in self.executor.fills_list()]

    def reasons(self):
        return [report["reason"] for report in self.executor.reports() if report["reason"]]


@pytest.mark.parametrize(("fill", "paid", "got"), [("close", 100, 90), ("next-open", 90, 120)])
def test_a_round_trip(fill, paid, got):
    desk = Account(fill=fill)
    desk.prints(100)
    desk.order("buy", 5)
    desk.prints(90)
    assert desk.account.cash() == pytest.approx(1_000 - 5 * paid * 1.01)
    desk.order("sell", 5)
    desk.prints(120)
    assert desk.fills() == [(1, 5, paid), (1, 5, got)]
    assert desk.account.cash() == pytest.approx(1_000 - 5 * paid * 1.01 + 5 * got * 0.98)
    assert desk.stack.funding().total_paid() == 0


@pytest.mark.parametrize(
    ("side", "shares", "reason"),
    [("buy", 10, "insufficient_cash"), ("sell", 1, "insufficient_shares"), ("buy", 0.5, "lot_size")],
)
def test_no_credit_no_shorts_and_no_fractions(side, shares, reason):
    desk = Account()
    desk.prints(100)
    desk.order(side, shares)
    desk.prints(100)
    assert (desk.reasons(), desk.fills(), desk.account.cash()) == ([reason], [], 1_000)


def test_a_gap_up_cuts_a_buy_to_the_cash():
    desk = Account()
    desk.prints(100)
    desk.order("buy", 9)
    desk.prints(150)
    assert (desk.fills(), desk.reasons()) == ([(1, 6, 150)], ["insufficient_cash"])


def test_a_buy_waits_for_the_sale_that_pays_for_it():
    desk = Account()
    desk.prints(50, 100)
    desk.order("buy", 9, symbol=2)
    desk.prints(50, 100)
    desk.order("sell", 9, symbol=2)
    desk.order("buy", 19, symbol=1)
    desk.prints(49, 101)
    assert desk.fills()[1:] == [(2, 9, 101), (1, 19, 49)]


def test_a_resting_buy_ties_up_its_cash():
    desk = Account()
    desk.prints(100)
    desk.order("buy", 9, price=95)
    desk.order("buy", 2)
    desk.prints(94)
    assert (desk.reasons(), desk.fills()) == (["insufficient_cash"], [(1, 9, 95)])


@pytest.mark.parametrize("fill", ["close", "next-open"])
def test_random_orders_never_overdraw_and_the_books_balance(fill):
    desk, rng = Account(fill=fill), np.random.default_rng(0)
    for _ in range(400):
        desk.prints(*rng.uniform(20, 200, 2).round(2))
        fills = desk.executor.fills_list()
        flow = sum((1 if f["side"] == "sell" else -1) * f["price"] * f["quantity"] - f["fee"] for f in fills)
        assert desk.account.cash() == pytest.approx(1_000 + flow)
        assert min(1_000 + flow, desk.account.position(1), desk.account.position(2)) >= 0
        desk.executor.cancel_all()
        for _ in range(3):
            price = rng.choice([None, int(rng.integers(20, 200))])
            desk.order(rng.choice(["buy", "sell"]), int(rng.integers(1, 9)), price, int(rng.integers(1, 3)))
    assert len(fills) > 200
    assert desk.stack.liquidation().liquidations_count() == 0


def test_the_spot_keys_are_refused_elsewhere():
    with pytest.raises(ValueError, match="spot venue only"):
        VenueStack.binance_um_futures(fill="close")


@pytest.mark.parametrize(("fill", "paid", "got"), [("close", 101, 198), ("next-open", 202, 49.5)])
def test_slippage_goes_against_the_order(fill, paid, got):
    desk = Account(fill=fill, slippage_bps=100)
    desk.prints(100)
    desk.order("buy", 2)
    desk.prints(200)
    desk.order("sell", 2)
    desk.prints(50)
    assert desk.fills() == [(1, 2, paid), (1, 2, got)]


def test_a_perpetuals_funding_rates_cost_it_nothing():
    desk = Account(fill="close")
    desk.stack.funding().set_history(1, [(MIDNIGHT + 2 * DAY, 0.01)])
    desk.prints(100)
    desk.order("buy", 5)
    desk.prints(100)
    desk.prints(100)
    assert (desk.account.position(1), desk.stack.funding().total_paid()) == (5, 0)
