"""The risk checks, in front of the paper broker, where every figure can be worked out by hand."""

import random

import numpy as np
import pytest

import tapewise as tw
from tapewise.venue.events import EVENT, Kind

from support.markets import SECOND, T0, stack

DAY = 86_400 * SECOND


class Hand(tw.Strategy):
    def __init__(self, symbols):
        super().__init__(symbols)
        self.events = []

    def on_order_update(self, ctx, event):
        self.events.append(event)


class Desk:
    def __init__(self, equity=10_000.0, **limits):
        registry = tw.SymbolRegistry()
        self.hand = Hand([registry.add_symbol("test", name) for name in ("BTC", "ETH")])
        self.broker = tw.PaperBroker(registry, stack(equity, taker_fee_bps=0, maker_fee_bps=0), limits=limits)
        self.runner, self.now = tw.Runner(registry, self.broker), T0
        self.runner.add_strategy(self.hand)
        self.runner.start()
        self.trade(100, symbol=2)
        self.trade(100)

    def trade(self, price=100, symbol=1, after=SECOND):
        self.now += after
        self.runner.on_trade(symbol, price, 1000, True, self.now)

    def outcome(self, order_id, price=100):
        self.trade(price)
        last = [event for event in self.hand.events if event.order_id == order_id][-1]
        return last.reject_reason or last.status

    def buy(self, qty, price=100):
        return self.outcome(self.hand.emit_market_buy(1, qty), price)

    def position(self):
        return self.broker.stack.account().position(1)


def test_an_order_over_the_size_limit_never_reaches_the_venue():
    desk = Desk(max_order_notional=500)
    assert (desk.buy(5.01), desk.buy(5), desk.position()) == ("max_order_notional", "filled", 5)
    assert desk.outcome(desk.hand.emit_limit_sell(1, 200, 3)) == "max_order_notional"


@pytest.mark.parametrize("limit", [3, {"btc": 3, "ETH": 1}])
def test_working_orders_count_toward_the_position_until_their_final_report(limit):
    desk = Desk(max_position=limit)
    resting = desk.hand.emit_limit_buy(1, 90, 2)
    assert (desk.buy(1.5), desk.buy(1)) == ("max_position", "filled")
    desk.hand.emit_cancel(resting)
    assert (desk.buy(2), desk.buy(2)) == ("max_position", "filled")
    assert desk.outcome(desk.hand.emit_market_sell(1, 6.5)) == "max_position"
    assert (desk.outcome(desk.hand.emit_market_sell(1, 6)), desk.position()) == ("filled", -3)


def test_notional_adds_up_over_symbols_and_never_blocks_closing():
    desk = Desk(max_notional=1000)
    desk.hand.emit_limit_sell(2, 150, 4)
    assert (desk.buy(4.5), desk.buy(4)) == ("max_notional", "filled")
    desk.trade(400)
    assert desk.outcome(desk.hand.emit_market_sell(1, 1), 400) == "filled"


def test_the_order_rate_slides_and_spares_cancels():
    desk = Desk(max_orders_per_minute=2)
    resting = desk.hand.emit_limit_buy(1, 90, 1)
    assert (desk.buy(1), desk.buy(1)) == ("filled", "max_orders_per_minute")
    desk.hand.emit_cancel(resting)
    assert desk.outcome(resting) == "canceled"
    desk.trade(after=57 * SECOND)
    assert desk.buy(1) == "filled"


def test_a_price_far_from_the_market_is_refused_on_either_side():
    desk = Desk(max_price_distance_bps=100)
    outcomes = [desk.outcome(desk.hand.emit_limit_buy(1, price, 1)) for price in (98.9, 99, 101.1)]
    assert outcomes == ["max_price_distance", "accepted", "max_price_distance"]


def test_a_silent_symbol_loses_its_quotes_and_takes_no_new_risk():
    desk = Desk(max_data_age_seconds=5)
    quote = desk.hand.emit_limit_buy(2, 90, 1)
    assert desk.outcome(quote) == "accepted"
    desk.trade(after=5 * SECOND)
    assert desk.outcome(quote) == "canceled"
    assert (desk.outcome(desk.hand.emit_market_buy(2, 1)), desk.buy(1)) == ("stale_data", "filled")
    desk.trade(symbol=2)
    assert desk.outcome(desk.hand.emit_limit_buy(2, 90, 1)) == "accepted"


def test_a_days_loss_leaves_only_closing_until_the_next_day():
    desk = Desk(max_daily_loss=50)
    desk.buy(10)
    bid, ask = desk.hand.emit_limit_buy(1, 50, 1), desk.hand.emit_limit_sell(1, 150, 4)
    desk.trade(95.01)
    assert desk.broker.risk_state == "running"
    desk.trade(95)
    assert (desk.broker.risk_state, desk.buy(1, 95)) == ("reduce_only", "only_reducing")
    assert desk.broker.risk_reason == "today's loss reached 50.00, and max_daily_loss is 50"
    assert (desk.outcome(bid, 95), desk.outcome(ask, 95)) == ("canceled", "accepted")
    # A flip is cut to what closes the position, with the resting ask counted.
    assert (desk.outcome(desk.hand.emit_market_sell(1, 20), 95), desk.position()) == ("filled", 4)
    assert [order.order_id for order in desk.hand.open_orders()] == [ask]
    desk.trade(95, after=DAY)
    assert (desk.broker.risk_state, desk.buy(1, 95)) == ("running", "filled")


def test_a_drawdown_counts_from_the_peak_and_lasts_until_it_is_lifted():
    desk = Desk(max_drawdown_pct=1, max_daily_loss=1000)
    desk.buy(10)
    desk.trade(200)
    desk.runner.on_mark(1, 189, desk.now)
    desk.trade(189, after=DAY)
    assert (desk.broker.risk_state, desk.buy(1, 189)) == ("reduce_only", "only_reducing")
    desk.broker.resume()
    assert (desk.buy(1, 189), desk.broker.risk_state, desk.broker.risk_reason) == ("filled", "running", None)


def test_a_liquidation_halts_and_lifting_the_halt_forgives_no_loss():
    desk = Desk(equity=100.0, max_daily_loss=95)
    desk.buy(19)
    desk.trade(95.1)
    assert (desk.broker.risk_state, desk.buy(1, 95)) == ("halted", "halted")
    desk.broker.resume()
    desk.trade(95)
    assert desk.broker.risk_state == "reduce_only"


def test_no_sequence_of_orders_passes_the_position_limit():
    desk, rng, reached = Desk(1e6, max_position=5), np.random.default_rng(0), 0
    for _ in range(1500):
        side, price = rng.choice(["buy", "sell"]), int(rng.integers(97, 104))
        for _ in range(rng.integers(3)):
            getattr(desk.hand, f"emit_limit_{side}")(1, price, int(rng.integers(1, 5)))
        if rng.random() < 0.2:
            desk.hand.emit_cancel_all()
        desk.trade(int(rng.integers(97, 104)), after=int(rng.choice([1, 4, 300])) * 10**6)
        reached = max(reached, abs(desk.position()))
    assert reached == 5


def test_limits_that_are_never_met_change_no_fill():
    def fills(limits):
        registry = tw.SymbolRegistry()
        registry.add_symbol("test", "BTC", 0.1, 0.001)
        broker = tw.PaperBroker(registry, limits=limits)
        runner = tw.Runner(registry, broker)
        runner.add_strategy(tw.MarketMaker([1]))
        runner.start()
        runner.replay(tw.synthesize(trades=3000, seed=5, book=True))
        return broker.fills_list()

    assert fills(None) == fills(tw.RiskLimits(max_position=10, max_notional=1e6, max_daily_loss=1e4)) != []


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"max_positon": 1}, "did you mean 'max_position'"),
        ({"max_position": "lots"}, "^limits: max_position: Input should be a valid number[^;]*$"),
        ({"max_notional": -1}, "greater than 0"),
        ({"max_daily_loss": float("nan")}, "max_daily_loss"),
        ({"max_position": {"BTC": 1, "ETC": 1}}, "but not ETH"),
    ],
)
def test_a_bad_limit_is_named(limits, cause):
    with pytest.raises(tw.InputError, match=cause):
        Desk(**limits)


def test_two_strategies_on_one_symbol_do_not_go_unnoticed():
    with pytest.warns(RuntimeWarning, match="two strategies trade ETH"):
        Desk().runner.add_strategy(Hand([2]))


class Gambler(tw.Strategy):
    """Takes and rests at random, and accepts a restriction now and then."""

    def __init__(self, seed, broker):
        super().__init__([1, 2])
        self.rng, self.broker, self.log = random.Random(seed), broker, []

    def on_trade(self, ctx, trade):
        chance, side = self.rng.random(), self.rng.choice(["buy", "sell"])
        self.log.append((self.broker.risk_reason, ctx.position, len(self.open_orders())))
        if chance < 0.01:
            getattr(self, f"emit_market_{side}")(trade.symbol, 5)
        elif chance < 0.02:
            getattr(self, f"emit_limit_{side}")(trade.symbol, trade.price + (2 if side == "sell" else -2), 1)
        elif chance < 0.025:
            self.broker.resume()


@pytest.mark.parametrize("seed", range(12))
def test_skipping_the_checks_of_quiet_prices_changes_no_verdict(seed):
    """An event that comes by itself is always checked."""
    rng, now_ns, ticks, rows = random.Random(seed), T0, {1: 1_000, 2: 1_000}, []
    for _ in range(4_000):
        symbol_id, now_ns = 1 + (rng.random() < 0.1), now_ns + rng.randrange(DAY // 100)
        ticks[symbol_id] += rng.randint(-3, 3)
        rows.append((now_ns, now_ns, ticks[symbol_id] * 10**7, 10**10, 0, symbol_id, Kind.TRADE, 0, 0, 0))
    limits, logs = {"max_daily_loss": 12, "max_drawdown_pct": 2, "max_data_age_seconds": 15_000}, []
    for is_batched in (True, False):
        registry = tw.SymbolRegistry()
        for name in ("BTC", "ETH"):
            registry.add_symbol("test", name, 0.1)
        broker = tw.PaperBroker(registry, stack(1_000.0, leverage=100), limits=limits)
        runner, gambler = tw.Runner(registry, broker), Gambler(seed, broker)
        runner.add_strategy(gambler)
        runner.start()
        if is_batched:
            runner.replay(tw.Tape.from_events(np.array(rows, EVENT)))
        for ts_ns, _, price, _, _, symbol_id, *_ in () if is_batched else rows:
            runner.on_trade(symbol_id, price / 1e8, 100, True, ts_ns)
        logs.append((gambler.log, broker.fills_list()))
    assert logs[0] == logs[1]
    assert len({reason for reason, _, _ in logs[0][0]}) > 3
