"""Binance spot's market streams. They are the futures', but for the book's numbers and times."""

from typing import Any

from tapewise.service.adapters.base.intake import Channel
from tapewise.service.adapters.binance.market_data import BinanceReader
from tapewise.venue.units import MS_NS


class SpotReader(BinanceReader):
    trades_weight, candles_weight = 4, 2
    _snapshot_weight, _raw_trades_weight = 50, 25
    _endpoints = "publicGet"

    async def fetch_market_time_ms(self) -> int:
        return int((await self._get("Ticker24hr", {"symbol": min(self.channels)}))["closeTime"])

    def _follows(self, update: dict[str, Any], version: int) -> bool:
        return bool(update["U"] <= version + 1)

    def _time_of(self, channel: Channel, book: dict[str, Any]) -> Any:
        """A snapshot has none, so it takes that of the latest event."""
        if "E" in book:
            return book["E"]
        heard_ms = [update["E"] for update in self._early[channel.market_id][:1]]
        traded_ms = max(sequencer.last_ns for sequencer in self.sequencers.values()) // MS_NS
        return max([traded_ms, *heard_ms]) or self.client.milliseconds()
