"""Binance's user stream, and its listen key."""

import secrets

from aiohttp import web

from tapewise.replay.exchange.binance import shapes
from tapewise.replay.exchange.binance.stops import stop_event
from tapewise.replay.exchange.binance.subscriptions import Streams
from tapewise.replay.exchange.figures import open_notionals, position_figures
from tapewise.replay.exchange.gateway import ApiCall, Route
from tapewise.replay.exchange.records import ExchangeOrder, Fill
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.wire import Json, Refusal, decimal, money, ms
from tapewise.replay.source import UNITS

_ACCOUNT_EVENTS = "ORDER_TRADE_UPDATE", "ACCOUNT_UPDATE", "ALGO_UPDATE", "MARGIN_CALL", "listenKeyExpired"


class UserStream(Streams):
    is_private = True

    def __init__(self, site: Site, key_lifetime_s: float) -> None:
        super().__init__(site)
        self._key_lifetime_s = key_lifetime_s
        self._key: str | None = None
        site.core.ledger.listeners.append(self._on_report)
        site.core.ledger.income_listeners.append(lambda income: self._publish(shapes.income_event(income)))
        site.margin_callers.append(self._call_margin)

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/fapi/v1/listenKey", self._open_key, "key"),
            Route("PUT", "/fapi/v1/listenKey", self._extend_key, "key"),
            Route("DELETE", "/fapi/v1/listenKey", self._close_key, "key"),
        ]

    def streams_in(self, request: web.Request) -> list[str]:
        """The stream's name is the key."""
        return request.query.getall("listenKey", None) or super().streams_in(request)

    def topics(self, request: web.Request, stream: str) -> list[str]:
        """A key that is not current gets a socket all the same, and silence."""
        named = [event for events in request.query.getall("events", ()) for event in events.split("/")]
        unnamed = () if self._site.sends_only_named_events else _ACCOUNT_EVENTS
        return [f"{stream}@{event}" for event in named or unnamed] if stream == self._key else []

    def expire(self, silently: bool = False) -> None:
        """The sockets stay open."""
        if not silently:
            self._publish({"e": "listenKeyExpired", "E": self._site.server_ms(), "listenKey": self._key})
        self._key = None

    def _open_key(self, call: ApiCall) -> Json:
        self._key = self._key or secrets.token_hex(32)
        return self._extend_key(call)

    def _extend_key(self, call: ApiCall) -> Json:
        if self._key is None:
            raise Refusal(-1125, "This listenKey does not exist.")
        self._site.set_timer("listen key", self._key_lifetime_s, self.expire)
        return {"listenKey": self._key}

    def _close_key(self, call: ApiCall) -> Json:
        self.expire(silently=True)
        return {}

    def _on_report(self, order: ExchangeOrder, fill: Fill | None) -> None:
        if self._key is None:
            return
        if fill:
            market = self._site.core.market(self._site.core.listings[fill.symbol])
            unrealized = (market.mark / UNITS - fill.holding.entry_price) * fill.holding.qty / UNITS
            self._publish(
                shapes.account_event(fill, unrealized, market.isolated_margin if market.is_isolated else None)
            )
        if not (order.is_waiting or (fill and fill.kind == "funding")):
            self._publish(shapes.order_event(order, fill, *open_notionals(self._site.core, order.symbol)))
        if order.stop_type:  # after its fill, which is the harder order for a client
            self._publish(stop_event(order))

    def _call_margin(self) -> None:
        core = self._site.core
        figures = {name: position_figures(core, listing) for name, listing in core.listings.items()}
        positions = [
            {"s": name, "ps": "BOTH", "pa": decimal(held.qty), "mt": "CROSSED", "iw": "0"}
            | {"mp": decimal(held.mark), "up": money(held.unrealized), "mm": money(held.maintenance_margin)}
            for name, held in figures.items()
            if held.qty
        ]
        wallet = money(core.venue.account.wallet)
        self._publish({"e": "MARGIN_CALL", "E": ms(core.now_ns), "cw": wallet, "p": positions})

    def _publish(self, event: Json) -> None:
        self._hub.publish(f"{self._key}@{event['e']}", event)
