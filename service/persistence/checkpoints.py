"""Saves a run between two events, and puts it back there. Its fills go in the same transaction."""

import json
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from tapewise.service.engine.engine import Engine
from tapewise.service.persistence.codec import pack, unpack
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Checkpoint
from tapewise.service.persistence.strategy_state import StrategyState
from tapewise.service.system.topics import Topic

State: TypeAlias = dict[str, Any]

_AFTER_ORDERS_S, _WHEN_QUIET_S = 0.25, 10.0
_REST_PER_WORK = 30  # so that saving takes about 3% of the time, however large the state
_MAX_DEFERRED_ROWS = 2_000  # a replay makes fills so fast that a rest of seconds would fill the memory


class Part(Protocol):
    def snapshot(self) -> State:
        """Under keys of its own, in plain values and arrays. A new key needs a migration."""


class Strategies(Protocol):
    def states(self) -> Mapping[StrategyState, bool]:
        """Of all that it hosts, each with whether a checkpoint may go without its exact state."""

    def snapshot(self) -> State: ...


class Checkpoints:
    """A checkpoint is the snapshots of `parts`, of the strategies and of the engine."""

    def __init__(
        self,
        journal: Journal,
        engine: Engine,
        strategies: Strategies,
        parts: Sequence[Part],
        summary: Callable[[], dict[str, Any]],
    ) -> None:
        self.saved_at = time.monotonic()
        self.writing: Topic[()] = Topic()  # the last moment to defer a row to this checkpoint
        self.journal, self._engine, self._strategies, self._parts = journal, engine, strategies, parts
        self._summary, self._attempts = summary, 0
        self._activity, self._rest_s = 0, 0.0

    def save_if_due(self) -> None:
        wait_s = _WHEN_QUIET_S if self._activity == self._activity_now() else _AFTER_ORDERS_S
        is_full = len(self.journal.deferred) >= _MAX_DEFERRED_ROWS
        if is_full or time.monotonic() - self.saved_at >= max(wait_s, self._rest_s):
            self.save()

    def save(self, *, at_once: bool = False) -> None:
        """It is written when those with threads have answered. `at_once` waits for none that is slow."""
        states = self._strategies.states()
        if not (at_once or all(state.can_be_asked or can_spare for state, can_spare in states.items())):
            return
        self._attempts += 1
        asked = [state for state in states if state.host.can_fall_behind and state.can_be_asked]
        attempt, began, moment, answered = (
            self._attempts,
            time.monotonic(),
            self._moment(),
            set[StrategyState](),
        )

        def on_answer(state: StrategyState) -> None:
            answered.add(state)
            if len(answered) == len(asked) and attempt == self._attempts:
                self._finish(began, answered if moment == self._moment() else (), may_be_inexact=False)

        for state in asked:
            state.ask(on_answer)
        if not asked or (at_once and self.saved_at < began):
            self._finish(began, answered, may_be_inexact=at_once)

    def _finish(self, began: float, current: Collection[StrategyState], may_be_inexact: bool) -> None:
        states = self._strategies.states()
        for state in states:
            is_direct = not state.host.can_fall_behind and state.can_be_asked
            state.is_exact = is_direct or state in current
            if is_direct:
                state.ask()
        if may_be_inexact or all(state.is_exact or can_spare for state, can_spare in states.items()):
            self._write(began)

    def _write(self, began: float) -> None:
        state: State = {}
        for part in (*self._parts, self._strategies, self._engine):
            state |= part.snapshot()
        self.writing.publish()
        rows, self.journal.deferred = self.journal.deferred, []
        self.journal.save(*rows, Checkpoint(json.dumps(self._summary()), pack(state)))
        self.saved_at, self._activity = time.monotonic(), self._activity_now()
        self._rest_s = min((self.saved_at - began) * _REST_PER_WORK, _WHEN_QUIET_S)

    def _moment(self) -> tuple[int, int]:
        return self._engine.rows_done, self._activity_now()

    def _activity_now(self) -> int:
        stats = self._engine.stats
        return stats.orders + stats.cancels + stats.fills


def read_checkpoint(journal: Journal) -> State | None:
    checkpoint = journal.find(Checkpoint)
    if not (checkpoint and checkpoint.state):
        return None
    state: State = unpack(checkpoint.state)
    return state | {"trades": json.loads(checkpoint.summary).get("trades", 0)}
