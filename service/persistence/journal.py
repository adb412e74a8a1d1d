"""The journal on disk: one SQLite file with one writer. A save is atomic, and durable once it returns."""

import json
import sqlite3
from collections.abc import Callable, Container
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from tapewise.service.persistence.codec import DamagedState, unpack
from tapewise.service.persistence.lifecycle import WORKING
from tapewise.service.persistence.migrations import migrate
from tapewise.service.persistence.records import Checkpoint, OrderRecord, RunRecord, Sample
from tapewise.service.persistence.schema import (
    APPLICATION_ID,
    FORMAT_1,
    FORMAT_VERSION,
    TABLES,
    Row,
    insert,
    misfit_in,
)
from tapewise.service.system.locks import try_lock
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.files import write_whole

FILE_NAME = "journal.sqlite"
_MAX_IDLE_WAL_BYTES = 16 << 20
_LOCK_PATIENCE_MS = 1_000  # the event loop waits meanwhile

R = TypeVar("R", bound=Row)


class Journal:
    """With no folder it lives in memory, and ends with the process. A reader sees one moment of it."""

    def __init__(self, folder: Path | None, *, is_reader: bool = False) -> None:
        self.name = str(folder / FILE_NAME) if folder else ":memory:"
        self.on_failure: Callable[[str], None] = lambda why: None
        self.failure = ""  # why it cannot be written just now
        self.is_unreadable = False
        self.deferred: list[Row] = []  # they go with the next checkpoint, so none is lost or doubled
        # What the disk refused. It goes with the next save, so the file never holds half of a change.
        self._unsaved: dict[int, Row] = {}
        with ExitStack() as opened:
            try:
                if folder is None:
                    self._db = opened.enter_context(closing(_new_database()))
                elif is_reader:
                    self._open_to_read(folder / FILE_NAME, opened)
                else:
                    self._open_to_write(folder / FILE_NAME, opened)
            except (OSError, sqlite3.OperationalError) as error:
                cause = getattr(error, "strerror", error)
                raise InputError(
                    f"cannot {'read' if is_reader else 'keep'} a journal in {folder}: {cause}"
                ) from None
            except (sqlite3.DatabaseError, DamagedState) as error:
                raise self.damage(str(error)) from None
            self.close = opened.pop_all().close

    def damage(self, cause: str) -> InputError:
        return InputError(
            f"{self.name} is damaged, or is no journal: {cause}. Restore the state folder from a backup, or "
            "start with a new one. A live run then halts at any position or order that it does not know"
        )

    def save(self, *rows: Row) -> bool:
        """Return whether the rows are on disk."""
        # A checkpoint replaces the one before, so a full disk does not fill the memory too.
        self._unsaved.update((0 if isinstance(row, Checkpoint) else id(row), row) for row in rows)
        try:
            with self._db:
                for row in self._unsaved.values():
                    insert(self._db, row)
        except sqlite3.Error as error:
            if not self.failure:
                self._set_failure(f"cannot write {self.name}: {error}")
                self.on_failure(self.failure)
            return False
        self._unsaved.clear()
        if self.failure:
            self._set_failure("")
        return True

    def save_or_raise(self, *rows: Row) -> None:
        """For a run that has not begun, and so has nothing to halt."""
        if not self.save(*rows):
            raise RunError(f"cannot write {self.name}: is the disk full?")

    def find(self, kind: type[R], **key: Any) -> R | None:
        for row in self._unsaved.values():
            if isinstance(row, kind) and key.items() <= vars(row).items():
                return row
        where = " AND ".join(f"{column} = ?" for column in key) or "1"
        return next(iter(self.select(kind, where, *key.values())), None)

    def find_if_readable(self, kind: type[R], **key: Any) -> R | None:
        """For a run that must go on booking, even if the file is damaged under it."""
        try:
            return self.find(kind, **key)
        except sqlite3.Error as error:
            if not self.is_unreadable:
                self.is_unreadable = True
                self.on_failure(f"cannot read {self.name}: {error}")
            return None

    def select(self, kind: type[R], where: str = "1", *values: Any) -> list[R]:
        columns = ", ".join(kind.__dataclass_fields__)
        rows = self._db.execute(f"SELECT {columns} FROM {TABLES[kind]} WHERE {where}", values)
        make: Callable[..., R] = kind
        return [make(*row) for row in rows]

    def query(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self._db.execute(sql, values)

    def delete(self, kind: type[Row], where: str, *values: Any) -> int:
        """Return how many rows went."""
        with self._db:
            return self._db.execute(f"DELETE FROM {TABLES[kind]} WHERE {where}", values).rowcount

    def forget_entries(self, until_ns: int) -> None:
        """Those up to that time count as older than the journal from now on."""
        with self._db:
            for table in ("holdings", "account"):
                self._db.execute(f"UPDATE {table} SET since_ns = ?1 WHERE since_ns < ?1", [until_ns])

    def thin_samples(self, interval_ns: int, kept_ns: Container[int]) -> None:
        """Keep the first of each interval, at these times. If the disk is full, the next thinning does it."""
        self.deferred = [row for row in self.deferred if not isinstance(row, Sample) or row.ts_ns in kept_ns]
        with suppress(sqlite3.Error):
            self.delete(
                Sample, "ts_ns NOT IN (SELECT min(ts_ns) FROM samples GROUP BY ts_ns / ?)", interval_ns
            )

    def working_orders(self) -> list[OrderRecord]:
        return self.select(
            OrderRecord, f"state IN ({', '.join('?' * len(WORKING))}) ORDER BY order_id", *WORKING
        )

    def order_id_range(self) -> tuple[int, int]:
        """The lowest and the highest, with 0 between them."""
        [(lowest, highest)] = self._db.execute("SELECT min(order_id), max(order_id) FROM orders")
        return min(lowest or 0, 0), max(highest or 0, 0)

    def _set_failure(self, why: str) -> None:
        """Once it has failed, no save waits for another program's lock: that would hold up the exit."""
        self.failure = why
        self._db.execute(f"PRAGMA busy_timeout = {0 if why else _LOCK_PATIENCE_MS}")

    def _open_to_read(self, path: Path, opened: ExitStack) -> None:
        """An older format is migrated in a temporary copy, so that the file stays as it is."""
        version = self._connect(path, "ro", opened)
        if version < FORMAT_VERSION:
            original, self._db = self._db, opened.enter_context(closing(sqlite3.connect("")))
            original.backup(self._db)
            migrate(self._db, version)
        self._db.execute("BEGIN")
        self._check_types(*TABLES)

    def _open_to_write(self, path: Path, opened: ExitStack) -> None:
        _lock(path.parent, opened)
        if not path.exists():
            if path.with_name(f"{FILE_NAME}-wal").exists():
                raise self.damage("it is missing, though its log is there")
            with closing(_new_database()) as new:  # whole, so that an empty file is never one of ours
                write_whole(path, new.serialize())
        version = self._connect(path, "rw", opened)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute(f"PRAGMA journal_size_limit = {_MAX_IDLE_WAL_BYTES}")
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        migrate(self._db, version)
        self._check_types(*TABLES)
        self._set_failure("")

    def _connect(self, path: Path, mode: str, opened: ExitStack) -> int:
        """Return the format's version."""
        if not path.stat().st_size:  # SQLite would take it for a new database, and delete its log
            raise self.damage("it is empty")
        address = f"{path.absolute().as_uri()}?mode={mode}"
        self._db = opened.enter_context(closing(sqlite3.connect(address, uri=True)))
        [(application,)], [(version,)] = (
            self.query(f"PRAGMA {n}") for n in ("application_id", "user_version")
        )
        if application != APPLICATION_ID or version < 1:
            raise InputError(f"{self.name} is a database, but no journal: choose another state folder")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.name} has format {version}, newer than this tapewise's {FORMAT_VERSION}: upgrade it"
            )
        self._check_pages()
        return int(version)

    def _check_pages(self) -> None:
        [(verdict,)] = self.query("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise self.damage(verdict.splitlines()[-1])
        self._check_types(Checkpoint, RunRecord)
        # SQLite cannot check the last page of a long value.
        checkpoints = self.select(Checkpoint)
        texts = [each.summary for each in checkpoints]
        texts += [text for run in self.select(RunRecord) for text in (run.identity, run.profile)]
        if any("\0" in text for text in texts):
            raise self.damage("a page of it is zeroed")
        if not all(map(_is_json_object, texts)):
            raise self.damage("its description of the run cannot be read")
        for checkpoint in filter(lambda each: each.state, checkpoints):
            unpack(checkpoint.state)

    def _check_types(self, *kinds: type) -> None:
        if table := misfit_in(self._db, kinds):
            raise self.damage(f"its table {table} holds a value of the wrong type")


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _new_database() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:")
    db.executescript(FORMAT_1)
    migrate(db, 1)
    return db


def _lock(folder: Path, opened: ExitStack) -> None:
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700, parents=True)
    if not try_lock(folder, opened):
        raise RunError(f"another run is trading from {folder}: stop it first")
