"""Opens the journal of a run that a user names, and reads what several jobs need of it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tapewise.service.persistence.journal import FILE_NAME, Journal
from tapewise.service.persistence.records import Comparison
from tapewise.venue.errors import InputError

_LATEST_ORDERS = 10_000


@contextmanager
def journal_in(state: Path, *, is_reader: bool = True) -> Iterator[Journal]:
    """A reader may look while the run goes on."""
    folder = state.expanduser()
    folder = folder.parent if folder.name == FILE_NAME else folder
    if not (folder / FILE_NAME).is_file():
        raise InputError(f"there is no journal in {state}: name the folder that `run --state` was given")
    with closing(Journal(folder, is_reader=is_reader)) as journal:
        try:
            yield journal
        except sqlite3.DatabaseError as error:
            raise InputError(f"cannot use {journal.name}: {error}") from None


def latest_comparisons(journal: Journal) -> list[Comparison]:
    """Live orders beside the twin's, oldest first."""
    return journal.select(Comparison, f"1 ORDER BY order_id DESC LIMIT {_LATEST_ORDERS}")[::-1]
