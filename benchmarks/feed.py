"""Trades per CPU second in one burst: our feed against a plain `watch_trades` loop. Exits with 1 on a miss.

python benchmarks/feed.py [--trades N] [--runs N]

The local exchange runs in another process, so only the client's CPU time counts.
"""

import argparse
import asyncio
import multiprocessing
import sys
import time
from collections.abc import Awaitable, Callable
from multiprocessing.connection import Connection
from statistics import median
from typing import NamedTuple

import uvloop

from tapewise.replay.exchange.server import LocalExchange
from tapewise.replay.synth import synthesize
from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.clients import new_client
from tapewise.service.data.feed import Feed
from tapewise.service.engine.bus import Batch, EventBus

MIN_RATIO = 2.0
SYMBOL = "BTC/USDT:USDT"
SILENCE_S = 1.0  # after this much, the burst is over


class Run(NamedTuple):
    received: int
    cpu_s: float


class Tally:
    """Times a consumer from the burst's start to its last trade."""

    def __init__(self, start_burst: Callable[[], None]) -> None:
        self._start_burst = start_burst
        self._received, self._ended = 0, 0.0

    def add(self, trades: int) -> None:
        self._received += trades
        self._ended = time.process_time()

    async def measure(self, *work: Awaitable[None]) -> Run:
        tasks = [asyncio.ensure_future(each) for each in work]
        await asyncio.sleep(SILENCE_S)  # to subscribe
        began, before = time.process_time(), 0
        self._start_burst()
        while not self._received or self._received > before:
            before = self._received
            await asyncio.sleep(SILENCE_S)
        for task in tasks:
            task.cancel()
        return Run(self._received, self._ended - began)


async def ours(client: Client, tally: Tally) -> Run:
    queue = EventBus().queue

    async def publish() -> None:
        while True:
            await queue.put(Batch(await feed.next_batch()))

    async def consume() -> None:
        while batch := await queue.get():
            tally.add(len(batch.events))

    async with Feed(client, {1: SYMBOL}, mark=False) as feed:
        return await tally.measure(publish(), consume())


async def plain(client: Client, tally: Tally) -> Run:
    async def consume() -> None:
        while True:
            tally.add(len(await client.watch_trades(SYMBOL)))

    return await tally.measure(consume())


def serve(pipe: Connection, trades: int) -> None:
    async def run() -> None:
        async with LocalExchange(synthesize(trades=trades, seed=0), rate_limits=False) as exchange:
            exchange.looping = True
            pipe.send(exchange.url)
            while await asyncio.to_thread(pipe.recv):
                exchange.inject("burst", rows=trades)

    uvloop.run(run())


async def compare(venue: str, url: str, pipe: Connection, trades: int, runs: int) -> bool:
    results: dict[str, list[Run]] = {}
    for _ in range(runs):
        for name, consumer, options in (
            ("tapewise feed", ours, {}),
            ("watch_trades", plain, {}),
            ("watch_trades, large cache", plain, {"tradesLimit": trades}),
        ):
            client = new_client(venue, url=url, config={"options": options})
            await client.load_markets()
            results.setdefault(name, []).append(await consumer(client, Tally(lambda: pipe.send(True))))
            await client.close()
    # Trades that ccxt parsed and then dropped count in its favour.
    rates = {name: median(trades / run.cpu_s for run in each) for name, each in results.items()}
    for name, each in results.items():
        lost = median(trades - run.received for run in each)
        print(f"{venue:<13}{name:<27}{rates[name]:>9,.0f} trades per CPU second, {lost:,.0f} lost")
    ratio = rates.pop("tapewise feed") / max(rates.values())
    meets_target = ratio >= MIN_RATIO and all(run.received == trades for run in results["tapewise feed"])
    print(
        f"{venue:<13}{'ratio to the quicker':<27}{ratio:>9.1f}{'' if meets_target else '  MISSES ITS TARGET'}"
    )
    return meets_target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trades", type=int, default=20_000, help="in the burst, up to 50,000")
    parser.add_argument("--runs", type=int, default=3, help="the median counts")
    options = parser.parse_args()
    if not (1 <= options.trades <= 50_000 and options.runs >= 1):
        parser.error("--trades must be from 1 to 50,000, and --runs 1 or more")
    pipe, far_end = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(far_end, options.trades), daemon=True)
    server.start()
    url = pipe.recv()
    met = [uvloop.run(compare(v, url, pipe, options.trades, options.runs)) for v in ("binanceusdm", "bybit")]
    pipe.send(False)
    server.join()
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
