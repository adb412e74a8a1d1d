"""Where Binance spot's limits and error replies differ from its futures'."""

from tapewise.replay.exchange.binance.gateway import BinanceRestApi
from tapewise.replay.exchange.gateway import Cause
from tapewise.replay.exchange.wire import Refusal


class SpotRestApi(BinanceRestApi):
    weight_per_minute = 6_000

    def refusal(self, cause: Cause, detail: str) -> Refusal:
        match cause:
            case "scripted":
                return Refusal(int(detail or -2010), "This action is disabled on this account.")
            case "delisted":
                return Refusal(-1013, "Market is closed.")
            case "too_large":
                return Refusal(-1013, "Filter failure: MARKET_LOT_SIZE")
        return super().refusal(cause, detail)
