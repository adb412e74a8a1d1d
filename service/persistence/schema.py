"""The journal's tables: a new one is made in format 1, and then migrated as an old one is."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import fields
from types import NoneType, UnionType
from typing import TypeAlias, get_args

from tapewise.service.persistence.records import (
    Account,
    Checkpoint,
    Comparison,
    Controls,
    Execution,
    Note,
    OrderRecord,
    PackedDecisions,
    ParentRecord,
    PositionRecord,
    RunRecord,
    Sample,
)
from tapewise.service.persistence.totals import Totals
from tapewise.service.portfolio.attribution import StrategyTotals
from tapewise.service.risk.status import RiskStatus

FORMAT_VERSION = 6
APPLICATION_ID = int.from_bytes(b"TPWJ")
FORMAT_1 = f"""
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
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
COMMIT;
"""

Row: TypeAlias = (
    OrderRecord
    | Execution
    | PositionRecord
    | Account
    | Totals
    | StrategyTotals
    | RiskStatus
    | Controls
    | Note
    | RunRecord
    | Checkpoint
    | Sample
    | Comparison
    | PackedDecisions
    | ParentRecord
)
TABLES: dict[type, str] = {
    OrderRecord: "orders",
    Execution: "entries",
    PositionRecord: "holdings",
    Account: "account",
    Totals: "totals",
    StrategyTotals: "strategies",
    RiskStatus: "standing",
    Controls: "controls",
    Note: "notes",
    RunRecord: "run",
    Checkpoint: "checkpoint",
    Sample: "samples",
    Comparison: "comparisons",
    PackedDecisions: "decisions",
    ParentRecord: "parent_order",
}
_INSERTS = {
    kind: f"INSERT OR REPLACE INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
    for kind, table in TABLES.items()
    if (names := [field.name for field in fields(kind)])
}


def insert(db: sqlite3.Connection, row: Row) -> None:
    values = [json.dumps(value) if isinstance(value, dict) else value for value in vars(row).values()]
    db.execute(_INSERTS[type(row)], values)


def misfit_in(db: sqlite3.Connection, kinds: Iterable[type]) -> str | None:
    """The first of these tables with a value of the wrong type, which SQLite lets any client write."""
    for kind in kinds:
        wrong = " OR ".join(f"typeof({own.name}) NOT IN ({_stored_as(own.type)})" for own in fields(kind))
        if db.execute(f"SELECT 1 FROM {TABLES[kind]} WHERE {wrong} LIMIT 1").fetchone():
            return TABLES[kind]
    return None


def _stored_as(annotation: object) -> str:
    """SQLite stores a NaN as null."""
    names: dict[object, str] = {
        int: "integer",
        bool: "integer",
        float: "real null",
        bytes: "blob",
        NoneType: "null",
    }
    kinds = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    return ", ".join(f"'{name}'" for kind in kinds for name in names.get(kind, "text").split())
