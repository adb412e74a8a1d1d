"""The manual's examples run as written. To save the imports, only its daemons get processes."""

import gzip
import re
import shlex
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
import structlog

import tapewise as tw
from tapewise.cli import app
from tapewise.service.execution.twin.gap import MIN_ORDERS

from support.cli import COMMAND
from support.manual import PAGES, blocks, page

SHOWN_WITH_OUTPUT = re.compile(r"```python\n((?:(?!```).)*)```\n\n```text\n(.*?)```", re.DOTALL)
PROGRAMS = [
    pytest.param(*found, id=path.name) for path in PAGES for found in SHOWN_WITH_OUTPUT.findall(page(path))
]


class Shell:
    """Knows the few kinds of line that the pages use, and fails on any other."""

    def __init__(self, monkeypatch):
        self.jobs, self._monkeypatch = [], monkeypatch

    def run(self, script):
        for line in script.splitlines():
            match shlex.split(line):
                case ["tapewise", *args, "&"]:
                    self._start(args)
                case ["tapewise", *args]:
                    assert not app(args, prog_name="tapewise", standalone_mode=False), line
                case ["export", *variables]:
                    for variable in variables:
                        self._monkeypatch.setenv(*variable.split("="))
                case ["kill", "$!", "&&", "wait", "$!"]:
                    self._stop(self.jobs[-1])
                case ["kill", "%1"]:
                    self._stop(self.jobs[0])
                case _:
                    pytest.fail(f"cannot run {line!r}")

    def wait_until(self, is_done):
        process, log = self.jobs[-1]
        deadline = time.monotonic() + 300
        while not is_done():
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)

    def _start(self, args):
        log = Path(f"job{len(self.jobs)}.log")
        with log.open("w") as file:
            self.jobs.append((subprocess.Popen([*COMMAND, *args], stdout=file, stderr=file), log))
        self.wait_until(lambda: re.search(r"\] (serving|started) ", log.read_text()))

    def _stop(self, job):
        process, log = job
        process.terminate()
        assert process.wait(60) == 0, log.read_text()


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell, logging = Shell(monkeypatch), structlog.get_config()
    yield shell
    structlog.configure(**logging)
    for process, _ in shell.jobs:
        process.kill()
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def accepted_orders(state):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{state}/journal.sqlite?mode=ro", uri=True)) as db,
    ):
        return db.execute("SELECT count(live_latency_ms) FROM comparisons").fetchone()[0]
    return 0


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize(("program", "output"), PROGRAMS)
def test_a_program_prints_what_the_page_says(program, output, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(program, {"__name__": "__main__"})
    assert capsys.readouterr().out == output


def test_the_readmes_commands(shell, capsys):
    first, *rest = "".join(blocks(page("README.md"), "sh")).splitlines()
    shell.run(first)
    Path("features.toml").write_text(*blocks(page("README.md"), "toml"))
    shell.run("\n".join(rest))
    assert re.search(r"verdict +edge.*Gate passed.*fills digest", capsys.readouterr().out, re.DOTALL)


@pytest.mark.parametrize(
    ("name", "said"),
    [("quoting", r"GLFT.*Gate passed.*fills digest"), ("execution", r"(filled +0.08 of 0.08.*){2}")],
)
def test_a_tasks_guide(shell, capsys, name, said):
    shell.run("".join(blocks(page(f"docs/{name}.md"), "sh")))
    assert re.search(said, capsys.readouterr().out, re.DOTALL)


def test_the_tutorial(shell, capsys):
    rows = tw.synthesize(trades=23_000, seed=1, signal=1.0).trades[["ts_ns", "price", "qty", "side"]].tolist()
    lines = [
        f"{ts_ns // 10**6},{price / 1e8},{qty / 1e8},{('buy', 'sell')[side]}"
        for ts_ns, price, qty, side in rows
    ]
    Path("trades.csv.gz").write_bytes(gzip.compress("\n".join(["time,price,size,side", *lines]).encode()))
    ports = {"8700": str(free_port()), "8710": "0"}
    text = re.sub("87[01]0", lambda port: ports[port[0]], page("docs/tutorial.md"))
    for name, content in zip(("features.toml", "run.toml"), blocks(text, "toml"), strict=True):
        Path(name).write_text(content)

    for script in blocks(text, "sh"):
        shell.run(script)
        if "--live" in script:
            shell.wait_until(lambda: accepted_orders("live") >= MIN_ORDERS)

    assert re.search(r"Gate passed.*Paper run.*Live run.*positions +flat", capsys.readouterr().out, re.DOTALL)
    assert tw.VenueStack.from_venue("calibrated.toml").profile.latency_ms.samples
    assert all(Path(name).stat().st_size for name in ("first.html", "live.html", "tables/twin.csv"))
