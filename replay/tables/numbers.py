"""Columns as numbers, however they are spelled: 1234.5, 1,234.50, 1.234,5, $ 1 234.5 or (1234.5)."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

import polars as pl

from tapewise.replay.tables.table import quoted
from tapewise.venue.errors import InputError

DecimalMark: TypeAlias = Literal[".", ","]

_DECORATION = r"[\s'’$€£¥₿]|^(USD[TC]?|EUR|GBP)|(USD[TC]?|EUR|GBP)$"  # noqa: RUF001
_SAMPLE_ROWS = 20_000


def decimal_mark(columns: Iterable[pl.Series]) -> DecimalMark:
    """The mark that the columns show between them. 1,234 alone could be either, and is refused."""
    texts = [_bare(column.head(_SAMPLE_ROWS)) for column in columns if column.dtype == pl.String]
    cells = pl.concat(texts) if texts else pl.Series(dtype=pl.String)

    def shows(mark: str, other: str) -> int:
        # A mark that cannot be grouping digits, or the other mark where it can only be doing so.
        sure = rf"^[-+]?(0?|\d{{4,}}|[\d{other}]+[{other}]\d+)[{mark}]\d+$"
        sure += rf"|[{mark}](\d\d?|\d{{4,}})([eE%]|$)|[{other}]\d{{3}}[{other}]\d{{3}}$"
        return int(cells.str.contains(sure).sum())

    points, commas = shows(".", ","), shows(",", ".")
    unsettled = cells.filter(cells.str.contains(r"^[-+]?\d{1,3},\d{3}$"))
    if not points and not commas and len(unsettled):
        raise InputError(
            f"the comma in {quoted(unsettled[0])} may mark decimals or thousands: "
            "say which mark is the decimal one with --decimal , or --decimal ."
        )
    return "," if commas > points else "."


def plain_numbers(column: pl.Series, mark: DecimalMark = ".") -> pl.Series:
    """Text in the one spelling that a cast reads, or null. It keeps every digit."""
    group = "," if mark == "." else r"\."
    text = _bare(column.cast(pl.String))
    whole = rf"\d*|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}"
    is_number = text.str.contains(rf"^[-+]?({whole})([{mark}]\d*)?([eE][-+]?\d+)?$") & text.str.contains(
        r"\d"
    )
    plain = text.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return pl.select(pl.when(is_number).then(plain)).to_series()


def to_floats(column: pl.Series, mark: DecimalMark = ".") -> pl.Series:
    """Float64, with null for a cell that is empty or no finite number. 5% is 0.05."""
    if column.dtype == pl.Float32 or not (column.dtype.is_numeric() or column.dtype == pl.String):
        # A float32 widened directly would gain digits that were never there.
        column, mark = as_text(column), "." if column.dtype == pl.Float32 else mark
    floats = column.cast(pl.Float64, strict=False)
    if column.dtype == pl.String and (mark == "," or floats.null_count() > column.null_count()):
        floats = plain_numbers(column.str.strip_chars_end("% "), mark).cast(pl.Float64, strict=False)
        floats = floats / (1 + 99 * column.str.contains("%", literal=True).cast(pl.Float64))
    finite = floats.is_finite()
    return floats if finite.all() else pl.select(pl.when(finite).then(floats)).to_series()


def as_text(column: pl.Series) -> pl.Series:
    """Null where a cell has no text form, as a list or bytes have not."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(column.name, [None] * len(column), pl.String)
    return column.cast(pl.String)


def _bare(text: pl.Series) -> pl.Series:
    text = (
        text.str.normalize("NFKC").str.replace_all(_DECORATION, "").str.replace("\u2212", "-", literal=True)
    )
    return text.str.replace(r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}")
