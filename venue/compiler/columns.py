"""A record's state by field name, so that what is stored does not depend on the order of the fields."""

import typing
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.venue.compiler.records import TABLE_HEADER_WORDS, WORD_BYTES, Record, fields_of, is_table
from tapewise.venue.errors import InputError


def columns_of(record: Record) -> dict[str, NDArray[Any]]:
    """Views by dotted name, such as `markets.position.qty`. Each table on the way adds an axis."""
    return dict(_walk(record.memory, type(record), record._at, "", (), ()))


def load_columns(record: Record, stored: Mapping[str, NDArray[Any]], parts: tuple[str, ...] = ("",)) -> None:
    """Load every field whose name starts with one of `parts`. One that is not stored needs a migration.

    A table of another size is filled as far as both reach.
    """
    columns = {name: column for name, column in columns_of(record).items() if name.startswith(parts)}
    if missing := [name for name in columns if name not in stored]:
        raise InputError(f"the saved state lacks the field {missing[0]}, so it cannot be restored")
    for name in columns.keys() & stored.keys():
        shared = tuple(slice(min(n)) for n in zip(columns[name].shape, stored[name].shape, strict=True))
        columns[name][shared] = stored[name][shared]


def _walk(
    memory: NDArray[np.int64], kind: Any, at: int, name: str, shape: tuple[int, ...], strides: tuple[int, ...]
) -> Iterator[tuple[str, NDArray[Any]]]:
    if is_table(kind):
        distance, count, stride = memory[at : at + TABLE_HEADER_WORDS].tolist()
        if count:
            axes = (*shape, count), (*strides, stride * WORD_BYTES)
            yield from _walk(memory, typing.get_args(kind)[0], at + distance, name, *axes)
    elif issubclass(kind, Record | tuple):
        for field, (word, part) in fields_of(kind).items():
            if stored := getattr(kind, "stored_names", {}).get(field, field):
                path = f"{name}.{stored}" if name else stored
                yield from _walk(memory, part, at + word, path, shape, strides)
    else:
        yield (
            name,
            np.ndarray(shape, np.float64 if kind is float else np.int64, memory, at * WORD_BYTES, strides),
        )
