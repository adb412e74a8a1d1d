"""The daemon's HTTP side: the console, the metrics, the probes and the controls."""

import asyncio
import hmac
import json
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from importlib import resources
from urllib.parse import urlsplit

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from tapewise.replay.exchange.control import is_loopback
from tapewise.service.control.client import MAX_BUNDLE_BYTES
from tapewise.service.control.controller import ACTIONS, Upload
from tapewise.service.control.tokens import VARIABLE
from tapewise.service.monitoring.charts import Charts
from tapewise.service.monitoring.latest_decisions import LatestDecisions
from tapewise.service.monitoring.metrics import RunCollector
from tapewise.service.monitoring.status import StatusBoard
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.instruments import Instrument
from tapewise.venue.units import duration_ns

_MAX_COMMAND_BYTES = 1_024
_FRESH_S = 0.2  # however many ask, an answer is made no more often
_CONSOLE = resources.files(__package__ or "") / "console"
_WATCHED_S, _LINGER_S = 3.0, 2.0  # an open console asks each second
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'"
    ),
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
        self._charts, self._decisions = Charts(board.engine, board.history), LatestDecisions(board.engine.bus)
        self.watched_at = -math.inf  # by a console
        self._files = {
            f"/{file.name}".replace("/page.html", "/"): (file.read_bytes(), _TYPES[kind])
            for file in _CONSOLE.iterdir()
            if (kind := file.name.rpartition(".")[2]) in _TYPES
        }

    def app(self) -> web.Application:
        app = web.Application(middlewares=[self._guard], client_max_size=MAX_BUNDLE_BYTES)
        app.add_routes(web.get(path, self._file) for path in self._files)
        app.add_routes(
            [
                web.get("/healthz", self._healthz),
                web.get("/readyz", self._readyz),
                web.get("/metrics", self._metrics),
                web.get("/status", self._status),
                web.get("/charts", self._chart_data),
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
        body, kind = self._files[request.path]
        return web.Response(body=body, content_type=kind, charset="utf-8")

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
        own = {"has_controls": self._token is not None}
        body = self._fresh(
            "status", lambda: json.dumps(self._board.status() | self._board.details() | own).encode()
        )
        return web.Response(body=body, content_type="application/json")

    async def _chart_data(self, request: web.Request) -> web.Response:
        self.watched_at, symbol = time.monotonic(), request.query.get("symbol")
        for instrument in self._board.broker.registry if self._controller.is_prepared else ():
            if instrument.name == symbol:
                body = self._fresh(f"charts of {symbol}", partial(self._charts_of, instrument))
                return web.Response(body=body, content_type="application/json")
        return _refusal(HTTPStatus.NOT_FOUND, "give a symbol that the run trades")

    def _charts_of(self, instrument: Instrument) -> bytes:
        symbol_id = instrument.symbol_id
        owner = next((each for each in self._controller.roster if symbol_id in each.host.contexts), None)
        charts = self._charts.of_symbol(symbol_id) | {
            "symbol": instrument.name,
            "curve": self._charts.curve(has_twin=bool(self._board.twin)),
            "strategy": owner and owner.name,
            "decisions": owner and self._decisions.of(owner.host, symbol_id),
        }
        return json.dumps(charts).encode()

    async def _control(self, request: web.Request) -> web.Response:
        action, headers = request.match_info["action"], request.headers
        # The console has a header of its own, since a proxy's password takes Authorization.
        own = headers.get("X-Tapewise-Token")
        given = headers.get("Authorization", "") if own is None else f"Bearer {own}"
        if headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
            return _refusal(HTTPStatus.FORBIDDEN, "another site's page cannot give commands")
        if self._token is None:
            return _refusal(
                HTTPStatus.FORBIDDEN, f"this daemon has no token: start it with --state or {VARIABLE}"
            )
        if not hmac.compare_digest(given.encode(errors="replace"), f"Bearer {self._token}".encode()):
            return _refusal(HTTPStatus.UNAUTHORIZED, "the token is missing or wrong")
        most = MAX_BUNDLE_BYTES if action in ("swap", "challenge") else _MAX_COMMAND_BYTES
        if request.body_exists and not 0 <= (request.content_length or -1) <= most:
            return _refusal(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a body must state its size, up to {most:,} bytes"
            )
        body = await request.read()
        if not await self._controller.can_take(action, request.query.get("name") or None):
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
        controller, query = self._controller, request.query
        name, accept = query.get("name") or None, query.get("accept", "")[:18]
        upload = Upload(body, query.get("allow_mismatch") == "true", query.get("builder"))
        match action:
            case "pause":
                controller.pause(name)
            case "flatten":
                controller.flatten(name)
            case "resume":
                controller.resume(int(accept) if accept.isdecimal() else None, name)
            case "swap":
                await controller.swap(upload, name)
            case "challenge":
                span_ns = duration_ns(query["for"], "--for") if query.get("for") else None
                await controller.challenge(upload, name or "", query.get("against") or None, span_ns)
            case "retire":
                controller.retire(name or "")
            case "promote":
                await controller.promote(name, force=query.get("force") == "true")
            case "rollback":
                await controller.roll_back(name)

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
    app = (site := _Site(board, metrics, host, token)).app()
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
        if board.ending and time.monotonic() - site.watched_at < _WATCHED_S:
            await asyncio.sleep(_LINGER_S)  # else it could not tell the run's end from a crash
        await server.cleanup()


def _host_of(request: web.Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('Host', 'localhost')}").hostname or ""
    except ValueError:
        return ""


def _refusal(status: HTTPStatus, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)
