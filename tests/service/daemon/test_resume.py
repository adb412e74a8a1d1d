"""A paper run that is stopped or killed ends as an unbroken one does."""

import asyncio
import json
import random
import sqlite3
import time
from collections import deque
from contextlib import closing, suppress

import numpy as np
import polars as pl
import pytest

import tapewise as tw
from tapewise.service.monitoring import decisions, history, recent_decisions
from tapewise.service.persistence import checkpoints, migrations
from tapewise.service.persistence.codec import pack, unpack
from tapewise.service.persistence.journal import FILE_NAME
from tapewise.venue.errors import InputError
from tapewise.workflows.runs.pruning import prune_run
from tapewise.workflows.runs.tables import export_run

from support.bundles import restless
from support.daemon import eventually, running_node
from support.exchange import until
from support.forks import running, tapewise_json
from support.live import journal_rows
from support.markets import SECOND, stack

# Random latency, a fee tier within reach and frequent funding: each has state that a restart could lose.
VENUE = {
    "latency_ms": {"median": 40, "p99": 900},
    "report_latency_ms": {"min": 0, "max": 400},
    "funding_interval_hours": 0.05,
    "fee_tiers": [
        {"min_volume": 0, "maker_bps": 2, "taker_bps": 5},
        {"min_volume": 50_000, "maker_bps": 0, "taker_bps": 1},
    ],
}
QUICK = {"fast_trades": 3, "slow_trades": 20, "threshold_bps": 0.1}
STRATEGIES = """
import time
import numpy as np
import tapewise as tw

class Forgetful(tw.Strategy):
    def on_start(self):
        self.seen = np.zeros(2)
        self.emit_market_buy(1, 0.01)

    def on_trade(self, ctx, trade):
        self.seen[int(trade.is_buy)] += 1
        if self.seen.sum() % 50 == 0:
            self.emit_cancel_all()
            emit = self.emit_limit_buy if self.seen[0] % 2 else self.emit_limit_sell
            emit(1, round(trade.price, 1), 0.002)

class Mindful(Forgetful):
    def get_state(self):
        return {"seen": self.seen}

    def set_state(self, state):
        self.seen = state["seen"]

class Slow(Mindful):
    def on_trade(self, ctx, trade):
        time.sleep(0.03)  # longer than the event loop waits
        super().on_trade(ctx, trade)

class Dawdling(Mindful):
    def on_trade(self, ctx, trade):
        if self.seen.sum() % 100 == 10:
            time.sleep(0.03)
        super().on_trade(ctx, trade)

    def get_state(self):
        time.sleep(0.03)
        return super().get_state()

class Careless(Forgetful):
    def get_state(self):
        return {"seen": {1, 2}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resume")
    tape = tw.synthesize(trades=6_000, seed=4).save(folder / "trades")
    tw.synthesize(trades=3_000, seed=5, symbols=2, book=True).save(folder / "book")
    restless(tape, stack(**VENUE)).save(folder / "restless.bundle")
    (folder / "resumable.py").write_text(STRATEGIES)
    return folder


def outcome(summary):
    return {k: v for k, v in summary.items() if k not in ("resumed_at_trade", "seconds", "stopped_by")}


async def run(stop_at=None, **settings):
    def stop(node):
        if stop_at and node.engine.stats.trades >= stop_at:
            asyncio.current_task().cancel()

    async with running_node(on_dispatched=stop, **settings) as node:
        await asyncio.wait([node.task])
    if not node.task.cancelled():
        node.task.result()
    assert node.failure is None
    return node.board.summary()


def trades_saved(state):
    address = f"{(state / FILE_NAME).as_uri()}?mode=ro"
    with suppress(sqlite3.Error, TypeError), closing(sqlite3.connect(address, uri=True)) as db:
        return db.execute("SELECT json_extract(summary, '$.trades') FROM checkpoint").fetchone()[0]
    return 0


def test_twenty_sigkills_change_neither_digest_nor_equity(folder, tmp_path):
    tape = tw.synthesize(trades=20_000, seed=4).save(tmp_path / "tape")
    flags = "run", "--tape", "tape", "--policy", str(folder / "restless.bundle")
    unbroken = tapewise_json(*flags, cwd=tmp_path)
    assert (
        min(unbroken["maker_fills"], unbroken["fills"] - unbroken["maker_fills"], unbroken["cancels"]) > 100
    )

    two_minutes = np.ptp(tape.events["ts_ns"]) / SECOND / 120
    moments, saved = random.Random(6), [0]
    for life in range(20):
        with running(*flags, "--state", "state", "--speed", two_minutes, cwd=tmp_path) as command:
            if life % 2:
                eventually(lambda: trades_saved(tmp_path / "state") > saved[-1])
            time.sleep(moments.uniform(0, 0.4))
        assert command.process.exitcode == -9
        saved.append(trades_saved(tmp_path / "state"))
    assert len(set(saved[1:])) >= 10

    resumed = tapewise_json(*flags, "--state", "state", cwd=tmp_path)
    assert 0 < resumed["resumed_at_trade"] == saved[-1] < 20_000
    assert outcome(resumed) == outcome(unbroken)
    kept = journal_rows(tmp_path / "state", "SELECT count(*), sum(paid) FROM entries WHERE kind = 'fill'")
    assert kept == [(unbroken["fills"], pytest.approx(unbroken["fees"]))]
    export_run(tmp_path / "state", tmp_path, "parquet")
    decided = tw.evaluate(folder / "restless.bundle", tape).decisions  # it makes none at the last trade
    assert pl.read_parquet(tmp_path / "decisions.parquet").head(len(decided)).equals(decided)


@pytest.mark.parametrize(
    ("tape", "settings"),
    [
        ("trades", {"policy": "restless.bundle"}),
        ("book", {"strategy": "market-maker", "venue": VENUE, "params": {"half_spread_bps": 0.5}}),
        (
            "book",
            {
                "strategy": "momentum",
                "params": QUICK,
                "limits": {"max_orders_per_minute": 4, "max_daily_loss": 9},
            },
        ),
        (
            "book",
            {"strategy": "momentum", "params": QUICK, "venue": VENUE, "limits": {"stop_loss_pct": 0.005}},
        ),
        (
            "trades",
            {
                "strategy": "momentum",
                "params": QUICK,
                "venue": {"preset": "binance_spot"},
                "limits": {"stop_loss_pct": 0.005},
            },
        ),
        ("trades", {"strategy": "resumable:Mindful", "venue": VENUE}),
        ("trades", {"strategy": "resumable:Mindful", "venue": VENUE, "port": 0}),  # on a thread of its own
    ],
)
async def test_a_run_stopped_at_any_event_ends_as_an_unbroken_one(
    folder, tmp_path, monkeypatch, tape, settings
):
    monkeypatch.chdir(folder)
    unbroken = await run(tape=tape, **settings | {"port": None})
    assert unbroken["fills"] > 5
    for stop_at in sorted(random.Random(1).sample(range(1, unbroken["trades"]), 12)):
        await run(stop_at, tape=tape, state=tmp_path, **settings)
    resumed = await run(tape=tape, state=tmp_path, **settings)
    assert resumed["resumed_at_trade"] >= stop_at
    assert outcome(resumed) == outcome(unbroken)


async def test_a_strategy_that_is_slow_to_give_its_state_loses_no_event_and_no_checkpoint(
    folder, tmp_path, monkeypatch
):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(checkpoints, "_MAX_DEFERRED_ROWS", 1)  # so one is due whenever it has caught up
    tw.synthesize(trades=800, seed=4).save(tmp_path / "tape")
    settings = {"tape": tmp_path / "tape", "venue": VENUE}
    unbroken = await run(**settings, strategy="resumable:Mindful")
    unbroken["strategies"]["main"]["policy"] = "resumable:Dawdling"
    settings |= {"strategy": "resumable:Dawdling", "state": tmp_path / "state", "port": 0}
    stopped = await run(1, **settings)
    assert trades_saved(tmp_path / "state") == stopped["trades"]
    assert outcome(await run(**settings)) == outcome(unbroken)


async def test_a_strategy_that_keeps_no_state_is_said_to_start_afresh(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    first = await run(20, tape="trades", state=tmp_path, strategy="resumable:Forgetful")
    with pytest.warns(RuntimeWarning, match="Forgetful keeps no state, so it starts afresh"):
        second = await run(30, tape="trades", state=tmp_path, strategy="resumable:Forgetful")
    assert first["positions"] == second["positions"] == {"BTCUSDT": 0.01}  # on_start's order is not doubled


@pytest.mark.parametrize(
    "settings", [{"strategy": "resumable:Slow"}, {"strategy": "resumable:Mindful", "speed": 1e-6}]
)
async def test_a_checkpoint_comes_with_a_strategy_that_is_always_busy_or_a_tape_that_is_quiet(
    folder, tmp_path, monkeypatch, settings
):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(checkpoints, "_WHEN_QUIET_S", 0.1)
    async with running_node(tape="trades", state=tmp_path, port=0, **settings):
        await until(lambda: trades_saved(tmp_path))


async def test_state_that_cannot_be_saved_is_named_at_the_start(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(InputError, match="JSON values and arrays of numbers, not a set"):
        await run(tape="trades", state=tmp_path, strategy="resumable:Careless")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tape": "book"}, "tape has changed"),
        ({"strategy": "hold"}, "strategy was Momentum, and is now Hold"),
        ({"params": {"notional": 200}}, "params has changed"),
        ({"strategy": None, "policy": "restless.bundle"}, "bundle has changed"),
        ({"venue": {"latency_ms": 9}}, "venue.latency_ms was unset, and is now 9"),
        ({"limits": {"max_position": 1}}, "limits.max_position was unset"),
    ],
)
async def test_a_changed_run_is_refused_and_the_journal_still_serves(
    folder, tmp_path, monkeypatch, change, cause
):
    monkeypatch.chdir(folder)
    settings = {"tape": "trades", "strategy": "momentum", "state": tmp_path}
    await run(100, **settings)
    with pytest.raises(InputError, match=cause):
        await run(**settings | change)
    assert (await run(200, **settings, speed=1e9))["resumed_at_trade"] >= 100


async def test_a_damaged_checkpoint_is_refused(folder, tmp_path):
    settings = {"tape": folder / "trades", "strategy": "momentum", "state": tmp_path}
    await run(100, **settings)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db, db:
        db.execute("UPDATE checkpoint SET state = substr(state, 1, 500)")
    with pytest.raises(InputError, match="its checkpoint cannot be read"):
        await run(**settings)


async def test_the_curve_is_bounded_and_pruning_changes_no_outcome(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MAX_SAMPLES", 64)
    settings = {"tape": folder / "trades", "policy": folder / "restless.bundle"}
    halfway = await run(3_000, **settings, state=tmp_path)
    assert prune_run(tmp_path, 60 * SECOND)["rows_deleted"] > halfway["fills"] / 2
    assert outcome(await run(**settings, state=tmp_path)) == outcome(await run(**settings))
    [(count, first_ns, last_ns)] = journal_rows(
        tmp_path, "SELECT count(*), min(ts_ns), max(ts_ns) FROM samples"
    )
    assert 32 <= count <= 64
    assert [first_ns, last_ns] == tw.Tape.open(folder / "trades").events["ts_ns"][[0, -1]].tolist()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
async def test_an_export_holds_the_fills_that_the_broker_made(folder, tmp_path, kind):
    name, bundle = "=1+1", tw.Bundle.load(folder / "restless.bundle")
    events = tw.Tape.open(folder / "trades").events
    tw.Tape.from_events(events, [tw.TapeSymbol(1, name, 0.1, 0.001)]).save(tmp_path / "tape")
    summary = await run(
        tape=tmp_path / "tape", strategy="market-maker", venue=VENUE, state=tmp_path / "state"
    )
    registry = tw.SymbolRegistry()
    registry.add_symbol("test", name, 0.1, 0.001, bundle.stack().profile.min_notional_for(name))
    broker = tw.PaperBroker(registry, stack(**VENUE))
    runner = tw.Runner(registry, broker)
    runner.add_strategy(tw.MarketMaker([1]))
    runner.start()
    runner.replay(tmp_path / "tape")

    counts = export_run(tmp_path / "state", tmp_path / "out", kind)
    read = pl.read_parquet if kind == "parquet" else lambda path: pl.read_csv(path, try_parse_dates=True)
    fills, funding = (read(tmp_path / f"out/{table}.{kind}") for table in ("fills", "funding"))
    columns = ["order_id", "side", "price", "quantity", "fee"]
    assert counts["fills"] == summary["fills"] > 0
    assert (
        fills[columns].rows() == [tuple(map(fill.get, columns)) for fill in broker.fills_list()][: len(fills)]
    )
    assert fills["time"].dt.epoch("us")[0] == broker.fills_list()[0]["timestamp_ns"] // 1_000
    assert funding["paid"].sum() == pytest.approx(summary["funding"])
    assert set(fills["symbol"]) == {name if kind == "parquet" else f"'{name}"}


def test_a_checkpoint_gives_back_what_it_was_given():
    state = {1: (2, [3.5, None]), "dict": {"tuple": "text"}, (1, 2): 2**70, "small": np.float32(0.1)}
    assert repr(unpack(pack(state))) == repr(state)
    array = unpack(pack(np.arange(6, dtype=np.int16).reshape(2, 3).T))
    assert (array.tolist(), array.dtype, array.flags.writeable) == ([[0, 3], [1, 4], [2, 5]], np.int16, True)
    assert json.dumps(unpack(pack(float("inf")))) == "Infinity"
    with pytest.raises(InputError, match="not a deque"):
        pack({"window": deque()})


@pytest.mark.parametrize("entries", [50, 10_000])
async def test_the_log_of_decisions_keeps_the_latest_with_no_gap(folder, tmp_path, monkeypatch, entries):
    """It overflows between two checkpoints, or in the journal."""
    monkeypatch.setattr(decisions, "_MOST_ENTRIES", entries)
    for module in (migrations, recent_decisions):
        monkeypatch.setattr(module, "DECISION_BYTES_KEPT", 30_000)
    settings = {"tape": folder / "trades", "policy": folder / "restless.bundle", "state": tmp_path / "state"}
    for stop_at in (100, 1_000, 2_000, 3_000, 4_000, 5_000, None):
        await run(stop_at, **settings, max_queue_events=256)
    export_run(tmp_path / "state", tmp_path, "parquet")
    kept, whole = (
        pl.read_parquet(tmp_path / "decisions.parquet"),
        tw.evaluate(settings["policy"], settings["tape"]),
    )
    assert 20 < len(kept) < whole.steps / 2
    assert kept.head(-1).equals(whole.decisions.tail(len(kept) - 1))  # the last trade is a decision


async def test_a_hand_written_strategys_orders_are_its_decisions(folder, tmp_path):
    summary = await run(tape=folder / "book", strategy="market-maker", state=tmp_path / "state")
    export_run(tmp_path / "state", tmp_path, "csv")
    kept = pl.read_csv(tmp_path / "decisions.csv")
    assert kept["orders"].sum() == summary["orders"] > len(kept)
    assert kept["fee"].sum() == pytest.approx(summary["fees"])
