"""What every origin of a tape provides: a stream of its events, and the facts known without reading them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.venue.events import FUNDING, Events

UNITS = 100_000_000  # prices and quantities are whole numbers of 1e-8
MAX_VALUE = 92_000_000_000  # the largest price or quantity whose units fit an int64, rounded down
BATCH_ROWS = 16_384  # small enough to stay in the processor's cache between stages

Prints: TypeAlias = Literal["raw", "aggregated"]
Funding: TypeAlias = NDArray[np.void]
Ints: TypeAlias = NDArray[np.int64]
Reader: TypeAlias = Callable[[], Iterator[Events]]
Progress: TypeAlias = Callable[[float, float | None], None]


@dataclass(frozen=True)
class TapeSymbol:
    symbol_id: int
    name: str | None = None
    tick_size: float | None = None
    lot_size: float | None = None


@dataclass(frozen=True, eq=False)
class Source:
    read: Reader = field(default=partial(iter, ()))  # may be called many times, and can be pickled
    symbols: Mapping[int, TapeSymbol] = field(default_factory=dict)
    symbols_are_complete: bool = False  # else the events are searched for more, and for ticks and lots
    funding: Funding = field(default_factory=lambda: np.empty(0, FUNDING))
    prints: Prints | None = None
    exchange: str | None = None
    notes: tuple[str, ...] = ()
    trade_count: int | None = None
    candle_ns: int = 0  # the span of its candles, if it is made of those
    candle_columns: tuple[str, ...] = ()


def no_progress(done: float, total: float | None) -> None:
    """The progress callback of a caller that does not watch."""
