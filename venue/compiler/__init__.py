"""How the engine is written: typed records in flat arrays, and functions over them that Numba compiles."""

from tapewise.venue.compiler.functions import (
    Float32Grid,
    Float32s,
    Float64Grid,
    Float64s,
    Int64s,
    compiled,
    without_gil,
)
from tapewise.venue.compiler.kernels import array_kernel, called_kernel, kernel
from tapewise.venue.compiler.records import (
    Links,
    Record,
    References,
    Table,
    TableSize,
    assign,
    clear,
    copy_state,
    move_rows,
    prefetch,
)

__all__ = [
    "Float32Grid",
    "Float32s",
    "Float64Grid",
    "Float64s",
    "Int64s",
    "Links",
    "Record",
    "References",
    "Table",
    "TableSize",
    "array_kernel",
    "assign",
    "called_kernel",
    "clear",
    "compiled",
    "copy_state",
    "kernel",
    "move_rows",
    "prefetch",
    "without_gil",
]
