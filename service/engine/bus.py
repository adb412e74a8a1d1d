"""Carries batches of market events from a feed to its subscribers. It is bounded, and drops nothing."""

import asyncio
from collections import deque
from typing import Self

from tapewise.venue.errors import RunError
from tapewise.venue.events import Events
from tapewise.venue.units import whole_number

DEFAULT_MAX_QUEUE_EVENTS = 65_536


class Subscription:
    """Iterate over it with `async for`. It ends once the bus is closed and the backlog is read."""

    def __init__(self, bus: "EventBus") -> None:
        self.depth = 0
        self._bus = bus
        self._batches: deque[Events] = deque()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Events:
        bus = self._bus
        async with bus._changed:
            await bus._changed.wait_for(lambda: self._batches or bus._is_closed)
            if not self._batches:
                raise StopAsyncIteration
            batch = self._batches.popleft()
            self.depth -= len(batch)
            bus._changed.notify_all()
            return batch


class EventBus:
    def __init__(self, max_queue_events: int = DEFAULT_MAX_QUEUE_EVENTS) -> None:
        self.max_queue_events = whole_number(max_queue_events, "max_queue_events", 1, 10**8)
        self._subscriptions: list[Subscription] = []
        self._changed = asyncio.Condition()
        self._is_closed = False

    @property
    def depth(self) -> int:
        """The events that the slowest subscriber has yet to read."""
        return max((subscription.depth for subscription in self._subscriptions), default=0)

    def subscribe(self) -> Subscription:
        """It gets what is published from now on."""
        self._subscriptions.append(Subscription(self))
        return self._subscriptions[-1]

    async def publish(self, events: Events) -> None:
        """Waits until the slowest subscriber has room. A batch that could never fit goes in parts."""
        for start in range(0, len(events), self.max_queue_events):
            await self._enqueue(events[start : start + self.max_queue_events])

    async def close(self) -> None:
        async with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    async def _enqueue(self, batch: Events) -> None:
        async with self._changed:
            await self._changed.wait_for(
                lambda: self._is_closed or self.depth + len(batch) <= self.max_queue_events
            )
            if self._is_closed:
                raise RunError("the event bus is closed")
            for subscription in self._subscriptions:
                subscription._batches.append(batch)
                subscription.depth += len(batch)
            self._changed.notify_all()
