"""A bar bundle in the daemon: on a file, on a tape and on a feed, and across restarts."""

import asyncio

import numpy as np
import polars as pl
import pytest
import torch

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.rl_env import StockTradingEnv, make_bundle
from tapewise.service.config import load_config
from tapewise.service.control.controller import Upload

from support.daemon import running_node
from support.exchange import BTC, btc_tape, until
from support.live import venue_stack
from support.stocks import walk
from support.venue import HOUR

WINDOW = 3


def trend_follower(frame, path, window=WINDOW, weight=1, **options):
    """Long while the window's returns add up to a gain, so it depends on its whole past."""
    env = StockTradingEnv(frame, window_size=window, features="stationary", allocation="equal", **options)
    assets = env.stock_dim
    layer = torch.nn.Linear(assets * (window + 1), 2 * assets, bias=False).requires_grad_(False)
    layer.weight.zero_()
    for asset in range(assets):
        layer.weight[2 * asset + 1, asset : assets * window : assets] = weight
    make_bundle(torch.nn.Sequential(layer), env).save(path)
    return env


async def finished(**settings):
    async with running_node(**settings) as node:
        await node.task
    return node.board.summary()


@pytest.fixture
def on_file(tmp_path):
    frame = walk(120, 2, gaps=0.1)
    frame.write_csv(tmp_path / "bars.csv")
    env = trend_follower(frame, tmp_path / "policy", turbulence_threshold=4)
    return env, {"bars": {"file": tmp_path / "bars.csv"}, "policy": tmp_path / "policy"}


async def test_on_a_file_it_ends_as_the_env_does_only_if_filled_at_the_close(on_file):
    env, settings = on_file
    bundle, observation, is_over = tw.Bundle.load(settings["policy"]), env.reset()[0], False
    while not is_over:
        observation, _, is_over, _, _ = env.step(bundle.predict(observation)[0])
    at_close, by_default = await finished(**settings, venue={"fill": "close"}), await finished(**settings)
    assert (at_close["equity_at_mark"], at_close["fills"]) == (env.account_value, env.trades)
    assert (at_close["bars"], by_default["fill"]) == (120, "next-open")
    assert by_default["equity_at_mark"] != env.account_value


@pytest.mark.parametrize("fill", ["close", "next-open"])
async def test_restarts_on_a_file_change_nothing(on_file, fill, tmp_path):
    settings = on_file[1] | {"venue": {"fill": fill}}
    whole, resumed_at = await finished(**settings), []
    for stop_at in range(50, 400, 101):

        def stop(node, stop_at=stop_at):
            if node.engine.stats.trades >= stop_at:
                raise asyncio.CancelledError

        async with running_node(**settings, state=tmp_path / "state", on_dispatched=stop) as node:
            await asyncio.wait([node.task])
        resumed_at.append(node.engine.resumed_at_trade)
    last = await finished(**settings, state=tmp_path / "state")
    assert len(set(resumed_at)) == len(resumed_at)
    assert 0 < last["resumed_at_trade"] < whole["trades"]
    assert last | {"resumed_at_trade": 0} == whole
    assert whole["fills"] > 40


async def test_a_strategy_sees_the_open_and_the_close_of_chosen_tickers(on_file):
    ran = await finished(strategy="hold", bars=on_file[1]["bars"] | {"symbols": "t1"})
    assert (list(ran["positions"]), ran["opening_equity"], ran["trades"]) == (["T1"], 1e6, 2 * ran["bars"])


async def test_limits_and_flattening_reach_the_spot_account(on_file):
    limited = await finished(**on_file[1], limits={"max_position": 1})
    assert (limited["fills"], limited["rejects"]) == (0, limited["orders"])
    assert limited["orders"] > 0
    async with running_node(**on_file[1], speed=50 * 86_400) as node:
        await until(lambda: any(node.board.summary()["positions"].values()))
        node.controller.flatten()
        await until(lambda: not node.controller.kill_switch.is_flattening)
    assert node.board.summary()["positions"] == {"T0": 0, "T1": 0}


@pytest.mark.parametrize("source", ["bars", "tape"])
async def test_a_bar_bundle_that_is_swapped_in_sees_the_bars_before_it(on_file, tmp_path, source):
    """Its window is longer than the first policy's, which never trades."""
    frame, data = pl.read_csv(tmp_path / "bars.csv"), {"bars": on_file[1]["bars"]}
    trend_follower(frame, tmp_path / "long", window=9)
    trend_follower(frame, tmp_path / "idle", window=1, weight=0)
    if source == "tape":
        tw.Bundle.load(tmp_path / "long").policy().follow_bars(frame).save(tmp_path / "tape")
        data = {"tape": tmp_path / "tape"}

    async def windows_seen(first, second=None):
        seen = []
        async with running_node(**data, policy=tmp_path / first, speed=100 * 86_400) as node:
            node.bus.decisions.subscribe(lambda observation, *_: seen.append(observation[:-2].tolist()))
            if second:
                await until(lambda: len(seen) > 20)
                await node.controller.swap(Upload((tmp_path / second).read_bytes()))
            await node.task
        return seen

    unbroken, swapped = await windows_seen("long"), await windows_seen("idle", "long")
    after = [window for window in swapped if len(window) == 18]
    assert 10 < len(after) < len(unbroken) - 20
    assert after == unbroken[-len(after) :]


async def test_a_bar_bundle_is_not_traded_live(on_file):
    settings = on_file[1]
    exchange = {"name": "bybit", "url": "http://127.0.0.1:9"}
    with pytest.raises(tw.InputError, match="on paper only"):
        await finished(is_live=True, policy=settings["policy"], exchange=exchange, state="unused")


def test_a_config_file_names_bars_and_flags_add_to_it(tmp_path):
    (path := tmp_path / "run.toml").write_text('[bars]\nfile = "prices.csv"\nstart = 2023')
    config = load_config(path, symbols=["T0"], bars={"end": "2024"})
    assert config.bars.file == tmp_path / "prices.csv"
    assert config.bars.model_extra == {"start": 2023, "end": "2024", "symbols": ["T0"]}
    assert load_config(path, tape=tmp_path).bars is None


async def test_bars_from_a_feed_survive_a_restart_and_a_missed_decision_is_made_late(tmp_path):
    closes = [100, 101, 103, 95, 94, 93, 99, 104, 90]
    days = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 1, 9), eager=True)
    trend_follower(pl.DataFrame({"date": days, "close": closes}), tmp_path / "policy", initial_amount=1_000)
    tape = btc_tape(np.repeat(closes, 4) + np.tile([0.3, 0.2, 0.1, 0], 9), gap=6 * HOUR)
    settings = {"policy": tmp_path / "policy", "state": tmp_path / "state"}

    async with LocalExchange(tape, venue_stack("bybit"), rate_limits=False) as exchange:
        settings["exchange"] = {"name": "bybit", "url": exchange.url, "symbols": [BTC]}

        async def step(node, count):
            for _ in range(count):
                seen = node.engine.stats.trades
                exchange.step()
                await until(lambda seen=seen: node.engine.stats.trades > seen)

        async with running_node(**settings) as first:
            await step(first, 14)
        exchange.step(3)  # the fall's bar ends while nothing runs
        async with running_node(**settings) as second:
            await until(lambda: second.engine.stats.trades == 17)
            await step(second, 19)
    fills = [(fill.side, fill.qty / 1e8, fill.price / 1e8) for fill in second.history.fills]
    # Each decision comes with a bar's first trade and fills at its second. The sale is one trade late.
    assert fills == [(1, 9, 103.2), (-1, 9, 94.1), (1, 8, 104.2)]
    assert (second.board.summary()["rejects"], second.board.summary()["funding"]) == (0, 0)
