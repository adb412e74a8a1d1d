"""Prunes the journal of a run that has stopped, and gives the space back."""

import os
import sqlite3
from pathlib import Path

from tapewise.service.persistence.records import Account, ParentRecord
from tapewise.service.persistence.retention import check_retention, cutoffs_of, delete_until
from tapewise.venue.errors import RunError
from tapewise.workflows.runs.reading import journal_in


def prune_run(state: Path, keep_ns: int) -> dict[str, int]:
    with journal_in(state, is_reader=False) as journal:
        check_retention(
            keep_ns, is_live=bool(journal.find(Account)), has_parent_order=bool(journal.find(ParentRecord))
        )
        journal.query("PRAGMA wal_checkpoint(TRUNCATE)")
        before = os.path.getsize(journal.name)
        try:
            deleted = sum(delete_until(journal, *each) for each in cutoffs_of(journal, keep_ns).items())
            journal.query("VACUUM")
        except sqlite3.OperationalError:
            raise RunError(f"cannot write {journal.name}: is the disk full?") from None
    return {"rows_deleted": deleted, "bytes_before": before, "bytes": os.path.getsize(journal.name)}
