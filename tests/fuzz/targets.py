"""Each target takes any bytes, and may raise only an InputError or a RunError."""

import asyncio
import json
import math
import os
import shutil
import sqlite3
import struct
import zlib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

import tapewise as tw
from tapewise.replay.floxlog import layout
from tapewise.service.adapters.base.intake import Channel, FeedIntake
from tapewise.service.adapters.binance import messages as binance
from tapewise.service.adapters.binance.spot import messages as spot
from tapewise.service.adapters.bybit import messages as bybit
from tapewise.service.adapters.clients import new_client, new_limiter
from tapewise.service.adapters.okx import messages as okx
from tapewise.service.adapters.registry import adapter_for
from tapewise.service.assembly.modes import plan_run
from tapewise.service.config import RunConfig
from tapewise.service.execution.live.ledger import Ledger
from tapewise.service.node import run_to_end
from tapewise.service.persistence.journal import FILE_NAME, Journal
from tapewise.service.persistence.records import Account, Execution, PositionRecord
from tapewise.strategies.bundles.manifest import FORMAT_VERSION
from tapewise.strategies.bundles.storage import load_arrays, save_arrays
from tapewise.strategies.formulas.words import Words
from tapewise.workflows.runs.tables import export_run

from fuzz.edits import ODD_VALUES, Choices, edited_bytes, edited_tree
from support.canned import Heard

FEATURES = {"flow": 'sum(side * qty, "5s")', "move": "change(log(mid), 3)", "own": "position"}


def segments(folder):
    tape, seeds = tw.synthesize(trades=12, seed=1, book=True), []
    for compress in (False, True):
        tape.save(folder / f"seed-{compress}", compress=compress)
        seeds.append(next((folder / f"seed-{compress}").glob("*.floxlog")))
    (folder / "tape").mkdir()

    def target(data):
        seed = (choices := Choices(data)).one_of(seeds)
        content, metadata = seed.read_bytes(), json.loads(seed.with_name("metadata.json").read_text())
        if (kind := choices.below(4)) == 0:
            metadata = edited_tree(metadata, choices)
        else:  # with no metadata, as from flox, nothing but the frames' own checksums stands in the way
            content, metadata = edited_bytes(content, choices), None
        (path := folder / "tape" / seed.name).write_bytes(
            _with_true_checksums(content) if kind > 1 else content
        )
        path.with_name("metadata.json").unlink(missing_ok=True)
        if metadata is not None:
            path.with_name("metadata.json").write_text(json.dumps(metadata))
        tw.Tape.open(path.parent).info()

    return target


def _with_true_checksums(content):
    content, at = bytearray(content), layout.HEADER.size
    while at + 12 <= len(content) and at + 12 + (size := struct.unpack_from("<I", content, at)[0]) <= len(
        content
    ):
        struct.pack_into("<I", content, at + 4, zlib.crc32(content[at + 12 : at + 12 + size]))
        at += 12 + size
    return bytes(content)


def bundles(folder):
    tape, seeds = tw.synthesize(trades=4_000, seed=1), []
    for flags in ({}, {"features": FEATURES, "history": 2}, {"task": "quote"}):
        tw.train(tape, steps=1_000, set={"hidden": "4"}, **flags).save(path := folder / "own.bundle")
        seeds.append(load_arrays(path, "bundle", FORMAT_VERSION))
    short = tw.synthesize(trades=60, seed=2).save(folder / "tape") and folder / "tape"

    def target(data):
        header, arrays = (choices := Choices(data)).one_of(seeds)
        if choices.below(2):
            header = edited_tree(header, choices)
        else:
            arrays = dict(arrays)
            for _ in range(1 + choices.below(2)):
                name = choices.one_of(sorted(arrays))
                arrays[name] = _edited_array(arrays[name], choices)
        save_arrays(path, "bundle", header, arrays)  # with a true checksum, as anyone could
        tw.Bundle.load(path)
        asyncio.run(run_to_end(plan_run(RunConfig(tape=short, policy=path))))

    return target


def _edited_array(array, choices):
    kind, array = choices.below(8), np.atleast_1d(array).copy()
    if kind < 4:
        return (array[:0], array[1:], array.T, array.ravel())[kind]
    if kind == 4:
        return array.astype(choices.one_of((np.int8, np.int64, np.float16, np.float64, np.bool_)))
    array = array.astype(np.result_type(array, np.float32))
    if array.size:
        array.flat[choices.below(array.size)] = choices.one_of((math.nan, math.inf, -1, 0, 1e30, 1e6))
    return array


def formulas(folder):
    tape = tw.synthesize(trades=40, seed=1, book=True)
    words = [name for name in vars(Words) if not name.startswith("_")] + ["of"]
    values = (
        "0",
        "1",
        "-1",
        "2",
        "14",
        "0.5",
        "1e308",
        "1e999",
        "9" * 30,
        "1j",
        "None",
        "[1]",
        "x",
        "lambda: 1",
    )
    texts = '"1s"', '"1m"', '"0s"', '"1ns"', '"999999d"', '"BTCUSDT"', '""', '"x"', "b'1'"

    def term(choices, depth):
        kind = choices.below(8) if depth < 5 else 0
        if kind < 3:
            return choices.one_of((("mid", "price", "qty", "position", "ofi"), values, texts)[kind])
        if kind == 3:
            between = choices.one_of(("+", "-", "*", "/", "**", "<", "==", " and ", "%", ".", " if 1 else "))
            return f"({term(choices, depth + 1)}{between}{term(choices, depth + 1)})"
        arguments = [term(choices, depth + 1) for _ in range(choices.below(4))]
        return choices.one_of(words) + f"({', '.join(arguments)})" * bool(arguments)

    def target(data):
        choices = Choices(data)
        text = term(choices, 0) if choices.below(4) else data[1:].decode(errors="replace")
        values = tw.compute_features(tape, {"x": text})["x"].to_numpy()
        assert np.isfinite(values).all(), text

    return target


def journals(folder):
    """A checkpoint has a checksum, but a row has none, so anything may be in it."""
    tw.synthesize(trades=300, seed=1).save(folder / "tape")
    entries = [
        {"name": "a", "strategy": "market-maker"},
        {"name": "b", "strategy": "hold", "challenges": "a"},
    ]
    settings = {"tape": folder / "tape", "strategies": entries, "limits": {"max_position": 1}}
    asyncio.run(run_to_end(plan_run(RunConfig(state=folder / "seed", **settings))))
    content = (folder / "seed" / FILE_NAME).read_bytes()
    with closing(sqlite3.connect(folder / "seed" / FILE_NAME)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        filled = [table for table in tables if db.execute(f"SELECT 1 FROM {table}").fetchone()]
        cells = [(table, row[1]) for table in filled for row in db.execute(f"PRAGMA table_info({table})")]

    def target(data):
        choices, state = Choices(data), folder / "state"
        shutil.rmtree(state, ignore_errors=True)
        state.mkdir()
        is_raw = choices.below(2)
        (state / FILE_NAME).write_bytes(edited_bytes(content, choices, 20) if is_raw else content)
        if not is_raw:
            (table, column), value = choices.one_of(cells), choices.one_of((*ODD_VALUES, b"", b"\xff"))
            with closing(sqlite3.connect(state / FILE_NAME)) as db, suppress(Exception), db:
                db.execute(f"UPDATE {table} SET {column} = ?", [value])
        with suppress(tw.InputError):
            export_run(state, folder / "out", "csv")
        asyncio.run(run_to_end(plan_run(RunConfig(state=state, **settings))))

    return target


def messages(folder):
    """The venues' own, edited. One that makes no sense may be dropped, but must spoil no row or account."""
    venues = {
        "binance-usdm": ("binanceusdm", lambda message, heard: binance.relay(message, heard, {})),
        "binance-spot": (
            "binance",
            lambda message, heard: spot.relay(message.get("event", message), heard, {}),
        ),
        "bybit": ("bybit", bybit.relay),
        "okx": ("okx", lambda message, heard: okx.relay(message, heard, _AnyMarket(), True)),
    }
    seeds = []
    for venue, (name, relay) in venues.items():
        for path in sorted(Path(os.environ["TAPEWISE_SAMPLE_DATA"], "payloads", venue).glob("ws_*.json")):
            found = json.loads(path.read_text())
            seeds += [(name, relay, each) for each in _messages_in(found)]
    clients = {
        name: new_client(name, url="http://127.0.0.1:9", is_spot=name == "binance")
        for name, _ in venues.values()
    }

    def target(data):
        name, relay, seed = (choices := Choices(data)).one_of(seeds)
        message = edited_tree(seed, choices)
        asyncio.run(_to_the_feed(clients[name], seed, message))
        heard = Heard()
        with suppress(Exception):  # the account's stream is then opened again, and the account reconciled
            relay(message, heard)
        _to_the_ledger(heard)

    return target


class _AnyMarket(dict):
    def __contains__(self, market):
        return isinstance(market, str)

    def __missing__(self, market):
        return 1


def _messages_in(found):
    if isinstance(found, dict) and found.keys() & {"e", "topic", "arg", "event", "op"}:
        return [found]
    parts = found.values() if isinstance(found, dict) else found if isinstance(found, list) else ()
    return [message for part in parts for message in _messages_in(part)]


async def _to_the_feed(client, seed, message):
    market = seed.get("s") or seed.get("arg", {}).get("instId") or seed.get("topic", "").rpartition(".")[2]
    intake = FeedIntake()
    channel = Channel(intake, 1, {"symbol": market, "id": market, "contractSize": 1})
    reader = adapter_for(client.id, client.is_spot).reader(client, [channel], [], None, new_limiter(client))
    reader.spawn = lambda work: work.close()  # nothing is dialled
    client.parse = lambda socket, message: None
    async with asyncio.TaskGroup() as reader._tasks:
        await reader._subscribe()
        client.tap(None, seed)
        client.tap(None, message)
    rows = intake.take()
    assert (rows["price"] >= 0).all(), message
    assert (rows["qty"] >= 0).all(), message


def _to_the_ledger(heard):
    with closing(Journal(None)) as journal:
        markets = {
            news.market: 1 for news in heard.news if isinstance(news.market, str) and news.market.isascii()
        }
        journal.save(*(PositionRecord(market, 0, None) for market in markets))
        ledger = Ledger(
            journal, Account("venue", "USDT", 1_000.0), markets, lambda report: None, lambda why: None
        )
        for news in heard.news:
            try:
                (ledger.book if isinstance(news, Execution) else ledger.hear)(news)
            except ValueError as error:
                if "the venue sent an impossible" not in str(error):
                    raise
        assert math.isfinite(ledger.wallet), heard.news
        assert journal.save(ledger.account), heard.news


TARGETS = {each.__name__: each for each in (segments, bundles, formulas, journals, messages)}


def tolerant(target):
    def call(data):
        with suppress(tw.InputError, tw.RunError):
            target(data)

    return call
