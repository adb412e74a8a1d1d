"""The one list of venues, by ccxt's id."""

from collections.abc import Iterable

from tapewise.service.adapters import binance, bybit, unified
from tapewise.service.adapters.base.adapter import Adapter

ADAPTERS: dict[str, Adapter] = {
    "binanceusdm": binance.ADAPTER,
    "bybit": bybit.ADAPTER,
    "okx": unified.adapter("okx_swap"),
    "deribit": unified.adapter("deribit"),
}
FALLBACK = unified.adapter()


def adapter_for(exchange: str, is_spot: bool = True) -> Adapter:
    """The perpetuals of an exchange whose adapter is for spot go through the fallback."""
    adapter = ADAPTERS.get(exchange, FALLBACK)
    return adapter if is_spot or not adapter.capabilities.is_spot else FALLBACK


def tested_venues(is_spot: bool | None = None) -> list[str]:  # noqa: PT028
    own = ((name, adapter.capabilities) for name, adapter in ADAPTERS.items())
    return [name for name, venue in own if venue.is_tested and is_spot in (None, venue.is_spot)]


def means_spot(exchange: str, symbols: Iterable[str | None], is_spot_venue: bool = False) -> bool:
    """BTC/USDT is a spot market, and BTC/USDT:USDT is not. BTCUSDT is one only for a spot venue."""
    are_spot = (":" not in str(name) and ("/" in str(name) or is_spot_venue) for name in symbols)
    return adapter_for(exchange).capabilities.is_spot and all(are_spot)
