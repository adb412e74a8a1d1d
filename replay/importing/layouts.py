"""Recognising a table: what each column means, and so what the table holds."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

import polars as pl

from tapewise.replay.importing.candle_tables import holds_candles
from tapewise.replay.importing.clues import finest_time, symbol_column
from tapewise.replay.importing.options import ImportOptions
from tapewise.replay.importing.roles import ROLES, named_roles, roles_by_name
from tapewise.replay.source import Prints
from tapewise.replay.tables.numbers import as_text, to_floats
from tapewise.replay.tables.table import PLACE, Table, plain_name, quoted
from tapewise.venue.errors import InputError

Content: TypeAlias = Literal[
    "trades", "quotes", "book changes", "book snapshots", "funding", "marks", "candles"
]

_NEEDS: dict[Content, set[str]] = {
    "book changes": {"is_snapshot", "side", "price", "qty"},
    "trades": {"price", "qty"},
    "quotes": {"bid", "bid_qty", "ask", "ask_qty"},
    "marks": {"mark"},
    "funding": {"rate"},
}
_SIDE_WORDS = ("buy", "sell", "b", "s")
# Files with no header, by their first row: a time in seconds (S) or finer (T), number, boolean, side, other.
_HEADERLESS: list[tuple[str, str, str, Prints | None]] = [
    ("[nST]{5}Tbb?", "Binance aggTrades", "id,price,qty,_,_,time,buyer_is_maker", "aggregated"),
    ("[nST]{4}Tbb?", "Binance trades", "id,price,qty,_,time,buyer_is_maker", "raw"),
    ("[nST]{5}TT", "Binance bookTicker", "id,bid,bid_qty,ask,ask_qty,time", None),
    ("T[nSTx]xs[nS]{3}", "freqtrade trades", "time,id,_,side,price,qty", None),
    ("[nST]snnT", "OKX trades", "id,side,qty,price,time", None),
    ("Sn[nS]", "Kraken trades", "time,price,qty", "raw"),
    ("Sn[nS]sxx?[nS]?", "Kraken trades", "time,price,qty,side", "raw"),
    ("nnSsxx[nS]?", "Kraken trades", "price,qty,time,side", "raw"),
]


@dataclass(frozen=True)
class Layout:
    content: Content
    columns: dict[str, str]  # by role
    source: str | None = None  # whose layout it is, where that decided the columns
    prints: Prints | None = None

    def describe(self, has_header: bool) -> str:
        shown = {role: name for role, name in self.columns.items() if role in ROLES and role != "print_type"}
        named = (
            f"{role} from {quoted(name) if has_header else f'column {name}'}" for role, name in shown.items()
        )
        return f"read as {self.source or self.content}: {', '.join(named)}"


def recognise(table: Table, options: ImportOptions) -> Layout:
    given = options.columns
    if given is None and (known := _funding_candles(table) or _headerless(table)):
        return known
    if holds_candles(table, options):
        return Layout("candles", {})
    if given is None and not table.has_header:
        first = ", ".join(quoted(cell or "") for cell in table.head.drop(PLACE).row(0)[:12])
        raise InputError(
            f"{table.name} has no header, and its layout is not a known one. Its first row is {first}. "
            "Name its columns in order: --columns time,price,qty,side or time,open,high,low,close,volume"
        )
    names = {plain_name(name) for name in table.columns}
    named = named_roles(table, given) if given is not None else {}
    columns = roles_by_name(table, named, given)
    if given is None or "=" in given:
        columns = _by_their_cells(table, columns, named)
    # Coinbase's side is the maker's. Whoever flips the sides knows that already.
    is_coinbase = {"makerorderid", "takerorderid"} <= names and "side" in columns.keys() - named.keys()
    if is_coinbase and not (options.flip_sides or options.taker_buy):
        columns["maker_side"] = columns.pop("side")
    if given is None and {"percentage", "depth"} <= names:
        raise InputError(
            f"{table.name} holds depth totals by percent from the mid, which give no price levels"
        )
    if "time" in columns and (levels := _snapshot_levels(table)):
        return Layout("book snapshots", columns | levels)
    content = _content(table, columns)
    is_raw = {"isbuyermaker", "trdmatchid", "localtimestamp"} & names
    is_aggregated = {"aggtradeid", "firsttradeid", "f"} & names
    return Layout(content, columns, prints="aggregated" if is_aggregated else "raw" if is_raw else None)


def _by_their_cells(table: Table, columns: dict[str, str], named: dict[str, str]) -> dict[str, str]:
    free = [name for name in table.columns if name not in columns.values()]
    if "time" in columns and not ("time" in named or "date" in columns):
        columns = columns | {"time": finest_time(table.head, columns["time"], free)}
    price = next((columns[role] for role in ("price", "bid", "mark") if role in columns), None)
    is_named = "symbol" in named or ("symbol" in columns and table.head[columns["symbol"]].n_unique() > 1)
    if not is_named and (found := symbol_column(table.head, price, free)):
        return columns | {"symbol": found}
    return columns


def _content(table: Table, columns: dict[str, str]) -> Content:
    for content, needs in _NEEDS.items():
        if needs | {"time"} <= set(columns):
            # Funding histories often list the mark at each settlement, which is no stream of marks.
            is_history = content == "marks" and "rate" in columns and "funding_time" not in columns
            return "funding" if is_history else content
    nearest = max(_NEEDS["trades"], _NEEDS["quotes"], key=lambda needs: len(needs & set(columns)))
    needs = {"rate"} if "rate" in columns else nearest
    missing = sorted((needs | {"time"}) - set(columns))
    raise InputError(
        f"{table.name} has no column that reads as {' or '.join(missing)}. Its columns are "
        f"{', '.join(map(quoted, table.columns[:20]))}. Name it with --columns {missing[0]}=NAME"
    )


def _headerless(table: Table) -> Layout | None:
    if table.has_header:
        return None
    cells = [(cell or "").strip() for cell in table.head.drop(PLACE).row(0)]
    shape = "".join(map(_shape_of, cells[:12]))
    for pattern, source, roles, prints in _HEADERLESS:
        if re.fullmatch(pattern + "x?" * (not cells[-1]), shape):
            columns = named_roles(table, roles)
            if source == "Binance trades" and _fourth_column_is_coins(table):
                columns["base_qty"] = table.columns[3]
            return Layout(_content(table, columns), columns, source, prints)
    return None


def _shape_of(cell: str) -> str:
    number = to_floats(pl.Series([cell])).fill_null(to_floats(pl.Series([cell]), ","))[0]
    if number is not None:
        return "T" if number >= 1e12 else "S" if 1e9 <= number < 1e10 else "n"
    return "b" if cell.lower() in ("true", "false") else "s" if cell.lower() in _SIDE_WORDS else "x"


def _fourth_column_is_coins(table: Table) -> bool:
    """It is price times quantity, except for COIN-M contracts of 10 or 100 USD."""
    price, qty, fourth = (to_floats(table.head[name].head(100)) for name in table.columns[1:4])
    value = fourth * price / qty
    is_contract = (((value / 10 - 1).abs() < 1e-3) | ((value / 100 - 1).abs() < 1e-3)).all(ignore_nulls=False)
    return bool(is_contract) and not ((fourth / (price * qty) - 1).abs() < 1e-3).all()


def _funding_candles(table: Table) -> Layout | None:
    """freqtrade stores a funding rate as a candle's open, with zero for the rest."""
    names = [plain_name(name) for name in table.columns]
    if len(names) != 6 or (table.has_header and names[1:5] != ["open", "high", "low", "close"]):
        return None
    rest = (as_text(table.head[name]).cast(pl.Float64, strict=False) for name in table.columns[2:5])
    if not all((column == 0).all(ignore_nulls=False) for column in rest):
        return None
    return Layout("funding", {"time": table.columns[0], "rate": table.columns[1]}, "freqtrade funding")


def _snapshot_levels(table: Table) -> dict[str, str]:
    """Tardis's `bids[0].price` and the like, under roles such as `bids.0.price`."""
    matches = (re.fullmatch(r"(bids|asks)\[(\d+)\]\.(price|amount)", name.lower()) for name in table.columns)
    return {
        ".".join(match.groups()): name for match, name in zip(matches, table.columns, strict=True) if match
    }
