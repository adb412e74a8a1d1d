"""Any other exchange, through ccxt's unified API."""

from tapewise.service.adapters.base.adapter import Adapter
from tapewise.service.adapters.base.capabilities import Capabilities
from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.unified.gateway import UnifiedGateway
from tapewise.service.adapters.unified.market_data import UnifiedReader


def adapter(preset: str | None = None) -> Adapter:
    return Adapter(Capabilities(preset), Client, UnifiedGateway, UnifiedReader)
