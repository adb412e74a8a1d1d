"""Binance spot's public endpoints. Most have the shapes of its futures'."""

from tapewise.replay.exchange.binance.market import MarketData
from tapewise.replay.exchange.binance.rules import request_limits
from tapewise.replay.exchange.binance.spot.gateway import SpotRestApi
from tapewise.replay.exchange.binance.spot.trading import MAX_STOPS, ORDER_TYPES
from tapewise.replay.exchange.binance.trading import MAX_OPEN_ORDERS
from tapewise.replay.exchange.gateway import ApiCall, Route
from tapewise.replay.exchange.ledger import FEE_ASSET, FEE_ASSET_PRICE
from tapewise.replay.exchange.listing import MARGIN_ASSET, Listing
from tapewise.replay.exchange.wire import DAY_MS, Json, Parameters, decimal, money
from tapewise.venue.units import MAX_AMOUNT

_PRECISIONS = "baseAsset", "quote", "quoteAsset", "baseCommission", "quoteCommission"


class SpotMarketData(MarketData):
    _trades_reach_ms = 36_500 * DAY_MS

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/api/v3/ping", lambda call: {}),
            Route("GET", "/api/v3/time", lambda call: {"serverTime": self._site.server_ms()}),
            Route("GET", "/api/v3/exchangeInfo", self._exchange_info, weight=20),
            Route("GET", "/api/v3/depth", self._depth, "market", weight=_depth_weight),
            Route("GET", "/api/v3/aggTrades", self._trades, "market", weight=4),
            Route("GET", "/api/v3/trades", self._recent_trades, "market", weight=25),
            Route("GET", "/api/v3/klines", self._candles, "market", weight=2),
            Route("GET", "/api/v3/ticker/price", self._prices, weight=2),
            Route("GET", "/api/v3/ticker/24hr", self._one_or_all(self._ticker), "market", weight=2),
            Route("GET", "/api/v3/ticker/bookTicker", self._one_or_all(self._touch), "market", weight=2),
        ]

    def _exchange_info(self, call: ApiCall) -> Json:
        symbols = list(map(_rules, self._gateway.listings(call)))
        return request_limits(self._site, SpotRestApi.weight_per_minute) | {"symbols": symbols}

    def _depth(self, call: ApiCall) -> Json:
        listing = self._gateway.listing(call)
        bids, asks = map(listing.levels_text, listing.top(call.parameters.integer("limit", 100, 1, 5_000)))
        return {"lastUpdateId": listing.book_version, "bids": bids, "asks": asks}

    def _trades(self, call: ApiCall) -> list[Json]:
        return [{key: row[key] for key in "apqflTm"} | {"M": True} for row in super()._trades(call)]

    def _recent_trades(self, call: ApiCall) -> list[Json]:
        rows = super()._recent_trades(call)
        return [{key: row[key] for key in row if key != "isRPITrade"} | {"isBestMatch": True} for row in rows]

    def _touch(self, listing: Listing) -> Json:
        return dict(zip(("bidPrice", "bidQty", "askPrice", "askQty"), listing.touch_text(), strict=True))

    def _ticker(self, listing: Listing) -> Json:
        day = super()._ticker(listing)
        return day | self._touch(listing) | {"prevClosePrice": day["openPrice"]}

    def _prices(self, call: ApiCall) -> Json | list[Json]:
        """The fee asset has a price, even if it is not traded here."""
        if (
            symbol := call.parameters.get("symbol")
        ) == FEE_ASSET + MARGIN_ASSET and symbol not in self._core.listings:
            return {"symbol": symbol, "price": money(FEE_ASSET_PRICE)}
        return self._one_or_all(lambda listing: {"price": listing.price_text(listing.last_price)})(call)


def _rules(listing: Listing) -> Json:
    tick, lot, most = decimal(listing.tick), decimal(listing.lot), money(MAX_AMOUNT)
    sizes = {"stepSize": lot, "minQty": lot, "maxQty": most}
    notional = {"minNotional": money(listing.min_notional), "maxNotional": most, "avgPriceMins": 0}
    return {
        "symbol": listing.name,
        "status": "BREAK" if listing.is_delisted else "TRADING",
        "baseAsset": listing.base,
        "quoteAsset": MARGIN_ASSET,
        **{f"{name}Precision": 8 for name in _PRECISIONS},
        "orderTypes": ORDER_TYPES,
        **dict.fromkeys(("cancelReplaceAllowed", "quoteOrderQtyMarketAllowed", "isSpotTradingAllowed"), True),
        **dict.fromkeys(("icebergAllowed", "ocoAllowed", "otoAllowed", "amendAllowed"), False),
        **dict.fromkeys(("allowTrailingStop", "isMarginTradingAllowed"), False),
        "filters": [
            {"filterType": "PRICE_FILTER", "tickSize": tick, "minPrice": tick, "maxPrice": most},
            {"filterType": "LOT_SIZE", **sizes},
            {"filterType": "MARKET_LOT_SIZE", **sizes, "maxQty": decimal(listing.max_market_qty)},
            {"filterType": "NOTIONAL", **notional, "applyMinToMarket": True, "applyMaxToMarket": False},
            {"filterType": "MAX_NUM_ORDERS", "maxNumOrders": MAX_OPEN_ORDERS},
            {"filterType": "MAX_NUM_ALGO_ORDERS", "maxNumAlgoOrders": MAX_STOPS},
        ],
        "permissions": [],
        "permissionSets": [["SPOT"]],
        "defaultSelfTradePreventionMode": "NONE",
        "allowedSelfTradePreventionModes": ["NONE"],
    }


def _depth_weight(parameters: Parameters) -> int:
    limit = parameters.integer("limit", 100)
    return 5 if limit <= 100 else 25 if limit <= 500 else 50 if limit <= 1_000 else 250
