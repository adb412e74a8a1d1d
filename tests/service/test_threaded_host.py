"""A strategy on a thread of its own sees what a direct one sees, however far it falls behind."""

import math
import threading
from functools import partial

import pytest

import tapewise as tw
from tapewise.service.engine.threaded_host import ThreadedStrategyHost

from support.markets import stack

TAPE = tw.synthesize(trades=400, seed=3, book=True)


class Watcher(tw.Strategy):
    """It rests two orders at the start, and can be held up in one hook."""

    def __init__(self, stalls_at=None):
        super().__init__(1)
        self.log, self.stalls_at, self.may_go_on = [], stalls_at, threading.Event()

    def on_trade(self, ctx, trade):
        if not self.log:
            self.emit_limit_buy(1, trade.price - 1, 0.01)
            self.emit_limit_sell(1, trade.price + 1, 0.01)
        self.note(ctx, trade)

    def on_order_update(self, ctx, event):
        self.note(ctx, event)

    def note(self, ctx, cause):
        if len(self.log) == self.stalls_at:
            self.may_go_on.wait()
        self.log.append((cause, ctx.position, ctx.best_bid, ctx.last_trade_price))


@pytest.mark.parametrize("stalls_at", [1, 2, 3, 10])
async def test_it_misses_nothing_and_holds_up_neither_the_market_nor_another_strategy(stalls_at):
    logs, failures = [], []
    for watcher in (Watcher(), Watcher(stalls_at)):
        registry = tw.SymbolRegistry()
        registry.add_symbol("test", "BTCUSDT", 0.1)
        engine = tw.Runner(registry, tw.PaperBroker(registry, stack(1e6)))._engine
        threaded = partial(
            ThreadedStrategyHost, broker=engine.broker, max_lag_s=math.inf, on_failure=failures.append
        )
        host = engine.add_strategy(watcher, threaded) if logs else engine.add_strategy(watcher)
        with pytest.warns(RuntimeWarning, match="two strategies"):
            other = engine.add_strategy(tw.Hold(1))
        engine.start()
        rows = TAPE.events
        while len(rows):
            if len(watcher.log) < stalls_at:  # its first orders must go out at the same moment
                await host.catch_up(0.05)
            rows = rows[engine.dispatch(rows) :]
        assert other.contexts[1].last_trade_price == TAPE.trades["price"][-1] / 1e8
        assert host.is_behind == bool(logs)
        watcher.may_go_on.set()
        await host.catch_up(60)
        host.dismiss()
        logs.append(watcher.log)
    assert (logs[0], failures) == (logs[1], [])
    assert any(position for _, position, *_ in logs[0])
