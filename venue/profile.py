"""A venue as data: its fees, margin and limits, and what we assume about its matching."""

import math
import os
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from importlib import resources
from itertools import pairwise
from pathlib import Path
from statistics import NormalDist
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from tapewise.venue.engine.queue import DEFAULT_QUEUE_FACTOR
from tapewise.venue.errors import InputError
from tapewise.venue.validation import Settings, explained, read_toml

PRESETS = ("binance_um_futures", "bybit_linear", "okx_swap", "deribit", "binance_spot", "spot")
MAX_LATENCY_MS = 60_000
_QUANTILES = 1_000

Milliseconds = Annotated[float, Field(ge=0, le=MAX_LATENCY_MS)]
Bps = Annotated[float, Field(ge=-100, le=1_000)]
Fill = Annotated[
    Literal["close", "next-open"], BeforeValidator(lambda name: str(name).lower().replace("_", "-"))
]
MarginMode = Annotated[
    Literal["cross", "isolated"], BeforeValidator(lambda name: str(name).lower().replace("crossed", "cross"))
]
CostRate = Annotated[float, Field(ge=0, lt=1)]
Costs = Annotated[
    Annotated[CostRate, Tag("<all>")]
    | Annotated[dict[Annotated[str, BeforeValidator(str)], CostRate], Tag("<each>")],
    Discriminator(lambda value: "<each>" if isinstance(value, Mapping) else "<all>"),
]


def _as_ns(time: Any) -> Any:
    if isinstance(time, str | date) and not str(time).isdigit():
        moment = datetime.fromisoformat(str(time))
        since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
        return since_epoch // timedelta(microseconds=1) * 1_000
    return time


Timestamp = Annotated[int, BeforeValidator(_as_ns), Field(ge=0, lt=2**63)]


class LatencyDistribution(Settings):
    """Log-normal (`median` and `p99`), uniform (`min` and `max`), or measured `samples`. In milliseconds."""

    median: Milliseconds | None = None
    p99: Milliseconds | None = None
    min: Milliseconds | None = None
    max: Milliseconds | None = None
    samples: tuple[Milliseconds, ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {name for name, value in self if value is not None}
        if given not in ({"median", "p99"}, {"min", "max"}, {"samples"}) or not self.quantiles_ms():
            raise ValueError(
                "give a median above 0 and a p99 no lower, or a min and a max no lower, or samples"
            )
        return self

    def quantiles_ms(self) -> list[float]:
        """Equally likely delays, lowest first."""
        shares = [(index + 0.5) / _QUANTILES for index in range(_QUANTILES)]
        if self.samples:
            ordered = sorted(self.samples)
            return ordered if len(ordered) <= _QUANTILES else [ordered[int(s * len(ordered))] for s in shares]
        if self.min is not None and self.max is not None and self.min <= self.max:
            return [self.min + share * (self.max - self.min) for share in shares]
        if self.median and self.p99 and self.median <= self.p99:
            log = NormalDist()
            sigma = math.log(self.p99 / self.median) / log.inv_cdf(0.99)
            return [min(self.median * math.exp(sigma * log.inv_cdf(s)), MAX_LATENCY_MS) for s in shares]
        return []


Latency = Annotated[
    Annotated[Milliseconds, Tag("<fixed>")] | Annotated[LatencyDistribution, Tag("<random>")],
    Discriminator(
        lambda value: "<random>" if isinstance(value, Mapping | LatencyDistribution) else "<fixed>"
    ),
]


class FeeTier(Settings):
    min_volume: float = Field(ge=0)
    maker_bps: Bps
    taker_bps: Bps


class MarginBracket(Settings):
    """The last bracket also covers every larger position."""

    max_notional: float = Field(gt=0)
    maintenance_rate: float = Field(ge=0, lt=1)
    max_leverage: float = Field(gt=0)
    cum: float | None = Field(None, ge=0)  # by default, what makes the margin continuous


class RateLimit(Settings):
    requests: int = Field(ge=1, le=10**12)
    per_seconds: float = Field(ge=0.001, le=86_400)
    applies_to: Literal["orders", "cancels"] = "orders"


class Outage(Settings):
    start: Timestamp
    end: Timestamp

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, value: Any) -> Any:
        return dict(zip(("start", "end"), value, strict=True)) if isinstance(value, tuple | list) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.end <= self.start:
            raise ValueError("an outage must end after it starts")
        return self


def _rising(key: str) -> AfterValidator:
    def check(rows: tuple[Any, ...]) -> tuple[Any, ...]:
        if not rows or any(getattr(low, key) >= getattr(high, key) for low, high in pairwise(rows)):
            raise ValueError(f"needs at least one row, in order of rising {key}")
        return rows

    return AfterValidator(check)


Brackets = Annotated[tuple[MarginBracket, ...], _rising("max_notional")]


def _unless_changed(default: str) -> Any:
    """It is left out of what is stored, so the identities of earlier runs stay as they were."""
    return Field(default, exclude_if=lambda own: own == default)


class VenueProfile(Settings):
    """docs/config.md explains each key."""

    name: str = "custom"
    market: Literal["perpetual", "spot"] = "perpetual"
    seed: int = Field(0, ge=0)
    latency_ms: Latency = 5.0
    report_latency_ms: Latency = 0.0

    fee_tiers: Annotated[tuple[FeeTier, ...], _rising("min_volume")]
    maker_fee_bps: Bps | None = None
    taker_fee_bps: Bps | None = None
    always_maker: bool = False

    funding_rate: float = Field(0.0001, ge=-1, le=1)
    funding_interval_hours: float = Field(8, ge=1 / 60, le=24 * 365)

    leverage: float = Field(20, gt=0)
    margin_mode: MarginMode = _unless_changed("cross")
    brackets: Brackets
    symbol_brackets: dict[Annotated[str, BeforeValidator(str)], Brackets] = Field(default_factory=dict)
    liquidation_fee_bps: float = Field(0, ge=0, le=10_000)
    insurance_fund: float = Field(1e9, ge=0)

    rate_limits: tuple[RateLimit, ...] = ()
    outages: tuple[Outage, ...] = ()
    max_working_orders: int = Field(512, ge=1, le=10_000)
    # By base asset, for the command line.
    min_notional: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)

    slippage_bps: float = Field(0.0, ge=0, le=1_000)
    impact_bps: float = Field(0.4, ge=0, le=10_000)
    depth_factor: float = Field(1.0, gt=0)
    queue_factor: float = Field(DEFAULT_QUEUE_FACTOR, gt=0)
    queue_model: Literal["cautious", "probabilistic"] = "cautious"
    queue_power: float = Field(2.0, gt=0, le=10)

    spot_asset: Literal["shares", "coins"] = _unless_changed("shares")
    fee_currency: Literal["quote", "received"] = _unless_changed("quote")
    fill: Fill = "next-open"
    buy_cost_pct: Costs | None = None
    sell_cost_pct: Costs | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_stated = self.fill == "close" or self.buy_cost_pct is not None or self.sell_cost_pct is not None
        if is_stated and self.market != "spot":
            raise ValueError("fill, buy_cost_pct and sell_cost_pct are for the spot venue only")
        if self.market != "spot" and (self.spot_asset, self.fee_currency) != ("shares", "quote"):
            raise ValueError("spot_asset and fee_currency are for a spot venue only")
        if self.market == "spot" and self.margin_mode != "cross":
            raise ValueError("a spot venue has no margin, and so no margin_mode")
        if self.fill == "close" and not self.holds_shares:
            raise ValueError("only shares can fill at the close")
        return self

    @property
    def holds_shares(self) -> bool:
        return self.market == "spot" and self.spot_asset == "shares"

    def own_costs(self, symbol_id: int, name: str | None) -> list[float | None]:
        """Of a buy and of a sale. None where the fee tiers apply."""
        return [
            costs.get(str(symbol_id), costs.get(name or "")) if isinstance(costs, dict) else costs
            for costs in (self.buy_cost_pct, self.sell_cost_pct)
        ]

    def taker_costs(self, symbol_id: int, name: str | None) -> tuple[float, float]:
        """The rates of a new account's market buy and sale."""
        bps = self.fee_tiers[0].taker_bps if self.taker_fee_bps is None else self.taker_fee_bps
        buy, sell = (bps / 10_000 if own is None else own for own in self.own_costs(symbol_id, name))
        return buy, sell

    @property
    def maker_rate(self) -> float:
        """That of a new account."""
        return (self.fee_tiers[0].maker_bps if self.maker_fee_bps is None else self.maker_fee_bps) / 10_000

    def with_costs(self, costs: Mapping[int, tuple[float, float]]) -> Self:
        """By symbol id, the rates of a buy and of a sale."""
        changes: dict[str, Any] = {}
        for side, key in enumerate(("buy_cost_pct", "sell_cost_pct")):
            each = {str(symbol_id): rates[side] for symbol_id, rates in costs.items()}
            changes[key] = each if len(set(each.values())) > 1 else next(iter(each.values()))
        return self.model_copy(update=changes)

    def min_notional_for(self, symbol_name: str | None) -> float | None:
        base = (symbol_name or "").upper().partition("USD")[0].strip("/-_")
        return self.min_notional.get(base, self.min_notional.get("default"))


def load_profile(venue: str | os.PathLike[str], /, **overrides: Any) -> VenueProfile:
    """`venue` is a preset, or a TOML file that may start from one with `extends = "..."`."""
    if str(venue).lower().endswith(".toml") or isinstance(venue, os.PathLike):
        settings = read_toml(Path(venue))
        base = _preset(str(settings.pop("extends"))) if "extends" in settings else {}
        settings = base | settings
    else:
        settings = _preset(venue)
    with explained(VenueProfile, f"venue {venue}"):
        return VenueProfile.model_validate(settings | overrides)


def _preset(name: str) -> dict[str, Any]:
    preset = str(name).strip().lower().replace("-", "_")
    if preset not in PRESETS:
        raise InputError(f"unknown venue {name!r}: choose {', '.join(PRESETS)}, or give a .toml file")
    with resources.as_file(resources.files("tapewise.venue") / "presets" / f"{preset}.toml") as path:
        return read_toml(path)
