"""`serve` and `record`, each in a process of its own."""

import asyncio
import json
import re
import signal
import subprocess
import time
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.venue.events import FUNDING

from support.cli import COMMAND, refusal
from support.daemon import running_node
from support.exchange import BTC, KEY, SECRET, VENUES, btc_tape, client_of, until
from support.markets import SECOND, T0

FIELDS = ["ts_ns", "price", "qty", "side"]


@asynccontextmanager
async def started(*args, says):
    """The process, and the line of its log that says so."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*COMMAND, *map(str, args), **pipes)
    try:
        while says not in (line := (await process.stderr.readline()).decode()):
            assert line, "it ended early"
        yield process, line
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def stopped(process):
    process.send_signal(signal.SIGTERM)
    out, log = await process.communicate()
    assert process.returncode == 0, log
    return json.loads(out), log.decode()


async def test_serve_plays_for_its_first_client_and_sums_up(tmp_path):
    btc_tape().save(tmp_path / "tape")
    flags = ("--port", 0, "--speed", 200, "--loop", "--api-key", KEY, "--api-secret", SECRET, "--json")
    async with started("serve", tmp_path / "tape", *flags, says="serving") as (process, line):
        async with client_of(SimpleNamespace(url=re.search(r"http://127\S+", line)[0])) as client:
            assert (await client.watch_trades(BTC))[0]["id"] == "1"
            await client.create_order(BTC, "market", "buy", 0.01)
            while not await client.fetch_positions([BTC]):
                await client.watch_trades(BTC)
        summary, log = await stopped(process)
    assert (summary["fills"], summary["positions"]) == (1, {"BTCUSDT": 0.01})
    assert SECRET not in line + log


async def test_now_puts_the_start_at_the_present_and_moves_the_funding_with_it(tmp_path):
    plain = btc_tape(50_000 + np.arange(1_000), gap=SECOND // 10)
    rates = np.array([(T0 + 60 * SECOND + SECOND // 2, 1, 0.003)], FUNDING)
    tw.Tape.from_events(plain.events, plain.symbols, rates).save(tmp_path / "tape")
    flags, began_ms = ("--port", 0, "--now", "--start", "+1m"), time.time() * 1e3
    async with (
        started("serve", tmp_path / "tape", *flags, says="serving") as (_, line),
        client_of(SimpleNamespace(url=re.search(r"http://127\S+", line)[0])) as client,
    ):
        while (latest := (await client.watch_trades(BTC))[-1])["price"] < 50_610:
            pass
        first, [funding] = (await client.fetch_trades(BTC))[0], await client.fetch_funding_rate_history(BTC)
    assert first["price"] == 50_600
    assert began_ms < first["timestamp"] < latest["timestamp"] <= time.time() * 1e3
    assert (funding["timestamp"] - first["timestamp"], funding["fundingRate"]) == (500, 0.003)


async def test_history_ends_at_the_present_and_the_rest_of_the_tape_follows(tmp_path):
    btc_tape(50_000 + np.arange(1_000), gap=60 * SECOND).save(tmp_path / "tape")
    flags, began_ms = ("--port", 0, "--now", "--history", "599.5m"), time.time() * 1e3
    async with (
        started("serve", tmp_path / "tape", *flags, says="serving") as (_, line),
        client_of(SimpleNamespace(url=re.search(r"http://127\S+", line)[0])) as client,
    ):
        candles, last = await client.fetch_ohlcv(BTC, limit=1_000), (await client.fetch_trades(BTC))[-1]
    assert [candle[4] for candle in candles[:600]] == list(range(50_000, 50_600))
    assert began_ms < last["timestamp"] + 30_000 - 60_000 * (last["price"] - 50_599) < time.time() * 1e3


async def test_a_shifted_tape_loops_from_its_first_row():
    async with LocalExchange(btc_tape([1, 2, 3], gap=SECOND), shift_ns=60 * SECOND) as exchange:
        exchange.looping = True
        rows = exchange.step(5)
    assert (rows["price"] / 1e8).tolist() == [1, 2, 3, 1, 2]
    assert ((rows["ts_ns"] - T0) / SECOND).tolist() == [60, 61, 62, 63, 64]


@pytest.mark.parametrize("venue", VENUES)
async def test_a_paper_run_misses_no_trade_of_a_replay_that_has_begun_again(venue, tmp_path):
    tape = btc_tape(50_000 + np.arange(9))
    async with AsyncExitStack() as serving:
        first = await serving.enter_async_context(LocalExchange(tape))
        place = {"name": venue, "url": first.url, "symbols": [BTC]}
        async with running_node(exchange=place, strategy="hold", state=tmp_path) as run:
            first.step(5)
            await until(lambda: run.board.summary()["trades"] == 5)
            await serving.aclose()
            port = urlsplit(place["url"]).port
            later = LocalExchange(tape, port=port, shift_ns=3_600 * SECOND)
            await serving.enter_async_context(later)
            await until(lambda: run.source.counts["reconnects"] and run.source.is_connected)
            later.step(9)
            await until(lambda: run.board.summary()["trades"] == 5 + 9)


@pytest.mark.filterwarnings("ignore:.*torn tail")
async def test_a_recording_survives_sigkill_and_goes_on_without_a_gap(tmp_path):
    tape = tw.synthesize(trades=30_000, seed=1)
    async with LocalExchange(tape) as exchange:
        command = ("record", "binanceusdm", BTC, "--out", tmp_path, "--url", exchange.url, "--rotate", "50ms")
        async with started(*command, says="recording") as (process, _):
            while len(list(tmp_path.glob("*.floxlog"))) < 3:
                exchange.step(10)
                await exchange.delivered()
                await asyncio.sleep(0.01)
            exchange.step(3_000)
            await asyncio.sleep(0.02)
            process.kill()
        survived = tw.Tape.open(tmp_path).trades
        assert len(survived) >= 20
        assert survived[FIELDS].tolist() == tape.events[: len(survived)][FIELDS].tolist()

        exchange.step(1_000)
        async with started(*command, "--json", says="recording") as (process, _):
            exchange.step(100)
            await exchange.delivered()
            summary, _ = await stopped(process)
        released = exchange.status()["rows"]
    assert tw.Tape.open(tmp_path).trades[FIELDS].tolist() == tape.events[:released][FIELDS].tolist()
    assert (summary["trades"], summary["gaps"]) == (released - len(survived), 0)
    assert summary["refilled"] >= 1_000


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("serve", "nowhere"), "does not exist"),
        (("serve", "nowhere", "--speed", 0), "above 0"),
        (
            ("record", "binanceusd", BTC, "--out", "x", "--url", "http://127.0.0.1:1"),
            "did you mean 'binanceus",
        ),
        (("record", "bybit", BTC, "--out", "x", "--url", "127.0.0.1:1"), "must look like"),
    ],
)
def test_bad_input_gets_one_message(args, message, tmp_path):
    assert message in refusal(*args, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
