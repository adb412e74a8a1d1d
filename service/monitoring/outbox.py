"""A queue for one receiver, so that a slow or dead one holds up neither trading nor the others."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeAlias

import structlog

Message: TypeAlias = dict[str, str]  # it has an `event`
_MAX_WAITING = 100
_LAST_WORDS_S = 3.0
_PAUSES_S = 0.0, 1.0, 5.0, 25.0
_log = structlog.get_logger()


class Outbox:
    def __init__(self, name: str, send: Callable[[Message], Awaitable[str | None]]) -> None:
        """`send` returns why it failed, in words that hold no address: an address is a secret."""
        self.failures = 0
        self._name, self._send = name, send
        self._waiting: deque[Message] = deque()
        self._sending: asyncio.Task[None] | None = None

    def post(self, message: Message) -> None:
        if len(self._waiting) == _MAX_WAITING:
            self._waiting.popleft()
            self.failures += 1
        self._waiting.append(message)
        if not self._sending or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def close(self) -> None:
        with suppress(TimeoutError):
            if self._sending:
                await asyncio.wait_for(self._sending, _LAST_WORDS_S)

    async def _send_all(self) -> None:
        while self._waiting:
            message = self._waiting.popleft()
            for pause_s in _PAUSES_S:
                await asyncio.sleep(pause_s)
                if (why := await self._send(message)) is None:
                    break
                self.failures += 1
                _log.warning(f"{self._name} failed", alarm=message["event"], why=why)


async def close_all(outboxes: Iterable[Outbox]) -> None:
    await asyncio.gather(*(outbox.close() for outbox in outboxes))
