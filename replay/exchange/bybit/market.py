"""Bybit's public endpoints."""

from itertools import islice

from tapewise.replay.exchange.bybit.gateway import linear, listed
from tapewise.replay.exchange.bybit.shapes import uuid
from tapewise.replay.exchange.candles import MINUTE_MS, period_start
from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.figures import last_day, margin_tiers, prints_within
from tapewise.replay.exchange.gateway import ApiCall, Endpoints, Route
from tapewise.replay.exchange.listing import MARGIN_ASSET, Listing, Print
from tapewise.replay.exchange.wire import Json, Refusal, decimal, money, ms
from tapewise.venue.units import MAX_AMOUNT, SECOND_NS

_INTERVAL_MINUTES = {str(count): count for count in (1, 3, 5, 15, 30, 60, 120, 240, 360, 720)}
_INTERVAL_MINUTES |= {"D": 1_440, "W": 10_080}


class MarketData(Endpoints):
    def routes(self) -> list[Route]:
        return [
            Route("GET", "/v5/market/time", self._time),
            Route("GET", "/v5/market/instruments-info", self._instruments),
            Route("GET", "/v5/market/risk-limit", self._risk_limits),
            Route("GET", "/v5/market/funding/history", self._funding_history),
            Route("GET", "/v5/market/orderbook", self._book, "market"),
            Route("GET", "/v5/market/recent-trade", self._trades, "market"),
            Route("GET", "/v5/market/kline", self._candles, "market"),
            Route("GET", "/v5/market/tickers", self._tickers, "market"),
        ]

    def _time(self, call: ApiCall) -> Json:
        now_ms = self._site.server_ms()
        return {"timeSecond": str(now_ms // 1_000), "timeNano": f"{now_ms}000000"}

    def _instruments(self, call: ApiCall) -> Json:
        category = call.parameters.choice("category", ("linear", "inverse", "spot", "option"))
        rows = [self._rules(each) for each in self._gateway.listings(call)] if category == "linear" else []
        rows = [row for row in rows if row["status"] == call.parameters.get("status", "Trading")]
        return listed(rows) | {"category": category}

    def _rules(self, listing: Listing) -> Json:
        tick, lot, most = decimal(listing.tick), decimal(listing.lot), money(MAX_AMOUNT)
        max_leverage = money(margin_tiers(self._core, listing)[0].leverage)
        return {
            "symbol": listing.name,
            "contractType": "LinearPerpetual",
            "status": "Closed" if listing.is_delisted else "Trading",
            "baseCoin": listing.base,
            "quoteCoin": MARGIN_ASSET,
            "settleCoin": MARGIN_ASSET,
            "launchTime": str(ms(self._core.cursor.first_ns)),
            "deliveryTime": "0",
            "deliveryFeeRate": "",
            "priceScale": str(listing.price_places),
            "leverageFilter": {"minLeverage": "1", "maxLeverage": max_leverage, "leverageStep": "0.01"},
            "priceFilter": {"minPrice": tick, "maxPrice": most, "tickSize": tick},
            "lotSizeFilter": {
                "maxOrderQty": most,
                "postOnlyMaxOrderQty": most,
                "maxMktOrderQty": decimal(listing.max_market_qty),
                "minOrderQty": lot,
                "qtyStep": lot,
                "minNotionalValue": money(listing.min_notional),
            },
            "unifiedMarginTrade": True,
            "fundingInterval": round(self._core.profile.funding_interval_hours * 60),
        }

    def _risk_limits(self, call: ApiCall) -> Json:
        return listed(
            [
                {
                    "id": tier.number,
                    "symbol": listing.name,
                    "riskLimitValue": money(tier.cap),
                    "maintenanceMargin": money(tier.maintenance_rate),
                    "initialMargin": money(1 / tier.leverage),
                    "isLowestRisk": int(tier.number == 1),
                    "maxLeverage": money(tier.leverage),
                    "mmDeduction": money(tier.discount),
                }
                for listing in self._gateway.listings(call)
                for tier in margin_tiers(self._core, listing)
            ]
        )

    def _funding_history(self, call: ApiCall) -> Json:
        listing, given = self._listing(call), call.parameters
        first_ms, last_ms = given.integer("startTime", 0), given.integer("endTime", 2**62)
        rows = [
            {"symbol": listing.name, "fundingRate": money(rate), "fundingRateTimestamp": str(ms(ts_ns))}
            for ts_ns, rate in reversed(self._core.funding_history(listing))
            if first_ms <= ms(ts_ns) <= last_ms
        ]
        return listed(rows[: given.integer("limit", 200, 1, 200)])

    def _book(self, call: ApiCall) -> Json:
        listing = self._listing(call)
        bids, asks = map(listing.levels_text, listing.top(call.parameters.integer("limit", 25, 1, 1_000)))
        stamps = {"ts": ms(self._core.now_ns), "u": listing.book_version, "seq": listing.book_version}
        return {"s": listing.name, "b": bids, "a": asks, **stamps}

    def _trades(self, call: ApiCall) -> Json:
        """Only the latest thousand, newest first."""
        listing = self._listing(call)
        return listed(
            [
                {
                    "execId": print_id(listing, trade),
                    "symbol": listing.name,
                    "price": listing.price_text(trade.price),
                    "size": listing.qty_text(trade.qty),
                    "side": "Buy" if trade.is_buy else "Sell",
                    "time": str(ms(trade.ts_ns)),
                    "isBlockTrade": False,
                    "seq": str(trade.trade_id),
                }
                for trade in islice(reversed(listing.prints), call.parameters.integer("limit", 500, 1, 1_000))
            ]
        )

    def _candles(self, call: ApiCall) -> Json:
        """Newest first. A start counts from the candle that holds it, and with an end the newest win."""
        call.parameters.setdefault("category", "linear")
        listing, given = self._listing(call), call.parameters
        if given.get("interval") not in _INTERVAL_MINUTES:
            raise Refusal(10001, "Invalid period!")
        width_ms, now_ms = _INTERVAL_MINUTES[given["interval"]] * MINUTE_MS, ms(self._core.now_ns)
        first_ms, last_ms = period_start(given.integer("start", 0), width_ms), given.integer("end", now_ms)
        starts = listing.candles.starts(width_ms, first_ms, min(last_ms, now_ms))
        limit = min(given.integer("limit", 200, 1), 1_000)
        starts = starts[:limit] if "start" in given and "end" not in given else starts[-limit:]
        rows = [
            [str(candle.start_ms), *listing.candle_text(candle), money(candle.turnover)]
            for candle in reversed(listing.candles.at(starts))
        ]
        return {"category": "linear", "symbol": listing.name, "list": rows}

    def _tickers(self, call: ApiCall) -> Json:
        linear(call)
        return listed([full_ticker(self._core, listing) for listing in self._gateway.listings(call)])

    def _listing(self, call: ApiCall) -> Listing:
        linear(call)
        return self._gateway.listing(call)


def print_id(listing: Listing, trade: Print) -> str:
    """The time is part of it, or a client would take a restarted server's trades for repeats."""
    return uuid(ms(trade.ts_ns) << 20 | trade.trade_id % 2**20, series=2 + listing.symbol_id)


def ticker(core: ExchangeCore, listing: Listing) -> Json:
    market = core.market(listing)
    touch = zip(("bid1Price", "bid1Size", "ask1Price", "ask1Size"), listing.touch_text(), strict=True)
    return dict(touch) | {
        "lastPrice": listing.price_text(listing.last_price),
        "markPrice": decimal(market.mark),
        "indexPrice": decimal(market.mark),
        "fundingRate": money(market.funding.next_rate),
        "nextFundingTime": str(ms(market.funding.next_ns)),
    }


def full_ticker(core: ExchangeCore, listing: Listing) -> Json:
    day, hour = last_day(core, listing), prints_within(core, listing, 3_600 * SECOND_NS)
    return ticker(core, listing) | {
        **dict.fromkeys(("openInterest", "openInterestValue", "deliveryTime"), "0"),
        **dict.fromkeys(("predictedDeliveryPrice", "deliveryFeeRate", "basis", "basisRate"), ""),
        "symbol": listing.name,
        "prevPrice1h": listing.price_text(hour[0].price if hour else listing.last_price),
        "prevPrice24h": listing.price_text(day.open),
        "price24hPcnt": money(day.change),
        "highPrice24h": listing.price_text(day.high),
        "lowPrice24h": listing.price_text(day.low),
        "volume24h": decimal(day.volume),
        "turnover24h": money(day.turnover),
    }
