"""Candles and universes from the command line, from an exchange, and live."""

import asyncio
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.data import candle_download
from tapewise.service.data.candle_download import CandleRequest, download_candles

from support.candles import DAY, MINUTE, START, random_tape
from support.cli import refusal, tapewise_json
from support.daemon import KEYS, running_node
from support.exchange import KEY, SECRET, VENUES, until
from support.live import venue_stack
from support.ohlcv import candles_from, coin
from support.tape_archive import serving_archive
from support.tasks import erratic

TAPE = random_tape((3 * DAY, 30_000))
FIRST_DAY = START // DAY + 1
END_NS = int(TAPE.trades["ts_ns"][-300])


def exchange_near_the_end():
    keys = {"api_key": KEY, "api_secret": SECRET, "rate_limits": False}
    history_ns = END_NS - int(TAPE.trades["ts_ns"][0])
    return LocalExchange(TAPE, venue_stack(), start_ns=END_NS, history_ns=history_ns, **keys)


@pytest.mark.parametrize("venue", VENUES)
async def test_a_download_from_an_exchange_gives_the_candles_of_its_trades(venue, tmp_path):
    day = f"{datetime.fromtimestamp(FIRST_DAY * 86_400, UTC):%F}"
    async with exchange_near_the_end() as exchange:
        flags = ["--exchange", venue, "--url", exchange.url, "--start", day, "--cache", tmp_path / "cache"]
        command = "tape", "download", "BTCUSDT", tmp_path / "tape", *flags, "--interval"
        assert "1m, 3m" in await asyncio.to_thread(refusal, *command, "7m")
        await asyncio.to_thread(tapewise_json, *command, "1m")
    expected = candles_from(TAPE.slice(FIRST_DAY * DAY, (FIRST_DAY + 1) * DAY))
    assert tw.Tape.open(tmp_path / "tape").events.tolist() == expected.events.tolist()


async def test_a_download_goes_on_from_its_last_whole_row_and_waits_for_a_candle_to_close(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(candle_download, "_PAGE", 500)
    async with exchange_near_the_end() as exchange:
        asked = CandleRequest(VENUES[0], "1m", FIRST_DAY * DAY // 10**6, 2 * END_NS // 10**6, exchange.url)
        pages = []
        [file] = await download_candles(asked, ["BTC/USDT:USDT"], tmp_path, lambda *_: pages.append(1))
        whole, first = file.read_bytes(), len(pages)
        file.write_bytes(whole[:-10_000])
        await download_candles(asked, ["BTC/USDT:USDT"], tmp_path, lambda *_: pages.append(1))
    assert (file.read_bytes(), len(pages) - first) == (whole, 1)
    assert first > 4
    assert pl.read_csv(file)["timestamp"].max() * 10**6 + MINUTE <= END_NS


def test_flags_that_would_change_nothing_are_refused(tmp_path):
    flags = "--start", "2026-01-01", "--interval", "5m", "--base-url", "http://127.0.0.1:9"
    assert "klines" in refusal("tape", "download", "AAAUSDT", tmp_path / "tape", *flags, "--data", "trades")
    assert "--book" in refusal("tape", "synth", tmp_path / "tape", "--book", "--market", "avellaneda-stoikov")


def test_klines_from_the_archive(tmp_path):
    rows = coin(1, 288, 0).drop("symbol").with_columns(*(pl.lit(0).alias(str(n)) for n in range(6)))
    with serving_archive() as archive:
        path = "data/futures/um/daily/klines/AAAUSDT/5m/AAAUSDT-5m-2026-01-01.zip"
        archive.publish(path, rows.write_csv(include_header=False))
        flags = (
            "--start",
            "2026-01-01",
            "--interval",
            "5m",
            "--base-url",
            archive.url,
            "--cache",
            tmp_path / "c",
        )
        info = tapewise_json("tape", "download", "AAAUSDT", tmp_path / "tape", *flags)
    assert (info["candles"], info["symbols"][0]["name"]) == (288, "AAAUSDT")


@pytest.mark.parametrize(
    "task", [{"max_position": 0.05}, {"task": "portfolio"}], ids=["position", "portfolio"]
)
@pytest.mark.filterwarnings("ignore")
async def test_a_policy_from_candles_trades_live_on_what_they_would_show(task, tmp_path, monkeypatch):
    features = {"move": 'change(log(close("1m")), 3) * 1e3', "volume": 'zscore(volume("5m"), 12)'}
    candles, rules = candles_from(TAPE), {"tick_size": 0.1, "lot_size": 0.001, "max_price_offset_ticks": 0}
    erratic(venue_stack(), tape=candles, features=features, **rules, **task).save(tmp_path / "b")
    expected = {row[0]: row[1:] for row in tw.compute_features(candles, features).rows()}
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    async with exchange_near_the_end() as exchange:
        source = {"name": VENUES[0], "url": exchange.url, "symbols": ["BTC/USDT:USDT"]}
        limits = {"max_notional": 1e6, "max_daily_loss": 1e4}
        settings = {
            "policy": tmp_path / "b",
            "exchange": source,
            "state": tmp_path / "state",
            "limits": limits,
        }
        async with running_node(True, **settings) as node:
            seen, host = {}, node.engine.hosts[0]
            node.bus.decisions.subscribe(
                lambda values, *_: seen.update({host.formulas.now_ns: values.tolist()})
            )
            while len(seen) < 12 or not exchange.fills:
                before = node.engine.stats.trades
                assert len(exchange.step()), node.board.problems()
                await until(lambda before=before: node.engine.stats.trades > before)
                await asyncio.sleep(0.02)
    closes = np.array(list(expected))
    for now_ns, values in seen.items():
        assert values == pytest.approx(expected[closes[closes <= now_ns].max()], rel=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_the_other_jobs_take_candles(tmp_path):
    pl.concat(coin(n, 1_500, 0, 0.4) for n in range(3)).write_parquet(file := tmp_path / "coins.parquet")
    flags = "--tape", file, "--task", "portfolio", "--shared", "--steps", 20_000, "--workers", 1
    assert tapewise_json("walk-forward", *flags, "--folds", 2, "--seeds", 1)["n_folds"] == 2
    tapewise_json("tune", *flags, "--trials", 3, "--folds", 2, "--out", tmp_path / "b")
    result = tw.evaluate(tmp_path / "b", file, report=tmp_path / "report.html")
    assert result.decisions["action"].abs().max() <= 1
    assert "only candles" in refusal("gate", "--policy", tmp_path / "b", "--tape", file, "--live")
    assert "markouts_bps" not in result.to_dict()
    run = "run", "--policy", tmp_path / "b", "--tape", file, "--state", tmp_path / "state"
    assert tapewise_json(*run)["fills"] == tapewise_json(*run)["fills"] == len(result.fills)


def test_the_indicators_that_ship_run_on_candles_of_a_minute(tmp_path):
    coin(1, 400, 0, span=MINUTE).write_csv(tmp_path / "coin.csv")
    described = tapewise_json("features", "indicators", "--tape", tmp_path / "coin.csv")
    assert (described["decisions"], described["warnings"]) == (400, [])


@pytest.mark.filterwarnings("ignore")
def test_a_policy_from_candles_passes_the_live_gate_on_trades():
    trades = tw.synthesize(trades=6_000, seed=1)
    options = {"features": {"move": 'change(log(close("1m")), 1) * 1e3'}, "max_price_offset_ticks": 0}
    rules = {"tick_size": 0.1, "lot_size": 0.001, "min_notional": 50, "max_position": 0.05}
    bundle = erratic(tw.VenueStack.binance_um_futures(), tape=candles_from(trades), **options, **rules)
    assert tw.gate(bundle, trades, live=True).passed
