"""Any other exchange, through ccxt's unified API."""

from tapewise.service.adapters.base.adapter import Adapter
from tapewise.service.adapters.base.capabilities import Capabilities
from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.unified.gateway import UnifiedGateway
from tapewise.service.adapters.unified.market_data import UnifiedReader


def adapter(preset: str | None = None, is_spot: bool = False) -> Adapter:
    return Adapter(Capabilities(preset, is_spot=is_spot), Client, UnifiedGateway, UnifiedReader)
