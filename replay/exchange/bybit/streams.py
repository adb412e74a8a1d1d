"""Bybit's websockets: the public one, and the private one with its disconnection protection."""

import re
from collections.abc import Callable
from itertools import count
from typing import Any

from aiohttp import web

from tapewise.replay.exchange.bybit import holdings, shapes
from tapewise.replay.exchange.bybit.market import full_ticker, print_id, ticker
from tapewise.replay.exchange.gateway import ApiCall, Route
from tapewise.replay.exchange.listing import Levels, Listing, Print
from tapewise.replay.exchange.records import ExchangeOrder, Fill, Income
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.sockets import Peer
from tapewise.replay.exchange.wire import Json, ms

_DEPTHS = (1, 50, 200, 1_000)
_PUBLIC_TOPIC = re.compile(r"(publicTrade|tickers|orderbook\.(1|50|200|1000))\.(\w+)")
_PRIVATE_TOPIC = re.compile(r"(order|execution|position)(\.linear)?|wallet|dcp\.future")
_PROTECTION = "dcp.future"


class MarketStreams:
    def __init__(self, site: Site) -> None:
        self._site, self._hub, self._core = site, site.hub, site.core
        # By topic: the number of its last message, and the book as sent so far.
        self._books: dict[str, tuple[int, tuple[Levels, Levels]]] = {}
        self._tickers: dict[str, Json] = {}
        site.core.listeners.append(self)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        return await self._hub.serve(request, lambda peer: None, self._on_message, is_private=False)

    def on_print(self, listing: Listing, trade: Print) -> None:
        if (topic := f"publicTrade.{listing.name}") in self._hub.subscribers:
            row = {"T": ms(trade.ts_ns), "s": listing.name, "S": "Buy" if trade.is_buy else "Sell"}
            row |= {"v": listing.qty_text(trade.qty), "p": listing.price_text(trade.price)}
            row |= {"i": print_id(listing, trade), "BT": False, "seq": trade.trade_id}
            self._hub.publish(topic, self._message(topic, "snapshot", [row]))

    def on_book(self, listing: Listing, bids: Levels, asks: Levels) -> None:
        for depth in _DEPTHS:
            if (topic := f"orderbook.{depth}.{listing.name}") in self._hub.subscribers:
                (number, before), now = self._books[topic], listing.top(depth)
                if now != before:
                    self._books[topic] = number + 1, now
                    kind, sides = ("snapshot", now) if depth == 1 else ("delta", map(_changes, before, now))
                    self._hub.publish(topic, self._book_message(topic, kind, listing, *sides))

    def on_mark(self, listing: Listing) -> None:
        """A delta holds only the fields that have changed."""
        if (topic := f"tickers.{listing.name}") in self._hub.subscribers:
            before, self._tickers[topic] = self._tickers.get(topic, {}), ticker(self._core, listing)
            changed = {
                name: value for name, value in self._tickers[topic].items() if before.get(name) != value
            }
            self._hub.publish(topic, self._ticker_message(topic, "delta", listing, changed))

    def _on_message(self, peer: Peer, message: Any) -> None:
        match message:
            case {"op": "subscribe", "args": [*topics]}:
                found = [_PUBLIC_TOPIC.fullmatch(str(topic)) for topic in topics]
                known = [topic for topic in found if topic and topic[3] in self._core.listings]
                peer.reply(_answer(message, "" if len(known) == len(topics) else "error:handler not found"))
                for topic in known:
                    self._subscribe(peer, topic)
            case _:
                _handle_common(self._site, peer, message)

    def _subscribe(self, peer: Peer, found: re.Match[str]) -> None:
        topic, listing = found[0], self._core.listings[found[3]]
        self._site.player.note_client()
        if found[2] and topic not in self._hub.subscribers:
            self._books[topic] = listing.book_version, listing.top(int(found[2]))
        if not self._hub.subscribe(peer, topic):
            return
        if found[2]:
            peer.reply(self._book_message(topic, "snapshot", listing, *self._books[topic][1]))
        elif found[1] == "tickers":
            self._tickers.pop(topic, None)
            peer.reply(self._ticker_message(topic, "snapshot", listing, full_ticker(self._core, listing)))

    def _ticker_message(self, topic: str, kind: str, listing: Listing, fields: Json) -> Json:
        return self._message(topic, kind, {"symbol": listing.name} | fields) | {"cs": listing.book_version}

    def _book_message(self, topic: str, kind: str, listing: Listing, bids: Levels, asks: Levels) -> Json:
        book = {"s": listing.name, "b": listing.levels_text(bids), "a": listing.levels_text(asks)}
        message = self._message(topic, kind, book | {"u": self._books[topic][0], "seq": listing.book_version})
        return message | {"cts": message["ts"]}

    def _message(self, topic: str, kind: str, data: Any) -> Json:
        return {"topic": topic, "type": kind, "ts": ms(self._core.now_ns), "data": data}


class UserStream:
    def __init__(self, site: Site) -> None:
        self._site, self._hub, self._core = site, site.hub, site.core
        self._protection_s = 0
        self._message_ids = count(1)
        site.core.ledger.listeners.append(self._on_report)
        site.core.ledger.income_listeners.append(self._on_income)

    def routes(self) -> list[Route]:
        return [Route("POST", "/v5/order/disconnected-cancel-all", self._set_protection, "signed")]

    async def serve(self, request: web.Request) -> web.StreamResponse:
        was_protected = False

        def on_message(peer: Peer, message: Any) -> None:
            nonlocal was_protected
            self._on_message(peer, message)
            if _PROTECTION in peer.topics:
                was_protected = True
                self._site.cancel_timer(_PROTECTION)

        try:
            return await self._hub.serve(request, lambda peer: None, on_message, is_private=True)
        finally:
            if was_protected and self._protection_s and _PROTECTION not in self._hub.subscribers:
                self._site.set_timer(_PROTECTION, self._protection_s, lambda: self._core.cancel_all(None))

    def expire(self, silently: bool) -> None:
        """There is no listen key, so the nearest thing is a dropped connection."""
        for peer in self._hub.peers:
            if peer.is_authenticated:
                peer.cut()

    def _set_protection(self, call: ApiCall) -> Json:
        self._protection_s = call.parameters.integer("timeWindow", least=3, most=300)
        return {}

    def _on_message(self, peer: Peer, message: Any) -> None:
        site = self._site
        match message:
            case {"op": "auth", "args": [str(key), expires, str(signature)]}:
                text = str(expires)
                is_fresh = text.isascii() and text.isdigit() and int(text[:19]) > site.server_ms()
                is_ours = site.knows_key(key) and site.signed(
                    f"GET/realtime{text}".encode(errors="replace"), signature
                )
                peer.is_authenticated = is_fresh and is_ours
                problem = "Params Error" if is_ours else "Invalid apikey or signature"
                peer.reply(_answer(message, "" if peer.is_authenticated else problem))
            case {"op": "subscribe"} if not peer.is_authenticated:
                peer.reply(_answer(message, "Request not authorized"))
            case {"op": "subscribe", "args": [*topics]}:
                known = [topic for topic in map(str, topics) if _PRIVATE_TOPIC.fullmatch(topic)]
                peer.reply(_answer(message, "" if len(known) == len(topics) else "error:handler not found"))
                for topic in known:
                    self._hub.subscribe(peer, topic)
            case {"op": "ping"}:
                peer.reply({"op": "pong", "req_id": message.get("req_id"), "args": [str(site.server_ms())]})
            case _:
                _handle_common(site, peer, message)

    def _on_report(self, order: ExchangeOrder, fill: Fill | None) -> None:
        rows: dict[str, Callable[[], Json]] = {}
        if fill:
            rows["execution"] = lambda: shapes.execution_row(fill, is_streamed=True)
        if fill is None or fill.kind != "funding":
            rows["order"] = lambda: shapes.order_row(order)
        if fill:
            rows["position"] = lambda: holdings.position_row(self._core, self._core.listings[order.symbol])
            rows["wallet"] = lambda: holdings.wallet_row(self._core)
        self._publish(rows, ms(fill.ts_ns if fill else order.updated_ns))

    def _on_income(self, income: Income) -> None:
        self._publish({"wallet": lambda: holdings.wallet_row(self._core)}, ms(income.ts_ns))

    def _publish(self, rows: dict[str, Callable[[], Json]], time_ms: int) -> None:
        for name, row in rows.items():
            for topic in self._hub.subscribers.keys() & {name, f"{name}.linear"}:
                head = {"id": str(next(self._message_ids)), "topic": topic, "creationTime": time_ms}
                self._hub.publish(topic, head | {"data": [row()]})


def _handle_common(site: Site, peer: Peer, message: Any) -> None:
    match message:
        case {"op": "ping"}:
            peer.reply(_answer(message) | {"ret_msg": "pong"})
        case {"op": "unsubscribe", "args": [*topics]}:
            for topic in topics:
                site.hub.unsubscribe(peer, str(topic))
            peer.reply(_answer(message))
        case _:
            peer.reply(_answer(message if isinstance(message, dict) else {}, "error:invalid op"))


def _answer(message: Any, problem: str = "") -> Json:
    echo = {name: str(message[name]) for name in ("req_id", "op") if name in message}
    return {"success": not problem, "ret_msg": problem, "conn_id": "local", **echo}


def _changes(before: Levels, now: Levels) -> Levels:
    old, new = dict(before), dict(now)
    return [(price, new.get(price, 0)) for price in old | new if old.get(price) != new.get(price)]
