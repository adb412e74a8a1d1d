"""Calls a venue through ccxt, and says of each failure whether the venue can have acted on it."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import aiohttp
import structlog

from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.limiter import Call, RateLimiter
from tapewise.venue.messages import Reason

_DECIMALS = 8
_MAX_DETAIL = 300
_HEARTBEAT_S = 10.0
_MAX_PAUSE_S = 3 * 86_400.0
# A 403 can also stand for a rate limit, and only its text tells them apart.
_BLOCKED_STATUS, BLOCKED_WORDS = 451, re.compile("country|region|restricted location", re.IGNORECASE)
_log = structlog.get_logger()


class VenueError(Exception):
    """Its text holds no secret."""


class Refused(VenueError):
    """The venue did nothing, for certain."""

    def __init__(self, detail: str, reason: Reason = Reason.VENUE_REFUSED) -> None:
        super().__init__(detail)
        self.reason = reason


class KeyRefused(Refused):
    """Trying again will not help."""


class CountryBlocked(Refused):
    """Nor will this end by itself."""


class OutcomeUnknown(VenueError):
    """The venue may have acted."""


@dataclass(frozen=True)
class Codes:
    """How one venue spells its errors. A code that is not here proves nothing."""

    code_of: Callable[[Mapping[str, Any]], object]  # in a reply's body
    refusals: Mapping[int, Reason]
    bad_key: tuple[int, ...]
    bad_clock: tuple[int, ...]
    pauses_s: Mapping[int, float]  # by HTTP status or by code, for a reply with no Retry-After


@dataclass
class _Reply:
    status: int = 0
    code: int | None = None
    is_blocked: bool = False


_reply: ContextVar[_Reply] = ContextVar("reply")


def units(amount: str | float | None) -> int:
    """A venue's decimal, exactly."""
    return round(Decimal(str(amount or 0)).scaleb(_DECIMALS))


def decimal_text(amount: int) -> str:
    whole, part = divmod(abs(amount), 10**_DECIMALS)
    return f"{'-' * (amount < 0)}{whole}.{part:0{_DECIMALS}}".rstrip("0").rstrip(".")


class RestClient:
    def __init__(self, exchange: Client, codes: Codes, limiter: RateLimiter) -> None:
        self.exchange, self.limiter, self._codes = exchange, limiter, codes
        self.secrets = {"key": exchange.apiKey, "secret": exchange.secret, "password": exchange.password}
        self.clock, self.clock_was_refused = limiter.clock, asyncio.Event()
        self._turn: AbstractAsyncContextManager[object] = nullcontext()
        self.on_reply: Callable[[str, int, Any], None] = lambda url, status, body: None

    @contextmanager
    def governing(self, client: Client) -> Iterator[None]:
        """Meanwhile each call on that client, ours or not, sits out a pause and goes by our clock."""
        was_limited, client.enableRateLimit, client.governor = client.enableRateLimit, False, self
        try:
            yield
        finally:
            client.enableRateLimit, client.governor = was_limited, None

    async def send(self, request: Callable[[], Awaitable[Any]]) -> Any:
        await self.limiter.sit_out_pause()
        async with self._turn:
            return await request()

    def send_in_order(self) -> None:
        """One request at a time from now on. On separate connections, one can overtake another."""
        self._turn = asyncio.Lock()

    def nonce_ms(self) -> int | None:
        return self.clock.now_ms() if self._codes.bad_clock else None  # elsewhere it may be no time at all

    async def call(self, method: str, call: Call = Call.QUERY, weight: int = 1, /, **params: Any) -> Any:
        """One of ccxt's raw endpoints. ccxt may not retry it: it would resend an order."""
        endpoint = getattr(self.exchange, method)
        await self.limiter.take_turn(method)
        return await self.attempt(lambda: endpoint(params | {"maxRetriesOnFailure": 0}), call, weight)

    async def attempt(
        self, send: Callable[[], Awaitable[Any]], call: Call = Call.QUERY, weight: int = 1
    ) -> Any:
        if call is not Call.ORDER:
            await self.limiter.take(call, weight)
        elif self.limiter.is_paused:  # an order has paid its way already, and must not go out late
            raise Refused("the venue has asked for a pause", Reason.RATE_LIMIT)
        reply = _Reply()
        token = _reply.set(reply)
        try:
            return await send()
        except Exception as error:
            failure = self._failure(error, reply)
        finally:
            _reply.reset(token)
        raise failure  # out here it has no context, whose text could hold a key

    async def call_if_known(self, method: str, weight: int = 1, /, **params: Any) -> Any:
        """A query of one order. None if the venue says that there is none."""
        try:
            # An empty body must not pass for no order.
            return await self.call(method, Call.QUERY, weight, **params) or {}
        except Refused as refusal:
            if refusal.reason != Reason.UNKNOWN_ORDER:
                raise
            return None

    @asynccontextmanager
    async def socket(self, url: str) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        """On ccxt's session, but not through `watch_*`, which holds fills back and hides reconnects."""
        exchange = self.exchange
        exchange.open()
        http_proxy, https_proxy, socks_proxy = exchange.check_ws_proxy_settings()
        session = exchange.get_socks_proxy_session(socks_proxy) if socks_proxy else exchange.session
        async with asyncio.timeout(exchange.timeout / 1000):
            socket = await session.ws_connect(url, heartbeat=_HEARTBEAT_S, proxy=http_proxy or https_proxy)
        try:
            yield socket
        finally:
            async with asyncio.timeout(1):
                await socket.close()

    async def messages(self, socket: aiohttp.ClientWebSocketResponse) -> AsyncIterator[Any]:
        async for frame in socket:
            if frame.type is aiohttp.WSMsgType.TEXT and frame.data != "pong":
                message = json.loads(frame.data)
                self.on_reply("account stream", 101, message)
                yield message

    def describe(self, error: BaseException) -> str:
        text = str(error) if isinstance(error, VenueError) else f"{type(error).__name__}: {error}"
        if isinstance(error, LookupError | TypeError | ValueError | ArithmeticError):
            text = f"an empty or unreadable reply ({text})"
        text = self.without_secrets(text)
        # A query string holds a signature, and says nothing that a reader needs.
        words = (word.partition("?")[0] if "://" in word else word for word in text.split())
        return " ".join(words)[:_MAX_DETAIL]

    def without_secrets(self, text: str) -> str:
        for name, secret in self.secrets.items():
            if secret:
                text = text.replace(secret, f"<{name}>")
        return text

    def see_reply(self, request: str, status: int, headers: Mapping[str, str], text: str, body: Any) -> None:
        self.on_reply(request, status, text if body is None else body)
        reply = _reply.get(_Reply())
        reply.is_blocked = status == _BLOCKED_STATUS or (status == 403 and bool(BLOCKED_WORDS.search(text)))
        self.limiter.hear_of_use(headers)
        code = str(self._codes.code_of(body)) if isinstance(body, dict) else ""
        reply.status, reply.code = status, int(code) if code.removeprefix("-").isdecimal() else None
        pauses = self._codes.pauses_s
        if not reply.is_blocked and (seconds := pauses.get(status) or pauses.get(reply.code or 0)):
            asked = next((value for name, value in headers.items() if name.lower() == "retry-after"), "")
            seconds = min(float(asked), _MAX_PAUSE_S) if asked.replace(".", "", 1).isdecimal() else seconds
            self.limiter.pause(seconds)
            _log.warning("the venue's rate limit was hit: every call pauses", seconds=seconds)

    def _failure(self, error: Exception, reply: _Reply) -> VenueError:
        """By the venue's code, as ccxt's classes mix "refused" with "may have happened"."""
        codes, detail = self._codes, self.describe(error)
        if reply.is_blocked:
            return CountryBlocked(
                f"it does not serve the country of this machine's address (HTTP {reply.status})"
            )
        if reply.status in codes.pauses_s or reply.code in codes.pauses_s:
            return Refused(detail, Reason.RATE_LIMIT)
        if reply.code in codes.bad_clock:
            self.clock_was_refused.set()
            return Refused(detail)
        if reply.code in codes.bad_key or reply.status == 401:
            return KeyRefused(detail)
        if reason := codes.refusals.get(reply.code or 0):
            return Refused(detail, reason)
        return OutcomeUnknown(detail)
