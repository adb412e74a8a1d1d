"""Where a run's market events come from."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any, Protocol

from tapewise.replay.source import Funding
from tapewise.service.engine.bus import Batch, EventBus
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.strategy import Strategy
from tapewise.venue.profile import VenueProfile


class FundingSink(Protocol):
    """A simulated venue, which pays the rates of a tape or those that the real venue announces."""

    @property
    def settled_until_ns(self) -> int: ...

    def adopt(self, rows: Funding) -> None: ...

    def add_rates(self, symbol_id: int, rates: Iterable[tuple[int, float]]) -> None: ...

    def drop_rate(self, symbol_id: int, ts_ns: int) -> None: ...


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
    def give_past(self, host: StrategyHost, rows_done: int, bus: EventBus) -> None:
        """For a strategy that has just joined, or been restored: give its formulas the past, and funding.

        `bus` is that of its engine.
        """

    def release(self, host: StrategyHost) -> None:  # noqa: B027
        """It has left the run."""

    @abstractmethod
    def add_funding_sink(self, sink: FundingSink) -> None:
        """A simulated venue that follows this market, and is to pay its funding."""

    def remove_funding_sink(self, sink: FundingSink) -> None: ...  # noqa: B027

    def prepare(self, strategy: Strategy) -> None:  # noqa: B027
        """For one that is about to be swapped in."""

    def check_successor(self, strategy: Strategy, host: StrategyHost) -> None:  # noqa: B027
        """Whether it can join midway, with what that one has seen of the market."""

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
    def fit(
        self, bundle: Bundle, venue: VenueProfile | None, allow_mismatch: bool, only: Collection[int]
    ) -> Bundle:
        """Check it against this market and a simulated `venue`, and give it this market's symbol ids.

        `only` are those that it may trade. With none, any.
        """

    @abstractmethod
    def batches(self) -> AsyncIterator[Batch]: ...
