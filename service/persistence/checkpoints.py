"""Saves a run between two events. Its fills go in the same transaction, so none is lost or doubled."""

import json
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tapewise.service.engine.event_loop import blaming_strategy
from tapewise.service.engine.threaded_host import ThreadedStrategyHost
from tapewise.service.execution.paper import PaperBroker
from tapewise.service.persistence.codec import pack
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Checkpoint
from tapewise.service.persistence.schema import Row
from tapewise.service.persistence.snapshot import State, paper_state, strategy_state
from tapewise.service.session import Session
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.strategy import Strategy

_AFTER_ORDERS_S, _WHEN_QUIET_S = 0.25, 10.0
_REST_PER_WORK = 30  # so that saving takes about 3% of the time at most, however large the state


class Checkpoints:
    def __init__(
        self,
        session: Session,
        journal: Journal,
        rows: list[Row],
        own_state: Callable[[], State],
        summary: Callable[[], dict[str, Any]],
    ) -> None:
        """It empties `rows` into each checkpoint."""
        self.saved_at = time.monotonic()
        self.strategy_state = b""  # the latest that could be had
        self._session, self._journal, self._rows = session, journal, rows
        self._own_state, self._summary = own_state, summary
        self._activity, self._rest_s = 0, 0.0

    @property
    def is_due(self) -> bool:
        wait_s = _WHEN_QUIET_S if self._activity == self._activity_now() else _AFTER_ORDERS_S
        return time.monotonic() - self.saved_at >= max(wait_s, self._rest_s)

    def save(self, *, may_be_inexact: bool) -> None:
        """A strategy that is behind, or has failed, cannot say what its state is. The account still can."""
        host = self._session.host
        if not (host.is_behind or (isinstance(host, ThreadedStrategyHost) and host.has_failed)):
            with blaming_strategy():
                host.call(self._ask, self._session.strategy, host, time.monotonic(), may_be_inexact)
        elif may_be_inexact:
            self._write(time.monotonic(), is_exact=False)

    def _ask(self, strategy: Strategy, host: StrategyHost, began: float, may_be_inexact: bool) -> None:
        host.call_back(self._answered, host, pack(strategy_state(strategy, host)), began, may_be_inexact)

    def _answered(self, host: StrategyHost, state: bytes, began: float, may_be_inexact: bool) -> None:
        if host is self._session.host:
            self.strategy_state, is_exact = (
                state,
                not isinstance(host, ThreadedStrategyHost) or host.backlog == 1,
            )
            if is_exact or may_be_inexact:
                self._write(began, is_exact)

    def _write(self, began: float, is_exact: bool) -> None:
        session, broker = self._session, self._session.broker
        state = self._own_state() | {
            "strategy": np.frombuffer(self.strategy_state, np.uint8),
            "is_exact": is_exact,
            "paper": paper_state(session, broker) if isinstance(broker, PaperBroker) else None,
        }
        rows = [*self._rows, Checkpoint(json.dumps(self._summary()), pack(state))]
        self._rows.clear()
        self._journal.save(*rows)
        self.saved_at, self._activity = time.monotonic(), self._activity_now()
        self._rest_s = min((self.saved_at - began) * _REST_PER_WORK, _WHEN_QUIET_S)

    def _activity_now(self) -> int:
        tally = self._session.tally
        return tally.orders + tally.cancels + tally.fills
