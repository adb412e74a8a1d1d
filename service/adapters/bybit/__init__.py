"""Bybit linear perpetuals, on a unified account."""

from tapewise.service.adapters.base.adapter import Adapter
from tapewise.service.adapters.base.capabilities import Capabilities, RequestBudget
from tapewise.service.adapters.base.client import RsaClient
from tapewise.service.adapters.bybit.gateway import BybitGateway
from tapewise.service.adapters.bybit.market_data import BybitReader

ADAPTER = Adapter(
    Capabilities(
        preset="bybit_linear",
        is_tested=True,
        prints=("raw",),
        budget=RequestBudget(600, 5, queries_per_second=45),  # each private query allows 50
    ),
    RsaClient,
    BybitGateway,
    BybitReader,
)
