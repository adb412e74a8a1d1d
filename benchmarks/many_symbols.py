"""A live run on many symbols, against the local exchange and its rate limits. Exits with 1 on a miss.

python benchmarks/many_symbols.py

These are waits that a venue's budget sets, so they are in seconds and have no peer.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import tapewise as tw
from tapewise.service.engine.compiling import load_engine

PRESETS = {"binanceusdm": "binance_um_futures", "bybit": "bybit_linear"}
AIMS_S = {"start": 15.0, "in doubt after a 1 s cut": 5.0, "cancel every order": 5.0, "flatten": 5.0}
TOKEN = "made-up"
ENV = {"TAPEWISE_API_KEY": "key", "TAPEWISE_API_SECRET": "secret", "TAPEWISE_CONTROL_TOKEN": TOKEN}
PATIENCE_S = 120.0


class Holder(tw.Strategy):
    """A small position and a resting bid in each symbol, at a pace that both venues take."""

    sent_at = 0.0

    def on_trade(self, ctx: tw.SymbolContext, trade: tw.Trade) -> None:
        if self.open_orders(trade.symbol) or time.monotonic() < self.sent_at + 0.15:
            return
        self.sent_at, lot, tick = time.monotonic(), ctx.lot_size or 1.0, ctx.tick_size or 0.01
        qty = round(lot * (150 // (trade.price * lot) + 1), 8)
        if ctx.is_flat():
            self.emit_market_buy(trade.symbol, qty)
        else:
            self.emit_limit_buy(trade.symbol, round(trade.price * 0.9 // tick * tick, 8), qty)


class Process:
    def __init__(self, log: Path) -> None:
        self.log = log
        address = re.compile(r"(?:page|url)=(http://[\d.:]+)")
        seconds_until(lambda: address.search(log.read_text()))
        self.url = address.findall(log.read_text())[0]

    def ask(self, path: str, body: bytes | None = None) -> Any:
        request = urllib.request.Request(self.url + path, body, {"Authorization": f"Bearer {TOKEN}"})
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)


@contextmanager
def started(folder: Path, *args: str) -> Iterator[Process]:
    """Leaving kills it."""
    log, command = folder / f"{args[0]}.log", [sys.executable, "-m", "tapewise", *args, "--port", "0"]
    with (
        log.open("w") as file,
        subprocess.Popen(command, cwd=folder, env=os.environ | ENV, stdout=file, stderr=file) as process,
    ):
        try:
            yield Process(log)
        finally:
            process.kill()


def seconds_until(condition: Callable[[], object]) -> float:
    began = time.monotonic()
    while not condition():
        if time.monotonic() > began + PATIENCE_S:
            raise TimeoutError
        time.sleep(0.05)
    return time.monotonic() - began


def tape_of(count: int, has_book: bool) -> tw.Tape:
    """A synthetic market for each symbol."""
    markets = [np.array(tw.synthesize(trades=1_500, seed=i, book=has_book).events) for i in range(count)]
    for symbol_id, market in enumerate(markets, 1):
        market["symbol_id"] = symbol_id
        market["ts_ns"] += markets[0]["ts_ns"][0] - market["ts_ns"][0]  # each seed has a start of its own
    events = np.concatenate(markets)
    symbols = [tw.TapeSymbol(i, f"COIN{i}USDT", 0.1, 0.001) for i in range(1, count + 1)]
    return tw.Tape.from_events(events[np.argsort(events["ts_ns"], kind="stable")], symbols)


def measure(folder: Path, venue: str, count: int, has_book: bool) -> tuple[dict[str, float], int]:
    """The waits, and how often the venue refused a call for its rate."""
    tape = tape_of(count, has_book).save(folder / "tape")
    (folder / "run.toml").write_text(
        f"""strategy = {json.dumps(f"{Path(__file__).absolute()}:Holder")}
        limits = {{ max_notional = 50_000, max_daily_loss = 1_000 }}
        exchange.symbols = {json.dumps([symbol.name for symbol in tape.symbols.values()])}
        exchange.book = {json.dumps(has_book)}"""
    )
    waits = {}
    with started(folder, "serve", "tape", "--now", "--venue", PRESETS[venue]) as server:
        flags = "run", "run.toml", "--live", "--state", "state", "--exchange", venue, "--url", server.url
        began = time.monotonic()
        with started(folder, *flags) as daemon:

            def account() -> Any:
                return server.ask("/tapewise/status")

            def is_in_doubt() -> bool:
                return any("account's stream" in problem for problem in daemon.ask("/status")["problems"])

            seconds_until(lambda: daemon.ask("/status")["ready"])
            waits["start"] = time.monotonic() - began
            seconds_until(lambda: account()["open_orders"] == count and all(account()["positions"].values()))
            server.ask("/tapewise/fault?name=private_down&seconds=1", b"")
            waits["in doubt after a 1 s cut"] = seconds_until(is_in_doubt) + seconds_until(
                lambda: not is_in_doubt()
            )
            daemon.ask("/control/pause", b"")
            waits["cancel every order"] = seconds_until(lambda: not account()["open_orders"])
            daemon.ask("/control/flatten", b"")
            waits["flatten"] = seconds_until(lambda: not any(account()["positions"].values()))
            return waits, daemon.log.read_text().count("rate limit was hit")


def main() -> None:
    load_engine()
    missed = False
    for count, has_book in ((30, False), (50, True)):
        for venue in PRESETS:
            with tempfile.TemporaryDirectory() as folder:
                waits, refusals = measure(Path(folder), venue, count, has_book)
            print(f"{venue}, {count} symbols{' with books' * has_book}: {refusals} calls over the rate limit")
            missed |= refusals > 0
            for name, seconds in waits.items():
                is_miss = count == 30 and seconds > AIMS_S[name]
                print(f"  {name:<26}{seconds:>6.1f} s{'  MISSES ITS TARGET' * is_miss}")
                missed |= is_miss
    sys.exit(missed)


if __name__ == "__main__":
    main()
