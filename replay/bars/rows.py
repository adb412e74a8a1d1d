"""A sheet as a row for each asset and time, whether its assets stand side by side or one under the other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import polars as pl

from tapewise.replay.bars import cells
from tapewise.replay.bars.bars import FIELDS
from tapewise.replay.bars.columns import PRICE_NAMES, ROLES, Column, Sheet, plain
from tapewise.replay.bars.options import BarOptions
from tapewise.replay.tables.dates import find_date_order
from tapewise.replay.tables.numbers import as_text, decimal_mark
from tapewise.replay.tables.table import quoted
from tapewise.venue.errors import InputError

ACTIONS = "split", "dividend", "adjusted"


class Asset(NamedTuple):
    """In a long table, all assets share one of these."""

    name: str | None
    price: Column
    others: dict[str, Column]  # by role


class Rows(NamedTuple):
    frame: pl.DataFrame  # row, key, tic, ts_ns, FIELDS and ACTIONS
    assets: list[Asset]
    tickers: set[str]  # as keys, with those that were not asked for
    dates: pl.Series | None
    has_dates: bool  # and not just row numbers
    bad: int  # the rows that were skipped


def settled(sheet: Sheet, options: BarOptions) -> BarOptions:
    """With the decimal mark and the order of day and month that it shows."""
    assets = _assets(sheet, options.price_column)[:10]
    with _naming(sheet):
        mark = options.decimal or decimal_mark(c.cells for a in assets for c in (a.price, *a.others.values()))
        dates, order = cells.date_cells(sheet), options.date_order
        if not order and dates is not None and dates.dtype == pl.String:
            order = find_date_order(dates)
    return options.model_copy(update={"decimal": mark, "date_order": order})


def read_rows(sheet: Sheet, options: BarOptions, skips_bad: bool = False) -> Rows:
    """The options must be settled. The rows of a ticker that was not asked for are not looked at."""
    assets = _assets(sheet, options.price_column)
    with _naming(sheet):
        dates = cells.date_cells(sheet)
        times, has_dates = (
            (None, False) if dates is None else cells.times(dates, options, options.decimal or ".")
        )
    parts = [_rows_of(sheet, asset, times, options, skips_bad) for asset in assets]
    frame, bad = pl.concat(rows for rows, _, _ in parts), sum(count for _, _, count in parts)
    undated = frame.filter(pl.col("ts_ns").is_null(), pl.col("close").is_not_null())["row"]
    if dates is not None and len(undated) and not skips_bad:
        fault = (
            f"{quoted(dates[undated[0]] or '')} is not a date: write it like 2024-01-31 or 2024-01-31 13:45"
        )
        raise sheet.fault(undated[0], fault)
    tickers = {ticker for _, own, _ in parts for ticker in own}
    return Rows(frame.drop_nulls("ts_ns"), assets, tickers, dates, has_dates, bad + len(undated))


def _assets(sheet: Sheet, price_columns: Sequence[str]) -> list[Asset]:
    if len(price_columns) > 1:  # a table of closes, one column an asset
        chosen = [_price_column(sheet, [name], None) for name in price_columns]
        return [Asset(column.label, column, {}) for column in chosen]
    assets = []
    for ticker in sheet.tickers() or [None]:
        price = _price_column(sheet, price_columns, ticker)
        others = {role: found for role in (*FIELDS, *ACTIONS) if (found := sheet.find(ROLES[role], ticker))}
        assets.append(Asset(ticker, price, others))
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


def _rows_of(
    sheet: Sheet, asset: Asset, times: pl.Series | None, options: BarOptions, skips_bad: bool
) -> tuple[pl.DataFrame, list[str], int]:
    mark, count = options.decimal or ".", len(asset.price.cells)
    tickers = pl.repeat(asset.name or "", count, eager=True)
    if (named := asset.name is None and sheet.find(ROLES["tic"])) and named.cells.count():
        tickers = as_text(named.cells).str.normalize("NFKC").str.strip_chars().fill_null("")
    keys = tickers.str.to_uppercase()
    is_wanted = keys.is_in([symbol.strip().upper() for symbol in options.symbols] + [""]) | (
        not options.symbols
    )
    price = asset.price._replace(cells=pl.select(pl.when(is_wanted).then(asset.price.cells)).to_series())
    close, bad = cells.prices(sheet, price, mark, skips_bad)
    if named and named.cells.count() and len(unnamed := ((tickers == "") & close.is_not_null()).arg_true()):
        raise sheet.fault(unnamed[0], f"it has a price, but nothing in {quoted(named.label)}")

    values = {role: cells.numbers(column.cells, mark) for role, column in asset.others.items()}
    if plain(asset.price.label) in ROLES["adjusted"] and "close" in values:
        factor = close / values["close"]
        values |= {role: values[role] * factor for role in ("open", "high", "low") if role in values}
    empty = pl.repeat(None, count, dtype=pl.Float64, eager=True)
    columns = {role: values.get(role, empty) for role in (*FIELDS, *ACTIONS)} | {"close": close}
    labels = {"key": keys, "tic": tickers, "ts_ns": cells.row_numbers(keys) if times is None else times}
    rows = pl.DataFrame(labels | columns).with_row_index("row").filter(is_wanted)
    return (
        rows,
        keys.filter(~cells.is_empty(asset.price.cells)).unique().to_list() if options.symbols else [],
        bad,
    )


@contextmanager
def _naming(sheet: Sheet) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if sheet.name in str(error) else f"{sheet.name}: {error}") from None
