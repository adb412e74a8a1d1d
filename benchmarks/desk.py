"""What several strategies, a challenger and an open console cost: python benchmarks/desk.py"""

import json
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import AsyncExitStack
from importlib import resources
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


def watch(url: str, symbol: str, stop: threading.Event, waits_s: list[float]) -> None:
    """As the console asks."""
    while not stop.wait(1.0):
        began = time.perf_counter()
        try:
            for path in ("status", f"charts?symbol={symbol}"):
                with urllib.request.urlopen(f"{url}/{path}") as reply:
                    reply.read()
        except OSError:
            return
        waits_s.append(time.perf_counter() - began)


async def trade(watched: str | None, waits_s: list[float], **settings: Any) -> tuple[float, Node]:
    """The event loop's CPU seconds from the first event to the last."""
    async with AsyncExitStack() as stack:
        node, began = Node(plan_run(RunConfig(**settings)), stack), []
        node.bus.started.subscribe(lambda: began.append(time.thread_time()))
        if (url := await listen(node, stack, None)) and watched:
            threading.Thread(target=watch, args=(url, watched, stop := threading.Event(), waits_s)).start()
            stack.callback(stop.set)
        await node.run()
        return time.thread_time() - began[0], node


def seconds(watched: str | None = None, **settings: Any) -> float:
    return uvloop.run(trade(watched, [], **settings))[0]


def several(folder: Path) -> Iterator[Result | Bound]:
    wide_tape(TRADES_EACH).save(tape := folder / "wide")
    tw.train(wide_tape(3_000), shared=True, steps=300_000).save(bundle := folder / "shared.bundle")
    groups = np.array_split([f"S{i}USDT" for i in range(1, SYMBOLS + 1)], BUNDLES)
    many = [{"name": f"s{k}", "policy": bundle, "symbols": own.tolist()} for k, own in enumerate(groups)]
    rival = [{"name": "a", "policy": bundle}, {"name": "b", "policy": bundle, "challenges": "a"}]
    place = {"tape": tape, "limits": {"max_position": 1, "max_daily_loss": 1e6}}
    for settings in ({"policy": bundle}, {"strategies": many}):
        summary = uvloop.run(trade(None, [], **place, **settings))[1].board.summary()
        print(json.dumps({name: summary[name] for name in ("trades", "orders", "fills")}))
    one_s, many_s, rival_s = in_turns(
        ROUNDS,
        lambda: seconds(policy=bundle, **place),
        lambda: seconds(strategies=many, **place),
        lambda: seconds(strategies=rival, **place),
    )
    yield Bound(f"{BUNDLES} bundles on {SYMBOLS} symbols, against one", many_s / one_s, "times", 1.5)
    yield Bound("A challenger and its champion, against one", rival_s / one_s, "times", 3.5)


def console(folder: Path) -> Iterator[Result | Bound]:
    tw.synthesize(trades=MONTH_OF_TRADES, seed=2, signal=0.3).save(tape := folder / "month")
    bundle = Path(str(resources.files("tapewise.workflows") / "demo.bundle"))
    waits_s: list[float] = []
    settings = {"tape": tape, "policy": bundle, "port": 0}
    node = uvloop.run(trade("BTCUSDT", waits_s, state=folder / "state", **settings))[1]
    days = (node.history.samples[-1].ts_ns - node.history.samples[0].ts_ns) / 86_400e9
    print(f"{node.engine.stats.fills:,} fills in {days:.0f} days")
    yield Bound(
        "The console's refresh after a month, flat out", 1e3 * float(np.median(waits_s[-3:])), "ms", 250
    )
    closed_s, open_s = in_turns(3, lambda: seconds(**settings), lambda: seconds("BTCUSDT", **settings))
    yield Bound("An open console slows trading by", 100 * (open_s / closed_s - 1), "%", 5)


def results() -> Iterator[Result | Bound]:
    configure_logs("critical", "text")
    with tempfile.TemporaryDirectory() as folder:
        yield from several(Path(folder))
        yield from console(Path(folder))


if __name__ == "__main__":
    shown(results())
