"""The cells of a table of bars, as times and numbers."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tapewise.replay.bars.columns import KNOWN, ROLES, Column, Sheet, plain
from tapewise.replay.bars.options import BarOptions
from tapewise.replay.tables.numbers import DecimalMark, as_text, to_floats
from tapewise.replay.tables.table import quoted
from tapewise.replay.tables.times import TimeReader
from tapewise.venue.errors import InputError
from tapewise.venue.units import DAY_NS

_GAP = r"(?i)^\s*(null|nan|na|#?n/a|<na>|none|[-–—.]*)\s*$"  # noqa: RUF001
_MULTIPLES = {"K": 1e3, "M": 1e6, "B": 1e9}
_ZONED_MIDNIGHT = r"(?i)[t ]00:00(:00(\.0+)?)? ?(z|utc|[-+]\d\d:?\d\d)\s*$"
_CLOCK = r"^\s*(\d\d?:\d\d|\d{1,6}\s*$)"
_SPREADSHEET_DAYS = 10_000, 80_000  # from 1927 to 2119


def is_empty(cells: pl.Series) -> pl.Series:
    return as_text(cells).str.contains(_GAP).fill_null(True)


def numbers(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """Null where there is none. 51.86M is 51,860,000."""
    if cells.dtype != pl.String or not cells.str.contains(r"(?i)\d ?[KMB]\s*$").any():
        return to_floats(cells, mark)
    parts = cells.str.to_uppercase().str.extract_groups(r"^(.*?)([KMB]?)\s*$").struct.unnest()
    multiple = parts[:, 1].replace_strict(_MULTIPLES, default=1.0, return_dtype=pl.Float64)
    return (to_floats(parts[:, 0], mark).fill_null(to_floats(parts[:, 0])) * multiple).round(6)


def prices(sheet: Sheet, column: Column, mark: DecimalMark, skips_bad: bool) -> tuple[pl.Series, int]:
    """An empty cell is a bar with no price. Any other that is no price is an error, or else is counted."""
    values = to_floats(column.cells, mark)
    if not values.null_count() and (values > 0).all():
        return values, 0
    is_bad = ~(values > 0).fill_null(is_empty(column.cells))
    if is_bad.any() and not skips_bad:
        row = is_bad.arg_true()[0]
        raise sheet.fault(
            row,
            f"{quoted(column.cells[row])} in {quoted(column.label)} is not a price above zero: "
            "correct it, or leave the cell empty",
        )
    return values.set(is_bad, None), int(is_bad.sum())


def date_cells(sheet: Sheet) -> pl.Series | None:
    """From the column that is named so; else from the first that looks it. A column of hours is added."""
    known = KNOWN - {"price"}  # yfinance's dates
    unknown = (c for c in sheet.columns if plain(c.label) not in known and _looks_like_dates(c.cells))
    dates, clock = sheet.find(ROLES["date"]) or next(unknown, None), sheet.find(ROLES["clock"])
    if dates is None or clock is None or clock is dates:
        return dates.cells if dates else None
    days, hours = as_text(dates.cells).str.strip_chars(), as_text(clock.cells).str.strip_chars()
    if days.str.contains(r"\d:\d").any() or not hours.str.contains(_CLOCK).any():
        return dates.cells
    if not hours.str.contains(":").any():  # 93000 or 930, as a number loses its leading zero
        hours = hours.str.zfill(6 if (hours.str.len_chars() > 4).any() else 4)
    return days + " " + hours.fill_null("")


def times(cells: pl.Series, options: BarOptions, mark: DecimalMark) -> tuple[pl.Series, bool]:
    """Nanoseconds, with null for a cell that is no time; and whether they are dates, not just row numbers."""
    if cells.dtype == pl.String:  # or 20240131 093000 would pass for one number
        cells = cells.str.replace(r"^\s*(\d{8}) +(\d)", "${1}T${2}")
    counts = to_floats(cells, mark).drop_nulls() if not cells.dtype.is_temporal() else pl.Series([])
    are_counts = 2 * len(counts) > cells.count()
    if are_counts and counts.is_between(0, _SPREADSHEET_DAYS[1]).all():
        if not (counts >= _SPREADSHEET_DAYS[0]).all():
            return (to_floats(cells, mark) * DAY_NS).cast(pl.Int64), False
        return TimeReader("days", options.timezone, decimal=mark).read(cells), True
    # A daily bar belongs to its exchange's date, which in UTC may be the day before.
    if getattr(cells.dtype, "time_zone", None) and (cells.dt.truncate("1d") == cells).all():
        cells = cells.dt.date()
    elif cells.dtype == pl.String and cells.str.contains(_ZONED_MIDNIGHT).all():
        cells = cells.str.replace(_ZONED_MIDNIGHT, "")
    moments = TimeReader(None, None, options.date_order, mark).read(cells)
    if options.timezone and (moments % DAY_NS != 0).any():
        moments = TimeReader(None, options.timezone, options.date_order, mark).read(cells)
    return moments, True


def bound_ns(text: str | None, flag: str, options: BarOptions) -> int | None:
    if text is None:
        return None
    spelled = f"{text}-01-01"[:10] if re.fullmatch(r"\d{4}(-\d\d)?", text) else text
    ts_ns = times(pl.Series([spelled]), options, ".")[0][0]
    if ts_ns is None:
        raise InputError(f"{flag} takes a date such as 2024-01-31, not {quoted(text)}")
    return int(ts_ns)


def row_numbers(tickers: pl.Series) -> pl.Series:
    """In place of dates: the nth row of each asset is day n."""
    counts = tickers.to_frame("tic").select(pl.int_range(pl.len()).over("tic")).to_series()
    return counts * DAY_NS


def as_grid(values: pl.Series, rows: NDArray[np.intp], assets: NDArray[np.intp]) -> NDArray[np.float64]:
    grid = np.full((rows.max() + 1, assets.max() + 1), np.nan)
    grid[rows, assets] = values.to_numpy()
    return grid


def _looks_like_dates(cells: pl.Series) -> bool:
    if cells.dtype == pl.Date or cells.dtype == pl.Datetime:
        return True
    sample = as_text(cells.drop_nulls().head(20))
    moments = TimeReader(date_order="dmy").read(sample).fill_null(TimeReader(date_order="mdy").read(sample))
    # A count that happens to fall between 1990 and 2100 is as likely a volume.
    is_spelled = sample.str.contains(r"\d[-/ .]\w+[-/ ,.]+\d|^\w+ \d+, |^(19|20)\d{6}$")
    return 2 * (moments.is_not_null() & is_spelled).sum() > len(sample)
