"""`tapewise run` on a feed, as an operator runs it, against a local exchange."""

import asyncio
import json
import os
import signal
from contextlib import asynccontextmanager
from importlib import resources

import aiohttp
import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.assembly.modes import plan_run
from tapewise.service.config import load_config
from tapewise.workflows.demo import demo_tape

from support.cli import COMMAND, refusal, tapewise_json
from support.exchange import KEY, SECRET, until
from support.live import journal_rows

BUNDLE = resources.files("tapewise.workflows") / "demo.bundle"
LIMITS = "[limits]\nmax_position = 0.05\nmax_daily_loss = 500\n"
KEYS = {"TAPEWISE_API_KEY": KEY, "TAPEWISE_API_SECRET": SECRET}


@pytest.fixture
async def exchange():
    async with LocalExchange(demo_tape(), api_key=KEY, api_secret=SECRET, rate_limits=False) as exchange:
        exchange.looping = True
        exchange.play(100, await_client=True)
        yield exchange


@asynccontextmanager
async def running(folder, config, *flags, env=KEYS):
    """Leaving sends SIGTERM, and fills in the summary and the log."""
    (folder / "run.toml").write_text(f'policy = "{BUNDLE}"\n{config}')
    with (folder / "log").open("w") as log:
        command = *COMMAND, "run", "run.toml", "--json", "--log-level", "debug", *flags
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, env=os.environ | env, stdout=asyncio.subprocess.PIPE, stderr=log
        )
    result = {}
    try:
        await until(lambda: "started" in (folder / "log").read_text() or process.returncode is not None, 300)
        assert process.returncode is None, (folder / "log").read_text()
        yield result
        process.send_signal(signal.SIGTERM)
        result |= json.loads(await process.stdout.read()) | {"log": (folder / "log").read_text()}
        assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


def on(exchange, venue="binanceusdm"):
    return f'[exchange]\nname = "{venue}"\nurl = "{exchange.url}"\n'


def test_the_bundle_runs_on_a_tape_within_limits_and_without_ccxt(tmp_path):
    demo_tape().save(tmp_path / "tape")
    (tmp_path / "ccxt.py").write_text("raise ImportError('a run on a tape needs no ccxt')")
    (tmp_path / "run.toml").write_text(f'policy = "{BUNDLE}"\ntape = "tape"\n{LIMITS}')
    summary = tapewise_json("run", "run.toml", "--limit", "max_position=0.02", cwd=tmp_path)
    assert summary["fills"] > 0 < summary["reject_reasons"]["max_position"]


async def test_the_bundle_runs_on_paper_on_the_feed_and_records_it(exchange, tmp_path):
    async with running(tmp_path, f'record = "tape"\n{on(exchange)}', "--port", "0", env={}) as summary:
        url = (tmp_path / "log").read_text().partition("metrics=")[2].split()[0]
        async with aiohttp.ClientSession() as scraper, asyncio.timeout(120):
            while "tapewise_fills_total 0.0" in await (await scraper.get(url)).text():  # noqa: ASYNC110
                await asyncio.sleep(0.1)
    assert (summary["fills"] > 0, exchange.orders) == (True, [])
    assert len(tw.Tape.open(tmp_path / "tape").trades) >= summary["trades"] > 0


async def test_the_bundle_trades_live_halts_on_a_strangers_fill_and_goes_on_once_accepted(exchange, tmp_path):
    (tmp_path / "secret").write_text(SECRET + "\n")
    keys = {"TAPEWISE_API_KEY": KEY, "TAPEWISE_API_SECRET_FILE": "secret"}
    config, state = f'state = "state"\n{on(exchange, "bybit")}{LIMITS}', tmp_path / "state"
    # A number given in advance must lift nothing.
    async with running(tmp_path, config, "--live", "--accept", "1", env=keys) as first:
        await until(lambda: exchange.fills, 120)
        exchange.inject("foreign_order", side="sell", price=50_000, qty=0.002)
        await until(lambda: journal_rows(state, "SELECT 1 FROM notes"), 120)
    assert (first["risk_state"], first["restriction"]) == ("halted", 1)
    assert "someone else's order" in first["risk_reason"]
    assert first["positions"] == exchange.positions()

    orders = len(exchange.orders)
    async with running(tmp_path, config, "--live", "--accept", "1") as second:
        await until(lambda: len(exchange.orders) > orders, 120)
    assert (second["risk_state"], second["positions"]) == ("running", exchange.positions())
    written = first["log"] + second["log"] + "".join(path.read_text("latin-1") for path in state.iterdir())
    assert KEY not in written
    assert SECRET not in written


@pytest.mark.parametrize(
    ("config", "flags", "cause"),
    [
        ('tape = "t"', {}, "--live needs an exchange"),
        (f'exchange = "bybit"\n{LIMITS}', {}, "--live needs --state"),
        ('exchange = "bybit"\nstate = "s"', {}, "needs stated limits"),
        ('exchange = "bybit"\nstate = "s"\n[limits]\nmax_position = 1', {}, "needs stated limits"),
        (f'exchange = "bybit"\nstate = "s"\n{LIMITS}', {}, "no symbol to trade"),
        (f'exchange = "bybit"\nstate = "s"\n{LIMITS}', {"symbols": ["BTCUSDT"]}, "needs keys"),
        (f'exchange = "bybitt"\nstate = "s"\n{LIMITS}', {"symbols": ["BTCUSDT"]}, "did you mean 'bybit'"),
        ('[exchange]\nname = "bybit"\napi_secret = "hush"', {}, "must hold no API key"),
        ("live = true", {}, "unknown key 'live'"),
    ],
)
def test_going_live_takes_every_precaution(tmp_path, monkeypatch, config, flags, cause):
    for variable in KEYS:
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "run.toml").write_text(f'strategy = "hold"\n{config}')
    with pytest.raises(tw.InputError, match=cause) as caught:
        plan_run(load_config(tmp_path / "run.toml", exchange=flags or None), is_live=True)
    assert "hush" not in str(caught.value)
    assert not (tmp_path / "s").exists()


def test_a_secret_given_where_its_file_should_be_is_not_repeated(tmp_path):
    flags = "--exchange", "bybit", "--url", "http://127.0.0.1:1", "--symbol", "BTCUSDT", "--strategy", "hold"
    limits = "--limit", "max_position=1", "--limit", "max_daily_loss=1"
    env = os.environ | {"TAPEWISE_API_KEY": KEY, "TAPEWISE_API_SECRET_FILE": SECRET}
    message = refusal("run", "--live", "--state", "s", *flags, *limits, cwd=tmp_path, env=env)
    assert "cannot read the file that TAPEWISE_API_SECRET_FILE names" in message
    assert SECRET not in message
