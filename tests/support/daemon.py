"""A daemon in a process of its own, as an operator meets it; or in the test's event loop."""

import asyncio
import json
import re
import time
import urllib.error
import urllib.request
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from tapewise.service.assembly.modes import plan_run
from tapewise.service.config import RunConfig
from tapewise.service.control.bundle_store import maker_of
from tapewise.service.node import Node

from support.cli import json_of
from support.exchange import KEY, PASSWORD, SECRET, until
from support.forks import running
from support.live import PATIENT

TOKEN = "a-made-up-token"
KEYS = {"TAPEWISE_API_KEY": KEY, "TAPEWISE_API_SECRET": SECRET, "TAPEWISE_API_PASSWORD": PASSWORD}


def eventually(find, patience_s=120):
    deadline = time.monotonic() + patience_s
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Process:
    def __init__(self, log_path, command=None):
        self._log_path, self._command = log_path, command

    @property
    def pid(self):
        return self._command.process.pid

    @property
    def log(self):
        return self._log_path.read_text()

    def ask(self, path, body=None, **headers):
        """The status and the text. A body makes it a POST."""
        try:
            with urllib.request.urlopen(urllib.request.Request(self.url + path, body, headers)) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code, refusal.read().decode()

    def status(self):
        return json.loads(self.ask("/status")[1])

    def status_when(self, condition):
        return eventually(lambda: condition(status := self.status()) and status)

    def control(self, action, body=b""):
        code, text = self.ask(f"/control/{action}", body, Authorization=f"Bearer {TOKEN}")
        return code, json.loads(text)

    def stop(self):
        self._command.process.terminate()
        return json_of(self._command.finished())


@contextmanager
def started(folder, command, *flags, env=None, port="0"):
    """`run` or `serve`, on a free port."""
    env = {"TAPEWISE_CONTROL_TOKEN": TOKEN} | KEYS if env is None else env
    with running(command, *flags, "--json", "--port", port, cwd=folder, env=env) as forked:
        process, address = Process(forked.log_path, forked), re.compile(r"(?:page|url)=(http://[\d.:]+)")
        eventually(lambda: address.search(process.log) or not forked.process.is_alive(), 300)
        assert forked.process.is_alive(), process.log
        process.url = address.search(process.log)[1]
        yield process


@asynccontextmanager
async def running_node(is_live=False, on_dispatched=lambda node: None, **settings):
    """Leaving stops it, as a signal would. `node.task` is the run, and `node.resources` what it opened."""
    run = plan_run(RunConfig(**settings), is_live)
    run.broker.timing = PATIENT
    async with AsyncExitStack() as resources:
        node = Node(run, resources, has_operator=run.config.port is not None)
        node.bus.dispatched.subscribe(lambda _: on_dispatched(node))
        node.task, node.resources = asyncio.create_task(node.run()), resources
        try:
            await until(lambda: node.task.done() or node.started_at, 300)
            if node.task.done() and not node.task.cancelled():
                node.task.result()
            yield node
        finally:
            node.task.cancel()
            await asyncio.wait([node.task])


def strategy_of(node):
    return node.engine.hosts[0].strategy


def swap_now(node, bundle):
    """Between these two events, with no wait for the bundle's check."""
    node.controller.swap_checked(node.roster.named(None), maker_of(bundle, b"unsaved"))
