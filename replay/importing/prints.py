"""Passes over the sorted trades: dropping repeats, inferring sides, aggregating. Batches hold whole times."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from tapewise.replay.arrays import same_as_last, where
from tapewise.replay.importing.intake import UNKNOWN_SIDE
from tapewise.replay.importing.notes import Notes
from tapewise.replay.source import MAX_VALUE, UNITS
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events


def without_repeats(batches: Iterator[Events], notes: Notes) -> Iterator[Events]:
    """For files that overlap. Without an id, two equal rows may well be two trades."""
    for batch in batches:
        keys = pl.DataFrame(
            {name: batch[name] for name in ("ts_ns", "symbol_id", "id", "price", "qty", "side")}
        )
        is_first = keys.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
        has_no_id = batch["id"] == 0
        if has_no_id.any():
            notes.say(
                "files overlap in time and lack trade ids, so a trade in both counts twice", caution=True
            )
        kept = where(batch, is_first | has_no_id)
        notes.count("left out {} trade{s} that more than one file holds", len(batch) - len(kept))
        yield kept


def with_inferred_sides(batches: Iterator[Events]) -> Iterator[Events]:
    """The tick rule: a print above the last is a buy, one below is a sell, and a level one is as the last."""
    latest: dict[int, tuple[int, int]] = {}  # price and side, by symbol id
    for batch in batches:
        batch = batch.copy()
        for symbol_id in np.unique(batch["symbol_id"]).tolist():
            rows = np.flatnonzero(batch["symbol_id"] == symbol_id)
            prices, given = batch["price"][rows], batch["side"][rows]
            last_price, last_side = latest.get(symbol_id, (prices[0], 0))
            moves = np.diff(prices, prepend=last_price)
            sides = np.append(last_side, np.where(given == UNKNOWN_SIDE, moves < 0, given))
            is_telling = (given != UNKNOWN_SIDE) | (moves != 0)
            sides = sides[np.maximum.accumulate(np.where(is_telling, np.arange(1, len(rows) + 1), 0))]
            batch["side"][rows] = sides
            latest[symbol_id] = (prices[-1], sides[-1])
        yield batch


def aggregated(batches: Iterator[Events], notes: Notes) -> Iterator[Events]:
    """Neighbouring prints of one time, price and side become one, with the first one's id."""
    for batch in filter(len, batches):
        joins_last = same_as_last(batch, "ts_ns", "symbol_id", "price", "side")
        starts = np.flatnonzero(np.append(True, ~joins_last))
        if np.add.reduceat(batch["qty"] / UNITS, starts).max() > MAX_VALUE:
            raise InputError(
                "an aggregated quantity is above 9.2e10, the most that a tape holds: see --qty-scale"
            )
        merged = batch.take(starts)
        merged["qty"] = np.add.reduceat(batch["qty"], starts)
        merged["recv_ts_ns"] = np.maximum.reduceat(batch["recv_ts_ns"], starts)
        notes.count("aggregating merged {} print{s} into the one before", len(batch) - len(merged))
        yield merged
