"""From a user's file to a judged policy and a rehearsal, by what `init` writes."""

import json
import re
import shlex
from urllib.parse import quote

import polars as pl
import pytest

import tapewise as tw

from support.daemon import KEYS, eventually, started
from support.forks import refusal, tapewise, tapewise_json


def judged(folder, *flags):
    """By the two commands that it prints."""
    train, evaluate = tapewise("init", "my desk", *flags, cwd=folder).stdout.split("Next:\n")[1].splitlines()
    assert tapewise(*shlex.split(train)[1:], "--steps", 5_000, cwd=folder).returncode == 0
    return tapewise_json(*shlex.split(evaluate)[1:], cwd=folder)


@pytest.mark.parametrize("task", ["position", "quote", "execute", "portfolio"])
def test_each_task_trains_and_is_judged_and_its_run_passes_the_doctor(tmp_path, task):
    symbols = 1 + (task == "portfolio")
    tw.synthesize(trades=6_000, seed=1, book=task == "quote", symbols=symbols).save(tmp_path / "tape")
    assert judged(tmp_path, "--tape", "tape", "--task", task.title())["verdict"]
    assert tw.Bundle.load(tmp_path / "my desk/policy.bundle").info()["training"]
    assert "exists already" in refusal("init", "my desk", cwd=tmp_path)
    if task != "execute":
        with started(tmp_path, "serve", "my desk/later", "--speed", 5) as server:
            flags = "my desk/run.toml", "--url", server.url, "--port", 0, "--state", "live", "--live"
            assert tapewise_json("doctor", *flags, cwd=tmp_path, env=KEYS)["passed"]


def test_a_file_of_candles_goes_all_the_way_to_a_live_rehearsal(tmp_path):
    trades = tw.synthesize(trades=150_000, seed=1).to_frame()
    price = pl.col("price")
    parts = {"open": price.first(), "high": price.max(), "low": price.min(), "close": price.last()}
    candles = trades.group_by_dynamic("time", every="1m").agg(**parts, volume=pl.col("quantity").sum())
    candles.with_columns(symbol=pl.lit("BTC_USDT")).write_csv(tmp_path / "mine.csv")
    assert judged(tmp_path, "--tape", "mine.csv")["verdict"]
    assert "needs single trades" in refusal(
        "init", "other", "--tape", "mine.csv", "--task", "quote", cwd=tmp_path
    )
    [advised] = re.findall("serve later --port 8700 (.*)`", (tmp_path / "my desk/run.toml").read_text())
    with started(tmp_path, "serve", "my desk/later", *advised.split()) as server:
        flags = "my desk/run.toml", "--url", server.url, "--state", "live", "--live"
        with started(tmp_path, "run", *flags) as daemon:
            daemon.status_when(lambda status: status["state"] == "running")
            symbol = quote(daemon.status()["holdings"][0]["symbol"])
            eventually(lambda: json.loads(daemon.ask(f"/charts?symbol={symbol}")[1])["decisions"])
