"""Binance USD-M futures."""

from tapewise.service.adapters.base.adapter import Adapter
from tapewise.service.adapters.base.capabilities import Capabilities, RequestBudget
from tapewise.service.adapters.binance.client import BinanceClient
from tapewise.service.adapters.binance.gateway import BinanceGateway
from tapewise.service.adapters.binance.market_data import BinanceReader
from tapewise.venue.messages import OrderType

ADAPTER = Adapter(
    Capabilities(
        preset="binance_um_futures",
        is_tested=True,
        stop_triggers=(OrderType.STOP, OrderType.STOP_ON_MARK),
        has_dead_mans_switch=True,
        prints=("aggregated", "raw"),
        budget=RequestBudget(2400, 60, order_weight=0, used_weight_header="x-mbx-used-weight-1m"),
    ),
    BinanceClient,
    BinanceGateway,
    BinanceReader,
)
