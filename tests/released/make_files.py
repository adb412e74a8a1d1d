"""Makes `files/` and `expected.json`. It must run on the released commit, 91b1c37, and refuses other code.

    PYTHONPATH=tests python -m released.make_files

The kills are real, so no two runs give the same bytes. It reads that commit's internals to time them.
"""

import asyncio
import lzma
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

import tapewise as tw
from released import contents, record
from released.commands import JOURNALS, PAPER_RUNS, TRAINING
from released.live_plan import STEPS
from released.live_stage import account_of, live_daemon, new_exchange, status_when, trade_with_daemon
from tapewise.rl_env import FloxTradingEnv, make_bundle
from tapewise.service.persistence.codec import unpack
from tapewise.venue.events import FUNDING, Kind

from support.daemon import eventually, started
from support.forks import running, tapewise_json
from support.markets import SECOND
from support.stocks import walk

_KEPT = "tape/*", "tape-lz4/*", "bars.csv", "*.bundle", "*.checkpoint", "*/journal.sqlite*", "exports/*/*"


def make_tapes(folder):
    synthetic = tw.synthesize(trades=700, seed=1, signal=1.0, symbols=2, book=True)
    marks = synthetic.trades[::20].copy()
    marks["kind"], marks["qty"], marks["side"], marks["id"] = Kind.MARK.value, 0, 0, 0
    marks["ts_ns"] += 1_000_000
    marks["recv_ts_ns"] += 3_000_000
    start_ns = int(synthetic.events["ts_ns"][0]) // SECOND * SECOND
    # One payment falls before the kills, and one after.
    rates = [(start_ns + s * SECOND, i, rate * i) for s, rate in ((30, 2e-4), (90, -1e-4)) for i in (1, 2)]
    events = np.concatenate([synthetic.events, marks])
    tape = tw.Tape.from_events(events, synthetic.symbols, np.array(rates, FUNDING), "raw")
    assert np.array_equal(tape.save(folder / "tape").events, tape.events)
    tape.save(folder / "tape-lz4", compress=True)
    return contents.of_tape(folder / "tape") | {"info": tapewise_json("tape", "info", "tape", cwd=folder)}


def make_trades_bundle(folder):
    """Random weights on every feature: it sends every kind of order, and any lost state changes its fills."""
    tape = tw.Tape.open(folder / "tape")
    env = FloxTradingEnv.from_venue_stack(
        tw.VenueStack.binance_um_futures(),
        tapes={i: tape.select(i) for i in (1, 2)},
        max_position={1: 0.04, 2: 0.8},
        tick_size={1: 0.1, 2: 0.01},
        lot_size=0.001,
        features="stationary",
        decision_interval="1s",
        n_open_slots=2,
        max_price_offset_ticks=20,
    )
    width = sum(space.shape[0] for space in env.observation_space.values())
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(width, 16), torch.nn.Tanh(), torch.nn.Linear(16, 6))
    with torch.no_grad():
        network[2].weight *= 3
    normalisation = np.linspace(-0.1, 0.1, width), np.linspace(0.8, 1.2, width)
    make_bundle(network, env, normalisation=normalisation, unit_actions=True).save(folder / "trades.bundle")


def make_bars_bundle(folder):
    walk(days=100, assets=2, seed=1, trend=0.5).write_csv(folder / "bars.csv")
    flags = "--bars", "bars.csv", "--window-size", 4, "--steps", 49_152
    tapewise_json("train", *flags, "--out", "bars.bundle", cwd=folder)


def make_checkpoint(folder):
    """Killed in the last round, whose bundle is the one that an unbroken run keeps."""
    unbroken = tapewise_json("train", *TRAINING, "--out", "unbroken.bundle", cwd=folder)
    assert unbroken["selected_at_step"] == unbroken["steps"]
    path = folder / "interrupted.bundle.checkpoint"
    with running("train", *TRAINING, "--out", "interrupted.bundle", cwd=folder):
        eventually(lambda: path.exists() and len(contents.of_checkpoint(path)["validation"]) == 2)
    held = contents.of_checkpoint(path)
    assert held["validation"] == unbroken["validation"][:2]
    return {"contents": held, "unbroken": {key: unbroken[key] for key in ("steps", "validation")}}


def saved_state(state):
    """From a copy, since closing a journal would fold its log in."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(state, Path(scratch, "state"))
        with closing(sqlite3.connect(copy / "journal.sqlite")) as db:
            return unpack(db.execute("SELECT state FROM checkpoint").fetchone()[0])


def make_paper_journal(folder, name, speed, trades, *, pause=False):
    """Kill it after that many trades, and again until the last checkpoint has something at stake."""
    flags = *PAPER_RUNS[name], "--state", name
    for attempt in range(20):
        shutil.rmtree(folder / name, ignore_errors=True)
        with started(folder, "run", *flags, "--speed", speed) as daemon:
            daemon.status_when(lambda status, least=trades + 3 * attempt: status["trades"] >= least)
            if pause:
                assert daemon.control("pause")[0] == 200
        paper = saved_state(folder / name)["paper"]
        if any(qty for qty, *_ in paper["stakes"].values()) and paper["working"]:
            return {"saved_at_trade": paper["tally"]["trades"]} | endings(folder, name, pause)
    raise SystemExit(f"no checkpoint of {name} had a position and a working order")


def endings(folder, name, is_paused):
    """How the run ends. A pause falls where it falls, so that run has no unbroken twin and is resumed."""
    state = f"{name}-to-the-end"
    if is_paused:
        shutil.copytree(folder / name, folder / state)
    summary = tapewise_json("run", *PAPER_RUNS[name], "--state", state, cwd=folder)
    assert summary["orders"] < 300, "the venue's rate limits must never bind"
    tapewise_json("export", state, f"exports/{state}", cwd=folder)
    (folder / "exports" / state / "events.csv").unlink()  # they have the wall clock's times
    return {
        "end": {key: value for key, value in summary.items() if key not in ("seconds", "resumed_at_trade")}
    }


async def make_live_journal(folder):
    async with new_exchange() as exchange:
        async with live_daemon(exchange, folder) as daemon:
            await trade_with_daemon(exchange, STEPS)
            await status_when(daemon, lambda status: status["working_orders"] == 2 and status["funding"])
            await asyncio.sleep(3)  # for a checkpoint
        assert unpack(bytes(saved_state(folder / "live")["strategy"]))["own"] == {"done": len(STEPS)}
        return {"account": account_of(exchange)}


def read_journal(folder, name):
    copy = shutil.copytree(folder / name, folder / f"{name}-copy")
    rows = tapewise_json("export", copy.name, f"exports/{name}", cwd=folder)
    return {"export": rows, "report": tapewise_json("report", copy.name, cwd=folder)}


def store(folder):
    shutil.rmtree(record.FILES, ignore_errors=True)
    for path in (path for pattern in _KEPT for path in folder.glob(pattern)):
        name, content = path.relative_to(folder), path.read_bytes()
        if path.name.startswith("journal") and name.parts[0] not in JOURNALS:
            continue
        assert not any(str(place).encode() in content for place in (folder, record.HERE.parents[1])), name
        if path.name.startswith("journal") or len(content) > 50_000:
            name, content = f"{name}.xz", lzma.compress(content)
        (record.FILES / name).parent.mkdir(parents=True, exist_ok=True)
        (record.FILES / name).write_bytes(content)


def make(folder):
    expected = {"tape": make_tapes(folder)}
    make_trades_bundle(folder)
    make_bars_bundle(folder)
    expected["checkpoint"] = make_checkpoint(folder)
    expected["bundles"] = {}
    for path in sorted(folder.glob("*.bundle")):
        (width,) = tw.Bundle.load(path)._shape
        expected["bundles"][path.name] = {"width": width, "contents": contents.of_bundle(path, width)}
    expected["on-tape"] = make_paper_journal(folder, "on-tape", speed=15, trades=400)
    expected["on-bars"] = make_paper_journal(folder, "on-bars", speed=20 * 86_400, trades=200)
    expected["paused"] = make_paper_journal(folder, "paused", speed=15, trades=300, pause=True)
    expected["live"] = asyncio.run(make_live_journal(folder))
    for name in JOURNALS:
        expected[name] |= read_journal(folder, name)
    store(folder)
    record.write("expected", expected)


if __name__ == "__main__":
    record.require_released_code()
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
