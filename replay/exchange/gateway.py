"""A REST request's way through a venue: limits, signature, handler, reply, and the faults on that way."""

import asyncio
import inspect
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

from aiohttp import web

from tapewise.replay.exchange.faults import Fault, Faults, RequestKind
from tapewise.replay.exchange.listing import Listing
from tapewise.replay.exchange.records import ExchangeOrder
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.wire import BadParameter, Parameters, Refusal, to_json
from tapewise.venue.messages import BUY, OrderType, Reason

Cause: TypeAlias = Literal[
    "parameter", "symbol", "overload", "throttle", "scripted", "read_only", "delisted", "too_large"
]


@dataclass
class ApiCall:
    request: web.Request
    body: bytes
    fault: Fault | None = None
    parameters: Parameters = field(default_factory=Parameters)
    headers: dict[str, str] = field(default_factory=dict)  # for the reply


class Route(NamedTuple):
    method: str
    path: str
    handler: Callable[[ApiCall], Any]
    access: Literal["open", "market", "key", "signed"] = "open"
    kind: RequestKind = "query"
    weight: int | Callable[[Parameters], int] = 1


class Meter:
    """Counts use in fixed windows of the wall clock."""

    def __init__(self, limit: int, window_s: int) -> None:
        self.limit, self.used = limit, 0
        self._window_s, self.resets_at = window_s, 0.0

    def admits(self, cost: int) -> bool:
        if (now := time.time()) >= self.resets_at:
            self.used, self.resets_at = 0, (now // self._window_s + 1) * self._window_s
        self.used += cost
        return self.used <= self.limit


class RestApi(ABC):
    country_block: ClassVar[tuple[int, str]]  # the status and the body

    def __init__(self, site: Site, faults: Faults) -> None:
        self.site, self.core = site, site.core
        self._faults = faults
        self._late: set[asyncio.Task[None]] = set()

    @abstractmethod
    def parse(self, call: ApiCall) -> Parameters: ...

    @abstractmethod
    def charge(self, route: Route, call: ApiCall) -> None:
        """Count the call toward the rate limits."""

    @abstractmethod
    def authenticate(self, route: Route, call: ApiCall) -> None: ...

    @abstractmethod
    def envelope(self, outcome: Any) -> tuple[int, Any]:
        """The status and body of a handler's result, or of a Refusal."""

    @abstractmethod
    def refusal(self, cause: Cause, detail: str) -> Refusal: ...

    def mount(self, app: web.Application, routes: Iterable[Route]) -> None:
        for route in routes:
            app.router.add_route(route.method, route.path, self._handler_of(route))

    def close(self) -> None:
        for task in self._late:
            task.cancel()

    def listing(self, call: ApiCall) -> Listing:
        listing = self.core.listings.get(call.parameters.text("symbol"))
        if listing is None or listing.is_forgotten:
            raise self.refusal("symbol", "")
        return listing

    def listings(self, call: ApiCall) -> list[Listing]:
        """The one that the call names, or else all."""
        if call.parameters.get("symbol"):
            return [self.listing(call)]
        return [listing for listing in self.core.listings.values() if not listing.is_forgotten]

    def symbol(self, call: ApiCall) -> str | None:
        """The one that the call names, if any."""
        return self.listing(call).name if call.parameters.get("symbol") else None

    async def place(self, call: ApiCall, order: ExchangeOrder, is_answerable: Callable[[], bool]) -> bool:
        """Return whether the reply acknowledges the order. If not, it is refused for `order.reason`."""
        listing = self.core.listings[order.symbol]
        if listing.is_delisted:
            raise self.refusal("delisted", "")
        if order.is_market and order.qty > listing.max_market_qty:
            raise self.refusal("too_large", "")
        if call.fault and call.fault.name == "not_found":
            order.hidden_until = time.monotonic() + call.fault.seconds
        self.core.place(order)
        try:
            await self.site.player.outcome(is_answerable)
        finally:
            order.was_acknowledged = order.exists
        return order.was_acknowledged

    async def cancel(self, call: ApiCall, order: ExchangeOrder) -> Reason | None:
        """Return why the venue refused, if it did."""
        if order.is_done:
            return Reason.UNKNOWN_ORDER
        if call.fault and call.fault.name == "cancel_race" and order.type != OrderType.MARKET:
            listing = self.core.listings[order.symbol]
            through = max(order.price - order.side * listing.tick * (-1 if order.stop_type else 1), 1)
            self.core.print_trade(listing, through, order.qty, order.side != BUY)
        self.core.cancel(order)
        await self.site.player.outcome(lambda: order.is_done or order.cancel_refusal)
        return order.cancel_refusal

    async def cancel_all(
        self, symbol: str | None, which: Callable[[ExchangeOrder], object] | None = None
    ) -> list[ExchangeOrder]:
        orders = self.core.cancel_all(symbol, which)
        await self.site.player.outcome(lambda: all(order.is_done for order in orders))
        return orders

    def _handler_of(self, route: Route) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            call = ApiCall(request, await request.read())
            self.site.requests.append(f"{request.method} {request.path}")
            if self.site.is_country_blocked:
                return web.Response(status=self.country_block[0], text=self.country_block[1])
            try:
                outcome = await self._through_faults(route, call)
            except Refusal as refusal:
                outcome = refusal
                call.headers |= refusal.headers
            return await self._reply(call, outcome)

        return handle

    async def _through_faults(self, route: Route, call: ApiCall) -> Any:
        site, faults = self.site, self._faults
        if time.monotonic() < site.throttled_until:
            faults.calls_while_limited += 1
        else:
            call.fault = faults._take(route.kind)
        match call.fault:
            case Fault(name="rate_limit", seconds=seconds):
                site.throttled_until = time.monotonic() + seconds
            case Fault(name="refusal", code=code):
                raise self.refusal("scripted", str(code or ""))
            case Fault(name="request_lost"):
                raise self.refusal("overload", "")
            case Fault(name="request_late", seconds=seconds):
                self._late.add(task := asyncio.create_task(self._execute_late(route, call, seconds)))
                task.add_done_callback(self._late.discard)
                raise self.refusal("overload", "")
        if (wait_s := site.throttled_until - time.monotonic()) > 0:
            raise self.refusal("throttle", str(math.ceil(wait_s)))
        return await self._execute(route, call)

    async def _execute(self, route: Route, call: ApiCall) -> Any:
        try:
            call.parameters = self.parse(call)
            if self.site.has_rate_limits:
                self.charge(route, call)
            if route.access in ("key", "signed"):
                self.authenticate(route, call)
            if route.kind != "query" and not self.site.key_can_trade:
                raise self.refusal("read_only", "")
            if route.access == "market" or route.kind == "order":
                self.site.player.note_client()
            self.site.player.catch_up()
            result = route.handler(call)
            return await result if inspect.isawaitable(result) else result
        except BadParameter as error:
            raise self.refusal("parameter", error.name) from None

    async def _execute_late(self, route: Route, call: ApiCall, seconds: float) -> None:
        await asyncio.sleep(seconds)
        with suppress(Refusal):
            await self._execute(route, call)

    async def _reply(self, call: ApiCall, outcome: Any) -> web.StreamResponse:
        fault = call.fault or Fault(name="")
        status, result = self.envelope(self.refusal("overload", "") if fault.name == "reply_503" else outcome)
        body = to_json(result).encode()
        match fault.name:
            case "reply_empty":
                status, body = 200, b""
            case "event_before_reply":
                await self.site.hub.delivered(only_private=True)
            case "reply_timeout" | "reply_reset" | "reply_cut":
                await asyncio.sleep(fault.seconds)
                return await _hang_up(call.request, body if fault.name == "reply_cut" else b"")
        return web.Response(status=status, body=body, content_type="application/json", headers=call.headers)


class Endpoints(ABC):
    """A group of one venue's handlers."""

    def __init__(self, gateway: RestApi) -> None:
        self._gateway, self._site = gateway, gateway.site
        self._core, self._ledger = gateway.core, gateway.core.ledger

    @abstractmethod
    def routes(self) -> list[Route]: ...


async def _hang_up(request: web.Request, body: bytes) -> web.StreamResponse:
    """Send half of the body, if there is one, and close the connection."""
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    if body:
        response.content_length = len(body)
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(body[: len(body) // 2])
    if request.transport:
        request.transport.close()
    return response
