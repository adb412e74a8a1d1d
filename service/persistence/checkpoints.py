"""Saves a run between two events, and puts it back there. Its fills go in the same transaction."""

import json
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import structlog

from tapewise.service.engine.blame import blaming_strategy
from tapewise.service.engine.engine import Engine
from tapewise.service.persistence.codec import pack, unpack
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Checkpoint
from tapewise.service.system.topics import Topic
from tapewise.strategies.formulas.memory import columns_without_formulas
from tapewise.strategies.host import StrategyHost
from tapewise.venue.compiler.columns import load_columns
from tapewise.venue.messages import Request

State: TypeAlias = dict[str, Any]

_AFTER_ORDERS_S, _WHEN_QUIET_S = 0.25, 10.0
_REST_PER_WORK = 30  # so that saving takes about 3% of the time, however large the state
_MAX_DEFERRED_ROWS = 2_000  # a replay makes fills so fast that a rest of seconds would fill the memory
_log = structlog.get_logger()


class Part(Protocol):
    def snapshot(self) -> State:
        """Under keys of its own, in plain values and arrays."""

    def restore(self, state: Mapping[str, Any]) -> None:
        """From the whole checkpoint. A key that an older format lacks needs a migration."""


class Checkpoints:
    """A checkpoint is the snapshots of `parts`, of the engine and of the strategy, in that order."""

    def __init__(
        self,
        journal: Journal,
        engine: Engine,
        parts: Sequence[Part],
        summary: Callable[[], dict[str, Any]],
        may_be_inexact: Callable[[], bool],
    ) -> None:
        """A strategy that is behind cannot say what its state is. `may_be_inexact` saves the rest anyway."""
        self.saved_at = time.monotonic()
        self.writing: Topic[()] = Topic()  # the last moment to defer a row to this checkpoint
        self.journal, self._engine, self._parts = journal, engine, parts
        self._summary, self._may_be_inexact = summary, may_be_inexact
        self._strategy_state = b""  # the latest that could be had
        self._activity, self._rest_s = 0, 0.0

    def save_if_due(self) -> None:
        wait_s = _WHEN_QUIET_S if self._activity == self._activity_now() else _AFTER_ORDERS_S
        is_full = len(self.journal.deferred) >= _MAX_DEFERRED_ROWS
        if is_full or time.monotonic() - self.saved_at >= max(wait_s, self._rest_s):
            self.save()

    def save(self) -> None:
        [host], may_be_inexact = self._engine.hosts, self._may_be_inexact()
        if not (host.is_behind or host.has_failed):
            with blaming_strategy():
                host.call(self._ask, host, time.monotonic(), may_be_inexact)
        elif may_be_inexact:
            self._write(time.monotonic(), is_exact=False)

    async def restore(self, state: State, before_start: Callable[[], None]) -> None:
        """`on_start` runs first, to set the strategy up. On paper, the checkpoint replaces what it sent."""
        for part in self._parts:
            part.restore(state)
        before_start()
        engine, self._strategy_state = self._engine, bytes(state["strategy"])
        [host], kept = engine.hosts, unpack(self._strategy_state) if self._strategy_state else None
        with blaming_strategy():
            engine.start()
        has_account = bool(state["paper"])
        if has_account:
            await host.catch_up(None)
        engine.restore(state)
        if has_account and kept and state["is_exact"]:
            load_columns(host.trader, kept["trader"], tuple(columns_without_formulas(host.trader)))
            host.open_orders = {order[0]: Request(*order) for order in kept["open_orders"]}
        elif has_account:
            _log.warning("the strategy was behind at the last checkpoint, so it has missed some events")
            engine.hand_over_account(host)
        elif kept:
            host.trader.opening_wallet = float(kept["trader"]["opening_wallet"])
        if kept:
            _set_own_state(host, kept["own"])

    def _ask(self, host: StrategyHost, began: float, may_be_inexact: bool) -> None:
        """Where the strategy runs."""
        own, orders = host.strategy.get_state(), list(host.open_orders.values())
        state = pack({"own": own, "trader": columns_without_formulas(host.trader), "open_orders": orders})
        host.call_back(self._answered, host, state, began, may_be_inexact)

    def _answered(self, host: StrategyHost, state: bytes, began: float, may_be_inexact: bool) -> None:
        if host in self._engine.hosts:
            self._strategy_state, is_exact = state, host.backlog <= 1
            if is_exact or may_be_inexact:
                self._write(began, is_exact)

    def _write(self, began: float, is_exact: bool) -> None:
        state: State = {"strategy": np.frombuffer(self._strategy_state, np.uint8), "is_exact": is_exact}
        for part in (*self._parts, self._engine):
            state |= part.snapshot()
        self.writing.publish()
        rows, self.journal.deferred = self.journal.deferred, []
        self.journal.save(*rows, Checkpoint(json.dumps(self._summary()), pack(state)))
        self.saved_at, self._activity = time.monotonic(), self._activity_now()
        self._rest_s = min((self.saved_at - began) * _REST_PER_WORK, _WHEN_QUIET_S)

    def _activity_now(self) -> int:
        stats = self._engine.stats
        return stats.orders + stats.cancels + stats.fills


def read_checkpoint(journal: Journal) -> State | None:
    checkpoint = journal.find(Checkpoint)
    if not (checkpoint and checkpoint.state):
        return None
    state: State = unpack(checkpoint.state)
    return state | {"trades": json.loads(checkpoint.summary).get("trades", 0)}


def _set_own_state(host: StrategyHost, own: State | None) -> None:
    if own is None:
        name = type(host.strategy).__name__
        message = (
            f"{name} keeps no state, so it starts afresh. To go on exactly, give it get_state and set_state"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    else:
        with blaming_strategy():
            host.call(host.strategy.set_state, own)
