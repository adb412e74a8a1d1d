"""JSON as a table: an array of rows, JSON lines, or rows in an API's reply. Rows are objects or arrays."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import polars as pl

from tapewise.replay.tables.documents import Document
from tapewise.replay.tables.table import PLACE, Table, column_names
from tapewise.venue.errors import InputError

_CHUNK_ROWS = 50_000
_READ_CHARACTERS = 4 << 20
_MAX_VALUE_CHARACTERS = 128 << 20
_GAP = re.compile(r"[\s,]*")
_ARRAY_OF_ROWS = re.compile(r"\s*\[\s*[\[{\]]")
# Numbers stay text, so that no digit of a time is lost to a float.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def is_json(document: Document) -> bool:
    return re.match(r'\s*(\{\s*["}]|\[\s*[-\[\]{"\d])', document.head_text) is not None


def read_json(document: Document) -> Table:
    rows = chain.from_iterable(map(_unwrapped, _values(document)))
    sample = list(islice(rows, 1_000))
    if not sample:
        raise InputError(f"{document.name} is empty: it has no rows of data")
    has_names = isinstance(sample[0], dict)
    keys: list[Any]
    if has_names:
        keys = list(dict.fromkeys(key for row in sample if isinstance(row, dict) for key in row))
    else:
        keys = list(range(len(sample[0]) if isinstance(sample[0], list) else 0))
    columns = column_names(document.name, keys if has_names else [""] * len(keys))
    return Table(
        document.name, columns, has_names, _chunks(document.name, chain(sample, rows), keys, columns)
    )


def _chunks(name: str, rows: Iterator[Any], keys: list[Any], columns: list[str]) -> Iterator[pl.DataFrame]:
    place, has_names = 1, bool(keys) and isinstance(keys[0], str)
    while batch := list(islice(rows, _CHUNK_ROWS)):
        for number, row in enumerate(batch, place):
            if not (isinstance(row, dict) if has_names else isinstance(row, list) and len(row) == len(keys)):
                raise InputError(f"{name}, row {number}: it does not have the shape of a row of this table")
        cells = ([row.get(key) if has_names else row[key] for row in batch] for key in keys)
        texts = ([cell if type(cell) is str else _text(cell) for cell in column] for column in cells)
        try:
            chunk = pl.DataFrame(dict(zip(columns, texts, strict=True)), dict.fromkeys(columns, pl.String))
        except (UnicodeError, TypeError):
            raise InputError(f"{name} has an escape that is no character, from row {place} on") from None
        yield chunk.with_row_index(PLACE, place)
        place += len(batch)


def _text(cell: object) -> str | None:
    return str(cell).lower() if isinstance(cell, bool) else None


def _unwrapped(value: Any, depth: int = 0) -> list[Any]:
    """The rows in a reply such as {"result": {"list": [...]}} or in a pandas frame, else the value itself."""
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return value
    if not isinstance(value, dict) or depth > 2 or ("price" in value and isinstance(value["price"], str)):
        return [value]
    parts = list(value.values())
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        names = [str(name) for name in value["columns"]]
        return [
            dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in value["data"]
        ]
    for part in parts:
        if isinstance(part, list | dict) and (rows := _unwrapped(part, depth + 1)) != [part]:
            return rows
    if len(parts) > 2 and all(isinstance(part, list | dict) for part in parts):
        columns = [part.values() if isinstance(part, dict) else part for part in parts]
        if len(set(map(len, columns))) == 1:
            return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    return [value]


def _values(document: Document) -> Iterator[Any]:
    """The items of one long array, or else the values that follow one another, without holding them all."""
    text = document.text()
    buffer, lines_before = text.read(_READ_CHARACTERS), 0
    in_array = _ARRAY_OF_ROWS.match(buffer) is not None
    at = buffer.index("[") + 1 if in_array else 0
    while True:
        at = _GAP.match(buffer, at).end()  # type: ignore[union-attr]
        if in_array and buffer.startswith("]", at):
            in_array, at = False, at + 1
            continue
        try:
            value, at = _DECODER.raw_decode(buffer, at)
        except RecursionError:
            raise InputError(f"{document.name} is JSON nested too deeply to be a table") from None
        except json.JSONDecodeError as error:
            pending = len(buffer) - at
            may_go_on = len(buffer) - error.pos < _READ_CHARACTERS
            if may_go_on and pending > _MAX_VALUE_CHARACTERS:
                raise InputError(
                    f"{document.name} wraps over 128 MB in one JSON value: save its rows as JSON lines"
                ) from None
            if may_go_on and (more := text.read(max(_READ_CHARACTERS, pending))):
                lines_before += buffer.count("\n", 0, at)
                buffer, at = buffer[at:] + more, 0
                continue
            if pending or in_array:
                where = f"{document.name}, line {lines_before + error.lineno}"
                raise InputError(f"{where}: the JSON is cut short or damaged ({error.msg})") from None
            return
        yield value
