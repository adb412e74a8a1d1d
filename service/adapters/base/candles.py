"""A venue's candles, checked."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tapewise.service.adapters.base.rest import units
from tapewise.venue.units import DAY_NS, MAX_AMOUNT, MAX_TIME_NS, MS_NS, SCALE, duration_ns

_INTERVAL = re.compile(r"[1-9][0-9]{0,2}[mhd]")


class Candle(NamedTuple):
    start_ns: int
    open: int
    high: int
    low: int
    close: int
    volume: int


def checked_candle(row: Sequence[Any]) -> Candle:
    """Raises a ValueError or a TypeError if the row is bad."""
    time_ms, open_, high, low, close, volume = map(float, row[:6])
    prices = open_, high, low, close
    are_prices = not volume or all(1 / SCALE <= price <= MAX_AMOUNT for price in prices)
    if not (are_prices and 0 <= volume < math.inf and 0 <= time_ms * MS_NS < MAX_TIME_NS):
        raise ValueError("a candle is out of range")
    in_units = (round(price * SCALE) if volume else 0 for price in prices)
    return Candle._make((int(time_ms) * MS_NS, *in_units, units(row[5])))


def intervals_named(names: Iterable[str]) -> dict[int, str]:
    """By width in ns. Only those that divide a day: venues differ on when the others begin."""
    widths = {duration_ns(name, "an interval"): name for name in names if _INTERVAL.fullmatch(name)}
    return {width_ns: name for width_ns, name in widths.items() if DAY_NS % width_ns == 0}
