"""All that a venue's package gives the rest of the service."""

from dataclasses import dataclass

from tapewise.service.adapters.base.capabilities import Capabilities
from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.gateway import Gateway
from tapewise.service.adapters.base.reader import Reader


@dataclass(frozen=True)
class Adapter:
    capabilities: Capabilities
    client: type[Client]
    gateway: type[Gateway]  # orders and the account
    reader: type[Reader]  # market data
