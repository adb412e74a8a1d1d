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


class DecisionRecorder:
    """Decisions come on the strategy's thread. When it holds many, `on_full` must take some."""

    def __init__(self, engine: Engine, on_full: Callable[[], None]) -> None:
        self._engine, self._on_full, self._most = engine, on_full, _MOST_ENTRIES
        self._entries: deque[tuple[Any, ...]] = deque()
        self._taking, self._latest_ns = threading.Lock(), 0
        self._begin(engine.hosts[0])
        bus = engine.bus
        bus.strategy_added.subscribe(self._begin)
        bus.decisions.subscribe(self._add_decision)
        bus.signals.subscribe(self._add_order)
        bus.reports.subscribe(self._add_report)
        bus.dispatched.subscribe(self._note_time)

    def take(self) -> Iterator[DecisionPage]:
        with self._taking:
            entries = [self._entries.popleft() for _ in range(len(self._entries))]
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
        registry, count = self._engine.broker.registry, len(decisions)
        names = {i: str(registry[i].name) for i in sorted(self._host.strategy.symbols)}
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

    def _begin(self, host: StrategyHost) -> None:
        self._host = host
        self._layout: tuple[list[Feature], str] | None = None

    def _add_decision(self, observation: Any, action: NDArray[np.float64], seconds: float) -> None:
        if self._layout is None:
            features, settings = (
                self._host.features(observation),
                settings_of(self._host.strategy),
            )
            self._layout = features, settings.task.name if settings else DecisionPage.task
            self._most = min(_MOST_ENTRIES, max(_MOST_BYTES // (4 * len(features) or 1), 16))
        if type(observation) is not np.ndarray and isinstance(observation, Mapping):
            observation = np.concatenate(list(observation.values()), axis=None)
        self._entries.append((self._layout, self._host.now_ns, observation.tobytes(), action.tobytes()))
        if len(self._entries) >= self._most:
            self._on_full()

    def _add_order(self, order: Request) -> None:
        host = self._host  # while it is held, the orders are those of `flatten`
        self._entries.append((self._latest_ns if host.is_held else host.now_ns or self._latest_ns, order))

    def _add_report(self, report: Report) -> None:
        if report.order_id > 0 and report.status != _ACCEPTED:
            self._entries.append(report)
            if len(self._entries) >= self._most:
                self._on_full()

    def _note_time(self, batch: Batch) -> None:
        self._latest_ns = int(batch.events["ts_ns"][-1])
