"""What the protocols and the faults share."""

import asyncio
import base64
import hmac
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.player import Player
from tapewise.replay.exchange.sockets import Hub

AccountKind: TypeAlias = Literal["single_asset", "multi_assets", "credits"]


@dataclass(eq=False)
class Site:
    core: ExchangeCore
    player: Player
    hub: Hub
    api_key: str | None = field(repr=False)
    api_secret: str | None = field(repr=False)
    has_rate_limits: bool
    api_password: str | None = field(default=None, repr=False)
    clock_offset_s: float = 0.0
    is_hedged: bool = False
    account_kind: AccountKind = "single_asset"
    key_can_trade: bool = True
    key_can_withdraw: bool = False
    is_country_blocked: bool = False
    sends_only_named_events: bool = False
    throttled_until: float = 0.0  # on the monotonic clock
    # Each ends one protocol's user stream, silently or not.
    stream_expirers: list[Callable[[bool], None]] = field(default_factory=list)
    margin_callers: list[Callable[[], None]] = field(default_factory=list)
    requests: deque[str] = field(default_factory=lambda: deque(maxlen=10_000))
    _timers: dict[str, asyncio.TimerHandle] = field(default_factory=dict)

    def server_ms(self) -> int:
        return int((time.time() + self.clock_offset_s) * 1_000)

    def knows_key(self, key: str) -> bool:
        """Without keys of its own, the server takes any."""
        return bool(key) and (self.api_key is None or _same(key, self.api_key))

    def knows_password(self, password: str) -> bool:
        return self.api_password is None or _same(password, self.api_password)

    def signed(self, payload: bytes, signature: str, *, in_base64: bool = False) -> bool:
        if self.api_secret is None:
            return bool(signature)
        if "PUBLIC KEY" in self.api_secret:
            return _is_signed_by_rsa(self.api_secret, payload, signature)
        digest = hmac.digest(self.api_secret.encode(), payload, "sha256")
        if in_base64:
            return _same(signature, base64.b64encode(digest).decode())
        return _same(signature.lower(), digest.hex())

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


def _is_signed_by_rsa(public_key: str, payload: bytes, signature: str) -> bool:
    from cryptography.exceptions import InvalidSignature  # slow to load, and rarely needed
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import padding, rsa

    try:
        key = serialization.load_pem_public_key(public_key.encode())
        if not isinstance(key, rsa.RSAPublicKey):
            return False
        key.verify(base64.b64decode(signature), payload, padding.PKCS1v15(), hashes.SHA256())
    except (InvalidSignature, ValueError):
        return False
    return True
