"""What a venue can do, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tapewise.replay.source import Prints
from tapewise.venue.messages import OrderType


@dataclass(frozen=True)
class RequestBudget:
    """What all REST calls from one address share. Orders and cancels also have the limits of the preset."""

    weight: int
    seconds: float
    order_weight: int = 1
    queries_per_second: int | None = None
    used_weight_header: str | None = None  # in lower case: where a reply says how much is spent
    # By ccxt's name of an endpoint: so many calls in so many seconds.
    endpoints: Mapping[str, tuple[int, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Capabilities:
    preset: str | None = None  # the simulated venue that stands for it
    is_tested: bool = False
    is_spot: bool = False  # else it trades linear perpetuals
    stop_triggers: tuple[OrderType, ...] = ()
    has_dead_mans_switch: bool = False
    # One switch for the orders that are tagged as ours. Else one a market, for anyone's, and maybe for stops.
    switch_is_tagged: bool = False
    margin_mode_is_account_wide: bool = False
    prints: tuple[Prints, ...] = ()  # the kinds that its feed can promise, the default first
    budget: RequestBudget | None = None  # else one is derived from ccxt's figure

    def covers(self, market: Mapping[str, Any]) -> bool:
        """One of ccxt's list."""
        return bool(market["spot"] if self.is_spot else market["swap"] and market["linear"])
