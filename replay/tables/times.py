"""Columns as times in UTC nanoseconds: from counts since 1970, from text, or from a file's own time type."""

import re
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from tapewise.replay.tables.dates import DateOrder, find_date_order, parse_dates
from tapewise.replay.tables.numbers import DecimalMark, as_text, plain_numbers, to_floats
from tapewise.replay.tables.table import quoted
from tapewise.venue.errors import InputError

TimeUnit: TypeAlias = Literal["s", "ms", "us", "ns", "days"]  # days are a spreadsheet's, from 1899-12-30

UNIT_NS: dict[TimeUnit, int] = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_UNIT_NAMES = {10**9: "seconds", 10**6: "milliseconds", 10**3: "microseconds", 1: "nanoseconds"}
# A count is believed if it falls from 1990 to 2100, which it can in only one unit.
_EARLIEST_NS, _LATEST_NS = 631_152_000 * 10**9, 4_102_444_800 * 10**9
_SPREADSHEET_DAY_OF_1970 = 25_569
_OFFSET = re.compile(r"(?:UTC|GMT|Z)?\s*(?:([-+])([01]?\d)(?::?([0-5]\d))?)?", re.IGNORECASE)
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?$"


@dataclass
class TimeReader:
    """Reads the chunks of one column. What is left as None is learnt from the values."""

    unit: TimeUnit | None = None
    timezone: str | None = None  # of times that name none
    date_order: DateOrder | None = None
    decimal: DecimalMark = "."
    forms: set[str] = field(default_factory=set, init=False)  # how the times were written, in words
    assumed_utc: bool = field(default=False, init=False)
    used_timezone: bool = field(default=False, init=False)
    _is_count: bool | None = field(default=None, init=False)

    def read(self, column: pl.Series) -> pl.Series:
        """Int64, with null for a cell that is no time; `remedy` then says what may help."""
        if column.dtype == pl.Date or isinstance(column.dtype, pl.Datetime):
            self.forms.add("dates and times")
            if getattr(column.dtype, "time_zone", None):
                return _nanoseconds(column)
            return self._from_wall_clock(_nanoseconds(column))
        if self.unit == "days":
            self.forms.add("a spreadsheet's day numbers")
            days = to_floats(column, self.decimal) - _SPREADSHEET_DAY_OF_1970
            milliseconds = (days * 86_400_000).round().clip(-1e13, 1e13).cast(pl.Int64)
            return self._from_wall_clock(_nanoseconds(milliseconds.cast(pl.Datetime("ms"))))
        if not column.dtype.is_integer():
            column = as_text(column)
        if self._is_count is None and column.null_count() < len(column):
            sample = column.drop_nulls().head(100).cast(pl.String).str.strip_chars()
            are_numbers = plain_numbers(sample, self.decimal).is_not_null() | sample.str.contains(r"^[\d,]+$")
            are_dates = self.unit is None and sample.str.contains(_COMPACT_DATE).all()
            self._is_count = 2 * are_numbers.sum() > len(sample) and not are_dates
        return self._from_counts(column) if self._is_count else self._from_text(column.cast(pl.String))

    def remedy(self) -> str:
        if self._is_count and self.unit:
            return f"it must be a count of {_UNIT_NAMES[UNIT_NS[self.unit]]} from 1970 to 2100"
        if self._is_count:
            return (
                "in no unit does it fall from 1990 to 2100. Give --time-unit s, ms, us or ns for a count "
                "since 1970, or days for a spreadsheet's day numbers"
            )
        if self.timezone and _fixed_offset_ns(self.timezone) is None:
            return "if the clocks changed in that hour, give --timezone as an offset such as +01:00"
        return "write it like 2024-01-31 13:45:00.250, with Z or an offset such as +02:00 if it has a zone"

    def _from_counts(self, column: pl.Series) -> pl.Series:
        whole, billionths = column.cast(pl.Int64, strict=False), None
        if column.dtype == pl.String and whole.null_count() > column.null_count():
            whole, billionths = self._split_fractions(column)
        counts = whole.fill_null(-1).to_numpy()
        unit_ns = np.zeros(len(counts), np.int64)
        for each in [UNIT_NS[self.unit]] if self.unit else UNIT_NS.values():
            fits = (counts >= (0 if self.unit else _EARLIEST_NS // each)) & (counts < _LATEST_NS // each)
            if fits.any():
                unit_ns[fits] = each
                self.forms.add(_UNIT_NAMES[each])
        times = counts * unit_ns
        if billionths is not None:
            times += billionths.fill_null(0).to_numpy() * unit_ns // 10**9
        return pl.Series(times).scatter(np.flatnonzero(unit_ns == 0), None)

    def _split_fractions(self, text: pl.Series) -> tuple[pl.Series, pl.Series]:
        if self.decimal == "," or text.cast(pl.Float64, strict=False).null_count() > text.null_count():
            grouped = text.str.contains(r"^\s*\d{1,3}([.,]\d{3}){3,}\s*$")
            ungrouped = text.str.replace_all(r"[.,]", "").zip_with(grouped.fill_null(False), text)
            text = plain_numbers(ungrouped, "," if ungrouped.str.contains(r"\d{4},").any() else self.decimal)
        if text.str.contains_any(["e", "E"]).any():
            if text.drop_nulls().str.contains(r"^\d(\.\d{0,7})?[eE]").all():
                raise InputError(
                    f"times such as {quoted(text.drop_nulls()[0])} have lost their last digits, as happens "
                    "in a spreadsheet: export the file again with the times in full"
                )
            text = text.cast(pl.Decimal(38, 9), strict=False).cast(pl.String)
        parts = text.str.split_exact(".", 1).struct.unnest()
        billionths = parts[:, 1].str.head(9).str.pad_end(9, "0").cast(pl.Int64, strict=False)
        return parts[:, 0].cast(pl.Int64, strict=False), billionths

    def _from_text(self, text: pl.Series) -> pl.Series:
        self.date_order = self.date_order or find_date_order(text)
        order = {"dmy": ", day first", "mdy": ", month first", None: ""}[self.date_order]
        self.forms.add(f"text{order}")
        wall_clock, offset_ns = parse_dates(text, self.date_order)
        wall_ns = _nanoseconds(wall_clock)
        zoned = wall_ns - offset_ns
        return (
            zoned
            if zoned.null_count() == wall_ns.null_count()
            else zoned.fill_null(self._from_wall_clock(wall_ns))
        )

    def _from_wall_clock(self, wall_ns: pl.Series) -> pl.Series:
        self.assumed_utc, self.used_timezone = self.timezone is None, self.timezone is not None
        offset_ns = _fixed_offset_ns(self.timezone or "UTC")
        if offset_ns is not None:
            return wall_ns - offset_ns
        local = wall_ns.cast(pl.Datetime("ns"))
        return local.dt.replace_time_zone(self.timezone, ambiguous="null", non_existent="null").dt.epoch("ns")


def check_timezone(timezone: str) -> None:
    if _fixed_offset_ns(timezone) is None:
        try:
            pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(timezone)
        except pl.exceptions.PolarsError:
            raise InputError(
                f"--timezone {quoted(timezone)} is unknown: give a name such as Europe/Berlin, or +03:00"
            ) from None


def _fixed_offset_ns(timezone: str) -> int | None:
    if not (match := _OFFSET.fullmatch(timezone.strip())):
        return None
    minutes = int(match[2] or 0) * 60 + int(match[3] or 0)
    return (-minutes if match[1] == "-" else minutes) * 60 * 10**9


def _nanoseconds(moments: pl.Series) -> pl.Series:
    fits = moments.dt.epoch("s").abs() < 9 * 10**9  # beyond, nanoseconds would overflow
    return (moments if fits.all() else pl.select(pl.when(fits).then(moments)).to_series()).dt.epoch("ns")
