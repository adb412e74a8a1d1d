"""A pytest plugin: `tapewise serve` in a process of its own, and a watch on the clients' logs.

TAPEWISE_PYTHON names a Python that has tapewise.
"""

import asyncio
import json
import logging
import os
import re
import subprocess
import time
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

KEY, SECRET, SYMBOL = "test-key", "test-secret", "BTCUSDT"
PATIENCE_S = 30
INCOME_KINDS = "referral", "rebate", "transfer", "special_funding", "insurance"
_OPENING_ROWS = 1_200  # some minutes, so that there are candles, and the tape's funding time is past


class Server:
    def __init__(self, url):
        self.url, self.socket_url = url, url.replace("http", "ws")

    def record(self):
        with urlopen(f"{self.url}/tapewise/record") as reply:
            return json.load(reply)

    def market(self):
        return self.record()["markets"][SYMBOL]

    def fills(self, *kinds):
        return [fill for fill in self.record()["fills"] if fill["kind"] in kinds]

    def wallet(self):
        """To compare with an amount of eight decimals."""
        return pytest.approx(self.record()["balances"]["USDT"], abs=1e-7, rel=0)

    def steer(self, action, **options):
        with urlopen(f"{self.url}/tapewise/{action}?{urlencode(options)}", b"") as reply:
            return json.load(reply)

    def fault(self, name, **options):
        self.steer("fault", name=name, **options)

    def play(self):
        """Release a stretch of the tape, and return its trades."""
        last_id = self.market()["trades"][-1]["trade_id"]
        self.steer("step", rows=600)
        trades = [trade for trade in self.market()["trades"] if trade["trade_id"] > last_id]
        assert 100 < len(trades) == trades[-1]["trade_id"] - last_id
        return trades

    def play_until_filled(self, client_id):
        while not any(
            o["client_id"] == client_id and o["state"] == "filled" for o in self.record()["orders"]
        ):
            assert self.steer("step", rows=20)["state"] != "ended"


def last_mark(trades):
    """The tape has no marks, so the first trade of each second goes out as one."""
    return next(t["price"] for t in trades if t["ts_ns"] // 10**9 == trades[-1]["ts_ns"] // 10**9)


async def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the client never got there"
        await asyncio.sleep(0.01)


def _tapewise(*arguments):
    return [os.environ["TAPEWISE_PYTHON"], "-m", "tapewise", *map(str, arguments)]


@pytest.fixture(scope="session")
def tape(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "tape"
    subprocess.run(_tapewise("tape", "synth", path, "--trades", 5_000, "--book"), check=True)
    return path


@pytest.fixture
def server(request, tape, tmp_path):
    """Paused, so that its record holds still while it is compared."""
    log = tmp_path / "serve.log"
    command = _tapewise("serve", tape, "--port", 0, "--paused", "--api-key", KEY, "--api-secret", SECRET)
    command += getattr(request.module, "SERVE_FLAGS", ())
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            while not (url := re.search(r"(http://127\.0\.0\.1:\d+)\D", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            server = Server(url[1])
            server.steer("step", rows=_OPENING_ROWS)
            yield server
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text()


@pytest.fixture(autouse=True)
def _quiet_log(caplog):
    """These clients log what they cannot parse, and carry on."""
    yield
    records = [*caplog.get_records("setup"), *caplog.get_records("call"), *caplog.records]
    assert [record.getMessage() for record in records if record.levelno >= logging.WARNING] == []
