"""A table of named columns, which arrives in chunks so that its length does not matter."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import polars as pl

from tapewise.venue.errors import InputError

PLACE = "\0place"  # an extra column: each row's line in a text file, else its number from 1
MAX_COLUMNS = 2_000


@dataclass
class Table:
    name: str
    columns: list[str]  # without a header: "1", "2", ...
    has_header: bool
    _chunks: Iterator[pl.DataFrame]
    place_noun: str = "row"
    left_out: Counter[str] = field(default_factory=Counter)  # rows that were not data, by kind
    top: list[list[str]] = field(default_factory=list)  # a text file's rows above its data, header included

    @cached_property
    def head(self) -> pl.DataFrame:
        """The first chunk, from which to learn how the table is written."""
        head = next(filter(len, self._chunks), None)
        if head is None:
            raise InputError(f"{self.name} is empty: it has no rows of data")
        return head

    def chunks(self) -> Iterator[pl.DataFrame]:
        """Every row, once. Text files give text columns, with null for an empty cell."""
        return chain([self.head], filter(len, self._chunks))

    def fault(self, place: int, message: str) -> InputError:
        return InputError(f"{self.name}, {self.place_noun} {place}: {message}")


def column_names(name: str, header: Sequence[str]) -> list[str]:
    """A blank name becomes the column's number, and a repeated one gains it."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{name} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}")
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        label = cell.strip() or str(number)
        while label in names:
            label = f"{label} ({number})"
        names[label] = None
    return list(names)


def plain_name(name: str) -> str:
    """Without case, punctuation, a unit in brackets or OKX's second language."""
    name = re.sub(r"\(.*?\)|\[\D*?\]|/.*[^\x00-\x7f].*", "", name.lower())
    return re.sub(r"[\W_]", "", name)


def column_called(table: Table, name: str) -> str:
    """As --columns names it: in any spelling, or by its number."""
    matches = [each for each in table.columns if each == name]
    matches += [each for each in table.columns if plain_name(each) == plain_name(name)]
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        matches.append(table.columns[int(name) - 1])
    if not matches:
        listed = ", ".join(map(quoted, table.columns[:20]))
        raise InputError(f"--columns: {table.name} has no column {quoted(name)}. Its columns are {listed}")
    return matches[0]


def quoted(value: object) -> str:
    """A cell's text, short and safe enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
