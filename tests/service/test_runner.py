import copy
import random

import pytest

import tapewise as tw

from support.markets import SECOND, SELLER, T0, feed, paper, stack, trades, venue_env


class Diary(tw.Strategy):
    """Runs `plan[n]` at the nth trade, and notes each hook."""

    def __init__(self, plan=(), symbols=(1,)):
        super().__init__(symbols)
        self.plan, self.calls, self.events = iter(plan), [], []

    def on_start(self):
        self.calls.append("start")

    def on_stop(self):
        self.calls.append("stop")

    def on_trade(self, ctx, trade):
        self.ctx, self.trade = ctx, trade
        self.calls.append(f"trade {trade.price:g}")
        next(self.plan, lambda strategy: None)(self)

    def on_fill(self, ctx, event):
        self.calls.append(f"fill {event.fill_qty:g} at {event.fill_price:g}, holding {ctx.position:g}")

    def on_order_update(self, ctx, event):
        self.calls.append(f"{event.status} {event.order_id}")
        self.events.append(event)


def test_reports_come_before_the_event_that_caused_them():
    diary = Diary([lambda s: s.emit_market_buy(1, 2)])
    runner, broker = paper(diary)
    feed(runner, trades([100, 101]))
    runner.stop()
    assert diary.calls == [
        "start",
        "trade 100",
        "accepted 1",
        "fill 2 at 101, holding 2",
        "filled 1",
        "trade 101",
        "stop",
    ]
    assert broker.stack.account().position(1) == 2
    assert diary.trade == tw.Trade(1, 101, 100, True, T0 + SECOND)
    assert (diary.ctx.best_bid, diary.ctx.best_ask, diary.ctx.entry_price, diary.ctx.is_long()) == (
        100.99,
        101,
        101,
        True,
    )


def test_a_limit_order_is_open_until_its_cancel_is_confirmed():
    diary = Diary([lambda s: s.emit_limit_sell(1, 110, 1, "post_only"), lambda s: s.emit_cancel(1)])
    runner, _ = paper(diary)
    feed(runner, trades([100, 100]))
    assert repr(diary.open_orders()) == "[<Signal 1: limit sell 1.0 at 110.0 post_only, symbol 1>]"
    runner.on_trade(1, 100, 1, True, T0 + 5 * SECOND)
    assert (diary.open_orders(), diary.events[-1].status) == ([], "canceled")


def test_a_partial_fill_leaves_the_rest_open():
    diary = Diary([lambda s: s.emit_limit_buy(1, 99.99, 50)])
    runner, _ = paper(diary)
    feed(runner, [(T0, 100, 0.01, 0), (T0 + SECOND, 99.99, 20, SELLER)])
    event = diary.events[-1]
    assert (event.status, event.is_maker, event.is_final) == ("partially_filled", True, False)
    assert diary.open_orders()[0].quantity == event.remaining_qty == pytest.approx(50 - event.fill_qty)


def test_a_cancel_that_loses_the_race_is_reported():
    diary = Diary([lambda s: s.emit_limit_buy(1, 99, 1), lambda s: s.emit_cancel_all()])
    runner, _ = paper(diary, stack(latency_ms=1500))
    feed(runner, trades([100, 100, 98, 98]))
    assert [event.status for event in diary.events] == ["accepted", "filled", "cancel_rejected"]


def test_each_strategy_hears_of_its_own_orders_and_all_hear_of_funding():
    buyer, bystander = (
        Diary([lambda s: s.emit_market_buy(1, 1)]),
        Diary([lambda s: s.emit_limit_buy(1, 99.995, 1)]),
    )
    runner, _ = paper(buyer)
    with pytest.warns(RuntimeWarning, match="two strategies"):
        runner.add_strategy(bystander)
    feed(runner, [*trades([100, 100]), (T0 + 8 * 3600 * SECOND, 100, 1, 0)])
    assert [(e.order_id, e.status) for e in buyer.events] == [(1, "accepted"), (1, "filled"), (0, "funding")]
    assert [(e.order_id, e.reject_reason) for e in bystander.events] == [(2, "tick_size"), (0, None)]
    assert (buyer.ctx.position, bystander.ctx.position, buyer.events[-1].fee) == (1, 0, 0.01)


def test_a_liquidation_flattens_the_strategy():
    diary = Diary([lambda s: s.emit_market_buy(1, 19)])
    runner, _ = paper(diary, stack(100.0))
    feed(runner, trades([100, 100]))
    runner.on_mark(1, 95, T0 + 2 * SECOND)
    assert diary.calls[-2:] == ["fill 19 at 95, holding 0", "liquidation 0"]


def test_a_book_is_shown_to_the_venue_and_the_strategy():
    class Lifter(Diary):
        def on_book_update(self, ctx):
            self.calls.append(f"book {ctx.best_bid:g} {ctx.mid_price:g} {ctx.best_ask:g}")
            if not self.events:
                self.emit_market_buy(1, 3)

    lifter = Lifter()
    runner, broker = paper(lifter)
    for second in range(2):
        runner.on_book_snapshot(1, [99], [5], [101, 102], [1, 5], T0 + second * SECOND)
    assert lifter.calls[1] == "book 99 100 101"
    assert [(fill["price"], fill["quantity"]) for fill in broker.fills_list()] == [(101, 1), (102, 2)]

    counter, tape = Lifter(), tw.synthesize(trades=50, seed=0, book=True)
    paper(counter, stack(1e6))[0].replay(tape)
    assert sum(call.startswith("book") for call in counter.calls) == tape.info()["book_updates"]


def test_a_flood_of_orders_is_refused_in_part_and_every_one_is_answered():
    diary = Diary([lambda s: [s.emit_limit_buy(1, 50, 0.01) for _ in range(5000)]])
    runner, _ = paper(diary)
    feed(runner, trades([100, 100]))
    assert sorted(event.order_id for event in diary.events) == list(range(1, 5001))
    assert len(diary.open_orders()) == sum(event.status == "accepted" for event in diary.events) == 300


def test_any_other_callable_just_receives_the_signals():
    registry, signals = tw.SymbolRegistry(), []
    symbol = registry.add_symbol("test", "BTC")
    runner = tw.Runner(registry, signals.append)
    runner.add_strategy(Diary([lambda s: s.emit_cancel(s.emit_limit_buy(symbol, 99, 2, "ioc"))]))
    runner.start()
    feed(runner, trades([100]))
    assert [(s.order_id, s.order_type, s.side, s.price, s.quantity) for s in signals] == [
        (1, "limit", "buy", 99, 2),
        (1, "cancel", None, 0, 0),
    ]
    with pytest.raises(RuntimeError, match="attached to no Runner"):
        tw.PaperBroker(registry).on_signal(signals[0])


def test_a_broker_takes_over_a_stack_that_an_env_has_used():
    env = venue_env(trades([100] * 3))
    env.step([1, 0, 0])
    runner, broker = paper(Diary(), env.venue_stack)
    assert (broker.stack.account().equity(), broker.fills_list()) == (10_000, [])
    env.reset()
    with pytest.raises(RuntimeError, match=r"stack\.copy"):
        feed(runner, trades([100]))


def test_misuse_is_named():
    class Forgetful(tw.Strategy):
        def __init__(self):
            pass

    runner, broker = paper(diary := Diary())
    for act, cause in [
        (lambda: runner.add_strategy(Forgetful()), r"super\(\).__init__"),
        (lambda: runner.add_strategy(diary), "already"),
        (lambda: runner.add_strategy(Diary(symbols=[9])), "not in the registry"),
        (lambda: runner.on_trade(9, 100, 1, True, T0), "not in the registry"),
        (lambda: runner.on_trade(1, float("nan"), 1, True, T0), "finite price"),
        (lambda: diary.emit_market_buy(2, 1), "trades the symbols"),
        (lambda: diary.emit_market_buy(1, -1), "quantity"),
        (lambda: diary.emit_limit_buy(1, 0, 1), "limit price"),
        (lambda: diary.emit_limit_buy(1, 9, 1, "day"), "tif"),
        (lambda: Diary().emit_market_buy(1, 1), "add_strategy"),
        (lambda: tw.Runner(runner.registry, broker), "already serves"),
        (lambda: (runner.stop(), feed(runner, trades([100]))), r"start\(\)"),
    ]:
        with pytest.raises((tw.InputError, tw.RunError), match=cause):
            act()


class Slow(tw.Strategy):
    """Turns its position at each trade that it is shown or, with `own_interval_ns`, that it picks itself."""

    def __init__(self, own_interval_ns=1, **options):
        super().__init__(1, **options)
        self.own_interval_ns, self.slot, self.seen = own_interval_ns, None, []

    def on_trade(self, ctx, trade):
        slot, self.slot = self.slot, trade.timestamp_ns // self.own_interval_ns
        if slot != self.slot:
            self.seen.append((trade, ctx.position, ctx.best_bid))
            self.emit_cancel_all()
            self.emit_limit_buy(1, ctx.best_bid, 0.01)
            self.emit_market_sell(1, 0.005)


@pytest.mark.parametrize("limits", [None, {"max_position": 100}])
@pytest.mark.parametrize("book", [False, True])
def test_a_decision_interval_shows_the_first_trade_of_each(book, limits):
    tape, runs = tw.synthesize(trades=3_000, seed=4, book=book), []
    for strategy in (Slow(decision_interval="3s"), Slow(3 * SECOND)):
        registry = tw.SymbolRegistry()
        registry.add_symbol("test", "BTCUSDT", 0.1)
        broker = tw.PaperBroker(registry, stack(1e6), limits=limits)
        runner = tw.Runner(registry, broker)
        runner.add_strategy(strategy)
        runner.start()
        runner.replay(tape)
        runs.append((strategy.seen, broker.fills_list()))
    assert runs[0] == runs[1]
    assert 50 < len(runs[0][0]) < 1_000
    assert any(fill["is_maker"] for fill in runs[0][1])


class Busy(tw.Strategy):
    """Trades at random from every hook, and notes all that it is shown."""

    def __init__(self, seed, **options):
        super().__init__(1, **options)
        self.rng, self.log = random.Random(seed), []

    def on_trade(self, ctx, trade):
        self.act(ctx, trade, 0.3)

    def on_order_update(self, ctx, event):
        self.act(ctx, event, 0.05)

    def act(self, ctx, cause, chance):
        self.log.append((cause, ctx.position, ctx.best_bid, ctx.last_trade_price))
        if self.rng.random() < chance and ctx.best_bid:
            qty, kind = self.rng.choice([0.01, 0.03, 0.2]), self.rng.randrange(4)
            if kind == 0:
                self.emit_limit_buy(1, ctx.best_bid, qty)
            elif kind == 1:
                self.emit_cancel_all()
            else:
                (self.emit_market_sell if ctx.position > 0 else self.emit_market_buy)(1, qty)


class BusyWithBook(Busy):
    def on_book_update(self, ctx):
        self.act(ctx, "book", 0.02)


@pytest.mark.parametrize("kind", [Busy, BusyWithBook])
@pytest.mark.parametrize("interval", [None, "2s"])
@pytest.mark.parametrize(
    "limits", [None, {"max_position": 0.1, "max_data_age_seconds": 1, "max_daily_loss": 60}]
)
def test_neither_a_second_strategy_nor_the_size_of_the_batches_changes_a_run(kind, interval, limits):
    tape, runs = tw.synthesize(trades=3_000, seed=5, book=True, symbols=2), []
    for others, rows in (([], len(tape.events)), ([tw.Hold(2)], 1)):
        registry, busy = tw.SymbolRegistry(), kind(1, decision_interval=interval)
        registry.add_symbol("test", "BTCUSDT", 0.1)
        registry.add_symbol("test", "ETHUSDT", 0.01)
        broker = tw.PaperBroker(registry, stack(1e6, report_latency_ms=40), limits=limits)
        runner = tw.Runner(registry, broker)
        for strategy in (*others, busy):
            runner.add_strategy(strategy)
        runner.start()
        for start in range(0, len(tape.events), rows):
            runner._engine.dispatch(tape.events[start : start + rows])
        runs.append((busy.log, broker.fills_list(), broker.risk_reason))
    assert runs[0] == runs[1]
    assert len(runs[0][1]) > 10
    assert any(getattr(cause, "status", None) == "rejected" for cause, *_ in runs[0][0]) or not limits


def test_a_strategy_that_joins_during_a_replay_sees_every_later_trade():
    late = Diary()
    with pytest.warns(RuntimeWarning, match="two strategies"):  # noqa: PT031
        runner, _ = paper(Diary([lambda _: None, lambda _: runner.add_strategy(late)]))
        runner.replay(trades([100, 101, 102, 103]))
    assert late.calls == ["start", "trade 102", "trade 103"]


def test_a_copy_of_a_runner_trades_on_its_own_broker():
    class Buyer(tw.Strategy):
        def on_trade(self, ctx, trade):
            self.emit_market_buy(1, 1)

    runner, broker = paper(Buyer([1]))
    feed(runner, trades([100, 100]))
    copied_runner, copied_broker = copy.deepcopy((runner, broker))
    feed(copied_runner, [(T0 + second * SECOND, 100, 100, 1) for second in (5, 6, 7)])
    assert (broker.stack.account().position(1), copied_broker.stack.account().position(1)) == (1, 4)
