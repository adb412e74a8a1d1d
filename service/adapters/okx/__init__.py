"""OKX linear swaps."""

from tapewise.service.adapters.base.adapter import Adapter
from tapewise.service.adapters.base.capabilities import Capabilities, RequestBudget
from tapewise.service.adapters.okx.client import OkxClient
from tapewise.service.adapters.okx.gateway import OkxGateway
from tapewise.service.adapters.okx.market_data import OkxReader
from tapewise.venue.messages import OrderType

# OKX counts each endpoint apart, and has no budget that all share.
_ENDPOINTS = {
    "privateGetAccountBalance": (10, 2),
    "privateGetAccountBills": (5, 1),
    "privateGetAccountBillsArchive": (5, 2),
    "privateGetAccountConfig": (5, 2),
    "privateGetAccountLeverageInfo": (20, 2),
    "privateGetAccountPositions": (10, 2),
    "privateGetTradeFills": (60, 2),
    "privateGetTradeFillsHistory": (10, 2),
    "privateGetTradeOrder": (60, 2),
    "privateGetTradeOrderAlgo": (20, 2),
    "privateGetTradeOrdersAlgoPending": (20, 2),
    "privateGetTradeOrdersPending": (60, 2),
    "privatePostAccountSetLeverage": (20, 2),
    "privatePostTradeCancelAlgos": (20, 2),
    "privatePostTradeCancelAllAfter": (1, 1),
    "privatePostTradeOrderAlgo": (20, 2),
    "publicGetMarketHistoryCandles": (20, 2),
    "publicGetMarketHistoryTrades": (20, 2),
    "publicGetMarketTrades": (100, 2),
    "publicGetPublicMarkPrice": (10, 2),
}
ADAPTER = Adapter(
    Capabilities(
        preset="okx_swap",
        is_tested=True,
        stop_triggers=(OrderType.STOP, OrderType.STOP_ON_MARK),
        has_dead_mans_switch=True,
        switch_is_tagged=True,
        prints=("raw",),
        budget=RequestBudget(1000, 2, endpoints=_ENDPOINTS),
    ),
    OkxClient,
    OkxGateway,
    OkxReader,
)
