"""What a trader's formulas remember, as arrays. Of a window, only the rows in use."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.engine.program import Program
from tapewise.strategies.engine.state import Trader
from tapewise.venue.compiler.columns import columns_of

COLUMNS = "markets.", "desks.own."  # of a trader: this module stores them
# The rest is the same in every run of these formulas, or comes from the run's source.
_CHANGING = "now_ns", "is_warm", "values", "windows.", "warmths.", "bars.", "sources."
_OF_THE_RUN = "sources.symbol_id", "sources.settlements.", "sources.next_settlement"


def formula_memory(trader: Trader) -> dict[str, NDArray[Any]]:
    memory: dict[str, NDArray[Any]] = {}
    for prefix, program in _programs(trader):
        memory[f"{prefix}layout"] = _layout_digest(program)
        memory |= {prefix + name: column.copy() for name, column in _changing(program).items()}
        memory[f"{prefix}entries"] = program.entries.raw_rows()[_rows_in_use(program)]
    return memory


def recall_formulas(trader: Trader, memory: Mapping[str, NDArray[Any]]) -> None:
    """A memory of other formulas is passed over, and then these warm up anew."""
    if all(np.array_equal(memory.get(f"{at}layout", ()), _layout_digest(p)) for at, p in _programs(trader)):
        for prefix, program in _programs(trader):
            for name, column in _changing(program).items():
                column[...] = memory[prefix + name]
            program.entries.raw_rows()[_rows_in_use(program)] = memory[f"{prefix}entries"]
            program.due_ns = 0  # it is worked out again at the next event


def _programs(trader: Trader) -> Iterator[tuple[str, Program]]:
    for index, market in enumerate(trader.markets):
        yield f"formulas.{index}.market.", market
        yield f"formulas.{index}.own.", trader.symbols[index].own[0]


def _changing(program: Program) -> dict[str, NDArray[Any]]:
    columns = columns_of(program).items()
    return {
        name: column
        for name, column in columns
        if name.startswith(_CHANGING) and not name.startswith(_OF_THE_RUN)
    }


def _layout_digest(program: Program) -> NDArray[np.uint8]:
    shapes = [(name, column.shape) for name, column in _changing(program).items()]
    digest = hashlib.sha256(
        program.steps.raw_rows().tobytes() + repr((shapes, len(program.entries))).encode()
    )
    return np.frombuffer(digest.digest(), np.uint8)


def _rows_in_use(program: Program) -> NDArray[np.intp]:
    stacks = [np.r_[w.start : w.start + w.back, w.end - w.front : w.end] for w in program.windows]
    return np.concatenate([np.empty(0, np.intp), *stacks])
