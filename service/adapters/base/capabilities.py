"""What a venue can do, as data."""

from dataclasses import dataclass

from tapewise.replay.source import Prints


@dataclass(frozen=True)
class RequestBudget:
    """What all REST calls from one address share. Orders and cancels also have the limits of the preset."""

    weight: int
    seconds: float
    order_weight: int = 1
    queries_per_second: int | None = None
    used_weight_header: str | None = None  # in lower case: where a reply says how much is spent


@dataclass(frozen=True)
class Capabilities:
    preset: str | None = None  # the simulated venue that stands for it
    is_tested: bool = False
    has_dead_mans_switch: bool = False
    prints: tuple[Prints, ...] = ()  # the kinds that its feed can promise, the default first
    budget: RequestBudget | None = None  # else one is derived from ccxt's figure
