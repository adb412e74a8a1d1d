"""Prices and quantities are whole numbers of 1e-8, so positions never drift. Times are nanoseconds."""

import math
import re
from datetime import timedelta
from typing import Any, SupportsFloat

from tapewise.venue.errors import InputError

SCALE = 1e8
# The sum of two amounts of this size still fits int64.
MAX_AMOUNT = 4e10

MS_NS = 1_000_000
SECOND_NS = 1_000 * MS_NS
MINUTE_NS = 60 * SECOND_NS
DAY_NS = 86_400 * SECOND_NS
NEVER_NS = 2**63 - 1
# In the year 2116. It leaves room to add any delay or period.
MAX_TIME_NS = NEVER_NS // 2

_DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]+)\s*")
_UNIT_NS = {
    "ns": 1,
    "us": 1_000,
    "ms": MS_NS,
    "s": SECOND_NS,
    "m": MINUTE_NS,
    "min": MINUTE_NS,
    "h": 3_600 * SECOND_NS,
    "d": DAY_NS,
}


def to_units(value: SupportsFloat, name: str) -> int:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not -MAX_AMOUNT <= number <= MAX_AMOUNT:
        raise InputError(f"{name} must be a finite number no larger than {MAX_AMOUNT:g}, not {value!r}")
    return round(number * SCALE)


def positive_units(value: SupportsFloat, name: str) -> int:
    units = to_units(value, name)
    if units <= 0:
        raise InputError(f"{name} must be at least 1e-8, not {value!r}")
    return units


def whole_number(value: object, name: str, least: int, most: int) -> int:
    index = getattr(value, "__index__", None)
    if index is None or not least <= index() <= most:
        raise InputError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}")
    return int(index())


def time_ns(value: Any, name: str = "a time") -> int:
    try:
        if 0 <= int(value) < MAX_TIME_NS:
            return int(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{name} must be in nanoseconds since 1970, not {value!r}")


def duration_ns(value: str | float | timedelta, name: str) -> int:
    """From text such as "250ms" or "1s", a timedelta, or a number of seconds."""
    nanoseconds = math.nan
    if isinstance(value, timedelta):
        nanoseconds = value.total_seconds() * SECOND_NS
    elif isinstance(value, int | float):
        nanoseconds = value * SECOND_NS
    elif (match := _DURATION.fullmatch(str(value).lower())) and match[2] in _UNIT_NS:
        nanoseconds = float(match[1]) * _UNIT_NS[match[2]]
    if not 1 <= nanoseconds <= 3_650 * DAY_NS:
        raise InputError(f"{name} must be a positive duration such as '250ms', '1s' or '5m', not {value!r}")
    return round(nanoseconds)
