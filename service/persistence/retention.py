"""Deletes the old rows of a journal, and nothing that a restart needs."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress

from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.lifecycle import WORKING
from tapewise.service.persistence.records import Comparison, Execution, Note, OrderRecord
from tapewise.service.persistence.schema import TABLES
from tapewise.venue.errors import InputError
from tapewise.venue.units import DAY_NS

_EVERY_S, _ROWS_AT_ONCE = 3_600.0, 500
_TIMES = {OrderRecord: "created_ns", Execution: "ts_ns", Comparison: "ts_ns", Note: "ts_ns"}
_HAS_ENDED = f"state NOT IN ({', '.join(repr(str(state)) for state in WORKING)})"


def check_retention(keep_ns: int, *, is_live: bool, has_parent_order: bool) -> None:
    if is_live and keep_ns < DAY_NS:
        raise InputError("a live journal keeps at least 1d: it needs that to know late news of an order")
    if has_parent_order:
        raise InputError("this is the journal of one parent order, and its fills are how much of it is done")


def cutoffs_of(journal: Journal, keep_ns: int) -> dict[type, int]:
    """Each table counts back from its own latest row."""
    latest = (f"SELECT coalesce(max({column}), 0) FROM {TABLES[kind]}" for kind, column in _TIMES.items())
    return {
        kind: journal.query(sql).fetchone()[0] - keep_ns for kind, sql in zip(_TIMES, latest, strict=True)
    }


def delete_until(journal: Journal, kind: type, cutoff_ns: int, most: int = -1) -> int:
    if kind is Execution:  # first, or the deleted fills would be found on the exchange and booked again
        journal.forget_entries(cutoff_ns)
    is_old = f"{_TIMES[kind]} <= ? AND {_HAS_ENDED if kind is OrderRecord else 1}"
    return journal.delete(
        kind, f"rowid IN (SELECT rowid FROM {TABLES[kind]} WHERE {is_old} LIMIT ?)", cutoff_ns, most
    )


class Retention:
    """Prunes a running daemon's journal each hour, a few rows at each tick, as the event loop waits."""

    def __init__(self, journal: Journal, keep_ns: int, forget_entries: Callable[[int], None]) -> None:
        self._journal, self._keep_ns, self._forget_entries = journal, keep_ns, forget_entries
        self._cutoffs: dict[type, int] = {}
        self._due_at = 0.0

    def step(self) -> None:
        if self._journal.failure:
            return
        with suppress(sqlite3.Error):  # the next save finds the same fault, and halts for it
            if self._cutoffs:
                kind, cutoff_ns = next(iter(self._cutoffs.items()))
                if delete_until(self._journal, kind, cutoff_ns, _ROWS_AT_ONCE) < _ROWS_AT_ONCE:
                    del self._cutoffs[kind]
            elif time.monotonic() >= self._due_at:
                self._due_at = time.monotonic() + _EVERY_S
                self._cutoffs = cutoffs_of(self._journal, self._keep_ns)
                self._forget_entries(self._cutoffs[Execution])
