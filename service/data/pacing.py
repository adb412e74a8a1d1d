"""Publishes a tape on the bus: flat out, or paced at a multiple of real time."""

import asyncio
import time
from collections.abc import Iterable

import numpy as np

from tapewise.service.engine.bus import EventBus
from tapewise.venue.events import Events
from tapewise.venue.units import SECOND_NS

_MIN_SLEEP_S = 0.001  # uvloop's timers are no finer


async def replay(batches: Iterable[Events], bus: EventBus, speed: float | None = None) -> None:
    first_ns, began = None, time.monotonic()
    for batch in batches:
        if speed is None:
            await bus.publish(batch)
            await asyncio.sleep(0)
            continue
        if first_ns is None:
            first_ns, began = int(batch["ts_ns"][0]), time.monotonic()
        # Times count from the start, so that a late batch does not delay all later ones.
        due = began + (np.maximum.accumulate(batch["ts_ns"]) - first_ns) / (SECOND_NS * speed)
        sent = 0
        while sent < len(batch):
            ready = int(np.searchsorted(due, time.monotonic(), side="right"))
            await bus.publish(batch[sent:ready])
            sent = ready
            if sent < len(batch):
                await asyncio.sleep(max(due[sent] - time.monotonic(), _MIN_SLEEP_S))
