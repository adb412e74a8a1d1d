"""A feed straight to a tape, as `tapewise record` runs it."""

import asyncio
import time
from contextlib import suppress

import structlog

from tapewise.service.data.feed import Feed
from tapewise.service.data.recorder import Recorder

_HEARTBEAT_S = 10.0
_log = structlog.get_logger()


async def record(feed: Feed, recorder: Recorder, seconds: float | None = None) -> None:
    """For so long, or until cancelled."""
    async with recorder, feed:
        _log.info("recording", symbols=[i.name for i in feed.instruments], to=str(recorder.folder))
        logged_at = time.monotonic()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while True:
                        recorder.write(await feed.next_batch())
                        if time.monotonic() - logged_at > _HEARTBEAT_S:
                            logged_at = time.monotonic()
                            _log.info("recording", **+feed.counts)
        finally:
            recorder.write(feed.drain())
