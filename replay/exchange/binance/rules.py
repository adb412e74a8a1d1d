"""Binance's `exchangeInfo`: the request limits, and each symbol's rules."""

from tapewise.replay.exchange.binance.gateway import BinanceRestApi
from tapewise.replay.exchange.binance.trading import MAX_OPEN_ORDERS
from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.figures import margin_tiers
from tapewise.replay.exchange.listing import MARGIN_ASSET, Listing
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.wire import Json, decimal, money, ms
from tapewise.venue.units import MAX_AMOUNT


def exchange_info(site: Site) -> Json:
    core = site.core
    return request_limits(site, BinanceRestApi.weight_per_minute) | {
        "assets": [{"asset": MARGIN_ASSET, "marginAvailable": True, "autoAssetExchange": "0"}],
        "symbols": [_rules(core, each) for each in core.listings.values() if not each.is_forgotten],
    }


def request_limits(site: Site, weight_per_minute: int) -> Json:
    limits = [("REQUEST_WEIGHT", 60, weight_per_minute)] + [
        ("ORDERS", int(limit.per_seconds), limit.requests)
        for limit in site.core.profile.rate_limits
        if limit.applies_to == "orders"
    ]
    return {
        "timezone": "UTC",
        "serverTime": site.server_ms(),
        "rateLimits": [
            {
                "rateLimitType": kind,
                "interval": "SECOND" if seconds % 60 else "MINUTE",
                "intervalNum": seconds if seconds % 60 else seconds // 60,
                "limit": limit,
            }
            for kind, seconds, limit in limits
        ],
        "exchangeFilters": [],
    }


def _rules(core: ExchangeCore, listing: Listing) -> Json:
    tick, lot, most = decimal(listing.tick), decimal(listing.lot), money(MAX_AMOUNT)
    sizes = {"stepSize": lot, "minQty": lot, "maxQty": most}
    tier = margin_tiers(core, listing)[0]
    return {
        "symbol": listing.name,
        "pair": listing.name,
        "contractType": "PERPETUAL",
        "deliveryDate": 4_133_404_800_000,
        "onboardDate": ms(core.cursor.first_ns),
        "status": "SETTLING" if listing.is_delisted else "TRADING",
        "baseAsset": listing.base,
        "quoteAsset": MARGIN_ASSET,
        "marginAsset": MARGIN_ASSET,
        "pricePrecision": listing.price_places,
        "quantityPrecision": listing.qty_places,
        "baseAssetPrecision": 8,
        "quotePrecision": 8,
        "underlyingType": "COIN",
        "underlyingSubType": [],
        "settlePlan": 0,
        "maintMarginPercent": money(100 * tier.maintenance_rate),
        "requiredMarginPercent": money(100 / tier.leverage),
        # The simulated venue has no price bands, so these say that any price will do.
        "triggerProtect": "1",
        "marketTakeBound": "1",
        "liquidationFee": money(core.venue.model.liquidation_fee_rate),
        "orderTypes": ["LIMIT", "MARKET", "STOP_MARKET"],
        "timeInForce": ["GTC", "IOC", "GTX"],
        "filters": [
            {"filterType": "PRICE_FILTER", "tickSize": tick, "minPrice": tick, "maxPrice": most},
            {"filterType": "LOT_SIZE", **sizes},
            {"filterType": "MARKET_LOT_SIZE", **sizes, "maxQty": decimal(listing.max_market_qty)},
            {"filterType": "MAX_NUM_ORDERS", "limit": MAX_OPEN_ORDERS},
            {"filterType": "MIN_NOTIONAL", "notional": money(listing.min_notional)},
        ],
    }
