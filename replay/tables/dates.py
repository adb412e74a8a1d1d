"""Dates and times written as text: ISO 8601, and the spellings of spreadsheets and people."""

import re
from typing import Literal, TypeAlias

import polars as pl

from tapewise.replay.tables.table import quoted
from tapewise.venue.errors import InputError

DateOrder: TypeAlias = Literal["dmy", "mdy"]

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?P<gap>[TD ])\d\d:\d\d:\d\d(\.(?P<decimals>\d+))?(?P<zone>Z| UTC|[-+][01]\d:?[0-5]\d|)"
)
_DECIMALS = {3: ".%3f", 6: ".%6f", 9: ".%9f"}
_YEAR_LAST = r"^\s*(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(?:\d{4}|\d\d)\b"
_CLOCK = (
    r"(?:(?:[td_]|,? +(?:at )?)(?<hour>\d\d?)[:.]?(?<minute>\d\d)"
    r"(?:[:.]?(?<second>\d\d)(?:[.,:](?<fraction>\d+))?)? ?(?:(?<half>[ap])\.?m\.?)?)?"
    r" ?(?<zone>(?:z|utc|gmt)? ?(?:(?<sign>[-+])(?<zone_hour>[01]?\d)(?::?(?<zone_minute>[0-5]\d))?)?)"
)
_MOMENT = rf"^(?<year>\d{{4}})-(?<month>\d\d?|[a-z]{{3}})-(?<day>\d\d?){_CLOCK}$"


def find_date_order(text: pl.Series) -> DateOrder | None:
    """For dates such as 03/04/2024. None if the column has no such dates."""
    if not text.head(100).str.contains(_YEAR_LAST).any():
        return None
    parts = text.str.extract_groups(_YEAR_LAST).struct.unnest().drop_nulls()
    first, second = parts[:, 0].cast(pl.Int64), parts[:, 2].cast(pl.Int64)
    if (second > 12).any() and not (first > 12).any():
        return "mdy"
    if (first > 12).any() or (parts[:, 1] == ".").all():  # nobody puts the month first with dots
        return "dmy"
    raise InputError(
        f"{quoted(text.drop_nulls()[0])} may have the day or the month first: "
        "say which with --date-order dmy or --date-order mdy"
    )


def parse_dates(text: pl.Series, order: DateOrder | None) -> tuple[pl.Series, pl.Series]:
    """The time on the wall clock, and its offset from UTC in nanoseconds if the text gives one."""
    if (iso := _parse_iso(text)) is not None:
        return iso
    parsed = _parts(text, order).select(moment=_wall_clock(), offset=_offset_ns())
    return parsed["moment"], parsed["offset"]


def _parse_iso(text: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Several times faster, for a column in which every cell has the first one's form and zone."""
    first = _ISO.fullmatch(text[0] or "") if len(text) else None
    if first is None or not text.is_between(pl.lit("1700"), pl.lit("2200")).all():  # else nanoseconds wrap
        return None
    # polars is quickest when it is told the number of decimals.
    for decimals in (_DECIMALS.get(len(first["decimals"] or ""), ""), "%.f"):
        form = f"%Y-%m-%d{first['gap']}%H:%M:%S{decimals}{first['zone']}"
        moments = text.str.to_datetime(form, time_unit="ns", strict=False, cache=False)
        if moments.null_count() == text.null_count():
            offset = _parts(text.head(1), None).select(_offset_ns()).item()
            return moments.dt.replace_time_zone(None), pl.repeat(
                offset, len(text), dtype=pl.Int64, eager=True
            )
    return None


def _parts(text: pl.Series, order: DateOrder | None) -> pl.DataFrame:
    return _year_first(text, order).str.extract_groups(_MOMENT).struct.unnest()


def _year_first(text: pl.Series, order: DateOrder | None) -> pl.Series:
    month, day = r"([a-z]{3})[a-z]*\.?", r"(\d\d?)(?:st|nd|rd|th)?"
    rewrites = [
        (r"^'|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
        (r"^(\d{4})(\d\d)(\d\d)(?:[-t ]?(\d\d.*))?$", "${1}-${2}-${3} ${4}"),
        (r"([ t_]\d\d?) ?-? ?([ap])\.?m\.?$", "${1}:00 ${2}m"),
        (r"^(\d+[-/.]\d+[-/.]\d+[ t_]\d\d?) ?h?$", "${1}:00"),
        (r"(\d)h(\d\d)$", "${1}:${2}"),
        (r"(:\d\d)-([ap]\.?m)", "${1} ${2}"),
        (r"^(\d{4})[/.](\d\d?)[/.]", "${1}-${2}-"),
        (rf"^{month} {day},? (\d{{4}})", "${3}-${1}-${2}"),
        (rf"^{day}\.?[-/ ]?{month}[-/, ]*(\d{{4}}|\d\d)\b", "${3}-${2}-${1}"),
    ]
    if order:
        year_first = "${3}-${2}-${1}" if order == "dmy" else "${3}-${1}-${2}"
        rewrites.insert(1, (r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b", year_first))
    rewrites += [(r"^([0-5]\d-)", "20${1}"), (r"^([6-9]\d-)", "19${1}")]  # stock files go back to the 60s
    text = text.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    for pattern, replacement in rewrites:
        text = text.str.replace(pattern, replacement)
    return text


def _part(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)


def _wall_clock() -> pl.Expr:
    month = pl.col("month").replace(_MONTHS, [str(number) for number in range(1, 13)])
    date = pl.concat_str("year", month, "day", separator="-").str.to_date("%Y-%m-%d", strict=False)
    half, hour = pl.col("half"), _part("hour")
    hour = pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    is_real = (
        _part("year").is_between(1700, 2200) & (hour < 24) & (_part("minute") < 60) & (_part("second") < 61)
    )
    seconds = date.dt.epoch("s") + hour * 3600 + _part("minute") * 60 + _part("second")
    fraction = pl.col("fraction").str.head(9).str.pad_end(9, "0").cast(pl.Int64, strict=False).fill_null(0)
    return pl.when(is_real).then(seconds * 10**9 + fraction).cast(pl.Datetime("ns"))


def _offset_ns() -> pl.Expr:
    size = (_part("zone_hour") * 60 + _part("zone_minute")) * 60 * 10**9
    return pl.when(pl.col("sign") == "-").then(-size).when(pl.col("zone").str.strip_chars() != "").then(size)
