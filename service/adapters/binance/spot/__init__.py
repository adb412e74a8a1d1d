"""Binance spot."""

from tapewise.service.adapters.base.adapter import Adapter
from tapewise.service.adapters.base.capabilities import Capabilities, RequestBudget
from tapewise.service.adapters.binance.client import BinanceClient
from tapewise.service.adapters.binance.spot.gateway import SpotGateway
from tapewise.service.adapters.binance.spot.market_data import SpotReader
from tapewise.venue.messages import OrderType

ADAPTER = Adapter(
    Capabilities(
        preset="binance_spot",
        is_tested=True,
        is_spot=True,
        stop_triggers=(OrderType.STOP,),
        prints=("aggregated", "raw"),
        budget=RequestBudget(6000, 60, used_weight_header="x-mbx-used-weight-1m"),
    ),
    BinanceClient,
    SpotGateway,
    SpotReader,
)
