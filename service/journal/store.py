"""The journal on disk: one SQLite file with one writer. A save is atomic, and durable once it returns."""

import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from tapewise.service.journal.lifecycle import WORKING
from tapewise.service.journal.records import (
    Account,
    Checkpoint,
    Comparison,
    Entry,
    Holding,
    Note,
    Order,
    Run,
    Sample,
)
from tapewise.service.locks import try_lock
from tapewise.service.risk.standing import Standing
from tapewise.venue.errors import InputError, RunError

FORMAT_VERSION = 1
FILE_NAME = "journal.sqlite"
_MAX_IDLE_WAL_BYTES = 16 << 20
_APPLICATION_ID = int.from_bytes(b"TPWJ")
_SCHEMA = f"""
BEGIN;
CREATE TABLE orders (
    client_id TEXT PRIMARY KEY, order_id INTEGER, market TEXT, side INTEGER, price INTEGER, qty INTEGER,
    tif INTEGER, reduce_only INTEGER, created_ns INTEGER, state TEXT, venue_id TEXT, filled INTEGER
);
CREATE INDEX orders_by_venue_id ON orders (market, venue_id);
CREATE TABLE entries (
    market TEXT, entry_id TEXT, kind TEXT, ts_ns INTEGER, paid REAL, currency TEXT, side INTEGER,
    price INTEGER, qty INTEGER, is_maker INTEGER, venue_id TEXT, client_id TEXT,
    PRIMARY KEY (market, entry_id)
);
CREATE TABLE holdings (market TEXT PRIMARY KEY, since_ns INTEGER, cursor TEXT, qty INTEGER, entry_price REAL);
CREATE TABLE account (venue TEXT PRIMARY KEY, currency TEXT, wallet REAL, first_order_id INTEGER);
CREATE TABLE standing (
    state TEXT, why TEXT, number INTEGER, ends_with_day INTEGER, day INTEGER, day_equity REAL,
    peak_equity REAL, only_row INTEGER PRIMARY KEY DEFAULT 1
) WITHOUT ROWID;
CREATE TABLE notes (ts_ns INTEGER, text TEXT);
CREATE TABLE run (
    is_live INTEGER, title TEXT, identity TEXT, profile TEXT, only_row INTEGER PRIMARY KEY DEFAULT 1
) WITHOUT ROWID;
CREATE TABLE checkpoint (only_row INTEGER UNIQUE DEFAULT 1, summary TEXT, state BLOB);
CREATE TABLE samples (ts_ns INTEGER PRIMARY KEY, equity REAL, fees REAL, funding REAL, twin_gap REAL);
CREATE TABLE comparisons (
    order_id INTEGER PRIMARY KEY, ts_ns INTEGER, symbol TEXT, side INTEGER, quantity REAL, live_quantity REAL,
    twin_quantity REAL, live_price REAL, twin_price REAL, hindsight_price REAL, live_latency_ms REAL,
    twin_latency_ms REAL, pnl_gap REAL
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

Row: TypeAlias = Order | Entry | Holding | Account | Standing | Note | Run | Checkpoint | Sample | Comparison
R = TypeVar("R", bound=Row)
_TABLES: dict[type, str] = {
    Order: "orders",
    Entry: "entries",
    Holding: "holdings",
    Account: "account",
    Standing: "standing",
    Note: "notes",
    Run: "run",
    Checkpoint: "checkpoint",
    Sample: "samples",
    Comparison: "comparisons",
}
_INSERTS = {
    kind: f"INSERT OR REPLACE INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
    for kind, table in _TABLES.items()
    if (names := [field.name for field in fields(kind)])
}


class Journal:
    """With no folder it lives in memory, and ends with the process. A reader sees one moment of it."""

    def __init__(self, folder: Path | None, *, is_reader: bool = False) -> None:
        self.name = str(folder / FILE_NAME) if folder else ":memory:"
        self.on_failure: Callable[[str], None] = lambda why: None
        # What the disk refused. It goes with the next save, so the file never holds half of a change.
        self._unsaved: dict[int, Row] = {}
        with ExitStack() as opened:
            try:
                if folder and not is_reader:
                    _lock(folder, opened)
                address = f"{Path(self.name).absolute().as_uri()}?mode=ro" if is_reader else self.name
                self._db = sqlite3.connect(address, uri=is_reader)
                opened.callback(self._db.close)
                self._prepare(is_reader)
            except (OSError, sqlite3.OperationalError) as error:
                cause = getattr(error, "strerror", error)
                raise InputError(
                    f"cannot {'read' if is_reader else 'keep'} a journal in {folder}: {cause}"
                ) from None
            except sqlite3.DatabaseError as error:
                raise InputError(f"{self.name} is damaged, or is no journal: {error}") from None
            self.close = opened.pop_all().close

    def save(self, *rows: Row) -> bool:
        """Return whether the rows are on disk."""
        was_sound = not self._unsaved
        # A checkpoint replaces the one before, so a full disk does not fill the memory too.
        self._unsaved.update((0 if isinstance(row, Checkpoint) else id(row), row) for row in rows)
        try:
            with self._db:
                for row in self._unsaved.values():
                    self._db.execute(_INSERTS[type(row)], tuple(vars(row).values()))
        except sqlite3.Error as error:
            if was_sound:
                self.on_failure(f"cannot write {self.name}: {error}")
            return False
        self._unsaved.clear()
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

    def select(self, kind: type[R], where: str = "1", *values: Any) -> list[R]:
        columns = ", ".join(kind.__dataclass_fields__)
        rows = self._db.execute(f"SELECT {columns} FROM {_TABLES[kind]} WHERE {where}", values)
        make: Callable[..., R] = kind
        return [make(*row) for row in rows]

    def query(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self._db.execute(sql, values)

    def delete(self, kind: type[Row], where: str, *values: Any) -> int:
        """Return how many rows went."""
        with self._db:
            return self._db.execute(f"DELETE FROM {_TABLES[kind]} WHERE {where}", values).rowcount

    def thin_samples(self, interval_ns: int) -> None:
        """Keep the first of each interval. If the disk is full, the next thinning does it."""
        with suppress(sqlite3.Error):
            self.delete(
                Sample, "ts_ns NOT IN (SELECT min(ts_ns) FROM samples GROUP BY ts_ns / ?)", interval_ns
            )

    def working_orders(self) -> list[Order]:
        return self.select(Order, f"state IN ({', '.join('?' * len(WORKING))}) ORDER BY order_id", *WORKING)

    def last_order_id(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(order_id), 0) FROM orders").fetchone()[0])

    def _prepare(self, is_reader: bool) -> None:
        if is_reader:
            self._db.execute("BEGIN")
        application, version, tables = (
            self._db.execute(query).fetchone()[0]
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
            )
        )
        if tables and application != _APPLICATION_ID:
            raise InputError(f"{self.name} is a database, but no journal: choose another state folder")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.name} has format {version}, newer than this tapewise's {FORMAT_VERSION}: upgrade it"
            )
        if is_reader:
            return
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute(f"PRAGMA journal_size_limit = {_MAX_IDLE_WAL_BYTES}")
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        if not tables:
            self._db.executescript(_SCHEMA)


def _lock(folder: Path, opened: ExitStack) -> None:
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700, parents=True)
    if not try_lock(folder, opened):
        raise RunError(f"another run is trading from {folder}: stop it first")
