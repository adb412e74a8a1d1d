"""Binance's public endpoints."""

from collections.abc import Callable

from tapewise.replay.exchange.binance.gateway import WEIGHT_PER_MINUTE
from tapewise.replay.exchange.binance.trading import MAX_OPEN_ORDERS, page
from tapewise.replay.exchange.figures import candles, last_day
from tapewise.replay.exchange.gateway import Call, Endpoints, Route
from tapewise.replay.exchange.ledger import FEE_ASSET, FEE_ASSET_PRICE
from tapewise.replay.exchange.listing import MARGIN_ASSET, Listing, Print
from tapewise.replay.exchange.wire import DAY_MS, Json, Parameters, decimal, levels, money, ms
from tapewise.venue.units import MAX_AMOUNT, duration_ns

_DEPTH_WEIGHTS = {"5": 2, "10": 2, "20": 2, "50": 2, "100": 5, "500": 10, "1000": 20}
_INTERVALS = ("1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d")
_HOUR_MS = DAY_MS // 24


class MarketData(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route("GET", "/fapi/v1/ping", lambda call: {}),
            Route("GET", "/fapi/v1/time", lambda call: {"serverTime": self._site.server_ms()}),
            Route("GET", "/fapi/v1/exchangeInfo", self._exchange_info),
            Route("GET", "/fapi/v1/fundingInfo", self._funding_intervals, weight=0),
            Route("GET", "/fapi/v1/fundingRate", self._funding_history),
            Route("GET", "/fapi/v1/depth", self._depth, "market", weight=_depth_weight),
            Route("GET", "/fapi/v1/aggTrades", self._trades, "market", weight=20),
            Route("GET", "/fapi/v1/klines", self._candles, "market", weight=5),
            Route("GET", "/fapi/v1/premiumIndex", self._premiums, "market"),
            Route("GET", "/fapi/v1/ticker/24hr", self._one_or_all(self._ticker), "market"),
            Route("GET", "/fapi/v1/ticker/bookTicker", self._one_or_all(self._touch), "market", weight=2),
        ]

    def _one_or_all(self, describe: Callable[[Listing], Json]) -> Callable[[Call], Json | list[Json]]:
        def handle(call: Call) -> Json | list[Json]:
            rows = [{"symbol": listing.name} | describe(listing) for listing in self._gateway.listings(call)]
            return rows[0] if "symbol" in call.parameters else rows

        return handle

    def _exchange_info(self, call: Call) -> Json:
        limits = [("REQUEST_WEIGHT", 60, WEIGHT_PER_MINUTE)] + [
            ("ORDERS", int(limit.per_seconds), limit.requests)
            for limit in self._floor.profile.rate_limits
            if limit.applies_to == "orders"
        ]
        return {
            "timezone": "UTC",
            "serverTime": self._site.server_ms(),
            "rateLimits": [
                {
                    "rateLimitType": kind,
                    "interval": "SECOND" if seconds % 60 else "MINUTE",
                    "intervalNum": seconds if seconds % 60 else seconds // 60,
                    "limit": limit,
                }
                for kind, seconds, limit in limits
            ],
            "assets": [{"asset": MARGIN_ASSET, "marginAvailable": True}],
            "symbols": [self._rules(each) for each in self._floor.listings.values() if not each.is_forgotten],
        }

    def _rules(self, listing: Listing) -> Json:
        tick, lot, most = decimal(listing.tick), decimal(listing.lot), money(MAX_AMOUNT)
        sizes = {"stepSize": lot, "minQty": lot, "maxQty": most}
        return {
            "symbol": listing.name,
            "pair": listing.name,
            "contractType": "PERPETUAL",
            "deliveryDate": 4_133_404_800_000,
            "onboardDate": ms(self._floor.cursor.first_ns),
            "status": "SETTLING" if listing.is_delisted else "TRADING",
            "baseAsset": listing.base,
            "quoteAsset": MARGIN_ASSET,
            "marginAsset": MARGIN_ASSET,
            "pricePrecision": len(tick.partition(".")[2]),
            "quantityPrecision": len(lot.partition(".")[2]),
            "liquidationFee": money(self._floor.venue.model.liquidation_fee_rate),
            "orderTypes": ["LIMIT", "MARKET"],
            "timeInForce": ["GTC", "IOC", "GTX"],
            "filters": [
                {"filterType": "PRICE_FILTER", "tickSize": tick, "minPrice": tick, "maxPrice": most},
                {"filterType": "LOT_SIZE", **sizes},
                {"filterType": "MARKET_LOT_SIZE", **sizes, "maxQty": decimal(listing.max_market_qty)},
                {"filterType": "MAX_NUM_ORDERS", "limit": MAX_OPEN_ORDERS},
                {"filterType": "MIN_NOTIONAL", "notional": money(listing.min_notional)},
            ],
        }

    def _depth(self, call: Call) -> Json:
        listing = self._gateway.listing(call)
        bids, asks = listing.top(int(call.parameters.choice("limit", _DEPTH_WEIGHTS, "500")))
        times = {"E": ms(self._floor.now_ns), "T": ms(listing.book_ts_ns or self._floor.now_ns)}
        return {"lastUpdateId": listing.book_version, **times, "bids": levels(bids), "asks": levels(asks)}

    def _trades(self, call: Call) -> list[Json]:
        listing = self._gateway.listing(call)
        rows = ((trade.trade_id, trade.ts_ns, trade) for trade in listing.prints)
        latest_ns = listing.prints[-1].ts_ns if listing.prints else 0
        return [aggregate_trade(trade) for trade in page(call, rows, "fromId", latest_ns, _HOUR_MS)]

    def _candles(self, call: Call) -> list[list[object]]:
        given = call.parameters
        width_ms = ms(duration_ns(given.choice("interval", _INTERVALS), "interval"))
        first_ms, last_ms = given.integer("startTime", 0), given.integer("endTime", 2**62)
        limit = given.integer("limit", 500, 1, 1_500)
        found = [
            c for c in candles(self._gateway.listing(call), width_ms) if first_ms <= c.start_ms <= last_ms
        ]
        return [
            [c.start_ms, *map(decimal, c[1:6]), c.start_ms + width_ms - 1, money(c.turnover), c.trades]
            for c in (found[:limit] if first_ms else found[-limit:])
        ]

    def _premiums(self, call: Call) -> Json | list[Json]:
        """The fee asset has a price, though it is not traded here."""
        symbol = call.parameters.get("symbol")
        if symbol == FEE_ASSET + MARGIN_ASSET and symbol not in self._floor.listings:
            prices = dict.fromkeys(("markPrice", "indexPrice"), money(FEE_ASSET_PRICE))
            return {"symbol": symbol, **prices, "time": ms(self._floor.now_ns)}
        return self._one_or_all(self._premium)(call)

    def _premium(self, listing: Listing) -> Json:
        market = self._floor.market(listing)
        return {
            "markPrice": decimal(market.mark),
            "indexPrice": decimal(market.mark),
            "lastFundingRate": money(market.funding.next_rate),
            "nextFundingTime": ms(market.funding.next_ns),
            "time": ms(self._floor.now_ns),
        }

    def _ticker(self, listing: Listing) -> Json:
        day = last_day(self._floor, listing)
        names = ("openPrice", "highPrice", "lowPrice", "lastPrice", "volume")
        return dict(zip(names, map(decimal, day[1:6]), strict=True)) | {
            "quoteVolume": money(day.turnover),
            "openTime": day.start_ms,
            "closeTime": ms(self._floor.now_ns),
            "count": day.trades,
        }

    def _touch(self, listing: Listing) -> Json:
        bid, ask = listing.touch()
        touch = zip(("bidPrice", "bidQty", "askPrice", "askQty"), map(decimal, bid + ask), strict=True)
        return {**dict(touch), "time": ms(self._floor.now_ns)}

    def _funding_intervals(self, call: Call) -> list[Json]:
        hours = round(self._floor.profile.funding_interval_hours)
        return [{"symbol": symbol, "fundingIntervalHours": hours} for symbol in self._floor.listings]

    def _funding_history(self, call: Call) -> list[Json]:
        rows = (
            (0, ts_ns, {"symbol": listing.name, "fundingTime": ms(ts_ns), "fundingRate": money(rate)})
            for listing in self._gateway.listings(call)
            for ts_ns, rate in self._floor.funding_history(listing)
        )
        return page(call, rows, "", self._floor.now_ns, 36_500 * DAY_MS)


def aggregate_trade(trade: Print) -> Json:
    number = trade.trade_id
    price, qty = decimal(trade.price), decimal(trade.qty)
    return {
        "a": number,
        "p": price,
        "q": qty,
        "f": number,
        "l": number,
        "T": ms(trade.ts_ns),
        "m": not trade.is_buy,
    }


def _depth_weight(parameters: Parameters) -> int:
    return _DEPTH_WEIGHTS.get(parameters.get("limit", ""), 10)
