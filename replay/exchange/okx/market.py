"""OKX's public endpoints."""

from functools import partial

from tapewise.replay.exchange.candles import MINUTE_MS
from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.figures import last_day, margin_tiers
from tapewise.replay.exchange.gateway import ApiCall, Route
from tapewise.replay.exchange.listing import MARGIN_ASSET, Print
from tapewise.replay.exchange.okx.gateway import OkxEndpoints, page
from tapewise.replay.exchange.okx.swaps import Swap
from tapewise.replay.exchange.wire import Json, decimal, money, ms
from tapewise.venue.units import MAX_AMOUNT, SCALE, SECOND_NS

# Those that begin by Hong Kong's day are not served.
_BAR_MINUTES = {f"{count}m": count for count in (1, 3, 5, 15, 30)} | {"1H": 60, "2H": 120, "4H": 240}
_BAR_MINUTES |= {"6Hutc": 360, "12Hutc": 720, "1Dutc": 1_440, "1Wutc": 10_080}


class MarketData(OkxEndpoints):
    def routes(self) -> list[Route]:
        public, market, core = "/api/v5/public", "/api/v5/market", self._core
        return [
            Route("GET", f"{public}/time", lambda call: [{"ts": str(self._site.server_ms())}], weight=10),
            Route(
                "GET", f"{public}/instruments", lambda c: list(map(self._rules, self._listed(c))), weight=20
            ),
            Route("GET", f"{public}/funding-rate", lambda c: [funding_row(core, self._swap(c))], weight=10),
            Route("GET", f"{public}/funding-rate-history", self._funding_history, weight=10),
            Route(
                "GET",
                f"{public}/mark-price",
                lambda c: [mark_row(core, s) for s in self._listed(c)],
                "market",
                weight=10,
            ),
            Route(
                "GET",
                market + "/{name:tickers?}",
                lambda c: [ticker_row(core, s) for s in self._listed(c)],
                "market",
                weight=20,
            ),
            Route("GET", f"{market}/books", self._book, "market", weight=40),
            Route("GET", f"{market}/trades", partial(self._trades, 500), "market", weight=100),
            Route("GET", f"{market}/history-trades", partial(self._trades, 100), "market", weight=20),
            Route("GET", f"{market}/candles", self._candles, "market", weight=40),
            Route("GET", f"{market}/history-candles", self._candles, "market", weight=20),
        ]

    def _listed(self, call: ApiCall) -> list[Swap]:
        return [swap for swap in self._asked(call).values() if not swap.listing.is_forgotten]

    def _rules(self, swap: Swap) -> Json:
        listing = swap.listing
        return swap.head | {
            "instIdCode": listing.symbol_id,
            **dict.fromkeys(("uly", "instFamily"), swap.family),
            **dict.fromkeys(("baseCcy", "quoteCcy", "expTime"), ""),
            "settleCcy": MARGIN_ASSET,
            "ctType": "linear",
            "ctVal": decimal(swap.contract),
            "ctValCcy": listing.base,
            "ctMult": "1",
            "tickSz": decimal(listing.tick),
            **dict.fromkeys(("lotSz", "minSz"), swap.size(listing.lot)),
            "maxLmtSz": swap.size(round(MAX_AMOUNT * SCALE)),
            **dict.fromkeys(("maxMktSz", "maxStopSz"), swap.size(listing.max_market_qty)),
            "lever": money(margin_tiers(self._core, listing)[0].leverage),
            "listTime": str(ms(self._core.cursor.first_ns)),
            "state": "suspend" if listing.is_delisted else "live",
        }

    def _funding_history(self, call: ApiCall) -> list[Json]:
        swap = self._swap(call)
        rows = (
            (
                ms(ts_ns),
                {"fundingTime": str(ms(ts_ns)), "fundingRate": money(rate), "realizedRate": money(rate)},
            )
            for ts_ns, rate in self._core.funding_history(swap.listing)
        )
        return page(call, rows, lambda row: swap.head | row, 400)

    def _book(self, call: ApiCall) -> list[Json]:
        swap = self._swap(call)
        bids, asks = map(swap.levels, swap.listing.top(call.parameters.integer("sz", 1, 1, 400)))
        return [{"bids": bids, "asks": asks, "ts": str(ms(self._core.now_ns))}]

    def _trades(self, most: int, call: ApiCall) -> list[Json]:
        swap = self._swap(call)
        call.parameters.choice("type", ["1"], "1")  # pages go by id
        prints = swap.listing.prints if "after" in call.parameters else swap.listing.latest_prints(most)
        return page(call, ((trade.trade_id, trade) for trade in prints), partial(trade_row, swap), most)

    def _candles(self, call: ApiCall) -> list[list[str]]:
        """Newest first, and between `before` and `after`, which are left out."""
        swap, given, now_ms = self._swap(call), call.parameters, ms(self._core.now_ns)
        width_ms, listing = _BAR_MINUTES[given.choice("bar", _BAR_MINUTES, "1m")] * MINUTE_MS, swap.listing
        first_ms, last_ms = given.integer("before", 0, least=-1) + 1, given.integer("after", 2**62) - 1
        starts = listing.candles.starts(width_ms, first_ms, min(last_ms, now_ms))
        rows = []
        for candle in reversed(listing.candles.at(starts[-min(given.integer("limit", 100, 1), 300) :])):
            *prices, coins = listing.candle_text(candle)
            volumes = swap.size(candle.volume), coins, money(candle.turnover)
            rows.append(
                [str(candle.start_ms), *prices, *volumes, str(int(candle.start_ms + width_ms <= now_ms))]
            )
        return rows


def trade_row(swap: Swap, trade: Print) -> Json:
    terms = {
        "px": swap.listing.price_text(trade.price),
        "sz": swap.size(trade.qty),
        "ts": str(ms(trade.ts_ns)),
    }
    return {
        "instId": swap.name,
        "tradeId": str(trade.trade_id),
        "side": "buy" if trade.is_buy else "sell",
    } | terms


def mark_row(core: ExchangeCore, swap: Swap) -> Json:
    return swap.head | {"markPx": decimal(core.market(swap.listing).mark), "ts": str(ms(core.now_ns))}


def funding_row(core: ExchangeCore, swap: Swap) -> Json:
    funding = core.market(swap.listing).funding
    later_ns = funding.next_ns + round(core.profile.funding_interval_hours * 3_600 * SECOND_NS)
    times = {"fundingTime": funding.next_ns, "nextFundingTime": later_ns, "ts": core.now_ns}
    rates = {"fundingRate": money(funding.next_rate), "nextFundingRate": "", "method": "current_period"}
    return swap.head | rates | {name: str(ms(ts_ns)) for name, ts_ns in times.items()}


def ticker_row(core: ExchangeCore, swap: Swap) -> Json:
    listing = swap.listing
    day, (bid, ask) = last_day(core, listing), listing.touch()
    names = "open24h", "high24h", "low24h", "last", "volCcy24h"
    return swap.head | {
        **dict(zip(names, listing.candle_text(day), strict=True)),
        "vol24h": swap.size(day.volume),
        "bidPx": listing.price_text(bid[0]),
        "bidSz": swap.size(bid[1]),
        "askPx": listing.price_text(ask[0]),
        "askSz": swap.size(ask[1]),
        "ts": str(ms(core.now_ns)),
    }
