"""From a trade on the socket to its order's request on the socket: python benchmarks/live_path.py

Each side is a process of its own, with a local exchange of its own, and answers every trade with one order.
"""

import asyncio
import os
import sys
import tempfile
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import uvloop
from race import Result, shown

import tapewise as tw
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import OrderRecord

SYMBOL, PRICE, BID, QTY = "BTC/USDT:USDT", 50_000.0, 49_000.0, 0.01
WARM_UP, ORDERS, GAP_S = 20, 300, 0.02
KEY = "benchmark"


class Bidder(tw.Strategy):
    def on_trade(self, ctx: tw.SymbolContext, trade: tw.Trade) -> None:
        self.emit_limit_buy(trade.symbol, BID, QTY, "ioc")

    def get_state(self) -> dict[str, object]:
        return {}


async def plain_loop(url: str) -> None:
    """With ccxt's limiter off, which would hold orders back."""
    import ccxt.pro

    client = tw.point_at(ccxt.pro.binanceusdm({"apiKey": KEY, "secret": KEY, "enableRateLimit": False}), url)
    while True:
        for _ in await client.watch_trades(SYMBOL):
            await client.create_order(SYMBOL, "limit", "buy", QTY, BID, {"timeInForce": "IOC"})


class Stopwatch(deque[str]):
    """In place of the exchange's list of requests."""

    arrival: asyncio.Future[float] | None = None

    def append(self, request: str) -> None:
        if request == "POST /fapi/v1/order" and self.arrival and not self.arrival.done():
            self.arrival.set_result(time.perf_counter())


async def reaction_s(exchange: tw.LocalExchange, patience_s: float) -> float:
    exchange._core.wait_until(time.time_ns())
    await asyncio.sleep(GAP_S)
    exchange._site.requests.arrival = arrival = asyncio.get_running_loop().create_future()
    began = time.perf_counter()
    exchange.trade(PRICE, 1)
    took_s = await asyncio.wait_for(arrival, patience_s) - began
    await asyncio.sleep(GAP_S)
    return took_s


@asynccontextmanager
async def traded_by(*command: str) -> AsyncIterator[tw.LocalExchange]:
    """The exchange's address is the command's last word."""
    tape = tw.synthesize(trades=1, seed=0)
    shift_ns = time.time_ns() - int(tape.events["ts_ns"][0])
    async with tw.LocalExchange(tape, rate_limits=False, shift_ns=shift_ns) as exchange:
        exchange._site.requests = Stopwatch()
        exchange.step()
        keys = {"TAPEWISE_API_KEY": KEY, "TAPEWISE_API_SECRET": KEY}
        process = await asyncio.create_subprocess_exec(
            sys.executable, *command, exchange.url, env=os.environ | keys, stdout=asyncio.subprocess.DEVNULL
        )
        try:
            while not await _answers(exchange):
                assert process.returncode is None
            yield exchange
        finally:
            process.kill()
            await process.wait()


async def _answers(exchange: tw.LocalExchange) -> bool:
    try:
        return bool(await reaction_s(exchange, 1))
    except TimeoutError:
        return False


def sync_s(journal: Journal, order_id: int) -> float:
    order = OrderRecord(f"sync{order_id}", order_id, "BTCUSDT", 1, 1, 1, 0, False, 0)
    began = time.perf_counter()
    journal.save(order)
    return time.perf_counter() - began


def save_bidding_bundle(path: Path) -> None:
    """A 64x64 network that asks for the same as `Bidder`, whatever it sees."""
    import torch

    from tapewise.rl_env import FloxTradingEnv, make_bundle

    rules = {"tick_size": 0.1, "lot_size": 0.001, "min_notional": 100, "max_price_offset_ticks": 10_000}
    env = FloxTradingEnv.from_venue_stack(
        tw.VenueStack.binance_um_futures(), tape=tw.synthesize(trades=100, seed=0), max_position=QTY, **rules
    )
    widths = env.observation_space.shape[0], 64, 64
    layers = [part for pair in pairwise(widths) for part in (torch.nn.Linear(*pair), torch.nn.Tanh())]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(64, 3))
    with torch.no_grad():
        network[-1].weight.zero_()
        network[-1].bias.copy_(torch.tensor([1, -10_000, 1]))
    make_bundle(network, env).save(path)


async def measure(folder: Path) -> list[list[float]]:
    def run(state: str, *flags: str) -> tuple[str, ...]:
        limits = "--limit", "max_position=1", "--limit", "max_daily_loss=1000"
        place = "--exchange", "binanceusdm", "--symbol", SYMBOL, "--state", str(folder / state)
        return (
            "-m",
            "tapewise",
            "run",
            "--live",
            "--port",
            "0",
            "--log-level",
            "error",
            *limits,
            *place,
            *flags,
            "--url",
        )

    save_bidding_bundle(folder / "bundle")
    async with (
        traded_by(*run("first", "--policy", str(folder / "bundle"))) as bundle,
        traded_by(*run("second", "--strategy", f"{__file__}:Bidder")) as strategy,
        traded_by(__file__) as plain,
    ):
        with closing(Journal(folder / "third")) as journal:
            return [
                [*[await reaction_s(each, 10) for each in (bundle, strategy, plain)], sync_s(journal, number)]
                for number in range(WARM_UP + ORDERS)
            ][WARM_UP:]


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        taken_us = np.array(uvloop.run(measure(Path(folder)))) * 1e6
    (bundle, strategy, plain, sync), tails = np.percentile(taken_us, [50, 99], axis=0)
    print(f"Live path: the loop takes {plain:.0f} µs and a sync {sync:.0f}; p99 of each {tails.round()}")
    yield Result("Socket to socket, a bundle", bundle, plain + sync, "µs", "ccxt loop and a sync", 1)
    yield Result(
        "Socket to socket, a Python strategy", strategy, plain + sync, "µs", "ccxt loop and a sync", 1
    )


if __name__ == "__main__":
    uvloop.run(plain_loop(sys.argv[1])) if sys.argv[1:] else shown(results())
