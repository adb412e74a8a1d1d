"""Runs of several strategies."""

import asyncio

import tomli_w

import tapewise as tw

from support.daemon import running_node

NAMES = "BTCUSDT", "ETHUSDT", "SOLUSDT"
STRATEGIES = """
import pathlib, time
import tapewise as tw

class Flipper(tw.Strategy):
    def __init__(self, symbols, size=0.1, every=50, fails_at=None, hangs_at=None, naps_s=0):
        super().__init__(symbols)
        self.size, self.every, self.naps_s, self.seen = size, every, naps_s, 0
        self.fails_at, self.hangs_at = fails_at, hangs_at

    def on_trade(self, ctx, trade):
        self.seen += 1
        if self.seen == self.fails_at:
            raise ValueError("<b>boom</b>")
        if self.seen == self.hangs_at:
            time.sleep(3600)
        if self.seen % self.every == 0 and not self.open_orders():
            time.sleep(self.naps_s)
            (self.emit_market_sell if ctx.position > 0 else self.emit_market_buy)(trade.symbol, self.size)

    def get_state(self):
        return {"seen": self.seen}

    def set_state(self, state):
        self.seen = state["seen"]

class Holder(tw.Strategy):
    def __init__(self, symbols, size=0.1):
        super().__init__(symbols)
        self.size = size

    def on_trade(self, ctx, trade):
        if ctx.is_flat() and not self.open_orders(trade.symbol):
            (self.emit_market_buy if self.size > 0 else self.emit_market_sell)(trade.symbol, abs(self.size))

    def get_state(self):
        return {}

class Target(Holder):
    def on_trade(self, ctx, trade):
        if (lacking := self.size - ctx.position) and not self.open_orders():
            (self.emit_market_buy if lacking > 0 else self.emit_market_sell)(trade.symbol, abs(lacking))
"""


def desk_in(folder, monkeypatch=None, **options):
    """A tape of three symbols, and strategies in `desk_strategies.py`."""
    tape = tw.synthesize(**{"trades": 30_000, "seed": 3, "symbols": 3} | options)
    tape.save(folder / "tape")
    (folder / "desk_strategies.py").write_text(STRATEGIES)
    if monkeypatch:
        monkeypatch.chdir(folder)
    return tw.Tape.open(folder / "tape")


def only(tape, symbol_id):
    events = tape.events
    return tw.Tape.from_events(events[events["symbol_id"] == symbol_id], [tape.symbols[symbol_id]])


def rules_of(tape, symbol_id):
    symbol = tape.symbols[symbol_id]
    return {"tick_size": symbol.tick_size, "lot_size": symbol.lot_size, "symbol_id": symbol_id}


def python(name, kind, symbol=None, **own):
    """A [[strategies]] entry. Other keywords than its keys are params."""
    keys = {key: own.pop(key) for key in ("limits", "challenges") if key in own}
    symbols = {"symbols": [symbol]} if symbol else {}
    return {"name": name, "strategy": f"desk_strategies:{kind}", "params": own} | symbols | keys


def write_config(folder, strategies, **settings):
    (folder / "desk.toml").write_text(tomli_w.dumps(settings | {"strategies": strategies}))
    return "desk.toml"


async def finished(**settings):
    """The summary of a run to its end."""
    async with running_node(**settings) as node:
        await asyncio.wait_for(node.task, 120)
        return node.board.summary()


def outcome(figures):
    return figures["fills"], figures["fills_digest"]
