"""The source of a run on recorded data, which can also take another strategy than its first."""

from collections.abc import Collection
from contextlib import AsyncExitStack
from typing import Any

import structlog

from tapewise.replay.slicing import first_rows
from tapewise.service.data.tape import TapeSource
from tapewise.service.engine.bus import EventBus
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.market_data import MarketData
from tapewise.strategies.strategy import Strategy
from tapewise.venue.profile import VenueProfile

_log = structlog.get_logger()


class RecordedSource(TapeSource):
    def __init__(
        self, data: MarketData, strategy: Strategy, venue: VenueProfile, speed: float | None
    ) -> None:
        super().__init__(data.tape_for(strategy), speed)
        self._data, self._venue = data, venue

    async def start(self, resources: AsyncExitStack) -> None:
        if self._data.description:
            _log.info(self._data.description)

    def fit(
        self, bundle: Bundle, venue: VenueProfile | None, allow_mismatch: bool, only: Collection[int]
    ) -> Bundle:
        return self._data.for_trading(only).fit(bundle, venue, allow_mismatch)[0]

    def prepare(self, strategy: Strategy) -> None:
        self._data.prepare(strategy)

    def give_past(self, host: StrategyHost, rows_done: int, bus: EventBus) -> None:
        super().give_past(host, rows_done, bus)
        if rows_done:
            host.recall(first_rows(self.tape.batches, rows_done))

    def figures(self, last_ts_ns: int) -> dict[str, Any]:
        return self._data.figures(last_ts_ns, self._venue)
