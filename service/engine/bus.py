"""What the parts of a run tell each other. Only market data waits in a queue; the rest arrives at once."""

import asyncio
from collections import deque
from typing import Any, NamedTuple

from tapewise.service.system.topics import Topic
from tapewise.strategies.host import StrategyHost
from tapewise.venue.events import Events
from tapewise.venue.messages import Report, Request
from tapewise.venue.units import whole_number

DEFAULT_MAX_QUEUE_EVENTS = 65_536


class Batch(NamedTuple):
    events: Events
    made_ns: int = 0  # from a feed: when the oldest was made, on the steady clock, or LONG_AGO_NS for history


class EventQueue:
    """From one source to one engine. It is bounded, and drops nothing."""

    def __init__(self, max_events: int) -> None:
        self.depth, self._max_events = 0, whole_number(max_events, "max_queue_events", 1, 10**8)
        self._batches: deque[Batch | None] = deque()
        self._has_batch, self._has_room = asyncio.Event(), asyncio.Event()

    async def put(self, batch: Batch) -> None:
        """Waits for room. A batch that could never fit goes in parts."""
        for start in range(0, len(batch.events), self._max_events):
            part = batch.events[start : start + self._max_events]
            while self.depth + len(part) > self._max_events:
                self._has_room.clear()
                await self._has_room.wait()
            self.depth += len(part)
            self._batches.append(Batch(part, batch.made_ns))
            self._has_batch.set()

    def close(self) -> None:
        self._batches.append(None)
        self._has_batch.set()

    async def get(self) -> Batch | None:
        """None once it is closed and the backlog is read."""
        while not self._batches:
            self._has_batch.clear()
            await self._has_batch.wait()
        if batch := self._batches.popleft():
            self.depth -= len(batch.events)
            self._has_room.set()
        return batch


class EventBus:
    def __init__(self, max_queue_events: int = DEFAULT_MAX_QUEUE_EVENTS) -> None:
        self.queue = EventQueue(max_queue_events)
        self.received: Topic[Events] = Topic()  # a feed's rows, as they came
        self.dispatched: Topic[Batch] = Topic()  # the engine has been through these
        self.sample_due: Topic[int] = Topic()  # event time has reached `Engine.sample_at`
        self.strategy_added: Topic[StrategyHost] = Topic()  # or swapped in
        self.decisions: Topic[Any, Any, float, StrategyHost] = Topic()  # on its thread: see `OnDecision`
        self.signals: Topic[Request] = Topic()  # each order that was asked for, once the broker has had it
        self.orders: Topic[Request] = Topic()  # each order and cancel that went to the venue
        self.reports: Topic[Report] = Topic()  # just before the strategy gets each
        self.alarms: Topic[str, str] = Topic()  # the event's name, and a sentence
        self.promotions: Topic[str] = Topic()  # or rollbacks, as a sentence
        self.started: Topic[()] = Topic()
        self.ticks: Topic[()] = Topic()  # ten a second while it trades, and at the end; always between events
        self.loop_lags: Topic[float] = Topic()  # how late each tick came, in seconds
        self.failures: Topic[Exception] = Topic()  # the run cannot go on
