"""From a file or a frame to bars, whether its assets stand side by side or one under the other."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tapewise.replay.bars import cells
from tapewise.replay.bars.bars import FIELDS, Bars
from tapewise.replay.bars.columns import PRICE_NAMES, ROLES, Column, Sheet, plain
from tapewise.replay.bars.options import BarOptions
from tapewise.replay.bars.sheets import sheet_of_file, sheet_of_frame
from tapewise.replay.bars.tidying import tidied
from tapewise.replay.tables.numbers import DecimalMark, as_text, decimal_mark
from tapewise.replay.tables.table import quoted
from tapewise.venue.errors import InputError

COMPUTED_RISK = "turbulence"


class _Asset(NamedTuple):
    """In a long table, all assets share one of these."""

    name: str | None
    price: Column
    others: dict[str, Column]  # by role


def read_bars(source: Any, options: BarOptions, risk_column: str | None = None) -> Bars:
    """`source` is a path or a frame. The bars have a risk figure if `risk_column` asks for one."""
    is_file = isinstance(source, str | os.PathLike)
    sheet = sheet_of_file(Path(source).expanduser()) if is_file else sheet_of_frame(source)
    assets = _assets(sheet, options.price_column)
    risk = sheet.find([risk_column or COMPUTED_RISK])
    if risk is None and risk_column and plain(risk_column) != COMPUTED_RISK:
        raise InputError(f"{sheet.name} has no risk column {quoted(risk_column)}; it has {sheet.labels()}")
    try:
        written = (c.cells for asset in assets[:10] for c in (asset.price, *asset.others.values()))
        mark = options.decimal or decimal_mark(written)
        dates = cells.date_cells(sheet)
        times, has_dates = (None, False) if dates is None else cells.times(dates, options, mark)
    except InputError as error:
        raise InputError(str(error) if sheet.name in str(error) else f"{sheet.name}: {error}") from None
    rows = pl.concat(_rows(sheet, asset, times, mark) for asset in assets)
    rows = rows.with_columns(risk=cells.numbers(risk.cells, mark).gather(rows["row"]) if risk else None)
    unpriced = rows.drop_nulls("ts_ns").group_by("ts_ns").agg(pl.col("close").count()).filter(close=0).height
    # A frame keeps a dated row with no price, as its rows are the env's steps.
    rows = rows.filter(pl.col("close").is_not_null() | (pl.col("ts_ns").is_not_null() & (not is_file)))
    if not rows["close"].count():
        raise InputError(f"{sheet.name} has no price in its column {quoted(assets[0].price.label)}")
    if dates is not None and (undated := rows.filter(pl.col("ts_ns").is_null())["row"]).len():
        fault = (
            f"{quoted(dates[undated[0]] or '')} is not a date: write it like 2024-01-31 or 2024-01-31 13:45"
        )
        raise sheet.fault(undated[0], fault)
    bars = _gridded(sheet, _without_repeats(sheet, rows, dates), options.symbols)
    bars = replace(
        bars,
        has_dates=has_dates,
        risk=bars.risk if risk else None,
        risk_column=risk.label if risk else None,
        price_column=", ".join(dict.fromkeys(asset.price.label for asset in assets)),
    )
    notes = [_price_note(sheet, assets[0], bars, options)]
    if is_file and unpriced:
        notes.append(
            f"{unpriced:,} {'dates are' if unpriced > 1 else 'date is'} left out for lack of a price"
        )
    bars = replace(bars, notes=tuple(notes))
    return tidied(bars, sheet.name, options, needs_risk=risk_column is not None)


def _assets(sheet: Sheet, price_columns: Sequence[str]) -> list[_Asset]:
    if len(price_columns) > 1:  # a table of closes, one column an asset
        chosen = [_price_column(sheet, [name], None) for name in price_columns]
        return [_Asset(column.label, column, {}) for column in chosen]
    assets = []
    for ticker in sheet.tickers() or [None]:
        price = _price_column(sheet, price_columns, ticker)
        others = {role: found for role in FIELDS if (found := sheet.find(ROLES[role], ticker))}
        assets.append(_Asset(ticker, price, others))
    return assets


def _price_column(sheet: Sheet, chosen: Sequence[str], ticker: str | None) -> Column:
    if column := sheet.find(chosen or PRICE_NAMES, ticker):
        return column
    whose = f" for {ticker}" if ticker else ""
    if chosen:
        raise InputError(f"{sheet.name} has no column {quoted(chosen[0])}{whose}; it has {sheet.labels()}")
    raise InputError(
        f"{sheet.name} has no close column{whose}; it has {sheet.labels()}. Say which holds the prices with "
        "--price-column NAME, or name several if each is an asset"
    )


def _rows(sheet: Sheet, asset: _Asset, times: pl.Series | None, mark: DecimalMark) -> pl.DataFrame:
    close = cells.prices(sheet, asset.price, mark)
    empty = pl.Series([None] * len(close), dtype=pl.Float64)
    values = {role: cells.numbers(asset.others[role].cells, mark) for role in asset.others}
    if plain(asset.price.label) in ROLES["adjusted"] and "close" in values:
        factor = close / values["close"]
        values |= {role: values[role] * factor for role in ("open", "high", "low") if role in values}
    tickers = pl.Series([asset.name or ""] * len(close))
    if asset.name is None and (named := sheet.find(ROLES["tic"])) and named.cells.count():
        tickers = as_text(named.cells).str.normalize("NFKC").str.strip_chars().fill_null("")
        if (unnamed := ((tickers == "") & close.is_not_null()).arg_true()).len():
            raise sheet.fault(unnamed[0], f"it has a price, but nothing in {quoted(named.label)}")
    keys = {"key": tickers.str.to_uppercase(), "tic": tickers}
    keys["ts_ns"] = cells.row_numbers(keys["key"]) if times is None else times
    columns = {role: values.get(role, empty) for role in FIELDS} | {"close": close}
    return pl.DataFrame(keys | columns).with_row_index("row")


def _without_repeats(sheet: Sheet, rows: pl.DataFrame, dates: pl.Series | None) -> pl.DataFrame:
    is_shadowed = pl.col("close").is_null() & (pl.col("close").count().over("key", "ts_ns") > 0)
    rows = rows.filter(~is_shadowed).unique(["key", "ts_ns", "close"], keep="first", maintain_order=True)
    clashes = rows.filter(~pl.struct("key", "ts_ns").is_first_distinct())
    if dates is not None and len(clashes):
        row, tic = clashes["row"][0], clashes["tic"][0]
        remedy = "delete one" if tic else "delete one, or add a column `tic` if they are of two assets"
        raise sheet.fault(
            row, f"{quoted(dates[row])} has two different prices{tic and f' of {tic}'}: {remedy}"
        )
    return rows


def _gridded(sheet: Sheet, rows: pl.DataFrame, symbols: Sequence[str]) -> Bars:
    rows = rows.filter(pl.col("close").count().over("key") > 0)
    known, wanted = set(rows["key"].unique()), [symbol.strip().upper() for symbol in symbols]
    if lacking := [symbol for symbol in wanted if symbol not in known]:
        listed = ", ".join(sorted(known)) or "one asset, with no name"
        raise InputError(f"{sheet.name} has no prices of {quoted(lacking[0])}; it has {listed}")
    if wanted:
        rows = rows.filter(pl.col("key").is_in(wanted), pl.col("close").is_not_null())
    ts_ns, at = np.unique(rows["ts_ns"].to_numpy(), return_inverse=True)
    asset = rows["key"].rank("dense").to_numpy().astype(np.intp) - 1
    names = tuple(name or None for name in rows["tic"].gather(np.unique(asset, return_index=True)[1]))
    risk = np.fmax.reduce(cells.as_grid(rows["risk"].cast(pl.Float64), at, asset), axis=1)
    grids: dict[str, Any] = {role: cells.as_grid(rows[role], at, asset) for role in FIELDS}
    return Bars(ts_ns, names, risk=risk, **grids)


def _price_note(sheet: Sheet, asset: _Asset, bars: Bars, options: BarOptions) -> str:
    note, adjusted = f"prices are from {quoted(bars.price_column)}", None
    if not options.price_column:
        adjusted = sheet.find(ROLES["adjusted"], asset.price.ticker)
    if adjusted and not adjusted.cells.equals(asset.price.cells):
        return f"{note}; to count dividends too, give --price-column {quoted(adjusted.label)}"
    return note
