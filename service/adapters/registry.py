"""The one list of venues, by ccxt's id."""

from collections.abc import Iterable

from tapewise.service.adapters import binance, bybit, okx, unified
from tapewise.service.adapters.base.adapter import Adapter
from tapewise.service.adapters.binance import spot as binance_spot

ADAPTERS: dict[str, Adapter] = {
    "binanceusdm": binance.ADAPTER,
    "bybit": bybit.ADAPTER,
    "okx": okx.ADAPTER,
    "binance": binance_spot.ADAPTER,
    "deribit": unified.adapter("deribit"),
}
FALLBACK = unified.adapter()


def adapter_for(exchange: str, is_spot: bool | None = None) -> Adapter:
    """Markets of another kind than its own adapter's go through the fallback."""
    adapter = ADAPTERS.get(exchange, FALLBACK)
    if is_spot is None or is_spot == adapter.capabilities.is_spot:
        return adapter
    return unified.adapter(adapter.capabilities.preset, is_spot=True) if is_spot else FALLBACK


def tested_venues(is_spot: bool | None = None) -> list[str]:  # noqa: PT028
    own = ((name, adapter.capabilities) for name, adapter in ADAPTERS.items())
    return [name for name, venue in own if venue.is_tested and is_spot in (None, venue.is_spot)]


def means_spot(exchange: str, symbols: Iterable[str | None], is_spot_venue: bool = False) -> bool:
    """BTC/USDT is a spot market, and BTC/USDT:USDT is not. BTCUSDT is one only for a spot venue."""
    are_bare_spot = is_spot_venue and adapter_for(exchange).capabilities.is_spot
    are_spot = [":" not in str(name) and ("/" in str(name) or are_bare_spot) for name in symbols]
    return all(are_spot) and (bool(are_spot) or are_bare_spot)
