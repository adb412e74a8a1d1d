"""`serve` and `record`, each in a process of its own."""

import asyncio
import json
import re
import signal
import subprocess
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange

from support.cli import COMMAND, refusal
from support.exchange import BTC, KEY, SECRET, btc_tape, client_of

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
