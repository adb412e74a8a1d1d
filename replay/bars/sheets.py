"""A file, or a pandas or polars frame, as labelled columns."""

from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from tapewise.replay.bars.columns import PRICE_NAMES, Column, Sheet, labelled, plain
from tapewise.replay.tables.documents import documents
from tapewise.replay.tables.frames import FRAME, from_pandas
from tapewise.replay.tables.reading import read_table
from tapewise.replay.tables.table import PLACE
from tapewise.venue.errors import InputError


def sheet_of_file(path: Path) -> Sheet:
    with closing(documents(path)) as packed:  # type: ignore[type-var]  # it is a generator
        table = read_table(next(packed))
        rows = pl.concat(table.chunks(), how="vertical_relaxed")
        if next(packed, None):
            raise InputError(f"{path} holds several files, and bars come from one: unpack it")
    if not table.has_header:
        raise InputError(f"{table.name} does not name its columns: put a line such as Date,Close above them")
    head = [row for row in table.top if any(row)]
    if not any(plain(cell) in PRICE_NAMES for row in head for cell in row):
        head = [table.columns]
    columns = labelled(head, [rows[name] for name in table.columns])
    return Sheet(table.name, columns, lambda row, message: table.fault(rows[PLACE][row], message))


def sheet_of_frame(frame: Any) -> Sheet:
    if isinstance(frame, pl.DataFrame):
        columns = labelled([frame.columns], frame.get_columns())
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        columns = _pandas_columns(frame)
    else:
        raise InputError(f"df must be a pandas or polars DataFrame, not {type(frame).__name__}")
    if not (columns and len(frame)):
        raise InputError("the frame is empty: it has no rows of data")
    return Sheet(FRAME, columns, lambda row, message: InputError(f"{FRAME}, row {row}: {message}"))


def _pandas_columns(frame: Any) -> list[Column]:
    head = [list(map(str, frame.columns.get_level_values(i))) for i in range(frame.columns.nlevels)]
    cells = [from_pandas(frame.iloc[:, place]) for place in range(frame.shape[1])]
    if len(head) > 1:  # a first column for the names of the levels, as a saved file has
        columns = labelled([["", *row] for row in head], [pl.Series(), *cells])[1:]
    else:
        columns = labelled(head, cells)
    # Dates and tickers may be in the index. FinRL's holds day numbers, which add nothing.
    taken = {plain(column.label) for column in columns}
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if plain(str(name)) not in taken and (name or values.dtype.kind not in "iu"):
            columns.insert(level, Column(str(name or ""), None, from_pandas(values.to_series())))
    return columns
