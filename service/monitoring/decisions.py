"""Takes down each decision, the orders, and what came of them. It only appends, so that it delays little."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.service.engine.bus import Batch
from tapewise.service.engine.engine import Engine
from tapewise.service.persistence.codec import pack, unpack
from tapewise.strategies.feature_names import Feature
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.policy import settings_of
from tapewise.venue.messages import Report, Request, Status
from tapewise.venue.simulator import REPORT_ROW

_TERMS = 7  # of a request, those that are kept
# An order's `decisions_before` counts those of its page. A policy's orders come just before their decision.
ORDER_ROW = np.dtype([(name, "i8") for name in ("decisions_before", "ts_ns", *Request._fields[:_TERMS])])
_MOST_ENTRIES, _MOST_BYTES = 10_000, 2 << 20
_ACCEPTED = Status.ACCEPTED.value


@dataclass(frozen=True)
class DecisionPage:
    """A stretch of the log, from one policy."""

    names: dict[int, str]  # of the symbols, by rising id
    features: list[Feature]
    ts_ns: NDArray[np.int64]
    observations: NDArray[np.float32]
    actions: NDArray[np.float64]  # by decision, symbol and axis
    orders: NDArray[np.void]
    reports: NDArray[np.void]
    task: str = "position"  # it names the axes

    def packed(self) -> bytes:
        rows = {"orders": self.orders.view("i8"), "reports": self.reports.view("i8")}
        return pack(vars(self) | rows | {"features": list(map(list, self.features))})

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        parts = unpack(packed)
        rows = {"orders": parts["orders"].view(ORDER_ROW), "reports": parts["reports"].view(REPORT_ROW)}
        return cls(**parts | rows | {"features": [Feature(*each) for each in parts["features"]]})


Pages: TypeAlias = Callable[[], Iterable[DecisionPage]]  # it may be called more than once


def flat(observation: Any) -> NDArray[np.float32]:
    if type(observation) is not np.ndarray and isinstance(observation, Mapping):
        observation = np.concatenate(list(observation.values()), axis=None)
    return observation  # type: ignore[no-any-return]


class DecisionRecorder:
    """Decisions come on each strategy's thread. When it holds many, `on_full` must take some."""

    def __init__(self, engine: Engine, on_full: Callable[[], None]) -> None:
        self._engine, self._on_full, self._latest_ns = engine, on_full, 0
        self._logs: dict[int, _Log] = {}  # by symbol
        for host in engine.hosts:
            self._begin(host)
        bus = engine.bus
        bus.strategy_added.subscribe(self._begin)
        bus.decisions.subscribe(self._add_decision)
        bus.signals.subscribe(self._add_order)
        bus.reports.subscribe(self._add_report)
        bus.dispatched.subscribe(self._note_time)

    def take(self) -> Iterator[DecisionPage]:
        for log in dict.fromkeys(self._logs.values()):
            yield from log.take()

    def _begin(self, host: StrategyHost) -> None:
        names = {i: str(self._engine.broker.registry[i].name) for i in host.contexts}
        log = self._logs.get(host.first_symbol_id) or _Log(host, names)
        log.host, log.layout = host, None
        self._logs |= dict.fromkeys(names, log)

    def _add_decision(
        self, observation: Any, action: NDArray[np.float64], seconds: float, host: StrategyHost
    ) -> None:
        log = self._logs[host.first_symbol_id]
        if log.layout is None:
            features, settings = log.host.features(observation), settings_of(log.host.strategy)
            log.layout = features, settings.task.name if settings else DecisionPage.task
            log.most = min(_MOST_ENTRIES, max(_MOST_BYTES // (4 * len(features) or 1), 16))
        log.entries.append((log.layout, host.now_ns, flat(observation).tobytes(), action.tobytes()))
        if len(log.entries) >= log.most:
            self._on_full()

    def _add_order(self, order: Request) -> None:
        if log := self._logs.get(order.symbol_id):
            host = log.host  # while it is held, the orders are those of `flatten`
            log.entries.append((self._latest_ns if host.is_held else host.now_ns or self._latest_ns, order))

    def _add_report(self, report: Report) -> None:
        if report.order_id > 0 and report.status != _ACCEPTED and (log := self._logs.get(report.symbol_id)):
            log.entries.append(report)
            if len(log.entries) >= log.most:
                self._on_full()

    def _note_time(self, batch: Batch) -> None:
        self._latest_ns = int(batch.events["ts_ns"][-1])


class _Log:
    """Of one strategy, and of those that are swapped in for it."""

    def __init__(self, host: StrategyHost, names: dict[int, str]) -> None:
        self.host, self.most = host, _MOST_ENTRIES
        self.layout: tuple[list[Feature], str] | None = None
        self.entries: deque[tuple[Any, ...]] = deque()
        self._names, self._taking = names, threading.Lock()

    def take(self) -> Iterator[DecisionPage]:
        with self._taking:
            entries = [self.entries.popleft() for _ in range(len(self.entries))]
        decisions: list[Any] = []
        orders: list[tuple[int, ...]] = []
        reports: list[tuple[Any, ...]] = []
        for entry in entries:
            if type(entry) is Report:
                reports.append(entry)
            elif len(entry) == 2:
                orders.append((len(decisions), entry[0], *entry[1][:_TERMS]))
            else:
                if decisions and entry[0] is not decisions[-1][0]:  # another policy has been swapped in
                    yield self._page(decisions, orders, reports)
                    decisions, orders, reports = [], [], []
                decisions.append(entry)
        if entries:
            yield self._page(decisions, orders, reports)

    def _page(self, decisions: list[Any], orders: list[Any], reports: list[Any]) -> DecisionPage:
        names, count = self._names, len(decisions)
        layouts, times, observations, actions = ([entry[at] for entry in decisions] for at in range(4))
        shown, task = layouts[0] if count else ([], DecisionPage.task)
        return DecisionPage(
            names,
            shown,
            np.array(times, np.int64),
            np.frombuffer(b"".join(observations), np.float32).reshape(count, len(shown)),
            np.frombuffer(b"".join(actions)).reshape(count, len(names), -1 if count else 0),
            np.fromiter(chain.from_iterable(orders), np.int64).view(ORDER_ROW),
            np.array(list(map(tuple, reports)), REPORT_ROW),
            task,
        )
