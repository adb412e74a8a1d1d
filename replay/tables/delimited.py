"""CSV and its relatives, as people save them: any separator, a title above, empty rows, a total below."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from tapewise.replay.tables.documents import Document
from tapewise.replay.tables.table import PLACE, Table, column_names
from tapewise.venue.errors import InputError

_SEPARATORS = ("\t", ";", "|", ",", " ")  # where two fit, the later one is more likely part of a value
_SAMPLE_LINES = 200
_CHUNK_CHARACTERS = 8 << 20
_MAX_LINE_CHARACTERS = 1 << 20
_NUMBER = r"[-+\u2212($€£¥'\s]*[.,]?\d[^A-Za-z]*([eE][-+]?\d+|[AaPp][Mm])?"
_DATE = r"(\d{4}-\d\d-\d\d|[A-Za-z]{3,9}\.? \d\d?,? \d{4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d).*"
_VALUE = re.compile(f"{_NUMBER}|{_DATE}")
_COMMENT = r"^\s*#([^#A-Z]|#+ |$|[A-Z]+[ a-z:])"  # but not a spreadsheet's #N/A, #DIV/0! or ####
_TOTAL = r"(?i)^\W*(grand |sub)?(totals?|sum)\b[\s:]*"
_SURPLUS = "\0surplus"


class _Shape(NamedTuple):
    separator: str
    width: int
    header: list[str] | None
    lines_above_data: int
    top: list[list[str]]


def read_delimited(document: Document) -> Table:
    lines = list(islice(io.StringIO(document.head_text, newline=None), _SAMPLE_LINES))
    shape = _find_shape(document.name, lines)
    header = shape.header or []
    columns = column_names(document.name, header + [""] * (shape.width - len(header)))
    titles = sum(bool(re.search(r"\w", line)) for line in lines[: shape.lines_above_data]) - bool(header)
    left_out = +Counter({"titles": titles})
    chunks = (_data_rows(chunk, shape, left_out) for chunk in _parse(document, shape, columns))
    return Table(document.name, columns, shape.header is not None, chunks, "line", left_out, shape.top)


def _split(line: str, separator: str) -> list[str]:
    if re.match(_COMMENT, line) and (line.count(separator) < 2 or separator == " " or re.search(r"\d", line)):
        return []
    try:
        cells = next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _values(cells: list[str]) -> int:
    return sum(_VALUE.fullmatch(cell) is not None for cell in cells)


def _find_shape(name: str, lines: list[str]) -> _Shape:
    """Data is the rows with several numbers. The header is the fullest row of words above them."""
    splits = {separator: [_split(line, separator) for line in lines] for separator in _SEPARATORS}

    def fit(separator: str) -> int:
        rows = sum(_values(cells) >= 2 for cells in splits[separator])
        return rows // 2 if separator == " " and "," in lines[-1] else rows

    most = max(map(fit, _SEPARATORS), default=0) if lines else 0
    if not most:
        raise InputError(f"{name} has no rows of data: no line near its start holds two or more numbers")
    separator = next(each for each in _SEPARATORS if fit(each) * 1.5 >= most)
    rows = splits[separator]
    usual = Counter(len(cells) for cells in rows if _values(cells) >= 2).most_common(1)[0][0]
    first = next(i for i, cells in enumerate(rows) if _values(cells) >= 2 and 2 * len(cells) > usual)
    while first and len(rows[first - 1]) == usual and _values(rows[first - 1]) and all(rows[first - 1]):
        first -= 1  # a row of data with a bad cell, which must not pass for a title
    words = [sum(map(bool, cells)) - _values(cells) for cells in rows[:first]]
    header_at = max(range(first), key=lambda i: (min(words[i], usual), i), default=None)
    if header_at is None or words[header_at] < 2 or 2 * words[header_at] <= sum(map(bool, rows[first])):
        return _Shape(separator, usual, None, first, rows[:first])
    header = rows[header_at]
    return _Shape(separator, len(header), [header[0].lstrip("# "), *header[1:]], header_at + 1, rows[:first])


def _parse(document: Document, shape: _Shape, columns: list[str]) -> Iterator[pl.DataFrame]:
    text, line = document.text(), shape.lines_above_data + 1
    for _ in range(shape.lines_above_data):
        text.readline()
    schema = dict.fromkeys([*columns, _SURPLUS], pl.String)
    # polars takes the width from the first line, so each chunk gets one of the full width.
    ruler = shape.separator.join("-" * len(schema)) + "\n"
    while block := _whole_rows(text, document.name):
        if not block.endswith("\n"):
            _check_last_line(document.name, block, shape.separator, line)
        if shape.separator == " ":
            block = re.sub(r"(?m)^ +| +$|(?<= ) +", "", block)
        elif '"' in block:
            block = block.replace(f'{shape.separator} "', f'{shape.separator}"')
        try:
            chunk = pl.read_csv(
                (ruler + block).encode(),
                has_header=False,
                separator=shape.separator,
                schema=schema,
                truncate_ragged_lines=True,
            )[1:].with_row_index(PLACE, line)
        except pl.exceptions.PolarsError:
            raise InputError(f"{document.name} has a misplaced quotation mark from line {line} on") from None
        if chunk[_SURPLUS].null_count() < len(chunk):
            is_remark = pl.col(columns[0]).str.contains(_COMMENT).fill_null(False)
            long = chunk.filter(pl.col(_SURPLUS).str.strip_chars() != "", ~is_remark)
            if len(long):
                raise InputError(
                    f"{document.name}, line {long[PLACE][0]}: it has more than the {len(columns)} cells of "
                    f"the other lines. A value that contains {shape.separator!r} needs quotation marks"
                )
        line += block.count("\n") if '"' in block else len(chunk)
        yield chunk.drop(_SURPLUS)


def _check_last_line(name: str, block: str, separator: str, first_line: int) -> None:
    *before, last = block.rsplit("\n", 2)[-2:]
    cells = len(_split(last, separator))
    if before and 1 < cells < len(_split(before[0], separator)) and not re.match(_TOTAL, last):
        line = first_line + block.count("\n")
        raise InputError(f"{name} is cut short, inside line {line}: fetch it again, or delete that line")


def _whole_rows(text: io.TextIOWrapper, name: str) -> str:
    parts = [text.read(_CHUNK_CHARACTERS)]
    in_quotes, room = '"' in parts[0] and parts[0].count('"') % 2, _MAX_LINE_CHARACTERS
    while rest := text.readline(room):
        parts.append(rest)
        in_quotes, room = (in_quotes + rest.count('"')) % 2, room - len(rest)
        if not room:
            raise InputError(f"{name} has a row longer than 1 MB, or a quotation mark that is never closed")
        if not in_quotes:
            break
    return "".join(parts)


def _data_rows(chunk: pl.DataFrame, shape: _Shape, left_out: Counter[str]) -> pl.DataFrame:
    names = chunk.columns[1:]
    # A row is data if it starts with a digit, or with the same word as the chunk's middle row and has a last
    # cell. That spares nearly every row the closer look.
    first, last = pl.col(names[0]), pl.col(names[-1])
    is_usual = (first == first.get(len(chunk) // 2)) & last.is_not_null() & (len(chunk) > _SAMPLE_LINES)
    is_data = first.is_between(pl.lit("0"), pl.lit(":")) | is_usual & ~_repeats(shape.header, names)
    doubtful = chunk.filter(~is_data.fill_null(False))
    if not len(doubtful):
        return chunk
    has_numbers = _any_has(names[1:], r"^\W*\d")
    kind = (
        pl.when(first.str.contains(_COMMENT))
        .then(pl.lit("comments"))
        .when(first.str.contains(rf"{_TOTAL}$"))
        .then(pl.lit("totals"))
        .when(~_any_has(names, r"\w"))
        .then(pl.lit(""))
        .when(_repeats(shape.header, names) | (pl.col(PLACE) <= shape.lines_above_data + 2) & ~has_numbers)
        .then(pl.lit("headers"))
        .when(~_any_has(names[1:], r"\w"))
        .then(pl.lit("remarks"))
    )
    other = doubtful.select(PLACE, kind=kind).drop_nulls()
    left_out.update(filter(None, other["kind"].to_list()))
    return chunk.join(other, PLACE, how="anti", maintain_order="left") if len(other) else chunk


def _any_has(names: list[str], pattern: str) -> pl.Expr:
    return pl.any_horizontal(pl.nth(range(-len(names), 0)).str.contains(pattern)).fill_null(False)


def _repeats(header: list[str] | None, names: list[str]) -> pl.Expr:
    return pl.col(names[1]).eq_missing(header[1]) if header and header[1] else pl.lit(False)
