"""Drives the synchronous engine from a source, without starving asyncio."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Protocol

from tapewise.service.engine.blame import blaming_strategy
from tapewise.service.engine.bus import Batch
from tapewise.service.engine.engine import Engine

_TURN_S = 0.02  # how long signals and scrapes may have to wait
_FIRST_SLICE, _MAX_SLICE = 16, 16_384


class LoopHooks(Protocol):
    """They are called only when no event is half handled."""

    def on_started(self) -> None: ...

    async def before_dispatch(self, batch: Batch) -> None: ...

    async def before_stop(self) -> None:
        """Not if the strategy has failed halfway through an event."""


async def run_loop(engine: Engine, batches: AsyncIterator[Batch], hooks: LoopHooks) -> None:
    """Start the engine, dispatch the batches, and stop it. A cancel takes effect between two events."""

    async def fill_queue() -> None:
        try:
            async for batch in batches:
                await engine.bus.queue.put(batch)
        finally:
            engine.bus.queue.close()

    with blaming_strategy():
        engine.start()
    hooks.on_started()
    filling = asyncio.create_task(fill_queue())
    try:
        try:
            await _drain_queue(engine, hooks)
        except asyncio.CancelledError:
            await hooks.before_stop()
            raise
        await hooks.before_stop()
        await filling  # raises if the source broke off
    finally:
        filling.cancel()
        await asyncio.gather(filling, return_exceptions=True)
        with blaming_strategy():
            engine.stop()


async def _drain_queue(engine: Engine, hooks: LoopHooks) -> None:
    size = _FIRST_SLICE
    while batch := await engine.bus.queue.get():
        events, made_ns = batch
        while len(events):
            part = events[:size]
            await hooks.before_dispatch(Batch(part, made_ns))
            began = time.monotonic()
            with blaming_strategy():
                count = engine.dispatch(part, made_ns)
            events = events[count:]
            if time.monotonic() - began > _TURN_S:
                size = max(size // 2, 1)
            elif count == size:
                size = min(size * 2, _MAX_SLICE)
            engine.bus.dispatched.publish(Batch(part[:count], made_ns))
            await asyncio.sleep(0)
