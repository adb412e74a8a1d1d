"""What goes out by plain HTTP: each alarm to the webhook, and the heartbeat."""

import asyncio
from datetime import UTC, datetime
from typing import Any

import aiohttp
import structlog
from pydantic import SecretStr

from tapewise.service.monitoring.outbox import Outbox

_TIMEOUT_S = 5.0
_log = structlog.get_logger()


class Webhook:
    def __init__(self, url: SecretStr, title: str) -> None:
        self.outbox = Outbox("the webhook", lambda alarm: _request("POST", url, json=alarm))
        self._title = title

    def post(self, event: str, text: str) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.outbox.post({"event": event, "text": text, "run": self._title, "time": now})


async def keep_heartbeat(url: SecretStr, every_s: float) -> None:
    """Its receiver raises the alarm when this stops, which a dead or frozen daemon cannot do itself."""
    last_failure = None
    while True:
        why, _ = await asyncio.gather(_request("GET", url), asyncio.sleep(every_s))
        if why and why != last_failure:
            _log.warning("the heartbeat failed", why=why)
        last_failure = why


async def _request(method: str, url: SecretStr, **body: Any) -> str | None:
    """Return why it failed. An error's own text may hold the address."""
    limits: dict[str, Any] = {"allow_redirects": False, "timeout": aiohttp.ClientTimeout(_TIMEOUT_S)}
    try:
        async with aiohttp.request(method, url.get_secret_value(), **limits, **body) as reply:
            return None if reply.status < 300 else f"status {reply.status}"
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return type(error).__name__
