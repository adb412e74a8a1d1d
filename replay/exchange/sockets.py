"""Websocket clients. Each has a bounded outbox of its own, so a slow one is cut off and stalls nobody."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiohttp import WSMsgType, web

from tapewise.replay.exchange.wire import Json, to_json

MAX_BACKLOG_BYTES = 16 << 20
MAX_PEERS = 256
MAX_TOPICS = 1_024
_MAX_FRAME_BYTES = 64 << 10
_PONG_PATIENCE_S = 30.0


class Peer:
    def __init__(self, request: web.Request, socket: web.WebSocketResponse, is_private: bool) -> None:
        self.is_private = is_private
        self.is_mute = False
        self.is_authenticated = False
        self.topics: set[str] = set()
        self.stream_names: dict[str, bytes] = {}  # by topic, as JSON: a combined stream names each message
        self._request, self._socket = request, socket
        # A future stands for a ping, and a number for the time before which nothing more goes out.
        self._outbox: deque[bytes | asyncio.Future[None] | float] = deque()
        self._pings: deque[asyncio.Future[None]] = deque()
        self._backlog_bytes = 0
        self._has_mail = asyncio.Event()

    def reply(self, message: Json) -> None:
        self.send(to_json(message).encode())

    def send(self, text: bytes, late_s: float = 0.0) -> None:
        self._backlog_bytes += len(text)
        if self._backlog_bytes > MAX_BACKLOG_BYTES:
            self.cut()
        else:
            self._outbox += (time.monotonic() + late_s, text) if late_s else (text,)
            self._has_mail.set()

    def ping(self) -> asyncio.Future[None]:
        """Done once the client has read all that was sent before, or has gone."""
        answered = asyncio.get_running_loop().create_future()
        self._pings.append(answered)
        self._outbox.append(answered)
        self._has_mail.set()
        return answered

    def cut(self) -> None:
        self._outbox.clear()
        if self._request.transport:
            self._request.transport.abort()

    async def converse(self, on_message: Callable[["Peer", Any], None]) -> None:
        writing = asyncio.create_task(self._write())
        try:
            async for frame in self._socket:
                if frame.type == WSMsgType.PING:
                    await self._socket.pong(frame.data)
                elif frame.type == WSMsgType.PONG and self._pings:
                    self._pings.popleft().set_result(None)
                elif frame.type == WSMsgType.TEXT:
                    on_message(self, _parsed(frame.data))
        finally:
            writing.cancel()
            while self._pings:
                self._pings.popleft().set_result(None)

    async def _write(self) -> None:
        with suppress(ConnectionError):
            while await self._has_mail.wait():
                while self._outbox:
                    item = self._outbox.popleft()
                    if isinstance(item, bytes):
                        self._backlog_bytes -= len(item)
                        await self._socket.send_frame(item, WSMsgType.TEXT)
                    elif isinstance(item, float):
                        await asyncio.sleep(item - time.monotonic())
                    else:
                        await self._socket.ping()
                self._has_mail.clear()


class Hub:
    """Who listens to which topic."""

    def __init__(self) -> None:
        self.peers: set[Peer] = set()
        self.subscribers: dict[str, set[Peer]] = {}  # no topic has an empty set
        self.messages_to_repeat = 0
        self.subscriptions_to_ignore = 0
        self.market_delay_s = 0.0
        self.is_private_mute = False
        self._down_until = {True: 0.0, False: 0.0}

    async def serve(
        self,
        request: web.Request,
        on_open: Callable[[Peer], None],
        on_message: Callable[[Peer, Any], None],
        *,
        is_private: bool,
    ) -> web.StreamResponse:
        if self.is_down(private=is_private) or len(self.peers) >= MAX_PEERS:
            raise web.HTTPServiceUnavailable
        socket = web.WebSocketResponse(
            timeout=1.0, autoping=False, compress=False, max_msg_size=_MAX_FRAME_BYTES
        )
        try:
            await socket.prepare(request)
        except ConnectionError:  # the client died during the handshake
            raise web.HTTPServiceUnavailable from None
        peer = Peer(request, socket, is_private)
        self.peers.add(peer)
        try:
            on_open(peer)
            with suppress(ConnectionError):
                await peer.converse(on_message)
        finally:
            self.peers.discard(peer)
            for topic in list(peer.topics):
                self.unsubscribe(peer, topic)
        return socket

    def subscribe(self, peer: Peer, topic: str, stream_name: str | None = None) -> bool:
        """Return whether the peer will really hear of it. With a name, each message comes wrapped."""
        if self.subscriptions_to_ignore and not peer.is_private:
            self.subscriptions_to_ignore -= 1
        elif len(peer.topics) < MAX_TOPICS:
            peer.topics.add(topic)
            self.subscribers.setdefault(topic, set()).add(peer)
            if stream_name:
                peer.stream_names[topic] = to_json(stream_name).encode()
        return topic in peer.topics

    def unsubscribe(self, peer: Peer, topic: str) -> None:
        if topic in peer.topics:
            peer.topics.remove(topic)
            peer.stream_names.pop(topic, None)
            self.subscribers[topic].remove(peer)
            if not self.subscribers[topic]:
                del self.subscribers[topic]

    def publish(self, topic: str, message: Json) -> None:
        if topic not in self.subscribers:
            return
        text, copies = to_json(message).encode(), 2 if self.messages_to_repeat else 1
        self.messages_to_repeat -= copies - 1
        for peer in self.subscribers[topic]:
            is_mute = peer.is_mute or (peer.is_private and self.is_private_mute)
            name = peer.stream_names.get(topic)
            sent = b'{"stream":%b,"data":%b}' % (name, text) if name else text
            for _ in range(0 if is_mute else copies):
                peer.send(sent, 0.0 if peer.is_private else self.market_delay_s)

    def is_down(self, *, private: bool) -> bool:
        return time.monotonic() < self._down_until[private]

    def take_down(self, *, private: bool, seconds: float) -> None:
        self._down_until[private] = time.monotonic() + seconds
        for peer in self.peers:
            if peer.is_private == private:
                peer.cut()

    def recover(self) -> None:
        self.messages_to_repeat = self.subscriptions_to_ignore = 0
        self.market_delay_s, self.is_private_mute = 0.0, False
        self._down_until = {True: 0.0, False: 0.0}
        for peer in self.peers:
            if peer.is_mute:
                peer.cut()

    async def delivered(self, *, only_private: bool = False) -> None:
        pings = [peer.ping() for peer in self.peers if peer.is_private or not only_private]
        if pings:
            await asyncio.wait(pings, timeout=_PONG_PATIENCE_S)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
