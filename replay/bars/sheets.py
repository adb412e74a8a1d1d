"""A file, or a pandas or polars frame, as labelled columns."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from tapewise.replay.bars.columns import KNOWN, PRICE_NAMES, ROLES, Column, Sheet, labelled, plain
from tapewise.replay.bars.layouts import candle_labels, place_of_tickers
from tapewise.replay.tables.documents import documents
from tapewise.replay.tables.frames import FRAME, from_pandas
from tapewise.replay.tables.reading import read_table
from tapewise.replay.tables.table import PLACE, Table, column_called
from tapewise.venue.errors import InputError


def sheet_of_file(path: Path) -> Sheet:
    with closing(documents(path)) as packed:  # type: ignore[type-var]  # it is a generator
        table = read_table(next(packed))
        rows = pl.concat(table.chunks(), how="vertical_relaxed")
        if next(packed, None):
            raise InputError(f"{path} holds several files, and bars come from one: unpack it")
    return _with_tickers_named(sheet := _sheet(table, _head_of(table, None), rows), place_of_tickers(sheet))


def sheets_of(table: Table, given: str | None) -> Iterator[Sheet]:
    """One a chunk. `given` is --columns."""
    head = _head_of(table, given)
    place = place_of_tickers(_sheet(table, head, table.head))
    return (_with_tickers_named(_sheet(table, head, rows), place) for rows in table.chunks())


def _sheet(table: Table, head: list[list[str]], rows: pl.DataFrame) -> Sheet:
    columns = labelled(head, [rows[name] for name in table.columns])
    return Sheet(table.name, columns, lambda row, message: table.fault(rows[PLACE][row], message))


def _head_of(table: Table, given: str | None) -> list[list[str]]:
    if given:
        return [_relabelled(table, given)]
    if table.has_header:
        head = [row for row in table.top if any(row)]
        return head if any(plain(cell) in PRICE_NAMES for row in head for cell in row) else [table.columns]
    if labels := candle_labels(table):
        return [labels]
    example = ",".join(["Date", "Close", *["Other"] * len(table.columns)][: len(table.columns)])
    raise InputError(
        f"{table.name} does not name its columns: put a line above them with a name for each, "
        f"in their order, such as {example}"
    )


def _relabelled(table: Table, given: str) -> list[str]:
    """By roles in the order of the columns, or by ROLE=COLUMN pairs."""
    items = [item.strip() for item in given.split(",")]
    if "=" not in given:
        if len(items) > len(table.columns):
            raise InputError(
                f"--columns names {len(items)} columns, but {table.name} has {len(table.columns)}"
            )
        return [item if plain(item) else "" for item in items]
    roles = {column_called(table, name.strip()): role for role, _, name in (i.partition("=") for i in items)}
    for role in (role for role in roles.values() if plain(role) not in KNOWN):
        raise InputError(f"--columns has the unknown role {role!r}. Those of candles are {', '.join(ROLES)}")
    rivals = {name for names in ROLES.values() if {*map(plain, roles.values())} & {*names} for name in names}
    return [roles.get(name, "" if plain(name) in rivals else name) for name in table.columns]


def _with_tickers_named(sheet: Sheet, place: int | None) -> Sheet:
    columns = [c._replace(label="tic") if at == place else c for at, c in enumerate(sheet.columns)]
    return replace(sheet, columns=columns)


def sheet_of_frame(frame: Any) -> Sheet:
    if isinstance(frame, pl.DataFrame):
        columns = labelled([frame.columns], frame.get_columns())
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        columns = _pandas_columns(frame)
    else:
        raise InputError(f"df must be a pandas or polars DataFrame, not {type(frame).__name__}")
    if not (columns and len(frame)):
        raise InputError("the frame is empty: it has no rows of data")
    sheet = Sheet(FRAME, columns, lambda row, message: InputError(f"{FRAME}, row {row}: {message}"))
    return _with_tickers_named(sheet, place_of_tickers(sheet))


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
