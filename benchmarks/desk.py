"""What several strategies, a challenger and an open console cost: python benchmarks/desk.py"""

import json
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, suppress
from importlib import resources
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import uvloop
from race import Bound, Result, in_turns, shown

import tapewise as tw
from tapewise.service.assembly.modes import plan_run
from tapewise.service.config import RunConfig
from tapewise.service.daemon import listen
from tapewise.service.node import Node
from tapewise.service.system.logs import configure_logs

SYMBOLS, BUNDLES, TRADES_EACH, ROUNDS = 50, 20, 20_000, 5
MONTH_OF_TRADES = 13_000_000


def wide_tape(trades_each: int) -> tw.Tape:
    parts = []
    for symbol_id in range(1, SYMBOLS + 1):
        parts.append(events := tw.synthesize(trades=trades_each, seed=symbol_id, signal=0.3).events.copy())
        events["symbol_id"] = symbol_id
        events["ts_ns"] -= events["ts_ns"][0] - parts[0]["ts_ns"][0]
    events = np.concatenate(parts)
    symbols = [tw.TapeSymbol(i, f"S{i}USDT", 0.1, 0.001) for i in range(1, SYMBOLS + 1)]
    return tw.Tape.from_events(events[np.argsort(events["ts_ns"], kind="stable")], symbols)


def refresh(url: str) -> None:
    for path in ("status", "charts?symbol=BTCUSDT"):
        with urllib.request.urlopen(f"{url}/{path}") as reply:
            reply.read()


class Console(threading.Thread):
    """It asks as the console does, every other second, so that one run shows trading with and without it."""

    def __init__(self, url: str, node: Node) -> None:
        super().__init__(daemon=True)
        self.is_over, self.waits_s, self.rates = threading.Event(), list[float](), list[float]()
        self._url, self._stats = url, node.engine.stats

    def run(self) -> None:
        with suppress(OSError), ProcessPoolExecutor(1, get_context("spawn")) as browser:  # until the run ends
            browser.submit(refresh, self._url).result()
            while not self.is_over.is_set():
                began, trades = time.perf_counter(), self._stats.trades
                if len(self.rates) % 2:
                    browser.submit(refresh, self._url).result()
                    self.waits_s.append(time.perf_counter() - began)
                time.sleep(max(began + 1 - time.perf_counter(), 0))
                self.rates.append((self._stats.trades - trades) / (time.perf_counter() - began))


async def trade(
    on_started: Callable[[str, Node], None] = lambda url, node: None, **settings: Any
) -> tuple[float, Node]:
    """The CPU seconds from the first event to the last."""
    async with AsyncExitStack() as stack:
        node, began = Node(plan_run(RunConfig(**settings)), stack), []
        url = await listen(node, stack, None)
        node.bus.started.subscribe(lambda: on_started(str(url), node))
        node.bus.started.subscribe(lambda: began.append(time.process_time()))
        await node.run()
        return time.process_time() - began[0], node


def seconds(**settings: Any) -> float:
    return uvloop.run(trade(**settings))[0]


def several(folder: Path) -> Iterator[Result | Bound]:
    wide_tape(TRADES_EACH).save(tape := folder / "wide")
    tw.train(wide_tape(3_000), shared=True, steps=300_000).save(bundle := folder / "shared.bundle")
    groups = np.array_split([f"S{i}USDT" for i in range(1, SYMBOLS + 1)], BUNDLES)
    many = [{"name": f"s{k}", "policy": bundle, "symbols": own.tolist()} for k, own in enumerate(groups)]
    rival = [{"name": "a", "policy": bundle}, {"name": "b", "policy": bundle, "challenges": "a"}]
    place = {"tape": tape, "limits": {"max_position": 1, "max_daily_loss": 1e6}}
    for settings in ({"policy": bundle}, {"strategies": many}):
        summary = uvloop.run(trade(**place, **settings))[1].board.summary()
        print(json.dumps({name: summary[name] for name in ("trades", "orders", "fills")}))
    one_s, many_s, rival_s = in_turns(
        ROUNDS,
        lambda: seconds(policy=bundle, **place),
        lambda: seconds(strategies=many, **place),
        lambda: seconds(strategies=rival, **place),
    )
    yield Bound(f"{BUNDLES} bundles on {SYMBOLS} symbols, against one", many_s / one_s, "times", 1.5)
    print(f"With a challenger, and so a paper copy of its champion too: {rival_s / one_s:.2f} times")


def console(folder: Path) -> Iterator[Result | Bound]:
    tw.synthesize(trades=MONTH_OF_TRADES, seed=2, signal=0.3).save(tape := folder / "month")
    bundle = Path(str(resources.files("tapewise.workflows") / "demo.bundle"))
    consoles: list[Console] = []

    def watch(url: str, node: Node) -> None:
        consoles.append(Console(url, node))
        consoles[0].start()

    node = uvloop.run(trade(watch, tape=tape, policy=bundle, port=0, state=folder / "state"))[1]
    consoles[0].is_over.set()
    days = (node.history.samples[-1].ts_ns - node.history.samples[0].ts_ns) / 86_400e9
    rates, wait_ms = np.array(consoles[0].rates[:-1]), 1e3 * float(np.median(consoles[0].waits_s[-5:]))
    closed, opened = (rates[:-2:2] + rates[2::2]) / 2, rates[1:-1:2]
    print(f"{node.engine.stats.fills:,} fills in {days:.0f} days; {len(opened)} seconds with a console")
    yield Bound("The console's refresh after a month, flat out", wait_ms, "ms", 250)
    yield Bound("An open console slows trading by", 100 * float(np.median(closed / opened) - 1), "%", 5)


def results() -> Iterator[Result | Bound]:
    configure_logs("critical", "text")
    with tempfile.TemporaryDirectory() as folder:
        yield from several(Path(folder))
        yield from console(Path(folder))


if __name__ == "__main__":
    shown(results())
