"""A node as a process: on uvloop, with logs and metrics, until the tape ends or a signal comes."""

import asyncio
import gc
import signal
import time
from contextlib import AsyncExitStack
from typing import Any

import structlog
import uvloop

from tapewise.replay.source import Progress, no_progress
from tapewise.service.assembly.run import Run
from tapewise.service.control.tokens import VARIABLE, advertising, new_token, stated_token
from tapewise.service.monitoring.headline import Ending
from tapewise.service.monitoring.latency import Latencies
from tapewise.service.monitoring.receivers import Receivers
from tapewise.service.node import Node
from tapewise.service.system.logs import configure_logs
from tapewise.venue.errors import InputError, RunError

_LOG_EVERY_S = 10.0
_log = structlog.get_logger()


def run_daemon(run: Run, progress: Progress = no_progress) -> dict[str, Any]:
    """Return the summary. Its `stopped_by` is the signal's name, or None if it came to its end."""
    configure_logs(run.config.log_level, run.config.log_format)
    return uvloop.run(_serve(run, progress))


async def _serve(run: Run, progress: Progress) -> dict[str, Any]:
    config, bus = run.config, run.broker.bus
    own_token = None if config.port is None else stated_token()
    token = own_token or (new_token() if config.state and config.port is not None else None)
    # They close outside the task that a signal cancels, so a second signal cannot cut the closing short.
    async with AsyncExitStack() as resources:
        receivers = Receivers(config, config.title(run.broker.is_live), bus, resources)
        node = None
        try:
            node = Node(run, resources, has_operator=token is not None)
            receivers.follow(node.board)
            url = await listen(node, resources, token, receivers)
            if config.state and url:
                _advertise(run, resources, url, None if own_token else token)
            bus.started.subscribe(lambda: _announce(node, url))
            # Else each full collection would go through all the libraries' objects, and stall for 100 ms.
            bus.started.subscribe(gc.freeze)
            resources.callback(gc.unfreeze)
            bus.ticks.subscribe(lambda: progress(*node.progress()))
            stopped_by = await _run_until_signal(node)
        except Exception as failure:
            _log.debug("failed", exc_info=failure)
            cause = failure if isinstance(failure, InputError | RunError) else type(failure).__name__
            receivers.tell_of_stop(f"the run has stopped: {cause}", has_failed=True)
            if node:
                node.board.ending = Ending(str(cause), "failed")
            raise
        ending = "the order has ended" if node.is_finished else "reached the end of the tape"
        ending = f"stopped by {stopped_by}" if stopped_by else ending
        receivers.tell_of_stop(ending, has_failed=False)
        node.board.ending = Ending(ending, "stopped" if stopped_by else "finished")
    if late_failure := node.failure or node.controller.failure:
        raise late_failure
    if node.started_at is None:
        raise RunError(f"stopped by {stopped_by} before trading began")
    _log_figures(ending, node)
    return node.board.summary() | {"seconds": time.monotonic() - node.started_at, "stopped_by": stopped_by}


async def listen(
    node: Node, resources: AsyncExitStack, token: str | None, receivers: Receivers | None = None
) -> str | None:
    """Serve the console, the metrics and the controls, if there is a port. Return the address."""
    if node.config.port is None:
        return None
    from tapewise.service.monitoring.metrics import RunCollector
    from tapewise.service.monitoring.server import serving

    metrics = RunCollector(node.board, Latencies(node.engine, node.broker), node.checkpoints, receivers)
    return await resources.enter_async_context(
        serving(node.board, metrics, node.config.host, node.config.port, token)
    )


def _advertise(run: Run, resources: AsyncExitStack, url: str, token: str | None) -> None:
    assert run.config.state
    try:
        resources.enter_context(advertising(run.config.state.expanduser(), url, token))
    except OSError as error:
        _log.error(f"commands need --url {url} and {VARIABLE}", why=f"cannot write: {error.strerror}")


async def _run_until_signal(node: Node) -> str | None:
    """Return the signal's name."""
    signals: list[str] = []

    def stop(name: str) -> None:
        signals.append(name)
        trading.cancel()

    trading = asyncio.create_task(node.run())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop, number.name)
    while not (await asyncio.wait([trading], timeout=_LOG_EVERY_S))[0]:
        if node.started_at is not None:
            _log_figures("running", node)
    if failure := (not trading.cancelled() and trading.exception()) or node.failure:
        raise failure
    return next(iter(signals), None)


def _announce(node: Node, url: str | None) -> None:
    facts = {"page": f"{url}/", "metrics": f"{url}/metrics"} if url else {}
    _log.info(
        "started", symbols=[i.name for i in node.broker.registry], venue=node.broker.venue_name, **facts
    )


def _log_figures(event: str, node: Node) -> None:
    summary = node.engine.summary()
    counts = {name: summary[name] for name in ("trades", "fills")}
    risk = {name: summary[name] for name in ("risk_state", "risk_reason") if summary["risk_reason"]}
    _log.info(event, **counts, equity=round(summary["equity_at_mark"], 2), **risk)
