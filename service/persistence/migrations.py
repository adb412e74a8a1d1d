"""Brings a journal to the current format, all at once or not at all."""

import hashlib
import json
import sqlite3
from typing import Any

import numpy as np

from tapewise.service.persistence.codec import pack, requiring_fields, unpack
from tapewise.service.persistence.records import Checkpoint, Controls, Execution
from tapewise.service.persistence.schema import FORMAT_VERSION, insert
from tapewise.service.persistence.totals import Totals
from tapewise.venue.engine.rate_limits import ring_of
from tapewise.venue.messages import OrderType

DECISION_BYTES_KEPT = 8 << 20
_TABLES_OF_2 = """
ALTER TABLE entries ADD COLUMN value REAL;
ALTER TABLE entries ADD COLUMN label TEXT DEFAULT '';
ALTER TABLE account ADD COLUMN tag TEXT;
ALTER TABLE account ADD COLUMN since_ns INTEGER;
ALTER TABLE account ADD COLUMN income_ns INTEGER;
ALTER TABLE samples ADD COLUMN transfers REAL DEFAULT 0;
CREATE TABLE controls (
    is_paused INTEGER, is_flattening INTEGER, only_row INTEGER PRIMARY KEY DEFAULT 1
) WITHOUT ROWID;
CREATE TABLE totals (
    opening_equity REAL, orders INTEGER, cancels INTEGER, fills INTEGER, maker_fills INTEGER,
    liquidations INTEGER, fees REAL, funding REAL, other_income REAL, transfers REAL, unexplained REAL,
    paid_elsewhere REAL, fills_digest BLOB, other_fees TEXT, reject_reasons TEXT,
    only_row INTEGER PRIMARY KEY DEFAULT 1
) WITHOUT ROWID
"""
_TABLES_OF_5 = f"""
ALTER TABLE orders ADD COLUMN type INTEGER;
ALTER TABLE orders ADD COLUMN is_protective INTEGER DEFAULT 0;
ALTER TABLE orders ADD COLUMN child_id TEXT;
UPDATE orders SET type = iif(price, {OrderType.LIMIT.value}, {OrderType.MARKET.value});
CREATE INDEX orders_by_child_id ON orders (market, child_id) WHERE child_id IS NOT NULL;
ALTER TABLE holdings ADD COLUMN reserved INTEGER DEFAULT 0
"""
_TABLES_OF_6 = """
CREATE TABLE strategies (
    name TEXT PRIMARY KEY, opening_wallet REAL, fills INTEGER, fills_digest BLOB, realized REAL
);
ALTER TABLE holdings ADD COLUMN strategy TEXT;
UPDATE holdings SET strategy = 'main';
INSERT INTO strategies SELECT 'main', coalesce(opening_equity, wallet, 0), fills, fills_digest,
    coalesce(wallet - paid_elsewhere - opening_equity - transfers - other_income, 0) FROM totals, account
"""


def migrate(db: sqlite3.Connection, version: int) -> None:
    if version < FORMAT_VERSION:
        with db, requiring_fields():
            db.execute("BEGIN")
            for step in _STEPS[version - 1 :]:
                step(db)
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _to_2(db: sqlite3.Connection) -> None:
    for statement in _TABLES_OF_2.split(";"):
        db.execute(statement)
    summary, packed = db.execute("SELECT summary, state FROM checkpoint").fetchone() or ("{}", b"")
    if packed:
        state = unpack(packed)
        insert(db, Controls(*state.pop("brakes")))
        if state["paper"]:
            _slide_rate_limits(state["paper"]["venue"])
        insert(db, Checkpoint(summary, pack(state)))
    for (currency,) in db.execute("SELECT currency FROM account").fetchall():
        _tag_account(db)
        # Format 1 knew no price for a fee in another currency.
        db.execute("UPDATE entries SET value = iif(currency = ?, paid, 0)", [currency])
        insert(db, _totals_so_far(db, currency, json.loads(summary)))


def _slide_rate_limits(venue: dict[str, Any]) -> None:
    """The requests of a fixed window hold their slots until its end."""
    if "rate_limits.limit" in venue:
        limits, used, ends_ns = (
            venue.pop(f"rate_limits.{name}") for name in ("limit", "used", "window_end_ns")
        )
        slots, per_slot = np.array([ring_of(limit) for limit in limits.tolist()]).T
        is_taken = np.arange(slots.max()) * per_slot[:, None] < used[:, None]
        ring = {
            "slots": slots,
            "per_slot": per_slot,
            "slot": used // per_slot % slots,
            "in_slot": used % per_slot,
        }
        venue |= {f"rate_limits.{name}": column for name, column in ring.items()}
        venue["rate_limits.free_at_ns"] = is_taken * ends_ns[:, None]


def _tag_account(db: sqlite3.Connection) -> None:
    """The tag comes from the first order, so that an older copy of this journal gets the same one."""
    first = db.execute("SELECT client_id FROM orders ORDER BY order_id LIMIT 1").fetchone()
    [(made_up,)] = db.execute("SELECT hex(randomblob(8))")
    tag = hashlib.sha256((first[0] if first else made_up).encode()).hexdigest()[:8]
    [(known_ns,)] = db.execute(
        "SELECT coalesce(max(ts_ns), 0) FROM (SELECT ts_ns FROM entries UNION SELECT since_ns FROM holdings)"
    )
    # Format 1 took the venue's wallet as it came, with every payment up to its last sample in it.
    [(sampled_ns,)] = db.execute("SELECT coalesce(max(ts_ns), 0) FROM samples")
    db.execute(
        "UPDATE account SET tag = ?, since_ns = ?, income_ns = ?", [tag, max(known_ns, sampled_ns), known_ns]
    )


def _totals_so_far(db: sqlite3.Connection, currency: str, summary: dict[str, Any]) -> Totals:
    """Format 1 counted cancels, rejects and the digest from each start, so those go on from the last."""
    totals = Totals(cancels=summary.get("cancels", 0), reject_reasons=summary.get("reject_reasons", {}))
    for row in db.execute(f"SELECT {', '.join(Execution.__dataclass_fields__)} FROM entries"):
        totals.add_entry(Execution(*row), currency)
    if "fills_digest" in summary:
        totals.fills_digest = bytes.fromhex(summary["fills_digest"])
    [(placed,)] = db.execute("SELECT count(*) FROM orders")
    totals.orders = max(placed, summary.get("orders", 0))
    first = db.execute("SELECT equity + fees + funding FROM samples ORDER BY ts_ns LIMIT 1").fetchone()
    totals.opening_equity = first and first[0]
    return totals


def _to_3(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE decisions (end_byte INTEGER PRIMARY KEY, content BLOB)")
    db.execute(
        "CREATE TRIGGER only_recent_decisions AFTER INSERT ON decisions BEGIN "
        f"DELETE FROM decisions WHERE end_byte <= NEW.end_byte - {DECISION_BYTES_KEPT}; END"
    )


def _to_4(db: sqlite3.Connection) -> None:
    db.execute(
        "CREATE TABLE parent_order (terms TEXT, arrived_ns INTEGER, arrival_mid INTEGER, volume REAL, "
        "is_done INTEGER, only_row INTEGER PRIMARY KEY DEFAULT 1) WITHOUT ROWID"
    )
    summary, packed = db.execute("SELECT summary, state FROM checkpoint").fetchone() or ("{}", b"")
    if packed and len((state := unpack(packed))["strategy"]):
        strategy = unpack(bytes(state["strategy"]))
        strategy["trader"]["cadence.on_book"] = np.array(0)
        insert(db, Checkpoint(summary, pack(state | {"strategy": np.frombuffer(pack(strategy), np.uint8)})))


def _to_5(db: sqlite3.Connection) -> None:
    """An order had no type: with no price it was a market order, and with no side a cancel."""
    for statement in _TABLES_OF_5.split(";"):
        db.execute(statement)
    summary, packed = db.execute("SELECT summary, state FROM checkpoint").fetchone() or ("{}", b"")
    if not packed:
        return
    state = unpack(packed)
    if paper := state["paper"]:
        paper |= {"working": list(map(_typed, paper["working"])), "stops": {}, "last_stop_id": 0}
        _add_types(venue := paper["venue"], "orders", "requests.request")
        _add_zeros(venue, "orders.side", "best_price", "crossed_ns")
        _add_zeros(venue, "requests.request.side", "is_protective")
        _add_zeros(venue, "markets.mark", "is_in_candle", "is_isolated", "isolated_margin")
        _add_zeros(venue, "model.is_spot", "holds_shares", "takes_fee_in_coin")
        _add_zeros(venue, "now_ns", "has_had_stops")
    if len(state["strategy"]):
        strategy = unpack(bytes(state["strategy"]))
        strategy["open_orders"] = list(map(_typed, strategy["open_orders"]))
        _add_types(trader := strategy["trader"], "desks.tracked", "outbox")
        _add_zeros(trader, "outbox.side", "is_protective")
        state["strategy"] = np.frombuffer(pack(strategy), np.uint8)
    insert(db, Checkpoint(summary, pack(state)))


def _to_6(db: sqlite3.Connection) -> None:
    """A run had one strategy, which is now called main."""
    for statement in _TABLES_OF_6.split(";"):
        db.execute(statement)
    summary, packed = db.execute("SELECT summary, state FROM checkpoint").fetchone() or ("{}", b"")
    if not packed:
        return
    state = unpack(packed)
    swapped = state.pop("swapped")
    state["strategies"] = {
        "main": {
            "name": "main",
            "maker": swapped and {"origin": None, "digest": swapped, "label": f"bundle {swapped[:12]}"},
            "state": {"packed": state.pop("strategy"), "is_exact": state.pop("is_exact")},
            "controls": (False, False),
            "risk": None,
            "contest": None,
        }
    }
    if paper := state["paper"]:
        opening, counts = json.loads(summary)["opening_equity"], paper["tally"]
        totals = {name: counts[name] for name in ("fills", "fills_digest")}
        paper["totals"] = [
            totals | {"name": "main", "opening_wallet": opening, "realized": paper["wallet"] - opening}
        ]
        paper |= {name: dict.fromkeys(paper[name]) for name in ("owned", "canceled")}
    insert(db, Checkpoint(summary, pack(state)))


def _typed(order: list[Any]) -> list[Any]:
    return [*order, (OrderType.LIMIT if order[3] else OrderType.MARKET).value, False]


def _add_types(columns: dict[str, Any], *tables: str) -> None:
    for table in (table for table in tables if f"{table}.side" in columns):
        of_order = np.where(columns[f"{table}.price"], OrderType.LIMIT.value, OrderType.MARKET.value)
        columns[f"{table}.type"] = np.where(columns[f"{table}.side"], of_order, OrderType.CANCEL.value)


def _add_zeros(columns: dict[str, Any], sibling: str, *names: str) -> None:
    for name in names if sibling in columns else ():
        columns[".".join([*sibling.split(".")[:-1], name])] = np.zeros_like(columns[sibling])


_STEPS = _to_2, _to_3, _to_4, _to_5, _to_6
