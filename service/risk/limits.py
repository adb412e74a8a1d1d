"""The limits that an operator states."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Discriminator, Field, PositiveFloat, Tag

from tapewise.strategies.stop_loss import StopLossPct
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument, plain_name
from tapewise.venue.units import MAX_AMOUNT, SCALE
from tapewise.venue.validation import Settings, explained

_Size = Annotated[float, Field(gt=0, le=MAX_AMOUNT)]
_Sizes = Annotated[
    Annotated[_Size, Tag("<one>")] | Annotated[dict[str, _Size], Tag("<each>")],
    Discriminator(lambda value: "<each>" if isinstance(value, Mapping) else "<one>"),
]


class RiskLimits(Settings):
    """docs/config.md explains each key. A limit that is None does not apply."""

    max_order_notional: PositiveFloat | None = None
    max_position: _Sizes | None = None
    max_notional: PositiveFloat | None = None
    max_orders_per_minute: int | None = Field(default=None, ge=1, le=10**6)
    max_price_distance_bps: PositiveFloat | None = None
    max_daily_loss: PositiveFloat | None = None
    max_drawdown_pct: float | None = Field(default=None, gt=0, le=100)
    max_data_age_seconds: PositiveFloat | None = None
    max_twin_gap_bps: PositiveFloat | None = None
    max_twin_gap_ms: PositiveFloat | None = None
    stop_loss_pct: StopLossPct | None = Field(default=None, exclude_if=lambda own: own is None)


def checked_limits(limits: RiskLimits | Mapping[str, Any] | None) -> RiskLimits:
    with explained(RiskLimits, "limits"):
        return RiskLimits.model_validate({} if limits is None else limits)


def position_limit(limits: RiskLimits, instrument: Instrument) -> float:
    """In units of 1e-8."""
    limit = limits.max_position
    if not isinstance(limit, dict):
        return math.inf if limit is None else round(limit * SCALE)
    for name, size in limit.items():
        if plain_name(name) == plain_name(instrument.name):
            return round(size * SCALE)
    # A misspelt name must not leave a symbol without its limit.
    raise InputError(f"limits: max_position names {', '.join(limit)}, but not {instrument.name}")


def check_live_limits(limits: RiskLimits | None) -> None:
    bounds_size = limits and (limits.max_position or limits.max_notional)
    if not (limits and bounds_size and (limits.max_daily_loss or limits.max_drawdown_pct)):
        raise InputError(
            "--live needs stated limits: max_position or max_notional, and max_daily_loss or "
            "max_drawdown_pct. Set them under [limits], or pass --limit max_position=0.01"
        )
