"""The one list of venues, by ccxt's id."""

from tapewise.service.adapters import binance, bybit, unified
from tapewise.service.adapters.base.adapter import Adapter

ADAPTERS: dict[str, Adapter] = {
    "binanceusdm": binance.ADAPTER,
    "bybit": bybit.ADAPTER,
    "okx": unified.adapter("okx_swap"),
    "deribit": unified.adapter("deribit"),
}
FALLBACK = unified.adapter()


def adapter_for(exchange: str) -> Adapter:
    return ADAPTERS.get(exchange, FALLBACK)


def tested_venues() -> list[str]:
    return [name for name, adapter in ADAPTERS.items() if adapter.capabilities.is_tested]
