"""Bybit linear perpetuals, on a unified account."""

from tapewise.service.adapters.base.adapter import Adapter
from tapewise.service.adapters.base.capabilities import Capabilities, RequestBudget
from tapewise.service.adapters.base.client import RsaClient
from tapewise.service.adapters.bybit.gateway import BybitGateway
from tapewise.service.adapters.bybit.market_data import BybitReader
from tapewise.venue.messages import OrderType

ADAPTER = Adapter(
    Capabilities(
        preset="bybit_linear",
        is_tested=True,
        stop_triggers=(OrderType.STOP, OrderType.STOP_ON_MARK),
        margin_mode_is_account_wide=True,
        prints=("raw",),
        budget=RequestBudget(600, 5, queries_per_second=45),  # each private query allows 50
    ),
    RsaClient,
    BybitGateway,
    BybitReader,
)
