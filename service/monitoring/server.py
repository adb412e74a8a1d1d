"""The daemon's HTTP side: the page, the metrics, the probes and the controls."""

import hmac
import json
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib import resources
from urllib.parse import urlsplit

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from tapewise.replay.exchange.control import is_loopback
from tapewise.service.control.client import MAX_BUNDLE_BYTES
from tapewise.service.control.controller import ACTIONS
from tapewise.service.control.tokens import VARIABLE
from tapewise.service.monitoring.metrics import RunCollector
from tapewise.service.monitoring.status import StatusBoard
from tapewise.venue.errors import InputError, RunError

_MAX_COMMAND_BYTES = 1_024
_FRESH_S = 0.2  # however many ask, an answer is made no more often
_FILES = {"/": "page.html", "/page.css": "page.css", "/page.js": "page.js"}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# aiohttp logs a malformed request with its headers, and one of those may be the token.
_SILENT = logging.Logger("silent", logging.CRITICAL + 1)


class _Site:
    def __init__(self, board: StatusBoard, metrics: RunCollector, host: str, token: str | None) -> None:
        self._board, self._controller, self._host, self._token = board, board.controller, host, token
        self._registry = CollectorRegistry()
        self._registry.register(metrics)
        ProcessCollector(registry=self._registry)
        self._made: dict[str, tuple[float, bytes]] = {}
        self._files = {
            path: resources.files(__package__ or "").joinpath(name).read_bytes()
            for path, name in _FILES.items()
        }

    def app(self) -> web.Application:
        app = web.Application(middlewares=[self._guard], client_max_size=MAX_BUNDLE_BYTES)
        app.add_routes(web.get(path, self._file) for path in _FILES)
        app.add_routes(
            [
                web.get("/healthz", self._healthz),
                web.get("/readyz", self._readyz),
                web.get("/metrics", self._metrics),
                web.get("/status", self._status),
                web.post(f"/control/{{action:{'|'.join(ACTIONS)}}}", self._control),
            ]
        )
        return app

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        # Else a web page could read the account, by pointing a name of its own at 127.0.0.1.
        if is_loopback(self._host) and not is_loopback(_host_of(request)):
            return _refusal(HTTPStatus.FORBIDDEN, "address this daemon as 127.0.0.1 or localhost")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def _file(self, request: web.Request) -> web.Response:
        kind = _TYPES[_FILES[request.path].partition(".")[2]]
        return web.Response(body=self._files[request.path], content_type=kind, charset="utf-8")

    async def _healthz(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readyz(self, request: web.Request) -> web.Response:
        problems = self._board.problems()
        status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
        return web.Response(text="\n".join(problems or ["ready"]) + "\n", status=status)

    async def _metrics(self, request: web.Request) -> web.Response:
        body = self._fresh("metrics", lambda: generate_latest(self._registry))
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    async def _status(self, request: web.Request) -> web.Response:
        body = self._fresh(
            "status", lambda: json.dumps(self._board.status() | self._board.details()).encode()
        )
        return web.Response(body=body, content_type="application/json")

    async def _control(self, request: web.Request) -> web.Response:
        action, given = request.match_info["action"], request.headers.get("Authorization", "")
        if self._token is None:
            return _refusal(
                HTTPStatus.FORBIDDEN, f"this daemon has no token: start it with --state or {VARIABLE}"
            )
        if not hmac.compare_digest(given.encode(errors="replace"), f"Bearer {self._token}".encode()):
            return _refusal(HTTPStatus.UNAUTHORIZED, "the token is missing or wrong")
        most = MAX_BUNDLE_BYTES if action == "swap" else _MAX_COMMAND_BYTES
        if request.body_exists and not 0 <= (request.content_length or -1) <= most:
            return _refusal(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a body must state its size, up to {most:,} bytes"
            )
        body = await request.read()
        if not await self._controller.can_take(action):
            return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the daemon is starting or stopping: try again")
        try:
            await self._act(action, request, body)
        except InputError as error:
            return _refusal(HTTPStatus.CONFLICT, str(error))
        except RunError as error:
            return _refusal(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
        self._made.clear()
        return await self._status(request)

    async def _act(self, action: str, request: web.Request, body: bytes) -> None:
        if action == "swap":
            query = request.query
            await self._controller.swap(body, query.get("allow_mismatch") == "true", query.get("builder"))
        elif action == "resume":
            accept = request.query.get("accept", "")[:18]
            self._controller.resume(int(accept) if accept.isdecimal() else None)
        else:
            (self._controller.pause if action == "pause" else self._controller.flatten)()

    def _fresh(self, name: str, make: Callable[[], bytes]) -> bytes:
        if name not in self._made or time.monotonic() - self._made[name][0] > _FRESH_S:
            body = make()
            self._made[name] = time.monotonic(), body
        return self._made[name][1]


@asynccontextmanager
async def serving(
    board: StatusBoard, metrics: RunCollector, host: str, port: int, token: str | None
) -> AsyncIterator[str]:
    """Yields the URL. Port 0 takes a free one."""
    app = _Site(board, metrics, host, token).app()
    server = web.AppRunner(app, access_log=None, logger=_SILENT, auto_decompress=False, shutdown_timeout=1.0)
    await server.setup()
    try:
        try:
            await web.TCPSite(server, host, port).start()
        except OSError as error:
            raise RunError(
                f"cannot listen on {host}:{port}: {error.strerror}. Choose another --port"
            ) from None
        own = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        yield f"http://{f'[{own}]' if ':' in own else own}:{server.addresses[0][1]}"
    finally:
        await server.cleanup()


def _host_of(request: web.Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('Host', 'localhost')}").hostname or ""
    except ValueError:
        return ""


def _refusal(status: HTTPStatus, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)
