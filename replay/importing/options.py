"""What a user can say about files where their content does not settle it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tapewise.replay.tables.dates import DateOrder
from tapewise.replay.tables.numbers import DecimalMark
from tapewise.replay.tables.times import UNIT_NS, TimeUnit, check_timezone
from tapewise.venue.errors import InputError
from tapewise.venue.units import SECOND_NS, duration_ns


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """Each is the flag of `tape import` with the same name."""

    columns: str | None = None
    time_unit: TimeUnit | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    taker_buy: str | None = None
    flip_sides: bool = False
    symbol: str | Sequence[str] | None = None
    tick_size: float | None = None
    lot_size: float | None = None
    inverse: float | None = None
    contract_size: float | None = None
    price_scale: float = 1.0
    qty_scale: float = 1.0
    aggregate: bool = False
    skip_bad_rows: bool = False
    interval: str | None = None
    price_column: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        choices = {"time_unit": (*UNIT_NS, "days"), "date_order": ("dmy", "mdy"), "decimal": (".", ",")}
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in (None, *allowed):
                raise InputError(f"{_flag(name)} must be {' or '.join(map(repr, allowed))}, not {value!r}")
        for name in ("tick_size", "lot_size", "inverse", "contract_size", "price_scale", "qty_scale"):
            least = 1e-8 if name in ("tick_size", "lot_size") else 1e-18
            if (value := getattr(self, name)) is not None and not least <= value < math.inf:
                raise InputError(f"{_flag(name)} must be a number of at least {least:g}, not {value!r}")
        if self.inverse and self.contract_size:
            raise InputError("a contract has a fixed value (--inverse) or size (--contract-size), not both")
        if self.interval is not None and duration_ns(self.interval, "--interval") % SECOND_NS:
            raise InputError(f"--interval must be whole seconds, not {self.interval!r}")
        if self.timezone is not None:
            check_timezone(self.timezone)

    def symbol_names(self, sources: int) -> list[str | None]:
        """The name given for each source."""
        names: list[str | None] = [self.symbol] if isinstance(self.symbol, str) else [*(self.symbol or ())]
        if len(names) not in (0, 1, sources):
            raise InputError(f"give --symbol once, or once for each of the {sources} sources")
        return names if len(names) == sources else (names or [None]) * sources


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
