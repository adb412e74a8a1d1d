"""A venue on loopback that only repeats what a test gives it, for messages that the local exchange lacks."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from tapewise.service.adapters.base.intake import Channel, FeedIntake
from tapewise.service.adapters.clients import gateway_for, new_limiter
from tapewise.service.adapters.registry import adapter_for
from tapewise.venue.events import Kind
from tapewise.venue.units import MS_NS, SCALE

from support.exchange import client_of


class Payloads:
    """One venue's folder of sample messages. It notes which of them the tests name."""

    def __init__(self, venue):
        self.venue, self.named = venue, set()

    def each(self, cases):
        """For a test of `payload` and `expected`, from a dict by file name."""
        self.named |= cases.keys()
        return pytest.mark.parametrize(
            ("payload", "expected"), cases.items(), ids=list(cases), indirect=["payload"]
        )

    def of(self, *names):
        """For a test of `payload`."""
        self.named |= set(names)
        return pytest.mark.parametrize("payload", names, indirect=True)

    def read(self, sample_data, name):
        return json.loads((sample_data / "payloads" / self.venue / f"{name}.json").read_text())

    def files(self, sample_data):
        return {path.name.removesuffix(".json") for path in (sample_data / "payloads" / self.venue).iterdir()}


class Heard:
    """A gateway's listener."""

    def __init__(self):
        self.is_connected, self.news, self.wallets, self.warnings = False, [], [], []
        self.unread = 0
        self.on_news, self.on_income = self.news.append, self.wallets.append

    def on_connected(self):
        self.is_connected = True

    def on_unread_news(self):
        self.unread += 1

    def on_warning(self, event, text):
        self.warnings.append((event, text))

    @property
    def anything(self):
        return [*self.news, *self.wallets, *self.warnings]


class CannedVenue:
    def __init__(self):
        self.replies = {"listenKey": {"listenKey": "a-listen-key"}}  # by the path's end: a body or a function
        self.status, self.frames, self.queries = 200, [], []

    async def stream(self, *frames):
        """What the gateway makes of an account stream that sends these and closes."""
        self.frames, heard = frames, Heard()
        await self.gateway.listen(heard, 600)
        return heard

    @asynccontextmanager
    async def feed(self, *market_ids, contract_size=1):
        """A feed's reader, subscribed to nothing."""
        self.announced, client = [], self.gateway.exchange
        self.intake = FeedIntake()
        self.intake.funding_announced.subscribe(
            lambda _, ts_ns, rate: self.announced.append((ts_ns // MS_NS, rate))
        )
        channels = [
            Channel(self.intake, 1, {"symbol": name, "id": name, "contractSize": contract_size})
            for name in market_ids
        ]
        reader = adapter_for(client.id).reader(client, channels, [], None, new_limiter(client))
        async with asyncio.TaskGroup() as reader._tasks:
            await reader._subscribe()
            yield reader

    def rows(self):
        """The feed's, since the last call: kind, time in ms, side, price and size."""
        rows = self.intake.take()[["kind", "ts_ns", "side", "price", "qty"]].tolist()
        return [
            (Kind(kind).name.lower(), ts_ns // MS_NS, side, price / SCALE, qty / SCALE)
            for kind, ts_ns, side, price, qty in rows
        ]

    async def _answer(self, request):
        socket = web.WebSocketResponse(autoping=False)
        if socket.can_prepare(request):
            await socket.prepare(request)
            for frame in self.frames:
                await socket.send_json(frame)
            await socket.ping()
            await self._await_pong(socket)
            return socket
        self.queries.append({**request.query, **await request.post()})
        [reply] = (body for end, body in self.replies.items() if request.path.endswith(f"/{end}"))
        return web.json_response(reply(request.query) if callable(reply) else reply, status=self.status)

    async def _await_pong(self, socket):
        """So that the client has read every frame, and answered it, before the socket closes."""
        async for frame in socket:
            if frame.type is web.WSMsgType.PONG:
                await socket.close()


@asynccontextmanager
async def canned_venue(name):
    venue, app = CannedVenue(), web.Application()
    app.router.add_route("*", "/{path:.*}", venue._answer)
    server = web.AppRunner(app, shutdown_timeout=0.01)
    await server.setup()
    try:
        await web.TCPSite(server, "127.0.0.1", 0).start()
        venue.url = f"http://127.0.0.1:{server.addresses[0][1]}"
        async with client_of(venue, name) as client:
            venue.gateway = gateway_for(client, allow_untested=False)
            with venue.gateway.rest.governing(client):
                yield venue
    finally:
        await server.cleanup()


def told(news):
    """An entry or an order's news in short, with amounts as a venue writes them."""
    if hasattr(news, "step"):
        return news.market, news.client_id, news.venue_id, news.step.value, news.filled / SCALE
    deal = (news.side * news.qty / SCALE, news.price / SCALE) if news.qty else ()
    return str(news.kind), news.market, news.entry_id, news.ts_ns // MS_NS, news.paid, news.currency, *deal
