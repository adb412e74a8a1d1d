"""What a daemon needs of a broker, beyond what its engine does."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import NamedTuple

from tapewise.service.engine.broker import Broker
from tapewise.service.persistence.journal import Journal
from tapewise.service.portfolio.attribution import StrategyTotals
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Report


class CannotTrade(InputError):
    """The venue has dropped a symbol of the run. The others can still be flattened."""


class SyncHealth(NamedTuple):
    """Of an account that must be kept in sync with a real venue."""

    passes: dict[str, int]
    reconciled_at: float
    margin_calls: int
    warnings: list[str]
    is_cut_off: bool  # the venue does not answer, or its stream is down


class VenueBroker(Broker):
    is_live: bool
    venue_name: str
    is_connected = False  # to an account that can be flattened with no strategy, feed or compiled code
    liquidations_at_start = 0  # any more are news

    @abstractmethod
    async def connect(self, resources: AsyncExitStack, journal: Journal | None) -> None:
        """What must be closed after the run goes on `resources`."""

    @abstractmethod
    def worth(self) -> tuple[float, float, float, float]:
        """The equity at the mark, the fees and the funding paid, and the transfers in."""

    @abstractmethod
    def marks(self) -> dict[int, int]:
        """The price at which each symbol is valued; 0 before the first."""

    @abstractmethod
    def now_s(self, report: Report | None = None) -> float:
        """On the clock by which the venue answers: now, or when it gave this report."""

    @abstractmethod
    def has_room_to_close(self) -> bool:
        """Whether the venue's rate limits would let one more order through."""

    def assign(self, name: str, symbol_ids: Sequence[int]) -> StrategyTotals:
        """From now on, what happens in these symbols counts for that strategy."""
        attribution = self.portfolio.attribution
        totals = attribution.by_name.get(name) or StrategyTotals(name, self.portfolio.wallet)
        attribution.assign(totals, symbol_ids)
        return totals

    def listed_instruments(self) -> list[Instrument]:
        """With the venue's rules."""
        return list(self.registry)

    def health(self) -> SyncHealth | None:
        return None

    def forget_entries(self, until_ns: int) -> None:
        """Before the journal's are pruned up to that time."""

    def take_warnings(self) -> list[tuple[str, str]]:
        """What the venue has said that an operator must hear: the alarm's name, and a sentence."""
        return []
