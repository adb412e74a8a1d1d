"""Binance's websockets: market streams, and the user stream with its listen key."""

import re
import secrets
from typing import Any

from aiohttp import web

from tapewise.replay.exchange.binance import shapes
from tapewise.replay.exchange.binance.market import aggregate_trade
from tapewise.replay.exchange.figures import position_figures
from tapewise.replay.exchange.gateway import Call, Route
from tapewise.replay.exchange.listing import Levels, Listing, Print
from tapewise.replay.exchange.records import Fill, Order
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.sockets import Peer
from tapewise.replay.exchange.wire import Json, Refusal, decimal, levels, money, ms
from tapewise.replay.source import UNITS

# A stream on the wrong path is acknowledged, and stays silent.
_PATHS = {
    "trade": "public",
    "depth": "public",
    "bookTicker": "public",
    "aggTrade": "market",
    "markPrice": "market",
}
_ACCOUNT_EVENTS = "ORDER_TRADE_UPDATE", "ACCOUNT_UPDATE", "MARGIN_CALL", "listenKeyExpired"
_PACE = re.compile(r"@\d+m?s$")


class MarketStreams:
    def __init__(self, site: Site) -> None:
        self._site, self._hub = site, site.hub
        site.floor.listeners.append(self)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        path = request.match_info.get("path")

        def subscribe(peer: Peer, stream: str) -> None:
            topic = _PACE.sub("", stream)
            if path and _PATHS.get(topic.partition("@")[2]) == path:
                self._hub.subscribe(peer, topic)
                self._site.player.note_client()

        def on_message(peer: Peer, message: Any) -> None:
            match message:
                case {"method": "SUBSCRIBE" | "UNSUBSCRIBE" as method, "params": [*streams]}:
                    peer.reply({"result": None, "id": message.get("id")})
                    for stream in map(str, streams):
                        if method == "SUBSCRIBE":
                            subscribe(peer, stream)
                        else:
                            self._hub.unsubscribe(peer, _PACE.sub("", stream))
                case {"method": "LIST_SUBSCRIPTIONS"}:
                    peer.reply({"result": sorted(peer.topics), "id": message.get("id")})
                case _:
                    peer.reply({"error": {"code": 2, "msg": "Invalid request"}})

        def on_open(peer: Peer) -> None:
            for stream in request.match_info["streams"].split("/"):
                subscribe(peer, stream)

        return await self._hub.serve(request, on_open, on_message, is_private=False)

    def on_print(self, listing: Listing, trade: Print) -> None:
        stem, time_ms = listing.name.lower(), ms(trade.ts_ns)
        if (topic := f"{stem}@aggTrade") in self._hub.subscribers:
            self._hub.publish(
                topic, {"e": "aggTrade", "E": time_ms, "s": listing.name} | aggregate_trade(trade)
            )
        if (topic := f"{stem}@trade") in self._hub.subscribers:
            head = {"e": "trade", "E": time_ms, "T": time_ms, "s": listing.name, "t": trade.trade_id}
            terms = {"p": decimal(trade.price), "q": decimal(trade.qty), "m": not trade.is_buy}
            self._hub.publish(topic, head | terms | {"X": "MARKET" if trade.price else "NA"})

    def on_book(self, listing: Listing, bids: Levels, asks: Levels) -> None:
        stem, time_ms, version = listing.name.lower(), ms(listing.book_ts_ns), listing.book_version
        head = {"E": time_ms, "T": time_ms, "s": listing.name, "u": version}
        if (topic := f"{stem}@depth") in self._hub.subscribers:
            changes = {"U": version, "pu": version - 1, "b": levels(bids), "a": levels(asks)}
            self._hub.publish(topic, {"e": "depthUpdate"} | head | changes)
        if (topic := f"{stem}@bookTicker") in self._hub.subscribers:
            bid, ask = listing.touch()
            touch = dict(zip("bBaA", map(decimal, bid + ask), strict=True))
            self._hub.publish(topic, {"e": "bookTicker"} | head | touch)

    def on_mark(self, listing: Listing) -> None:
        if (topic := f"{listing.name.lower()}@markPrice") in self._hub.subscribers:
            market = self._site.floor.market(listing)
            head = {"e": "markPriceUpdate", "E": ms(self._site.floor.now_ns), "s": listing.name}
            funding = {"r": money(market.funding.next_rate), "T": ms(market.funding.next_ns)}
            self._hub.publish(topic, head | dict.fromkeys("piP", decimal(market.mark)) | funding)


class UserStream:
    def __init__(self, site: Site, key_lifetime_s: float) -> None:
        self._site, self._hub, self._key_lifetime_s = site, site.hub, key_lifetime_s
        self._key: str | None = None
        site.floor.ledger.listeners.append(self._on_report)
        site.floor.ledger.income_listeners.append(lambda income: self._publish(shapes.income_event(income)))
        site.margin_callers.append(self._call_margin)

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/fapi/v1/listenKey", self._open_key, "key"),
            Route("PUT", "/fapi/v1/listenKey", self._extend_key, "key"),
            Route("DELETE", "/fapi/v1/listenKey", self._close_key, "key"),
        ]

    async def serve(self, request: web.Request) -> web.StreamResponse:
        """A key that is not current gets a socket all the same, and silence."""
        key = request.query.get("listenKey") or request.match_info["streams"].strip("/")

        def on_open(peer: Peer) -> None:
            unnamed = () if self._site.sends_only_named_events else _ACCOUNT_EVENTS
            events = request.query["events"].split("/") if "events" in request.query else unnamed
            for event in events if key == self._key else ():
                self._hub.subscribe(peer, f"{key}@{event}")

        return await self._hub.serve(request, on_open, lambda peer, message: None, is_private=True)

    def expire(self, silently: bool = False) -> None:
        """The sockets stay open."""
        if not silently:
            self._publish({"e": "listenKeyExpired", "E": self._site.server_ms(), "listenKey": self._key})
        self._key = None

    def _open_key(self, call: Call) -> Json:
        self._key = self._key or secrets.token_hex(32)
        return self._extend_key(call)

    def _extend_key(self, call: Call) -> Json:
        if self._key is None:
            raise Refusal(-1125, "This listenKey does not exist.")
        self._site.set_timer("listen key", self._key_lifetime_s, self.expire)
        return {"listenKey": self._key}

    def _close_key(self, call: Call) -> Json:
        self.expire(silently=True)
        return {}

    def _on_report(self, order: Order, fill: Fill | None) -> None:
        if self._key is None:
            return
        if fill:
            mark = self._site.floor.market(self._site.floor.listings[fill.symbol]).mark
            unrealized = (mark / UNITS - fill.holding.entry_price) * fill.holding.qty / UNITS
            self._publish(shapes.account_event(fill, unrealized))
        if fill is None or fill.kind != "funding":
            self._publish(shapes.order_event(order, fill))

    def _call_margin(self) -> None:
        floor = self._site.floor
        figures = {name: position_figures(floor, listing) for name, listing in floor.listings.items()}
        positions = [
            {"s": name, "ps": "BOTH", "pa": decimal(held.qty), "mt": "CROSSED", "iw": "0"}
            | {"mp": decimal(held.mark), "up": money(held.unrealized), "mm": money(held.maintenance_margin)}
            for name, held in figures.items()
            if held.qty
        ]
        wallet = money(floor.venue.account.wallet)
        self._publish({"e": "MARGIN_CALL", "E": ms(floor.now_ns), "cw": wallet, "p": positions})

    def _publish(self, event: Json) -> None:
        self._hub.publish(f"{self._key}@{event['e']}", event)
