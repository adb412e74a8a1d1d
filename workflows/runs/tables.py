"""A run's journal as tables, in the units that people use."""

import io
import re
from functools import partial
from pathlib import Path

import polars as pl
import polars.selectors as cs

from tapewise.service.monitoring.decisions import DecisionPage
from tapewise.service.persistence.codec import DamagedState
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import PackedDecisions
from tapewise.venue.files import write_whole
from tapewise.venue.messages import TYPE_NAMES
from tapewise.workflows.decisions import decisions_frame, merged
from tapewise.workflows.runs.reading import journal_in
from tapewise.workflows.runs.summary import summary_of

_TIME, _TEXT, _WHOLE, _REAL = pl.Datetime("ns", "UTC"), pl.String(), pl.Int64(), pl.Float64()
_SIDE = "CASE {}side WHEN 1 THEN 'buy' ELSE 'sell' END"
_ORDER_TYPE = "CASE type {} END".format(
    " ".join(f"WHEN {i} THEN '{name}'" for i, name in enumerate(TYPE_NAMES))
)
_COMPARED = (
    "quantity live_quantity twin_quantity live_price twin_price hindsight_price "
    "live_latency_ms twin_latency_ms pnl_gap"
)
_ROWS_AT_ONCE = 100_000
_FORMULA = r"^(\s*[=+\-@])"

# Each table: where its rows come from, and each column's SQL and type.
_TABLES: dict[str, tuple[str, dict[str, tuple[str, pl.DataType]]]] = {
    "fills": (
        "entries e LEFT JOIN orders o USING (client_id) WHERE e.qty ORDER BY ts_ns, e.rowid",
        {
            "time": ("ts_ns", _TIME),
            "symbol": ("e.market", _TEXT),
            "side": (_SIDE.format("e."), _TEXT),
            "price": ("e.price / 1e8", _REAL),
            "quantity": ("e.qty / 1e8", _REAL),
            "fee": ("paid", _REAL),
            "fee_currency": ("nullif(currency, '')", _TEXT),
            "kind": ("CASE WHEN kind != 'fill' THEN kind WHEN is_maker THEN 'maker' ELSE 'taker' END", _TEXT),
            # A paper run keeps no orders, so its fills carry the order's id in place of a client id.
            "order_id": ("coalesce(order_id, CAST(client_id AS INTEGER), 0)", _WHOLE),
            "fee_value": ("coalesce(value, paid)", _REAL),
        },
    ),
    "funding": (
        "entries WHERE kind = 'funding' ORDER BY ts_ns, rowid",
        {"time": ("ts_ns", _TIME), "symbol": ("market", _TEXT), "paid": ("paid", _REAL)},
    ),
    "payments": (
        "entries WHERE NOT qty AND kind != 'funding' ORDER BY ts_ns, rowid",
        {
            "time": ("ts_ns", _TIME),
            "kind": ("kind", _TEXT),
            "venue_type": ("nullif(label, '')", _TEXT),
            "symbol": ("nullif(market, '')", _TEXT),
            "received": ("-paid", _REAL),
            "currency": ("currency", _TEXT),
            "value": ("0 - value", _REAL),
        },
    ),
    "equity": (
        "samples ORDER BY ts_ns",
        {"time": ("ts_ns", _TIME)}
        | {name: (name, _REAL) for name in ("equity", "fees", "funding", "twin_gap", "transfers")},
    ),
    "events": ("notes ORDER BY rowid", {"time": ("ts_ns", _TIME), "text": ("text", _TEXT)}),
    "orders": (
        "orders ORDER BY order_id",
        {
            "time": ("created_ns", _TIME),
            "order_id": ("order_id", _WHOLE),
            "symbol": ("market", _TEXT),
            "side": (_SIDE.format(""), _TEXT),
            "price": ("nullif(price, 0) / 1e8", _REAL),
            "quantity": ("qty / 1e8", _REAL),
            "filled": ("filled / 1e8", _REAL),
        }
        | {name: (name, _TEXT) for name in ("state", "client_id", "venue_id")}
        | {"type": (_ORDER_TYPE, _TEXT), "is_protective": ("is_protective", _WHOLE)},
    ),
    "twin": (
        "comparisons ORDER BY order_id",
        {
            "time": ("ts_ns", _TIME),
            "order_id": ("order_id", _WHOLE),
            "symbol": ("symbol", _TEXT),
            "side": (_SIDE.format(""), _TEXT),
        }
        | {name: (f"nullif({name}, 0)" if "price" in name else name, _REAL) for name in _COMPARED.split()},
    ),
}
_LIVE_ONLY = "payments", "orders", "twin"


def read_table(journal: Journal, name: str) -> pl.DataFrame:
    source, columns = _TABLES[name]
    cursor = journal.query(f"SELECT {', '.join(sql for sql, _ in columns.values())} FROM {source}")
    schema = {column: _WHOLE if kind == _TIME else kind for column, (_, kind) in columns.items()}
    parts = [pl.DataFrame(schema=schema)]
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        parts.append(pl.DataFrame(rows, schema, orient="row"))
    table = pl.concat(parts)
    return (_up_to_date(table, journal) if name == "equity" else table).with_columns(
        pl.col("time").cast(_TIME)
    )


def _up_to_date(curve: pl.DataFrame, journal: Journal) -> pl.DataFrame:
    """A live run books a fill at once and samples later, so its summary closes the curve."""
    summary = summary_of(journal)
    if curve.is_empty() or "markets" not in summary:
        return curve
    last = curve.row(-1, named=True)
    now = last | {name: summary[name] for name in ("fees", "funding", "transfers")}
    now["equity"] = summary["equity_at_mark"]
    if now == last:
        return curve
    [(booked_ns,)] = journal.query("SELECT coalesce(max(ts_ns), 0) FROM entries")
    now["time"] = max(last["time"] + 1, summary["last_ts_ns"], booked_ns)
    return pl.concat([curve, pl.DataFrame([now], curve.schema)])


def _recent_decisions(journal: Journal) -> pl.DataFrame:
    try:
        rows = journal.select(PackedDecisions, "1 ORDER BY end_byte")
        by_strategy: dict[frozenset[int], list[DecisionPage]] = {}
        for page in (DecisionPage.unpacked(row.content) for row in rows):
            by_strategy.setdefault(frozenset(page.names), []).append(page)
    except DamagedState:
        raise journal.damage("its log of decisions cannot be read") from None
    frames = [decisions_frame(partial(iter, list(merged(pages)))) for pages in by_strategy.values() or [[]]]
    return (
        frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal").sort("time", maintain_order=True)
    )


def export_run(state: Path, out: Path, file_format: str) -> dict[str, int]:
    """Return each table's number of rows."""
    counts = {}
    with journal_in(state) as journal:
        for name in (*_TABLES, "decisions"):
            table = read_table(journal, name) if name in _TABLES else _recent_decisions(journal)
            content = io.BytesIO()
            if name in _LIVE_ONLY and table.is_empty():
                continue
            if file_format == "parquet":
                table.write_parquet(content)
            else:  # the apostrophe keeps a spreadsheet from running a name as a formula
                table = table.rename(lambda label: re.sub(_FORMULA, r"'\1", label))
                table.with_columns(cs.string().str.replace(_FORMULA, "'$1")).write_csv(content)
            write_whole(out.expanduser() / f"{name}.{file_format}", content.getvalue())
            counts[name] = len(table)
    return counts
