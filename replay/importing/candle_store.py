"""Candles wait here, on disk, until each symbol's are all known."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from tapewise.replay.blocks import Blocks

EXTRA = "+"  # before the name of an extra column


class Owner(NamedTuple):
    symbol_id: int  # 0 where neither the rows nor the file's name tell
    file: str = ""  # then that file


class CandleStore:
    def __init__(self) -> None:
        self._blocks = Blocks()
        self._parts: dict[Owner, list[tuple[int, int, list[str]]]] = {}
        self.gaps_ns: dict[str, Counter[int]] = {}  # between one symbol's candles, by file
        self.spans: dict[Owner, tuple[int, int]] = {}

    def __iter__(self) -> Iterator[Owner]:
        return iter(self._parts)

    def add(self, owner: Owner, file: str, rows: pl.DataFrame) -> None:
        """`rows` have `ts_ns`, and numbers."""
        blocks = self._blocks
        times, values = rows["ts_ns"].to_numpy(), rows.drop("ts_ns").cast(pl.Float64)
        keys = blocks.add(np.ascontiguousarray(times)), blocks.add(values.to_numpy(order="c"))
        self._parts.setdefault(owner, []).append((*keys, values.columns))
        gaps, counts = np.unique(np.diff(np.unique(times)), return_counts=True)
        self.gaps_ns.setdefault(file, Counter()).update(
            dict(zip(gaps.tolist(), counts.tolist(), strict=True))
        )
        first, last = self.spans.get(owner, (times[0], times[0]))
        self.spans[owner] = min(first, times.min()), max(last, times.max())

    def rows_of(self, owners: list[Owner]) -> pl.DataFrame:
        """As they were read, with NaN for no value."""
        blocks = self._blocks
        parts = (
            pl.DataFrame(blocks[values], names, orient="row").with_columns(ts_ns=blocks[times])
            for owner in owners
            for times, values, names in self._parts[owner]
        )
        return pl.concat(parts, how="diagonal").fill_null(np.nan)
