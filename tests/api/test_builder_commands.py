"""`--builder` in every command, and a bundle's policy given as `--strategy`."""

import asyncio
import json
import runpy
import warnings

import numpy as np
import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange

from support import in_process
from support.bundles import flow_follower
from support.daemon import KEYS, TOKEN, running_node, started
from support.exchange import BTC, KEY, SECRET, btc_tape, until
from support.forks import refusal, tapewise, tapewise_json
from support.live import venue_stack

SOURCE = """
import os
import threading
import numpy as np
import tapewise as tw
from tapewise.rl_env import ObservationBuilder

print("a builder may print")

class Streak(ObservationBuilder):
    warm_up_trades = 5

    def reset(self):
        super().reset()
        self.streak = self.updates = self.trades = 0

    def on_trade(self, price, qty=0.0, is_buy=True, ts_ns=0):
        super().on_trade(price, qty, is_buy, ts_ns)
        self.streak, self.trades = self.streak + 1 if is_buy else 0, self.trades + 1
        if os.path.exists("fail"):
            raise ValueError(f"on the {threading.current_thread().name} thread")

    def on_book_update(self, bids, asks, ts_ns):
        self.updates += 1

    def build(self):
        sign = (-1) ** ((self.trades + self.updates) // 97)  # so that a lost count changes the fills
        return np.append(sign * super().build(), [self.streak / 10, self.updates % 7])

    def get_state(self):
        return {"counts": [self.streak, self.updates, self.trades]}

    def set_state(self, state):
        self.streak, self.updates, self.trades = state["counts"]

class Other(Streak):
    pass

class Empty(ObservationBuilder):
    pass

def policy():
    return tw.Bundle.load("plain.bundle").policy()
"""
BUILDER = "--builder", "streaks.py:Streak"
POLICY = "--policy", "streak.bundle", *BUILDER
SETTINGS = {"features": "stationary", "tick_size": 0.1, "max_position": 0.04, "n_open_slots": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builders")
    (folder / "streaks.py").write_text(SOURCE)
    kind = runpy.run_path(str(folder / "streaks.py"))["Streak"]
    tape = tw.synthesize(trades=3_000, seed=4).save(folder / "tape")
    book = tw.synthesize(trades=500, seed=4, book=True).save(folder / "book")
    flow_follower(tape, observation_builder=kind(**SETTINGS)).save(folder / "streak.bundle")
    flow_follower(tape, gain=-50, observation_builder=kind(**SETTINGS)).save(folder / "contrary.bundle")
    flow_follower(book, observation_builder=kind(**SETTINGS)).save(folder / "book.bundle")
    flow_follower(tape).save(folder / "plain.bundle")
    return folder


def test_evaluate_gate_and_run_agree(folder):
    flags = "--tape", "book", *BUILDER
    gate = tapewise_json("gate", "--live", "--policy", "book.bundle", *flags, cwd=folder)
    assert gate["passed"]
    evaluated = in_process.tapewise_json("evaluate", "book.bundle", *flags, cwd=folder)
    (folder / "run.toml").write_text('tape = "book"\npolicy = "book.bundle"\nbuilder = "streaks.py:Streak"')
    run = tapewise_json("run", folder / "run.toml", cwd=folder.parent)
    assert run["fills_digest"] == gate["runs"][0]["env"]["fills_digest"]
    assert run["fills"] == evaluated["fills"] > 5


def test_train_and_the_sweeps_workers_use_it(folder):
    flags = "--tape", "tape", "--steps", 1, "--algorithm", "dqn", *BUILDER
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning, match="is never called"):
        in_process.tapewise_json("train", "--out", "trained.bundle", *flags, cwd=folder)
    in_process.tapewise_json("train", "--out", "trained.bundle", *flags, cwd=folder)
    sweep = "walk-forward", "--folds", 1, "--seeds", 1, "--out", "sweep"
    in_process.tapewise_json(*sweep, *flags, cwd=folder)
    assert "other settings" in in_process.refusal(*sweep, *flags[:-2], cwd=folder)
    (folder / "edited.py").write_text(SOURCE.replace("/ 10", "/ 20"))
    for bundle in ("trained.bundle", "sweep/fold-0-seed-0.bundle"):
        run = "run", "--tape", "tape", "--policy", bundle, "--allow-mismatch", "--builder"
        assert "has changed" not in tapewise(*run, "streaks.py:Streak", cwd=folder).stderr
        assert "source of Streak has changed" in tapewise(*run, "edited.py:Streak", cwd=folder).stderr


def test_what_does_not_fit_is_refused_by_name(folder):
    own_tick = (
        "    def __init__(self, **settings):\n        super().__init__(**settings | {'tick_size': 1})\n"
    )
    (folder / "coarse.py").write_text(SOURCE.replace("    warm_up_trades = 5\n", own_tick))
    (folder / "narrow.py").write_text(SOURCE.replace(", self.updates % 7", ""))
    (folder / "signal.py").write_text(SOURCE)
    for flags, message in (
        (POLICY[:2], "builder Streak: pass --builder"),
        ((*POLICY[:3], "streaks.py:Other"), "builder Streak, not Other"),
        ((*POLICY[:3], "coarse.py:Streak"), "its tick_size is 1.0, not 0.1"),
        ((*POLICY[:3], "narrow.py:Streak"), "has 28 numbers, but the bundle was trained on 29"),
        ((*POLICY[:3], "signal.py:Streak"), "another module is already called signal"),
        ((*POLICY[:3], "streaks.py"), "file.py:Class"),
        (("--policy", "plain.bundle", *BUILDER), "leave out --builder"),
        (("--strategy", "hold", *BUILDER), "needs --policy"),
    ):
        assert message in refusal("run", "--tape", "tape", *flags, cwd=folder)
    (folder / "signal.py").unlink()


def test_a_bundle_must_fit_however_it_is_given(folder):
    events = tw.Tape.open(folder / "tape").events
    tw.Tape.from_events(events, [tw.TapeSymbol(1, "ETHUSDT", 0.1, 0.001)]).save(folder / "eth")
    for flags in (POLICY, ("--strategy", "streaks.py:policy")):
        assert "the symbol is ETHUSDT" in refusal("run", "--tape", "eth", *flags, cwd=folder)
        assert tapewise_json("run", "--tape", "eth", *flags, "--allow-mismatch", cwd=folder)["fills"]


@pytest.mark.filterwarnings("ignore:BTCUSDT has min_notional")
async def test_a_strategy_that_is_a_bundle_does_not_resume_with_another(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"tape": folder / "tape", "strategy": f"{folder}/streaks.py:policy", "state": "state"}
    for _ in range(2):
        flow_follower().save("plain.bundle")
        async with running_node(**settings) as node:
            assert node.started_at
    flow_follower(gain=-50).save("plain.bundle")
    with pytest.raises(ValueError, match="the strategy's bundle has changed"):
        async with running_node(**settings):
            pass


async def test_an_empty_subclass_has_the_defaults_fills_across_restarts(folder, tmp_path):
    def stop(node):
        if node.engine.stats.trades > node.engine.resumed_at_trade + 700:
            asyncio.current_task().cancel()

    async with running_node(tape=folder / "tape", policy=folder / "plain.bundle") as default:
        await default.task
    builder = runpy.run_path(str(folder / "streaks.py"))["Empty"](**SETTINGS)
    flow_follower(tw.Tape.open(folder / "tape"), observation_builder=builder).save(tmp_path / "empty.bundle")
    settings = {"policy": tmp_path / "empty.bundle", "builder": f"{folder}/streaks.py:Empty", "port": 0}
    for hook in (stop, stop, lambda _: None):
        async with running_node(on_dispatched=hook, tape=folder / "tape", state=tmp_path, **settings) as node:
            await asyncio.wait([node.task])
    assert 0 < node.engine.resumed_at_trade < node.engine.stats.trades == 3_000
    assert node.board.summary()["fills_digest"] == default.board.summary()["fills_digest"]


def test_a_swap_and_a_kill_change_no_fill_and_an_edit_is_refused(folder):
    flags, env = ("--tape", "tape", *POLICY), {"TAPEWISE_CONTROL_TOKEN": TOKEN}
    unbroken = tapewise_json("run", *flags, cwd=folder)
    speed = np.ptp(tw.Tape.open(folder / "tape").events["ts_ns"]) / 1e9 / 60
    with started(folder, "run", *flags, "--state", "state", "--speed", speed) as daemon:
        daemon.status_when(lambda status: status.get("fills"))
        swap = "swap", "streak.bundle", "--url", daemon.url, "--builder"
        assert "started with, which is" in refusal(*swap, "streaks.py:Other", cwd=folder, env=env)
        assert tapewise_json(*swap, BUILDER[1], cwd=folder, env=env)["state"] == "running"
    resumed = tapewise_json("run", *flags, "--state", "state", cwd=folder)
    assert 0 < resumed["resumed_at_trade"] < resumed["trades"]
    assert resumed["fills_digest"] == unbroken["fills_digest"]
    (folder / "changed.py").write_text(SOURCE.replace("/ 10", "/ 20"))
    message = refusal("run", *flags[:-1], "changed.py:Streak", "--state", "state", cwd=folder)
    assert "the builder's source has changed" in message


def test_a_builder_has_its_own_thread_also_after_a_swap(folder, tmp_path):
    flags = "run", "--tape", folder / "tape", "--speed", 5, "--policy"
    contrary = (folder / "contrary.bundle").read_bytes()
    with started(tmp_path, *flags, folder / "plain.bundle") as daemon:
        assert "started with, which is none" in daemon.control("swap", contrary)[1]["error"]
    builder = "--builder", f"{folder}/streaks.py:Streak"
    with started(tmp_path, *flags, folder / "streak.bundle", *builder) as daemon:
        for content in ((folder / "plain.bundle").read_bytes(), contrary):
            assert daemon.control("swap", content)[0] == 200
        (tmp_path / "fail").touch()
        assert "on the strategy thread" in daemon.status_when(lambda s: s["state"] == "failed")["failure"]


async def test_on_a_feed_it_waits_for_its_history_once_and_the_doctor_takes_it(folder, tmp_path):
    keys, tape = {"api_key": KEY, "api_secret": SECRET}, btc_tape(50_000 + np.arange(5_000) % 9)
    async with LocalExchange(tape, venue_stack(), rate_limits=False, **keys) as exchange:
        settings = {
            "exchange": {"name": "binanceusdm", "url": exchange.url, "symbols": [BTC]},
            "policy": folder / "streak.bundle",
            "builder": f"{folder}/streaks.py:Streak",
            "state": tmp_path / "state",
        }
        states = []
        for steps in (3, 3):
            async with running_node(**settings) as node:
                for _ in range(steps):
                    exchange.step()
                    await until(lambda node=node: node.engine.stats.trades > len(states))
                    await node.engine.hosts[0].catch_up(None)
                    states.append(node.board.state())
        assert states == ["warming_up"] * 4 + ["running"] * 2

        exchange.play(speed=20)
        flags = "doctor", "--exchange", "binanceusdm", "--url", exchange.url, "--symbol", BTC, "--json"
        done = await asyncio.to_thread(tapewise, *flags, *POLICY, cwd=folder, env=KEYS)
    [rules] = [check for check in json.loads(done.stdout)["checks"] if check["name"] == "rules"]
    assert "the policy takes min_notional 50" in rules["detail"]
