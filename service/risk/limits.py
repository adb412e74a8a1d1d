"""The limits that an operator states."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt

from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.units import NEVER_NS, SCALE
from tapewise.venue.validation import Settings, explained


class RiskLimits(Settings):
    """docs/risk.md explains each key. A limit that is None does not apply."""

    max_order_notional: PositiveFloat | None = None
    max_position: PositiveFloat | dict[str, PositiveFloat] | None = None
    max_notional: PositiveFloat | None = None
    max_orders_per_minute: PositiveInt | None = None
    max_price_distance_bps: PositiveFloat | None = None
    max_daily_loss: PositiveFloat | None = None
    max_drawdown_pct: float | None = Field(default=None, gt=0, le=100)
    max_data_age_seconds: PositiveFloat | None = None

    @classmethod
    def _checked(cls, limits: "RiskLimits | Mapping[str, Any] | None") -> Self:
        with explained(cls, "limits"):
            return cls.model_validate({} if limits is None else limits)

    def _position_units(self, instrument: Instrument) -> int:
        limit = self.max_position
        if isinstance(limit, dict):
            # A misspelt name must not leave a symbol without its limit.
            by_name = {name.upper(): size for name, size in limit.items()}
            if (limit := by_name.get(str(instrument.name).upper())) is None:
                raise InputError(f"limits: max_position names {list(by_name)}, but not {instrument.name}")
        return NEVER_NS if limit is None else round(limit * SCALE)
