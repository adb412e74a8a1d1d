"""Typed records that live in one flat int64 array, and read alike in Python and in compiled code.

Every scalar is one 8-byte word. A table's header holds the distance to its rows, not a pointer, so a copy
of the array is a copy of the state. Table sizes are data: one compilation serves every size.
"""

import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
P = TypeVar("P", bound="_Place")
R = TypeVar("R", bound="Record")

WORD_BYTES = 8
TABLE_HEADER_WORDS = 3  # distance to the first row, number of rows, words a row


class Field(NamedTuple):
    word: int
    type: Any


class _Place:
    """A position in a flat array."""

    __slots__ = ("_at", "_floats", "_ints", "address", "memory")

    def __init__(self, memory: NDArray[np.int64], at: int = 0) -> None:
        self.memory = memory
        self.address: int = memory.ctypes.data + at * WORD_BYTES
        self._at = at
        self._ints: Any = memory.data
        self._floats: Any = memory.view(np.float64).data

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.memory, self._at)

    def _part(self, at: int, kind: type[P]) -> P:
        """As `kind(self.memory, at)`, but it shares the views, which are slow to make."""
        part = object.__new__(kind)
        part.memory, part._ints, part._floats = self.memory, self._ints, self._floats
        part.address, part._at = self.address + (at - self._at) * WORD_BYTES, at
        return part

    def _table(self, at: int, row_type: Any) -> "Table[Any]":
        table: Table[Any] = self._part(at, Table)
        table._row_type = row_type
        return table

    def _read(self, at: int, kind: Any) -> Any:
        if kind is float:
            return self._floats[at]
        if issubclass(kind, Record):
            return self._part(at, kind)
        if issubclass(kind, tuple):
            return kind(*(self._read(at + word, part) for word, part in fields_of(kind).values()))
        return kind(self._ints[at])

    def _write(self, at: int, kind: Any, value: Any) -> None:
        if kind is float:
            self._floats[at] = value
        elif issubclass(kind, tuple):
            for (word, part), item in zip(fields_of(kind).values(), value, strict=True):
                self._write(at + word, part, item)
        else:
            self._ints[at] = int(value)


class Record(_Place):
    """Subclass with annotations: int, float, bool, an IntEnum, another Record, or a Table."""

    __slots__ = ()
    words: ClassVar[int]
    stored_names: ClassVar[Mapping[str, str]]

    def __init_subclass__(cls, stored_as: Mapping[str, str] | None = None) -> None:
        """`stored_as` gives a renamed field the name that checkpoints know it by. "" leaves it out."""
        cls.stored_names = stored_as or {}
        cls.words = sum(words_of(field.type) for field in fields_of(cls).values())
        for name, field in fields_of(cls).items():
            setattr(cls, name, _accessor(field))

    @classmethod
    def allocate(cls, **table_sizes: "TableSize") -> Self:
        """A zeroed record. Each table, at any depth, gets the size or the rows given for its field name."""
        return cls(_zeroed(cls, table_sizes))

    def word_of(self, name: str) -> int:
        """Where a field lies in `memory`, for reading it from many copies at once."""
        return self._at + fields_of(type(self))[name].word

    def repeated(self, count: int) -> "Table[Self]":
        """A table of copies of this record, which must have come from `allocate`."""
        table: Table[Self] = _new_table(type(self), count, len(self.memory))
        table.raw_rows()[:] = self.memory
        return table


TableSize: TypeAlias = int | Sequence[Record]  # such records must be alike, and come from `allocate`


class Table(_Place, Generic[T]):
    """A fixed number of records, numbers or named tuples."""

    __slots__ = ("_row_type",)

    def __init__(self, memory: NDArray[np.int64], at: int, row_type: Any) -> None:
        super().__init__(memory, at)
        self._row_type = row_type

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.memory, self._at, self._row_type)

    def __len__(self) -> int:
        return int(self._ints[self._at + 1])

    def __getitem__(self, index: int) -> T:
        return typing.cast(T, self._read(self._row_at(index), self._row_type))

    def __setitem__(self, index: int, value: T) -> None:
        self._write(self._row_at(index), self._row_type, value)

    def __iter__(self) -> Iterator[T]:
        return (self[index] for index in range(len(self)))

    def blank(self) -> "Table[T]":
        """As many rows in new memory, which is not cleared. They must hold no tables."""
        _, count, stride = self._ints[self._at : self._at + TABLE_HEADER_WORDS]
        return _new_table(self._row_type, count, stride)

    def raw_rows(self) -> NDArray[np.int64]:
        """A view of the words, one line a row, for bulk copies."""
        distance, count, stride = self._ints[self._at : self._at + TABLE_HEADER_WORDS]
        first = self._at + distance
        return self.memory[first : first + count * stride].reshape(count, stride)

    def _row_at(self, index: int) -> int:
        distance, count, stride = self._ints[self._at : self._at + TABLE_HEADER_WORDS]
        if not 0 <= index < count:
            raise IndexError(f"row {index} of a table of {count}")
        return int(self._at + distance + index * stride)


class References(Generic[R]):
    """Records that each lie in an array of their own, for compiled code to go through."""

    def __init__(self, records: Sequence[R]) -> None:
        self._records = list(records)  # this also keeps their memory alive
        self._words = np.array([len(records), *(record.address for record in records)], np.int64)
        self.address: int = self._words.ctypes.data

    def __reduce__(self) -> tuple[Any, ...]:
        return References, (self._records,)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> R:
        return self._records[index]

    def __setitem__(self, index: int, record: R) -> None:
        self._records[index], self._words[1 + index] = record, record.address


class Links:
    """Subclass with annotations: records, tables or references. They pass as one argument, to save time."""

    def __init__(self, **members: Any) -> None:
        vars(self).update(members)
        self._words = np.array([members[name].address for name in self.__annotations__], np.int64)
        self.address: int = self._words.ctypes.data

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__annotations__}

    def __setstate__(self, members: dict[str, Any]) -> None:
        Links.__init__(self, **members)  # a copy's members lie at other addresses


def assign(target: R, source: R) -> None:
    """Copy a record that holds no table."""
    target._ints[target._at : target._at + target.words] = source._ints[
        source._at : source._at + source.words
    ]


def clear(record: Record) -> None:
    """Zero a record that holds no table."""
    record.memory[record._at : record._at + record.words] = 0


def move_rows(table: Table[T], source: int, target: int, count: int) -> None:
    """Copy rows within a table. The two ranges may overlap."""
    rows = table.raw_rows()
    rows[target : target + count] = rows[source : source + count]


def prefetch(place: Record | Table[Any] | NDArray[Any], word: int) -> None:
    """In compiled code, start fetching this word, or a table's row, into the processor's cache."""


def copy_state(source: Any, target: Any) -> None:
    """Copy a record or table into one whose tables may have other sizes, as far as they reach."""
    if isinstance(source, Record):
        for name, (_, kind) in fields_of(type(source)).items():
            if is_table(kind) or issubclass(kind, Record):
                copy_state(getattr(source, name), getattr(target, name))
            else:
                setattr(target, name, getattr(source, name))
    elif holds_tables(source._row_type):
        for source_row, target_row in zip(source, target, strict=False):
            copy_state(source_row, target_row)
    else:
        count = min(len(source), len(target))
        target.raw_rows()[:count] = source.raw_rows()[:count]


def is_table(kind: Any) -> bool:
    return typing.get_origin(kind) is Table


def holds_tables(kind: Any) -> bool:
    return any(_tables_in(kind))


def _lay_out(kind: Any) -> dict[str, Field]:
    fields, word = {}, 0
    for name, annotation in kind.__annotations__.items():
        fields[name] = Field(word, annotation)
        word += words_of(annotation)
    return fields


fields_of: Callable[[Any], dict[str, Field]] = cache(_lay_out)


def words_of(kind: Any) -> int:
    if is_table(kind):
        return TABLE_HEADER_WORDS
    if issubclass(kind, Record):
        return int(kind.words)
    return sum(words_of(field.type) for field in fields_of(kind).values()) if issubclass(kind, tuple) else 1


def _accessor(field: Field) -> property:
    word, kind = field

    def write(record: Record, value: Any) -> None:
        record._write(record._at + word, kind, value)

    def write_int(record: Record, value: Any) -> None:
        record._ints[record._at + word] = int(value)

    def write_float(record: Record, value: Any) -> None:
        record._floats[record._at + word] = value

    if kind is int:
        return property(lambda record: record._ints[record._at + word], write_int)
    if kind is float:
        return property(lambda record: record._floats[record._at + word], write_float)
    if is_table(kind):
        (row_type,) = typing.get_args(kind)
        return property(lambda record: record._table(record._at + word, row_type))
    if issubclass(kind, Record):
        return property(lambda record: record._part(record._at + word, kind), write)
    return property(lambda record: record._read(record._at + word, kind), write)


def _tables_in(kind: Any, at: int = 0) -> Iterator[tuple[str, int, Any]]:
    if not issubclass(kind, Record):
        return
    for name, (word, part) in fields_of(kind).items():
        if is_table(part):
            yield name, at + word, typing.get_args(part)[0]
        else:
            yield from _tables_in(part, at + word)


def _new_table(row_type: Any, count: int, stride: int) -> Table[Any]:
    memory = np.empty(TABLE_HEADER_WORDS + count * stride, np.int64)
    memory[:TABLE_HEADER_WORDS] = TABLE_HEADER_WORDS, count, stride
    return Table(memory, 0, row_type)


def _zeroed(kind: Any, table_sizes: Mapping[str, TableSize]) -> NDArray[np.int64]:
    head = np.zeros(words_of(kind), np.int64)
    parts, end = [head], len(head)
    for name, at, row_type in _tables_in(kind):
        size = table_sizes[name]
        if not isinstance(size, Sequence):
            count, rows = size, _zeroed_rows(row_type, size, table_sizes)
        else:
            count, rows = len(size), np.concatenate([head[:0], *(record.memory for record in size)])
        head[at : at + TABLE_HEADER_WORDS] = (
            end - at,
            count,
            len(rows) // count if count else words_of(row_type),
        )
        parts.append(rows)
        end += len(rows)
    return np.concatenate(parts)


def _zeroed_rows(kind: Any, count: int, table_sizes: Mapping[str, TableSize]) -> NDArray[np.int64]:
    if count and holds_tables(kind):
        return np.tile(_zeroed(kind, table_sizes), count)
    return np.zeros(count * words_of(kind), np.int64)
