"""Deletes the old rows of a journal, and nothing that a restart needs."""

import os
from pathlib import Path

from tapewise.service.persistence.lifecycle import WORKING
from tapewise.service.persistence.records import (
    Account,
    Comparison,
    Execution,
    Note,
    OrderRecord,
    ParentRecord,
    PositionRecord,
)
from tapewise.service.persistence.schema import Row
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.units import DAY_NS
from tapewise.workflows.runs.reading import journal_in


def prune_run(state: Path, keep_ns: int) -> dict[str, int]:
    with journal_in(state, is_reader=False) as journal:
        if journal.find(Account) and keep_ns < DAY_NS:
            raise InputError("a live journal keeps at least 1d: it needs that to know late news of an order")
        if journal.find(ParentRecord):
            raise InputError(
                "this is the journal of one parent order, and its fills are how much of it is done"
            )
        journal.query("PRAGMA wal_checkpoint(TRUNCATE)")
        before = os.path.getsize(journal.name)

        def cutoff_ns(table: str, column: str = "ts_ns") -> int:
            return (
                int(journal.query(f"SELECT coalesce(max({column}), 0) FROM {table}").fetchone()[0]) - keep_ns
            )

        # First, or the next start would find the deleted fills on the exchange and book them again.
        holdings, entries_until_ns = journal.select(PositionRecord), cutoff_ns("entries")
        for holding in holdings:
            holding.since_ns = max(holding.since_ns, entries_until_ns)
        accounts = journal.select(Account)
        for account in accounts:
            account.since_ns = max(account.since_ns, entries_until_ns)
        if not journal.save(*holdings, *accounts):
            raise RunError(f"cannot write {journal.name}: is the disk full?")
        has_ended = f"state NOT IN ({', '.join('?' * len(WORKING))})"
        deleted = journal.delete(
            OrderRecord, f"created_ns <= ? AND {has_ended}", cutoff_ns("orders", "created_ns"), *WORKING
        )
        olds: list[tuple[type[Row], int]] = [
            (Execution, entries_until_ns),
            (Comparison, cutoff_ns("comparisons")),
            (Note, cutoff_ns("notes")),
        ]
        deleted += sum(journal.delete(kind, "ts_ns <= ?", until_ns) for kind, until_ns in olds)
        journal.query("VACUUM")
    return {"rows_deleted": deleted, "bytes_before": before, "bytes": os.path.getsize(journal.name)}
