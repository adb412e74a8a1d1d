"""The nightly recipe, against a daemon that trades real orders on the local exchange and records its feed."""

import asyncio
import os
import sys
from pathlib import Path

import tapewise as tw
from tapewise.service.control.tokens import advertising
from tapewise.service.daemon import listen

from support.daemon import KEYS, TOKEN, running_node
from support.deploy import DEPLOY
from support.exchange import until

LIMITS = {"max_position": 1, "max_daily_loss": 5_000}


async def test_two_nights_record_train_judge_challenge_and_promote(tmp_path, monkeypatch):
    async def night(*flags, judged="40m"):
        variables = {"TAPEWISE_STATE": state, "NIGHTLY_TAPE": tmp_path / "recording"}
        variables |= {"NIGHTLY_TRAIN": "2h", "NIGHTLY_JUDGE": judged}
        env = os.environ | variables | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        job = await asyncio.create_subprocess_exec(
            "sh", DEPLOY / "systemd/nightly.sh", *flags, env=env, **pipes
        )
        return (await job.communicate())[0].decode(), job.returncode

    async def play(trades):
        for _ in range(trades // 500):
            due = node.engine.stats.trades + 500
            exchange.step(500)
            await until(lambda due=due: node.engine.stats.trades >= due)
        await asyncio.sleep(1.2)  # the recorder writes each second

    def strategies():
        return node.board.summary()["strategies"]

    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    tape, state = tw.synthesize(trades=120_000, seed=1, signal=1), tmp_path / "state"
    tw.train(tw.synthesize(trades=5_000, seed=2), steps=2_000).save(first := tmp_path / "first.bundle")
    async with tw.LocalExchange(tape, rate_limits=False) as exchange:
        settings = {"exchange": {"name": "binanceusdm", "url": exchange.url}, "policy": first, "port": 0}
        settings |= {"state": state, "record": tmp_path / "recording", "limits": LIMITS}
        async with running_node(True, **settings) as node:
            node.resources.enter_context(advertising(state, await listen(node, node.resources, TOKEN), TOKEN))
            await until(lambda: node.source.is_connected)
            await play(70_000)
            said, code = await night("--steps", "300000")
            assert code == 0, said
            assert "no challenger has earned a promotion" in said
            [name] = strategies().keys() - {"main"}
            while not strategies()[name]["comparison"]["is_better"]:
                assert node.engine.stats.trades < 115_000, strategies()
                await play(5_000)
            said, code = await night("--steps", "2000", judged="1m")  # too short to show an edge
            assert code == 1, said
            assert "verdict" in said.lower(), said
            assert {each: own["challenges"] for each, own in strategies().items()} == {
                name: None,
                "main": name,
            }
            assert (state / "trading-main.bundle").read_bytes() != first.read_bytes()
