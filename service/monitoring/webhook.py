"""Posts alarms to an address, from a queue of its own: a slow or dead receiver holds nothing up."""

import asyncio
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

import aiohttp
import structlog
from pydantic import SecretStr

_MAX_WAITING = 100
_TIMEOUT_S, _LAST_WORDS_S = 5.0, 3.0
_PAUSES_S = 0.0, 1.0, 5.0, 25.0
_log = structlog.get_logger()


class Webhook:
    def __init__(self, url: SecretStr, title: str) -> None:
        self.failures = 0
        self._url, self._title = url, title
        self._waiting: deque[dict[str, str]] = deque()
        self._sending: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        self._client = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_S))
        return self

    async def __aexit__(self, *exception: object) -> None:
        with suppress(TimeoutError):
            if self._sending:
                await asyncio.wait_for(self._sending, _LAST_WORDS_S)
        await self._client.close()

    def post(self, event: str, text: str) -> None:
        if len(self._waiting) == _MAX_WAITING:
            self._waiting.popleft()
            self.failures += 1
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._waiting.append({"event": event, "text": text, "run": self._title, "time": now})
        if not self._sending or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        while self._waiting:
            alarm = self._waiting.popleft()
            for pause_s in _PAUSES_S:
                await asyncio.sleep(pause_s)
                if (why := await self._send(alarm)) is None:
                    break
                self.failures += 1
                _log.warning("the webhook failed", alarm=alarm["event"], why=why)

    async def _send(self, alarm: dict[str, str]) -> str | None:
        """Return why it failed. An error's own text may hold the address, which is a secret."""
        try:
            async with self._client.post(
                self._url.get_secret_value(), json=alarm, allow_redirects=False
            ) as reply:
                return None if reply.status < 300 else f"status {reply.status}"
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            return type(error).__name__
