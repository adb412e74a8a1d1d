"""Figures as text. A small one keeps two significant digits, so that none reads as zero."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

from tapewise.venue.units import DAY_NS

_MOST_DECIMALS = 10
_SPANS_DAYS = (("years", 365.0), ("days", 1.0), ("hours", 1 / 24), ("minutes", 1 / 1_440))


def amount(value: float, sign: str = "+", decimals: int = 2) -> str:
    if not round(value, _MOST_DECIMALS):
        return f"{0:.{decimals}f}"
    decimals = min(max(decimals, 1 - math.floor(math.log10(abs(value)))), _MOST_DECIMALS)
    return f"{value:{sign},.{decimals}f}"


def percent(value: float, sign: str = "+") -> str:
    return f"{amount(value, sign)}%"


def percent_range(interval: Sequence[float]) -> str:
    return " to ".join(map(percent, interval))


def share(part: float) -> str:
    """It says 0% and 100% only where they are exact."""
    return "under 1%" if 0 < part < 0.005 else "over 99%" if 0.995 <= part < 1 else f"{part:.0%}"


def duration(days: float) -> str:
    name, size = next((span for span in _SPANS_DAYS if days >= 2 * span[1]), ("seconds", 1e9 / DAY_NS))
    return f"{days / size:,.0f} {name}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(ts_ns: int) -> str:
    return f"{datetime.fromtimestamp(ts_ns // 10**9, UTC):%Y-%m-%d %H:%M:%S} UTC"


def span(duration_ns: int) -> str:
    """In the largest unit that leaves it two digits."""
    return duration(duration_ns / DAY_NS) if duration_ns >= 10**10 else f"{duration_ns / 1e9:.2g} s"


def exact_span(duration_ns: int) -> str:
    """As a flag or a formula takes it, such as 5m."""
    units = {"d": DAY_NS, "h": DAY_NS // 24, "m": 60 * 10**9, "s": 10**9, "ms": 10**6, "ns": 1}
    return next(f"{duration_ns // size}{name}" for name, size in units.items() if duration_ns % size == 0)


def quantity(size: float) -> str:
    return f"{size:,.8f}".rstrip("0").rstrip(".")


def basis_points(value: float, sign: str = "") -> str:
    return f"{amount(value, sign)} bp"
