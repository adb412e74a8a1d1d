"""Events that are already in memory: checking them, joining them and cutting them into batches."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.source import BATCH_ROWS, MAX_VALUE, UNITS
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT, Events, Kind

_OPAQUE_EVENT = np.dtype((np.void, EVENT.itemsize))  # NumPy copies these whole, and named rows field by field


def join(parts: Sequence[Events]) -> Events:
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return np.empty(0, EVENT)
    return np.concatenate([part.view(_OPAQUE_EVENT) for part in parts]).view(EVENT)


def where(events: Events, keep: NDArray[np.bool_]) -> Events:
    return events if keep.all() else events.compress(keep)


def same_as_last(events: Events, *fields: str) -> NDArray[np.bool_]:
    """For each row but the first, whether these fields equal those of the row before."""
    same: NDArray[np.bool_] = np.logical_and.reduce([events[f][1:] == events[f][:-1] for f in fields])
    return same


def collect(batches: Iterable[Events]) -> Events:
    """One read-only array. It grows in place, so that a long tape is never held twice."""
    buffer = bytearray()
    for batch in batches:
        buffer += batch.view(np.uint8).data
    events = np.frombuffer(buffer, EVENT)
    events.flags.writeable = False
    return events


def in_batches(events: Events) -> Iterator[Events]:
    start = 0
    while start < len(events):
        stop = min(start + BATCH_ROWS, len(events))
        while stop < len(events) and events["more"][stop - 1]:
            stop += 1
        yield events[start:stop]
        start = stop


def check_events(events: Events) -> None:
    if not isinstance(events, np.ndarray) or events.dtype != EVENT or events.ndim != 1:
        raise InputError("events must be a one-dimensional array of the EVENT dtype")
    kind, more = events["kind"], events["more"] != 0
    _require(kind <= Kind.MARK.value, "event", "has an unknown kind")
    _require((events["price"] > 0) | (kind == Kind.CLEAR.value), "event", "needs a price above zero")
    _require(events["qty"] >= 0, "event", "has a negative quantity")
    _require(events["side"] <= 1, "event", "needs a side of 0 or 1")
    continued = np.zeros(len(events), np.bool_)
    continued[:-1] = (
        ((kind[:-1] == Kind.LEVEL.value) | (kind[:-1] == Kind.CLEAR.value))
        & (kind[1:] == Kind.LEVEL.value)
        & (events["symbol_id"][1:] == events["symbol_id"][:-1])
        & (events["ts_ns"][1:] == events["ts_ns"][:-1])
    )
    _require(continued | ~more, "event", "sets `more`, but no level of the same book update follows")


def trades_from_rows(rows: Any) -> Events:
    """Rows of `(ts_ns, price, qty, side)` become the trades of symbol 1, in the order given."""
    ts_ns, price, qty, side = _columns(rows)
    _require((price >= 0.5 / UNITS) & (price <= MAX_VALUE), "trade", "needs a price from 1e-8 to 9.2e10")
    _require((qty >= 0) & (qty <= MAX_VALUE), "trade", "needs a quantity from 0 to 9.2e10")
    _require((side == 0) | (side == 1), "trade", "needs a side of 0 (taker buy) or 1 (taker sell)")
    trades = np.zeros(len(ts_ns), EVENT)
    trades["ts_ns"] = trades["recv_ts_ns"] = ts_ns
    trades["price"] = np.maximum(np.rint(price * UNITS), 1)
    trades["qty"] = np.rint(qty * UNITS)
    trades["side"] = side
    trades["symbol_id"] = 1
    return trades


def _columns(rows: Any) -> tuple[NDArray[Any], ...]:
    try:
        if isinstance(rows, np.ndarray):
            columns = [rows[name] for name in rows.dtype.names] if rows.dtype.names else list(rows.T)
        else:  # column by column: through one float array, nanoseconds would lose digits
            columns = list(zip(*rows, strict=True))
        if not columns or not len(columns[0]):
            raise InputError("the tape is empty: it needs at least one (ts_ns, price, qty, side) row")
        times, prices, quantities, sides = columns
        fits = np.abs(np.asarray(times).astype(np.float64)) < 2.0**63
        _require(fits, "trade", "needs a finite time in nanoseconds")
        numbers = (np.asarray(column, np.float64) for column in (prices, quantities, sides))
        return np.asarray(times, np.int64), *numbers
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"a tape is a path, a Tape, or rows of four numbers (ts_ns, price, qty, side): {error}"
        ) from None


def _require(holds: NDArray[np.bool_], noun: str, fault: str) -> None:
    if not holds.all():
        raise InputError(f"{noun} {int(np.argmin(holds))} of the tape {fault}")


def by_symbol(events: Events) -> Iterator[tuple[int, Events]]:
    ids = events["symbol_id"]
    if not len(ids):
        return
    if (ids == ids[0]).all():
        yield int(ids[0]), events
        return
    grouped = events.take(np.argsort(ids, kind="stable"))
    for rows in np.split(grouped, np.flatnonzero(np.diff(grouped["symbol_id"])) + 1):
        yield int(rows["symbol_id"][0]), rows
