"""What the two protocols and the faults share."""

import asyncio
import hashlib
import hmac
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from tapewise.replay.exchange.floor import Floor
from tapewise.replay.exchange.player import Player
from tapewise.replay.exchange.sockets import Hub


@dataclass(eq=False)
class Site:
    floor: Floor
    player: Player
    hub: Hub
    api_key: str | None = field(repr=False)
    api_secret: str | None = field(repr=False)
    has_rate_limits: bool
    clock_offset_s: float = 0.0
    is_hedged: bool = False
    throttled_until: float = 0.0  # on the monotonic clock
    # Each ends one protocol's user stream, silently or not.
    stream_expirers: list[Callable[[bool], None]] = field(default_factory=list)
    requests: deque[str] = field(default_factory=lambda: deque(maxlen=10_000))
    _timers: dict[str, asyncio.TimerHandle] = field(default_factory=dict)

    def server_ms(self) -> int:
        return int((time.time() + self.clock_offset_s) * 1_000)

    def knows_key(self, key: str) -> bool:
        """Without keys of its own, the server takes any."""
        return bool(key) and (self.api_key is None or _same(key, self.api_key))

    def signed(self, payload: bytes, signature: str) -> bool:
        if self.api_secret is None:
            return bool(signature)
        return _same(
            signature.lower(), hmac.new(self.api_secret.encode(), payload, hashlib.sha256).hexdigest()
        )

    def is_in_window(self, sent_ms: int, window_ms: int) -> bool:
        """A request may be under a second ahead of the server, or up to its window behind."""
        return -1_000 < self.server_ms() - sent_ms <= window_ms

    def set_timer(self, name: str, seconds: float, action: Callable[[], object]) -> None:
        """It replaces the timer of that name."""

        def ring() -> None:
            del self._timers[name]
            action()

        self.cancel_timer(name)
        self._timers[name] = asyncio.get_running_loop().call_later(seconds, ring)

    def cancel_timer(self, name: str) -> None:
        if timer := self._timers.pop(name, None):
            timer.cancel()

    def cancel_timers(self) -> None:
        for name in list(self._timers):
            self.cancel_timer(name)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))
