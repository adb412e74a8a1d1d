"""Teaches Numba the records: each is a bare pointer, so passing one costs no reference count."""

import operator
import typing
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)

from tapewise.venue.compiler.records import (
    TABLE_HEADER_WORDS,
    WORD_BYTES,
    Links,
    Record,
    References,
    assign,
    clear,
    fields_of,
    holds_tables,
    is_table,
    move_rows,
    prefetch,
    words_of,
)

_WORD = ir.IntType(64)


class RecordType(types.Type):  # type: ignore[misc]
    def __init__(self, record: type[Record]) -> None:
        self.record = record
        super().__init__(f"{record.__module__}.{record.__name__}")


class TableType(types.Type):  # type: ignore[misc]
    def __init__(self, row: Any) -> None:
        self.row = row
        super().__init__(f"Table[{row.__module__}.{row.__name__}]")


class ReferencesType(types.Type):  # type: ignore[misc]
    def __init__(self, record: type[Record]) -> None:
        self.record = record
        super().__init__(f"References[{record.__module__}.{record.__name__}]")


class LinksType(types.Type):  # type: ignore[misc]
    def __init__(self, links: type[Links]) -> None:
        self.links = links
        super().__init__(f"{links.__module__}.{links.__name__}")


def numba_type(kind: Any) -> Any:
    if typing.get_origin(kind) is References:
        return ReferencesType(typing.get_args(kind)[0])
    if is_table(kind):
        return TableType(typing.get_args(kind)[0])
    if issubclass(kind, Record | Links):
        return RecordType(kind) if issubclass(kind, Record) else LinksType(kind)
    if issubclass(kind, tuple):
        return types.BaseTuple.from_types(
            [numba_type(field.type) for field in fields_of(kind).values()], kind
        )
    return {float: types.float64, bool: types.boolean}.get(kind, types.int64)


def _word_at(builder: Any, pointer: Any, word: Any) -> Any:
    return builder.gep(pointer, [_WORD(word) if isinstance(word, int) else word], inbounds=True)


def _load(context: Any, builder: Any, pointer: Any, kind: Any) -> Any:
    if is_table(kind) or issubclass(kind, Record):
        return pointer
    if issubclass(kind, tuple):
        parts = [
            _load(context, builder, _word_at(builder, pointer, w), t) for w, t in fields_of(kind).values()
        ]
        return context.make_tuple(builder, numba_type(kind), parts)
    word = builder.load(pointer)
    if kind is float:
        return builder.bitcast(word, ir.DoubleType())
    return builder.icmp_signed("!=", word, _WORD(0)) if kind is bool else word


def _store(context: Any, builder: Any, pointer: Any, kind: Any, value: Any, value_type: Any) -> None:
    if issubclass(kind, tuple):
        for place, (word, part) in enumerate(fields_of(kind).values()):
            item = builder.extract_value(value, place)
            _store(context, builder, _word_at(builder, pointer, word), part, item, value_type[place])
    elif kind is float:
        builder.store(
            builder.bitcast(context.cast(builder, value, value_type, types.float64), _WORD), pointer
        )
    else:
        builder.store(context.cast(builder, value, value_type, types.int64), pointer)


def _header(builder: Any, table: Any, row: Any) -> list[Any]:
    """It never changes. Told so, LLVM need not read it again after every store."""
    words = [builder.load(_word_at(builder, table, word)) for word in range(TABLE_HEADER_WORDS)]
    for word in words:
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return words if holds_tables(row) else [*words[:-1], _WORD(words_of(row))]


def _row_pointer(context: Any, builder: Any, table: Any, row: Any, index: Any) -> Any:
    distance, count, stride = _header(builder, table, row)
    if config.BOUNDSCHECK:
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, count)):
            context.call_conv.return_user_exc(builder, IndexError, (f"outside a table of {row.__name__}",))
    return _word_at(builder, table, builder.add(distance, builder.mul(index, stride)))


class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_kind: Any) -> None:
        super().__init__(manager, numba_kind, _WORD.as_pointer())


def _interned(c: Any, text: str) -> Any:
    """Made once. A new string for each argument would cost more than the rest of a call."""
    builder, string = c.builder, c.pyapi.pyobj
    kept = cgutils.add_global_variable(builder.module, string, builder.module.get_unique_name(text))
    kept.initializer, kept.linkage = string(None), "internal"
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(kept))):
        shape = ir.FunctionType(string, [c.pyapi.cstring])
        intern = cgutils.get_or_insert_function(builder.module, shape, "PyUnicode_InternFromString")
        builder.store(builder.call(intern, [c.context.insert_const_string(builder.module, text)]), kept)
    return builder.load(kept)


def _unbox(numba_kind: Any, place: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr(place, _interned(c, "address"))
    with c.builder.if_then(cgutils.is_null(c.builder, address), likely=False):
        c.builder.ret(c.pyapi.get_null_object())
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        field = fields_of(record.record).get(name)
        return numba_type(field.type) if field else None


class _Members(AttributeTemplate):  # type: ignore[misc]
    key = LinksType

    def generic_resolve(self, links: LinksType, name: str) -> Any:
        kind = links.links.__annotations__.get(name)
        return numba_type(kind) if kind else None


def _get_member(context: Any, builder: Any, links: LinksType, pointer: Any, name: str) -> Any:
    return _follow(builder, pointer, list(links.links.__annotations__).index(name))


def _follow(builder: Any, pointer: Any, word: Any) -> Any:
    return builder.inttoptr(builder.load(_word_at(builder, pointer, word)), _WORD.as_pointer())


def _get_field(context: Any, builder: Any, record: RecordType, pointer: Any, name: str) -> Any:
    word, kind = fields_of(record.record)[name]
    return _load(context, builder, _word_at(builder, pointer, word), kind)


def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    word, kind = fields_of(signature.args[0].record)[name]
    _store(context, builder, _word_at(builder, args[0], word), kind, args[1], signature.args[1])


def _type_len(table: Any) -> Any:
    return types.int64 if isinstance(table, TableType | ReferencesType) else None


def _count_rows(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _header(builder, args[0], signature.args[0].row)[1]


def _count_references(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(args[0])


def _get_reference(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _follow(builder, args[0], builder.add(args[1], _WORD(1)))


def _type_get_row(table: Any, index: Any) -> Any:
    if isinstance(table, ReferencesType):
        return RecordType(table.record)(table, types.int64)
    return numba_type(table.row)(table, types.int64) if isinstance(table, TableType) else None


def _get_row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    row = signature.args[0].row
    return _load(context, builder, _row_pointer(context, builder, args[0], row, args[1]), row)


def _type_set_row(table: Any, index: Any, value: Any) -> Any:
    return types.none(table, types.int64, value) if isinstance(table, TableType) else None


def _set_row(context: Any, builder: Any, signature: Any, args: Any) -> None:
    row = signature.args[0].row
    pointer = _row_pointer(context, builder, args[0], row, args[1])
    _store(context, builder, pointer, row, args[2], signature.args[2])


def _assign(context: Any, builder: Any, signature: Any, args: Any) -> None:
    cgutils.raw_memmove(builder, args[0], args[1], _WORD(signature.args[0].record.words), WORD_BYTES)


def _clear(context: Any, builder: Any, signature: Any, args: Any) -> None:
    cgutils.memset(builder, args[0], _WORD(signature.args[0].record.words * WORD_BYTES), 0)


def _type_move_rows(table: Any, source: Any, target: Any, count: Any) -> Any:
    return types.none(table, types.int64, types.int64, types.int64)


def _move_rows(context: Any, builder: Any, signature: Any, args: Any) -> None:
    table, source, target, count = args
    distance, _, stride = _header(builder, table, signature.args[0].row)
    source, target = (
        _word_at(builder, table, builder.add(distance, builder.mul(i, stride))) for i in (source, target)
    )
    with builder.if_then(builder.icmp_signed(">", count, _WORD(0))):
        cgutils.raw_memmove(builder, target, source, builder.mul(count, stride), WORD_BYTES)


def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> None:
    place, word = args
    if isinstance(signature.args[0], types.Array):
        array = context.make_array(signature.args[0])(context, builder, place)
        place = builder.bitcast(array.data, _WORD.as_pointer())
    elif isinstance(signature.args[0], TableType):
        place, word = _row_pointer(context, builder, place, signature.args[0].row, word), _WORD(0)
    flag = ir.IntType(32)
    shape = ir.FunctionType(ir.VoidType(), [place.type, flag, flag, flag])
    fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    to_read, into_level_2, as_data = flag(0), flag(2), flag(1)
    builder.call(fetch, [builder.gep(place, [word]), to_read, into_level_2, as_data])


def _implement(function: Any, typer: Any, generate: Callable[..., Any], *argument_types: Any) -> None:
    type_callable(function)(lambda context: typer)
    lower_builtin(function, *argument_types)(generate)


for _pointer_type in (RecordType, TableType, ReferencesType, LinksType):
    register_model(_pointer_type)(_PointerModel)
    unbox(_pointer_type)(_unbox)
infer_getattr(_Fields)
infer_getattr(_Members)
lower_getattr_generic(LinksType)(_get_member)
lower_getattr_generic(RecordType)(_get_field)
lower_setattr_generic(RecordType)(_set_field)
_implement(len, _type_len, _count_rows, TableType)
_implement(operator.getitem, _type_get_row, _get_row, TableType, types.Integer)
lower_builtin(len, ReferencesType)(_count_references)
lower_builtin(operator.getitem, ReferencesType, types.Integer)(_get_reference)
_implement(operator.setitem, _type_set_row, _set_row, TableType, types.Integer, types.Any)
_implement(assign, lambda target, source: types.none(target, target), _assign, RecordType, RecordType)
_implement(move_rows, _type_move_rows, _move_rows, TableType, types.Integer, types.Integer, types.Integer)
_implement(clear, lambda record: types.none, _clear, RecordType)
_implement(prefetch, lambda place, word: types.none(place, types.int64), _prefetch, types.Any, types.Integer)
