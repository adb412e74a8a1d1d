"""Drives the synchronous Runner from the bus, without starving the event loop."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tapewise.service.bus import EventBus, Subscription
from tapewise.service.replayer import replay
from tapewise.service.runner import Runner
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Events

_TURN_S = 0.02  # how long signals and scrapes may have to wait
_FIRST_SLICE, _MAX_SLICE = 16, 16_384


async def run_on_bus(
    runner: Runner,
    batches: Iterable[Events],
    bus: EventBus,
    *,
    speed: float | None = None,
    on_progress: Callable[[], None] = lambda: None,
) -> None:
    await run_from(lambda: replay(batches, bus, speed), runner, bus, on_progress)


async def run_from(
    publish: Callable[[], Awaitable[None]], runner: Runner, bus: EventBus, on_progress: Callable[[], None]
) -> None:
    """Start the Runner, show it what is published, and stop it. A cancel takes effect between two events."""

    async def feed() -> None:
        try:
            await publish()
        finally:
            await bus.close()

    subscription = bus.subscribe()
    with blaming_strategy():
        runner.start()
    feeding = asyncio.create_task(feed())
    try:
        await _pump(subscription, runner, on_progress)
        await feeding  # raises if the source broke off
    finally:
        feeding.cancel()
        await asyncio.gather(feeding, return_exceptions=True)
        with blaming_strategy():
            runner.stop()


async def _pump(subscription: Subscription, runner: Runner, on_progress: Callable[[], None]) -> None:
    size = _FIRST_SLICE
    async for batch in subscription:
        while len(batch):
            part, batch, began = batch[:size], batch[size:], time.monotonic()
            with blaming_strategy():
                runner._show_batch(part)
            if time.monotonic() - began > _TURN_S:
                size = max(size // 2, 1)
            elif len(part) == size:
                size = min(size * 2, _MAX_SLICE)
            on_progress()
            await asyncio.sleep(0)


@contextmanager
def blaming_strategy(kind: type[Exception] = RunError) -> Iterator[None]:
    """Say in one line what users' code raised, and where."""
    try:
        yield
    except Exception as error:
        frames = [
            f"{Path(frame.f_code.co_filename).name}, line {line}, in {frame.f_code.co_qualname}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0]
            not in ("tapewise", "contextlib", "importlib")
        ]
        if not frames and isinstance(error, InputError | RunError):
            raise
        place = f" ({'; called from '.join(dict.fromkeys([frames[-1], frames[0]]))})" if frames else ""
        raise kind(f"the strategy raised {type(error).__name__}: {error}{place}") from error
