"""From a file or a frame to bars on one calendar."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tapewise.replay.bars import cells
from tapewise.replay.bars.bars import FIELDS, Bars
from tapewise.replay.bars.columns import ROLES, Sheet, plain
from tapewise.replay.bars.options import BarOptions
from tapewise.replay.bars.rows import Asset, read_rows, settled
from tapewise.replay.bars.sheets import sheet_of_file, sheet_of_frame
from tapewise.replay.bars.tidying import tidied
from tapewise.replay.candles.actions import splits_in, splits_in_words
from tapewise.replay.tables.table import quoted
from tapewise.venue.errors import InputError

COMPUTED_RISK = "turbulence"


def read_bars(source: Any, options: BarOptions, risk_column: str | None = None) -> Bars:
    """`source` is a path or a frame. The bars have a risk figure if `risk_column` asks for one."""
    is_file = isinstance(source, str | os.PathLike)
    sheet = sheet_of_file(Path(source).expanduser()) if is_file else sheet_of_frame(source)
    risk = sheet.find([risk_column or COMPUTED_RISK])
    if risk is None and risk_column and plain(risk_column) != COMPUTED_RISK:
        raise InputError(f"{sheet.name} has no risk column {quoted(risk_column)}; it has {sheet.labels()}")
    known = settled(sheet, options)
    rows, assets, tickers, dates, has_dates, _ = read_rows(sheet, known)
    for symbol in (symbol for symbol in options.symbols if symbol.strip().upper() not in tickers):
        listed = ", ".join(sorted(tickers)) or "one asset, with no name"
        raise InputError(f"{sheet.name} has no prices of {quoted(symbol.strip().upper())}; it has {listed}")
    risks = cells.numbers(risk.cells, known.decimal or ".").gather(rows["row"]) if risk else None
    rows = rows.with_columns(risk=risks)
    unpriced = rows.group_by("ts_ns").agg(pl.col("close").count()).filter(close=0).height
    # A frame keeps a dated row with no price, as its rows are the env's steps.
    rows = rows.filter(pl.col("close").is_not_null() | (not is_file and not options.symbols))
    if not rows["close"].count():
        raise InputError(f"{sheet.name} has no price in its column {quoted(assets[0].price.label)}")

    bars = _gridded(rows := _without_repeats(sheet, rows, dates))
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
    bars = tidied(replace(bars, notes=tuple(notes)), sheet.name, options, needs_risk=risk_column is not None)
    _warn_of_splits(sheet, rows.filter(pl.col("ts_ns").is_between(*bars.ts_ns[[0, -1]].tolist())))
    return bars


def _warn_of_splits(sheet: Sheet, rows: pl.DataFrame) -> None:
    adjusted = next((c for c in sheet.columns if plain(c.label) in ROLES["adjusted"]), None)
    remedy = (
        f"give --price-column {quoted(adjusted.label)}" if adjusted else "`tapewise tape import` applies it"
    )
    for own in rows.drop_nulls("close").sort("ts_ns").partition_by("key"):
        splits = splits_in(*(own[name].to_numpy() for name in ("close", "split", "adjusted")))
        if listed := ", ".join(splits_in_words(splits, own["ts_ns"].to_numpy())):
            whose = own["tic"][0] or sheet.name
            message = f"{whose} has a split of {listed}, which these prices show as a real move: {remedy}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)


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


def _gridded(rows: pl.DataFrame) -> Bars:
    rows = rows.filter(pl.col("close").count().over("key") > 0)
    ts_ns, at = np.unique(rows["ts_ns"].to_numpy(), return_inverse=True)
    asset = rows["key"].rank("dense").to_numpy().astype(np.intp) - 1
    names = tuple(name or None for name in rows["tic"].gather(np.unique(asset, return_index=True)[1]))
    risk = np.fmax.reduce(cells.as_grid(rows["risk"].cast(pl.Float64), at, asset), axis=1)
    grids: dict[str, Any] = {role: cells.as_grid(rows[role], at, asset) for role in FIELDS}
    return Bars(ts_ns, names, risk=risk, **grids)


def _price_note(sheet: Sheet, asset: Asset, bars: Bars, options: BarOptions) -> str:
    note, adjusted = f"prices are from {quoted(bars.price_column)}", None
    if not options.price_column:
        adjusted = sheet.find(ROLES["adjusted"], asset.price.ticker)
    if adjusted and not adjusted.cells.equals(asset.price.cells):
        return f"{note}; to count dividends too, give --price-column {quoted(adjusted.label)}"
    return note
