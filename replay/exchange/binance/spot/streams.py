"""Binance spot's market streams, and the account's events on its WebSocket API."""

import re
from typing import Any

from aiohttp import web

from tapewise.replay.exchange.binance.spot import shapes
from tapewise.replay.exchange.binance.subscriptions import Streams
from tapewise.replay.exchange.listing import Levels, Listing, Print
from tapewise.replay.exchange.records import ExchangeOrder, Fill, Income
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.sockets import Peer
from tapewise.replay.exchange.wire import BadParameter, Json, Parameters, Refusal, ms
from tapewise.replay.source import UNITS

_STREAM = re.compile(r"(\w+@(?:trade|aggTrade|depth|bookTicker))(?:@\d+ms)?")
_ACCOUNT = "spot account"


class SpotMarketStreams(Streams):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        site.core.listeners.append(self)

    def topics(self, request: web.Request, stream: str) -> list[str]:
        return [found[1]] if (found := _STREAM.fullmatch(stream)) else []

    def on_print(self, listing: Listing, trade: Print) -> None:
        number, time_ms = trade.trade_id, ms(trade.ts_ns)
        for name, ids in (("aggTrade", "afl"), ("trade", "t")):
            if (topic := f"{listing.name.lower()}@{name}") in self._hub.subscribers:
                head = {"e": name, "E": time_ms, "s": listing.name} | dict.fromkeys(ids, number)
                terms = {"p": shapes.amount(trade.price), "q": shapes.amount(trade.qty), "T": time_ms}
                self._hub.publish(topic, head | terms | {"m": not trade.is_buy, "M": True})

    def on_book(self, listing: Listing, bids: Levels, asks: Levels) -> None:
        stem, head = listing.name.lower(), {"s": listing.name, "u": listing.book_version}
        if (topic := f"{stem}@depth") in self._hub.subscribers:
            changes = {
                "U": listing.book_version,
                "b": listing.levels_text(bids),
                "a": listing.levels_text(asks),
            }
            self._hub.publish(topic, {"e": "depthUpdate", "E": ms(listing.book_ts_ns)} | head | changes)
        if (topic := f"{stem}@bookTicker") in self._hub.subscribers:
            self._hub.publish(topic, head | dict(zip("bBaA", listing.touch_text(), strict=True)))

    def on_mark(self, listing: Listing) -> None:
        """Spot has none."""


class SpotUserStream:
    def __init__(self, site: Site) -> None:
        self._site, self._hub, self._core = site, site.hub, site.core
        site.core.ledger.listeners.append(self._on_report)
        site.core.ledger.income_listeners.append(self._on_income)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        return await self._hub.serve(request, lambda peer: None, self._on_message, is_private=True)

    def expire(self, silently: bool) -> None:
        """The sockets stay open."""
        if not silently:
            self._publish({"e": "eventStreamTerminated", "E": self._site.server_ms()})
        for peer in list(self._hub.subscribers.get(_ACCOUNT, ())):
            self._hub.unsubscribe(peer, _ACCOUNT)

    def _on_message(self, peer: Peer, message: Any) -> None:
        head: Json = {"id": message.get("id") if isinstance(message, dict) else None, "rateLimits": []}
        try:
            peer.reply(head | {"status": 200, "result": self._answer(peer, message)})
        except BadParameter as error:
            problem = {
                "code": -1102,
                "msg": f"Mandatory parameter '{error.name}' was not sent, or malformed.",
            }
            peer.reply(head | {"status": 400, "error": problem})
        except Refusal as refusal:
            problem = {"code": refusal.code, "msg": refusal.message}
            peer.reply(head | {"status": refusal.status or 400, "error": problem})

    def _answer(self, peer: Peer, message: Any) -> Json:
        match message:
            case {"method": "userDataStream.subscribe.signature", "params": dict(given)}:
                self._authenticate(Parameters({name: str(value) for name, value in given.items()}))
                self._hub.subscribe(peer, _ACCOUNT)
                return {"subscriptionId": 0}
            case {"method": "userDataStream.unsubscribe"}:
                self._hub.unsubscribe(peer, _ACCOUNT)
                return {}
            case {"method": "ping"}:
                return {}
        raise Refusal(-1020, "This operation is not supported.")

    def _authenticate(self, given: Parameters) -> None:
        if not self._site.knows_key(given.text("apiKey")):
            raise Refusal(-2015, "Invalid API-key, IP, or permissions for action.", 401)
        payload = "&".join(f"{name}={given[name]}" for name in sorted(given) if name != "signature")
        if not self._site.signed(payload.encode(errors="replace"), given.text("signature")):
            raise Refusal(-1022, "Signature for this request is not valid.")
        if not self._site.is_in_window(
            given.integer("timestamp"), given.integer("recvWindow", 5_000, most=60_000)
        ):
            raise Refusal(-1021, "Timestamp for this request is outside of the recvWindow.")

    def _on_report(self, order: ExchangeOrder, fill: Fill | None) -> None:
        if _ACCOUNT in self._hub.subscribers:
            self._publish(shapes.execution_report(order, fill))
            self._publish_balances(ms(order.updated_ns))

    def _on_income(self, income: Income) -> None:
        time_ms, change = ms(income.ts_ns), shapes.amount(income.amount * UNITS)
        self._publish({"e": "balanceUpdate", "E": time_ms, "a": income.asset, "d": change, "T": time_ms})
        self._publish_balances(time_ms)

    def _publish_balances(self, time_ms: int) -> None:
        rows = [dict(zip("afl", each, strict=True)) for each in shapes.balances(self._core)]
        self._publish({"e": "outboundAccountPosition", "E": time_ms, "u": time_ms, "B": rows})

    def _publish(self, event: Json) -> None:
        self._hub.publish(_ACCOUNT, {"subscriptionId": 0, "event": event})
