"""Binance's public endpoints."""

from collections.abc import Callable

from tapewise.replay.exchange.binance.rules import exchange_info
from tapewise.replay.exchange.binance.trading import page
from tapewise.replay.exchange.candles import MINUTE_MS, Candle
from tapewise.replay.exchange.figures import last_day, prints_within
from tapewise.replay.exchange.gateway import ApiCall, Endpoints, Route
from tapewise.replay.exchange.ledger import FEE_ASSET, FEE_ASSET_PRICE
from tapewise.replay.exchange.listing import MARGIN_ASSET, Listing, Print
from tapewise.replay.exchange.wire import DAY_MS, Json, Parameters, Refusal, decimal, money, ms
from tapewise.replay.source import UNITS
from tapewise.venue.units import DAY_NS

_DEPTH_WEIGHTS = {"5": 2, "10": 2, "20": 2, "50": 2, "100": 5, "500": 10, "1000": 20}
_INTERVALS = ("1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d", "3d", "1w")
_HOUR_MS = DAY_MS // 24
_UNIT_MS = {"m": MINUTE_MS, "h": _HOUR_MS, "d": DAY_MS, "w": 7 * DAY_MS}


class MarketData(Endpoints):
    _trades_reach_ms = 2 * DAY_MS

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/fapi/v1/ping", lambda call: {}),
            Route("GET", "/fapi/v1/time", lambda call: {"serverTime": self._site.server_ms()}),
            Route("GET", "/fapi/v1/exchangeInfo", lambda call: exchange_info(self._site)),
            Route("GET", "/fapi/v1/fundingInfo", self._funding_intervals, weight=0),
            Route("GET", "/fapi/v1/fundingRate", self._funding_history),
            Route("GET", "/fapi/v1/depth", self._depth, "market", weight=_depth_weight),
            Route("GET", "/fapi/v1/aggTrades", self._trades, "market", weight=20),
            Route("GET", "/fapi/v1/trades", self._recent_trades, "market", weight=5),
            Route("GET", "/fapi/v1/klines", self._candles, "market", weight=_candles_weight),
            Route("GET", "/fapi/v1/premiumIndex", self._premiums),
            Route("GET", "/fapi/v1/ticker/24hr", self._one_or_all(self._ticker), "market"),
            Route("GET", "/fapi/v1/ticker/bookTicker", self._one_or_all(self._touch), "market", weight=2),
        ]

    def _one_or_all(self, describe: Callable[[Listing], Json]) -> Callable[[ApiCall], Json | list[Json]]:
        def handle(call: ApiCall) -> Json | list[Json]:
            rows = [{"symbol": listing.name} | describe(listing) for listing in self._gateway.listings(call)]
            return rows[0] if "symbol" in call.parameters else rows

        return handle

    def _depth(self, call: ApiCall) -> Json:
        listing = self._gateway.listing(call)
        depth = int(call.parameters.choice("limit", _DEPTH_WEIGHTS, "500"))
        bids, asks = map(listing.levels_text, listing.top(depth))
        times = {"E": ms(self._core.now_ns), "T": ms(listing.book_ts_ns or self._core.now_ns)}
        return {"lastUpdateId": listing.book_version, **times, "bids": bids, "asks": asks}

    def _trades(self, call: ApiCall) -> list[Json]:
        listing = self._gateway.listing(call)
        rows = ((trade.trade_id, trade.ts_ns, trade) for trade in listing.prints)
        latest_ns = listing.prints[-1].ts_ns if listing.prints else 0
        trades, given = page(call, rows, "fromId", latest_ns, _HOUR_MS), call.parameters
        times_ms = [given.integer(name) for name in ("startTime", "endTime") if given.get(name)]
        if "fromId" in given and trades:
            times_ms.append(ms(trades[0].ts_ns))
        if times_ms and min(times_ms) < ms(self._core.now_ns) - self._trades_reach_ms:
            raise Refusal(-4166, "Search window is restricted to recent 2 days only.")
        return [aggregate_trade(listing, trade) for trade in trades]

    def _recent_trades(self, call: ApiCall) -> list[Json]:
        listing = self._gateway.listing(call)
        return [
            {
                "id": trade.trade_id,
                "price": listing.price_text(trade.price),
                "qty": listing.qty_text(trade.qty),
                "quoteQty": money(trade.price * trade.qty / UNITS**2),
                "time": ms(trade.ts_ns),
                "isBuyerMaker": not trade.is_buy,
                "isRPITrade": False,
            }
            for trade in listing.latest_prints(call.parameters.integer("limit", 500, 1, 1_000))
        ]

    def _candles(self, call: ApiCall) -> list[list[object]]:
        listing, given = self._gateway.listing(call), call.parameters
        if (interval := given.text("interval")) not in _INTERVALS:
            raise Refusal(-1120, "Invalid interval.")
        if not 1 <= (limit := given.integer("limit", 500)) <= 1_500:
            raise Refusal(-1130, "Data sent for parameter 'limit' is not valid.")
        first_ms, last_ms = given.integer("startTime", 0), given.integer("endTime", 2**63 - 1)
        if first_ms > last_ms:
            raise Refusal(-1023, "Start time is greater than end time.")
        width_ms = int(interval[:-1]) * _UNIT_MS[interval[-1]]
        starts = listing.candles.starts(width_ms, first_ms, min(last_ms, ms(self._core.now_ns)))
        candles = listing.candles.at(starts[:limit] if "startTime" in given else starts[-limit:])
        return [_candle_row(listing, candle, width_ms) for candle in candles]

    def _premiums(self, call: ApiCall) -> Json | list[Json]:
        """The fee asset has a price, even if it is not traded here. Asking for it starts no tape."""
        symbol = call.parameters.get("symbol")
        if symbol != FEE_ASSET + MARGIN_ASSET:
            self._site.player.note_client()
        elif symbol not in self._core.listings:
            prices = dict.fromkeys(("markPrice", "indexPrice"), money(FEE_ASSET_PRICE))
            return {"symbol": symbol, **prices, "time": ms(self._core.now_ns)}
        return self._one_or_all(self._premium)(call)

    def _premium(self, listing: Listing) -> Json:
        market = self._core.market(listing)
        return {
            "markPrice": decimal(market.mark),
            "indexPrice": decimal(market.mark),
            "estimatedSettlePrice": decimal(market.mark),
            "interestRate": money(self._core.venue.model.funding_rate),
            "lastFundingRate": money(market.funding.next_rate),
            "nextFundingTime": ms(market.funding.next_ns),
            "time": ms(self._core.now_ns),
        }

    def _ticker(self, listing: Listing) -> Json:
        day, trades = last_day(self._core, listing), prints_within(self._core, listing, DAY_NS)
        names = ("openPrice", "highPrice", "lowPrice", "lastPrice", "volume")
        return dict(zip(names, listing.candle_text(day), strict=True)) | {
            "priceChange": decimal(day.close - day.open, listing.price_places),
            "priceChangePercent": f"{100 * day.change:.3f}",
            "weightedAvgPrice": money(day.turnover * UNITS / day.volume if day.volume else 0),
            "lastQty": listing.qty_text(trades[-1].qty if trades else 0),
            "firstId": trades[0].trade_id if trades else -1,
            "lastId": trades[-1].trade_id if trades else -1,
            "quoteVolume": money(day.turnover),
            "openTime": day.start_ms,
            "closeTime": ms(self._core.now_ns),
            "count": day.trades,
        }

    def _touch(self, listing: Listing) -> Json:
        touch = zip(("bidPrice", "bidQty", "askPrice", "askQty"), listing.touch_text(), strict=True)
        return {**dict(touch), "time": ms(self._core.now_ns)}

    def _funding_intervals(self, call: ApiCall) -> list[Json]:
        hours = round(self._core.profile.funding_interval_hours)
        # The simulated venue caps no rate.
        terms = {"adjustedFundingRateCap": "1", "adjustedFundingRateFloor": "-1", "disclaimer": False}
        return [{"symbol": symbol, "fundingIntervalHours": hours} | terms for symbol in self._core.listings]

    def _funding_history(self, call: ApiCall) -> list[Json]:
        rows = (
            (0, ts_ns, {"symbol": listing.name, "fundingTime": ms(ts_ns), "fundingRate": money(rate)})
            for listing in self._gateway.listings(call)
            for ts_ns, rate in self._core.funding_history(listing)
        )
        return page(call, rows, "", self._core.now_ns, 36_500 * DAY_MS)


def aggregate_trade(listing: Listing, trade: Print) -> Json:
    number = trade.trade_id
    price, qty = listing.price_text(trade.price), listing.qty_text(trade.qty)
    return {
        "a": number,
        "p": price,
        "q": qty,
        "nq": qty,
        "f": number,
        "l": number,
        "T": ms(trade.ts_ns),
        "m": not trade.is_buy,
    }


def _candle_row(listing: Listing, candle: Candle, width_ms: int) -> list[object]:
    totals = candle.start_ms + width_ms - 1, money(candle.turnover), candle.trades
    bought = listing.qty_text(candle.bought), money(candle.bought_turnover)
    return [candle.start_ms, *listing.candle_text(candle), *totals, *bought, "0"]


def _candles_weight(parameters: Parameters) -> int:
    limit = parameters.integer("limit", 500)
    return 1 if limit < 100 else 2 if limit < 500 else 5 if limit <= 1_000 else 10


def _depth_weight(parameters: Parameters) -> int:
    return _DEPTH_WEIGHTS.get(parameters.get("limit", ""), 10)
