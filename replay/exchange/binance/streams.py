"""Binance's market streams."""

import re

from aiohttp import web

from tapewise.replay.exchange.binance.market import aggregate_trade
from tapewise.replay.exchange.binance.subscriptions import Streams
from tapewise.replay.exchange.listing import Levels, Listing, Print
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.wire import decimal, money, ms

_PATHS = {
    "trade": "public",
    "depth": "public",
    "bookTicker": "public",
    "aggTrade": "market",
    "markPrice": "market",
}
_USD_MARGINED = {"st": 1}
_PACE = re.compile(r"@\d+m?s$")


class MarketStreams(Streams):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        site.core.listeners.append(self)

    def topics(self, request: web.Request, stream: str) -> list[str]:
        """The addresses from before Binance split its streams carry the public ones only."""
        topic, path = _PACE.sub("", stream), request.match_info.get("path", "public")
        return [topic] if _PATHS.get(topic.partition("@")[2]) == path else []

    def on_print(self, listing: Listing, trade: Print) -> None:
        stem, time_ms = listing.name.lower(), ms(trade.ts_ns)
        if (topic := f"{stem}@aggTrade") in self._hub.subscribers:
            head = {"e": "aggTrade", "E": time_ms, "s": listing.name} | _USD_MARGINED
            self._hub.publish(topic, head | aggregate_trade(listing, trade))
        if (topic := f"{stem}@trade") in self._hub.subscribers:
            head = {"e": "trade", "E": time_ms, "T": time_ms, "s": listing.name, "t": trade.trade_id}
            terms = {
                "p": listing.price_text(trade.price),
                "q": listing.qty_text(trade.qty),
                "m": not trade.is_buy,
            }
            self._hub.publish(topic, head | terms | {"X": "MARKET" if trade.price else "NA"} | _USD_MARGINED)

    def on_book(self, listing: Listing, bids: Levels, asks: Levels) -> None:
        stem, time_ms, version = listing.name.lower(), ms(listing.book_ts_ns), listing.book_version
        head = {
            "E": time_ms,
            "T": time_ms,
            "s": listing.name,
            "ps": listing.name,
            "u": version,
        } | _USD_MARGINED
        if (topic := f"{stem}@depth") in self._hub.subscribers:
            changes = {
                "U": version,
                "pu": version - 1,
                "b": listing.levels_text(bids),
                "a": listing.levels_text(asks),
            }
            self._hub.publish(topic, {"e": "depthUpdate"} | head | changes)
        if (topic := f"{stem}@bookTicker") in self._hub.subscribers:
            touch = dict(zip("bBaA", listing.touch_text(), strict=True))
            self._hub.publish(topic, {"e": "bookTicker"} | head | touch)

    def on_mark(self, listing: Listing) -> None:
        if (topic := f"{listing.name.lower()}@markPrice") in self._hub.subscribers:
            market = self._site.core.market(listing)
            head = {"e": "markPriceUpdate", "E": ms(self._site.core.now_ns), "s": listing.name}
            funding = {"r": money(market.funding.next_rate), "T": ms(market.funding.next_ns)}
            prices = dict.fromkeys(("p", "i", "P", "ap"), decimal(market.mark))
            self._hub.publish(topic, head | prices | funding | _USD_MARGINED)
