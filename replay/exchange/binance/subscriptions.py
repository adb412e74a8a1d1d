"""How a client asks for Binance's streams: in the socket's address, or by a request on the socket."""

from abc import ABC, abstractmethod
from typing import Any

from aiohttp import web

from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.sockets import Peer


class Streams(ABC):
    """On `/ws` a message comes bare. On `/stream` it comes inside the name that the client asked for."""

    is_private = False

    def __init__(self, site: Site) -> None:
        self._site, self._hub = site, site.hub

    @abstractmethod
    def topics(self, request: web.Request, stream: str) -> list[str]:
        """None, for a stream that this socket does not carry: it is acknowledged, and stays silent."""

    def streams_in(self, request: web.Request) -> list[str]:
        return (request.match_info.get("streams") or request.query.get("streams", "")).split("/")

    async def serve(self, request: web.Request) -> web.StreamResponse:
        is_combined = request.path.endswith("/stream")
        names: dict[str, str] = {}  # by topic

        def subscribe(peer: Peer, stream: str) -> None:
            for topic in self.topics(request, stream):
                if self._hub.subscribe(peer, topic, stream if is_combined else None):
                    names[topic] = stream
                if not self.is_private:
                    self._site.player.note_client()

        def unsubscribe(peer: Peer, stream: str) -> None:
            for topic in self.topics(request, stream):
                self._hub.unsubscribe(peer, topic)
                names.pop(topic, None)

        def on_open(peer: Peer) -> None:
            for stream in self.streams_in(request):
                subscribe(peer, stream)

        def on_message(peer: Peer, message: Any) -> None:
            match message:
                case {"method": "SUBSCRIBE" | "UNSUBSCRIBE" as method, "params": [*streams]}:
                    peer.reply({"result": None, "id": message.get("id")})
                    for stream in map(str, streams):
                        (subscribe if method == "SUBSCRIBE" else unsubscribe)(peer, stream)
                case {"method": "LIST_SUBSCRIPTIONS"}:
                    peer.reply({"result": sorted(set(names.values())), "id": message.get("id")})
                case _:
                    peer.reply({"error": {"code": 2, "msg": "Invalid request"}})

        return await self._hub.serve(request, on_open, on_message, is_private=self.is_private)
