"""What a trader's formulas remember, as arrays. Of a window, only the rows in use."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.engine.program import Program
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.formulas.sources import add_settlements, next_settlements
from tapewise.venue.compiler.columns import columns_of
from tapewise.venue.events import FUNDING

_COLUMNS = "markets.", "desks.own."
# The rest is the same in every run of these formulas, or comes from the run's source.
_CHANGING = (
    "digest",
    "now_ns",
    "last_trade_ns",
    "is_warm",
    "values",
    "windows.",
    "warmths.",
    "bars.",
    "sources.",
)
_OF_THE_RUN = "sources.symbol_id", "sources.settlements.", "sources.next_settlement"
_SETTLEMENTS = "formulas.settlements."


def columns_without_formulas(trader: Trader) -> dict[str, NDArray[Any]]:
    return {name: column for name, column in columns_of(trader).items() if not name.startswith(_COLUMNS)}


def formula_memory(trader: Trader) -> dict[str, NDArray[Any]]:
    memory: dict[str, NDArray[Any]] = {}
    for prefix, program in _programs(trader):
        memory |= {prefix + name: column.copy() for name, column in _changing(program).items()}
        memory[f"{prefix}entries"] = program.entries.raw_rows()[_rows_in_use(program)]
    if memory:  # a feed has announced them, and will not again if they pass during a restart
        rows = next_settlements(trader)
        memory |= {_SETTLEMENTS + name: rows[name].copy() for name in FUNDING.names or ()}
    return memory


def recall_formulas(trader: Trader, memory: Mapping[str, NDArray[Any]]) -> bool:
    """Return whether it could: a memory of other formulas is passed over."""
    programs = list(_programs(trader))
    if not programs or any(memory.get(f"{prefix}digest") != own.digest for prefix, own in programs):
        return False
    for prefix, program in programs:
        for name, column in _changing(program).items():
            column[...] = memory[prefix + name]
        program.entries.raw_rows()[_rows_in_use(program)] = memory[f"{prefix}entries"]
        program.due_ns = 0  # it is worked out again at the next event
    columns = [memory[_SETTLEMENTS + name] for name in FUNDING.names or ()]
    add_settlements(trader, np.rec.fromarrays(columns, FUNDING))
    return True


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


def _rows_in_use(program: Program) -> NDArray[np.intp]:
    stacks = [np.r_[w.start : w.start + w.back, w.end - w.front : w.end] for w in program.windows]
    return np.concatenate([np.empty(0, np.intp), *stacks])
