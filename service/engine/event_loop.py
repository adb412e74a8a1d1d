"""Drives the synchronous Runner from the bus, without starving the event loop."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tapewise.service.data.pacing import replay
from tapewise.service.engine.bus import EventBus, Subscription
from tapewise.service.engine.runner import Runner
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Events

_TURN_S = 0.02  # how long signals and scrapes may have to wait
_FIRST_SLICE, _MAX_SLICE = 16, 16_384


class LoopHooks:
    """Has a say between the slices of a run, when no event is half handled."""

    async def started(self) -> None: ...

    async def admit(self, events: Events) -> Events:
        """Return the first of them that may be shown now: at least one."""
        return events

    def shown(self, events: Events) -> None: ...

    async def stopping(self) -> None:
        """Before the strategy stops, unless it has failed halfway through an event."""


async def run_on_bus(
    runner: Runner,
    batches: Iterable[Events],
    bus: EventBus,
    *,
    speed: float | None = None,
    attendant: LoopHooks | None = None,
) -> None:
    await run_from(lambda: replay(batches, bus, speed), runner, bus, attendant)


async def run_from(
    publish: Callable[[], Awaitable[None]], runner: Runner, bus: EventBus, attendant: LoopHooks | None = None
) -> None:
    """Start the Runner, show it what is published, and stop it. A cancel takes effect between two events."""

    async def feed() -> None:
        try:
            await publish()
        finally:
            await bus.close()

    subscription, attendant = bus.subscribe(), attendant or LoopHooks()
    with blaming_strategy():
        runner.start()
    await attendant.started()
    feeding = asyncio.create_task(feed())
    try:
        try:
            await _pump(subscription, runner, attendant)
        except asyncio.CancelledError:
            await attendant.stopping()
            raise
        await attendant.stopping()
        await feeding  # raises if the source broke off
    finally:
        feeding.cancel()
        await asyncio.gather(feeding, return_exceptions=True)
        with blaming_strategy():
            runner.stop()


async def _pump(subscription: Subscription, runner: Runner, attendant: LoopHooks) -> None:
    size = _FIRST_SLICE
    async for batch in subscription:
        while len(batch):
            part, began = await attendant.admit(batch[:size]), time.monotonic()
            with blaming_strategy():
                count = runner._show_batch(part)
            batch = batch[count:]
            if time.monotonic() - began > _TURN_S:
                size = max(size // 2, 1)
            elif count == size:
                size = min(size * 2, _MAX_SLICE)
            attendant.shown(part[:count])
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
