"""A tape from a frame of trades, and the frame of a tape's trades."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tapewise.replay.arrays import join, where
from tapewise.replay.source import UNITS
from tapewise.replay.tables.frames import as_polars
from tapewise.venue.events import EVENT, Events, Kind

TIME = pl.Datetime("ns", "UTC")
_ROW = "ts_ns", "price", "qty", "side"


def own_rows(frame: Any) -> NDArray[Any] | pl.DataFrame:
    """An array if the frame has one of our own two layouts, whose units and sides no file could tell."""
    rows = as_polars(frame)
    if set(rows.columns) == set(EVENT.names or ()):
        events = np.zeros(len(rows), EVENT)
        for column in rows:
            events[column.name] = column.to_numpy()
        return events
    is_ours = set(rows.columns) == set(_ROW) and all(rows[name].dtype.is_numeric() for name in _ROW)
    if is_ours and rows["side"].is_between(0, 1).all() and not rows.null_count().sum_horizontal().item():
        return rows.select(_ROW).sort("ts_ns", maintain_order=True).to_numpy(structured=True)
    return rows


def frame_of_trades(batches: Iterable[Events], names: Mapping[int, str | None]) -> pl.DataFrame:
    trades = join([where(batch, batch["kind"] == Kind.TRADE.value) for batch in batches])
    columns = {
        "time": times_of(trades["ts_ns"]),
        "symbol": names_of(trades["symbol_id"], names),
        "price": trades["price"] / UNITS,
        "quantity": trades["qty"] / UNITS,
        "side": names_of(trades["side"], {0: "buy", 1: "sell"}),
    }
    return pl.DataFrame(columns)


def times_of(ts_ns: NDArray[Any]) -> pl.Series:
    return pl.Series(ts_ns, dtype=pl.Int64).cast(TIME)


def names_of(codes: NDArray[Any], names: Mapping[int, str | None]) -> pl.Series:
    return pl.Series(codes, dtype=pl.Int64).replace_strict(names, default=None, return_dtype=pl.String)
