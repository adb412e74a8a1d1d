"""Checks of this machine: the disk, the journal on it, and the control port."""

import os
import shutil
import socket
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tapewise.service.doctor.findings import Findings, failed, ok, warning
from tapewise.service.doctor.subject import Subject
from tapewise.service.execution.live.opening import check_journal, markets_of
from tapewise.service.persistence.journal import FILE_NAME, Journal
from tapewise.service.persistence.records import Controls
from tapewise.service.persistence.retention import check_retention
from tapewise.service.risk.status import RiskStatus
from tapewise.service.system.locks import try_lock
from tapewise.venue.units import duration_ns

_MB = 1_000_000
_TOO_LITTLE_BYTES, _LITTLE_BYTES = 100 * _MB, 1_000 * _MB
_SLOW_SYNC_MS = 100
_PAGE = bytes(4096)


async def check_disk(run: Subject) -> Findings:
    config = run.config
    if not config.state:
        yield run.lacks("a live run needs a folder for its journal. Pass --state DIR")
    for folder in (path.expanduser().absolute() for path in (config.state, config.record) if path):
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        try:
            sync_ms = _sync_ms(nearest)
        except OSError as error:
            yield failed(
                f"cannot write in {nearest}: {error.strerror}", "Choose another folder, or its rights"
            )
            continue
        free = shutil.disk_usage(nearest).free
        room = f"{folder} has {free / _MB:,.0f} MB free"
        if free < _LITTLE_BYTES:
            finding = failed if free < _TOO_LITTLE_BYTES else warning
            yield finding(room, "Free some space. A full disk halts a live run")
        if sync_ms > _SLOW_SYNC_MS:
            yield warning(f"a sync takes {sync_ms:,.0f} ms", "Use a local disk. Every order waits for one")
        yield ok(f"{room}, and a sync takes {sync_ms:.1f} ms")


async def check_state(run: Subject) -> Findings:
    folder = run.config.state and run.config.state.expanduser()
    if not (folder and (folder / FILE_NAME).exists()):
        yield ok("there is none yet, so the run will start a new one")
        return
    if _is_locked(folder):
        yield warning(f"a run is trading from {folder} now", "Stop it before you start another")
    with closing(Journal(folder, is_reader=True)) as journal:
        markets = await markets_of(run.gateway, run.setup.named_instruments, journal)
        check_journal(journal, run.gateway.identity, markets)
        status, controls = journal.find(RiskStatus), journal.find(Controls)
    if status and status.why and status.number != run.accept:
        why = status.why.replace("\n", "; ")
        remedy = f"Check the account, then start with --accept {status.number}"
        yield warning(f"the run would start as {status.state}: {why}", remedy)
    if controls and controls.is_paused:
        yield warning("the run would start paused", "Use `tapewise resume` once it has started")
    yield ok("it is whole, and belongs to this exchange")


async def check_control(run: Subject) -> Findings:
    host, port = run.config.host, run.config.port
    if port is None:
        yield warning("with no port, the run cannot be watched, paused or flattened", "Pass --port")
        return
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        folder = run.config.state and run.config.state.expanduser()
        if folder and folder.is_dir() and _is_locked(folder):
            yield warning(
                f"{host}:{port} is taken, as a run is trading now", "Stop it before you start another"
            )
        else:
            yield failed(f"cannot listen on {host}:{port}: {cause}", "Choose another --port or --host")
    else:
        yield ok(f"{host}:{port} is free" if port else f"a free port on {host} will be taken")


def _sync_ms(folder: Path) -> float:
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        began = time.monotonic()
        file.write(_PAGE)
        os.fsync(file.fileno())
        return (time.monotonic() - began) * 1000


def _is_locked(folder: Path) -> bool:
    with ExitStack() as opened:
        return not try_lock(folder, opened)


async def check_settings(run: Subject) -> Findings:
    """Those that a run reads only as it starts."""
    config = run.config
    run.setup.new_stack()
    if config.keep:
        check_retention(
            duration_ns(config.keep, "keep"), is_live=run.is_live, has_parent_order=bool(config.order)
        )
    if config.notify:
        from tapewise.service.monitoring.messengers import outboxes_for  # Apprise is slow to load

        outboxes_for(config.notify)
    yield ok("they can be read")
