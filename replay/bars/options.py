"""What a user can say about bars where their content does not settle it."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, field_validator

from tapewise.replay.tables.dates import DateOrder
from tapewise.replay.tables.numbers import DecimalMark
from tapewise.replay.tables.times import check_timezone
from tapewise.venue.validation import Settings, explained

_Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
_Date = Annotated[str, BeforeValidator(str)]


class BarOptions(Settings):
    """docs/stocks.md explains each key."""

    price_column: _Names = ()
    symbols: _Names = ()
    start: _Date | None = None
    end: _Date | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    timezone: str | None = None

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, timezone: str | None) -> str | None:
        if timezone is not None:
            check_timezone(timezone)
        return timezone

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        """A None was not given."""
        with explained(cls, "bad setting"):
            return cls(**{name: value for name, value in given.items() if value is not None})
