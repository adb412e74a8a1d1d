"""Where a run's market events come from."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack
from typing import Any

from tapewise.service.engine.bus import Batch
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.strategy import Strategy
from tapewise.venue.profile import VenueProfile


class Source(ABC):
    is_realtime = False  # it goes on whether or not the run keeps up, and cannot be read again
    trade_count: int | None = None

    @property
    def is_connected(self) -> bool:
        return True

    @property
    def lag_s(self) -> float:
        """From the latest event's own time to its receipt."""
        return 0.0

    @property
    def counts(self) -> Mapping[str, int]:
        """Of gaps, reconnects and the like."""
        return {}

    @property
    @abstractmethod
    def symbol_names(self) -> Mapping[int, str | None]:
        """Of all its symbols, traded or not."""

    @abstractmethod
    def give_past(self, host: StrategyHost, rows_done: int) -> None:
        """For a strategy that has just joined, or been restored: give its formulas the past, and funding."""

    def prepare(self, strategy: Strategy) -> None:  # noqa: B027
        """For one that is about to be swapped in."""

    def duration_ns(self, symbol_id: int) -> int | None:
        """From the symbol's first trade to its last, if they are known beforehand."""
        return None

    def digest(self) -> str | None:
        """Of all its events, if they are known beforehand."""
        return None

    async def start(self, resources: AsyncExitStack) -> None:  # noqa: B027
        """After any `restore`. What must be closed after the run goes on `resources`."""

    def figures(self, last_ts_ns: int) -> dict[str, Any]:
        """Its part of a run's summary."""
        return {}

    def snapshot(self) -> dict[str, Any]:
        return {"last_trades": {}}

    @abstractmethod
    def restore(self, state: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def fit(self, bundle: Bundle, venue: VenueProfile | None, allow_mismatch: bool) -> Bundle:
        """Check it against this market and a simulated `venue`, and give it this market's symbol ids."""

    @abstractmethod
    def batches(self) -> AsyncIterator[Batch]: ...
