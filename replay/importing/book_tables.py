"""Tables of quotes, of book changes and of whole snapshots."""

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.arrays import join, same_as_last, where
from tapewise.replay.importing.cells import Cells
from tapewise.replay.importing.fusion import QUOTE
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT, Events, Kind

_BOOK_SIDES = {"bid": 0, "bids": 0, "b": 0, "buy": 0, "ask": 1, "asks": 1, "a": 1, "sell": 1, "s": 1}
_IS_SNAPSHOT = {"true": 1, "1": 1, "snap": 1, "snapshot": 1, "false": 0, "0": 0, "set": 0, "update": 0}


def read_quotes(table: Cells) -> None:
    table.intake.book_is_quotes = True
    for cells in table:
        rows = _levels(cells, [(0, "bid", "bid_qty"), (1, "ask", "ask_qty")])
        rows["kind"] = QUOTE
        cells.intake.book.add(rows[cells.good].ravel())


def read_snapshots(table: Cells) -> None:
    roles = []
    for role in table.layout.columns:
        if role.endswith(".price"):
            if (size := role.replace(".price", ".amount")) not in table:
                raise InputError(f"{table.table.name} has no amount for {table.layout.columns[role]}")
            roles.append((int(role.startswith("asks")), role, size))
    for cells in table:
        rows: Events = _levels(cells, [None, *sorted(roles, key=lambda level: level[0])])[cells.good].ravel()
        rows = where(rows, (rows["qty"] > 0) | (rows["kind"] == Kind.CLEAR.value))
        rows["more"][:-1] = rows["kind"][1:] != Kind.CLEAR.value
        cells.intake.book.add(rows)


def _levels(cells: Cells, levels: list[tuple[int, str, str] | None]) -> Events:
    """For each row of the chunk, a row of events: one for each (side, price, size), and a CLEAR for None."""
    rows = cells.events().repeat(len(levels)).reshape(-1, len(levels))
    for level, column in zip(levels, rows.T, strict=True):
        column["kind"] = Kind.LEVEL if level else Kind.CLEAR
        if level:
            column["side"], price, size = level
            prices, sizes = cells.numbers(price, empty=0), cells.numbers(size, empty=0)
            column["price"] = cells.price_units(price, prices)
            column["qty"] = cells.qty_units(size, np.where(prices > 0, sizes, 0), prices)
    return rows


def read_changes(table: Cells) -> None:
    """One level a row. Neighbouring rows that share their times and symbol are one update."""
    in_snapshot: dict[int, int] = {}  # by symbol id: the time of the snapshot that its last row was part of
    unfinished: Events = np.empty(0, EVENT)
    for cells in table:
        rows = cells.events()
        prices = cells.numbers("price")
        rows["kind"], rows["price"] = Kind.LEVEL, cells.price_units("price", prices)
        rows["qty"] = cells.qty_units("qty", cells.numbers("qty"), prices)
        rows["side"] = _coded(cells, "side", _BOOK_SIDES, "is neither bid nor ask")
        is_snapshot = _coded(cells, "is_snapshot", _IS_SNAPSHOT, "is neither true nor false") == 1
        cells.intake.notes.count(
            "left out {} level{s} with a price of zero", (cells.good & (prices == 0)).sum()
        )
        keep = cells.good & (rows["price"] > 0)
        rows = join([unfinished, _with_clears(where(rows, keep), is_snapshot[keep], in_snapshot)])
        is_same_update = same_as_last(rows, "ts_ns", "recv_ts_ns", "symbol_id", "id")
        rows["more"][:-1] = is_same_update & (rows["kind"][1:] == Kind.LEVEL.value)
        cells.intake.book.add(rows[:-1])
        unfinished = rows[-1:].copy()  # only the next chunk shows whether its update goes on
    table.intake.book.add(unfinished)


def _with_clears(rows: Events, is_snapshot: NDArray[np.bool_], in_snapshot: dict[int, int]) -> Events:
    opens = np.zeros(len(rows), np.bool_)
    snapshot_ns = np.where(is_snapshot, rows["ts_ns"], -1)
    for symbol_id in np.unique(rows["symbol_id"]).tolist():
        own = np.flatnonzero(rows["symbol_id"] == symbol_id)
        opens[own] = is_snapshot[own] & (
            np.diff(snapshot_ns[own], prepend=in_snapshot.get(symbol_id, -1)) != 0
        )
        in_snapshot[symbol_id] = snapshot_ns[own[-1]]
    clears = rows[opens]
    clears["kind"], clears["price"], clears["qty"], clears["side"] = Kind.CLEAR, 0, 0, 0
    return np.insert(rows, np.flatnonzero(opens), clears) if len(clears) else rows


def _coded(cells: Cells, role: str, codes: dict[str, int], why: str) -> NDArray[np.uint8]:
    words, index = cells.words(role)
    coded = np.array([codes.get(word, 2) for word in words], np.uint8)[index]
    cells.refuse(role, coded == 2, why)
    return coded
