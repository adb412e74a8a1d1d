"""Pandas and polars frames as tables."""

from typing import Any

import numpy as np
import polars as pl

from tapewise.replay.tables.table import PLACE, Table, column_names
from tapewise.venue.errors import InputError

FRAME = "the frame"  # its name in messages
_CHUNK_ROWS = 250_000


def as_polars(frame: Any) -> pl.DataFrame:
    if not hasattr(frame, "iloc"):
        return frame.collect() if isinstance(frame, pl.LazyFrame) else pl.DataFrame(frame)
    labelled = [*_index_columns(frame), *((str(name), cells) for name, cells in frame.items())]
    names = column_names(FRAME, [name for name, _ in labelled])
    return pl.DataFrame(dict(zip(names, (_in_utc(cells) for _, cells in labelled), strict=True)))


def table_of_frame(frame: pl.DataFrame) -> Table:
    """Rows count from 0, as they do in a frame."""
    if frame.is_empty():
        raise InputError(f"{FRAME} is empty: it has no rows of data")
    return Table(FRAME, frame.columns, True, frame.with_row_index(PLACE).iter_slices(_CHUNK_ROWS))


def from_pandas(column: Any) -> pl.Series:
    """polars' own conversion needs pyarrow, which pandas does not bring."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return pl.Series(column.to_numpy().astype(f"datetime64[{'ns' if column.dt.unit == 'ns' else 'us'}]"))
    texts = [None if is_gap else str(cell) for cell, is_gap in zip(column, column.isna(), strict=True)]
    return pl.Series(texts, dtype=pl.String)


def _in_utc(column: Any) -> pl.Series:
    if getattr(column.dtype, "tz", None) is None:
        return from_pandas(column)
    return from_pandas(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")


def _index_columns(frame: Any) -> list[tuple[str, Any]]:
    """The levels that say something: not row numbers, and not a column again."""
    taken, levels = {str(name).casefold() for name in frame.columns}, []
    for level, name in enumerate(frame.index.names):
        values, label = frame.index.get_level_values(level), str(name or "time")
        if label.casefold() not in taken and (name or values.dtype.kind == "M"):
            levels.append((label, values.to_series()))
    return levels
