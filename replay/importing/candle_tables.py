"""Tables of candles, a chunk at a time, and tapes of them. The columns are found as `--bars` finds them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from tapewise.replay.arrays import by_symbol
from tapewise.replay.bars import cells
from tapewise.replay.bars.bars import FIELDS
from tapewise.replay.bars.columns import KNOWN, ROLES, Sheet, plain
from tapewise.replay.bars.layouts import candle_labels
from tapewise.replay.bars.options import BarOptions
from tapewise.replay.bars.rows import ACTIONS, Rows, read_rows, settled
from tapewise.replay.bars.sheets import sheets_of
from tapewise.replay.candles.prints import candles_in, plain_column
from tapewise.replay.importing.candle_store import EXTRA, Owner
from tapewise.replay.importing.intake import Intake
from tapewise.replay.importing.options import ImportOptions
from tapewise.replay.importing.symbols import identity
from tapewise.replay.tables.table import Table, quoted
from tapewise.replay.tables.times import TimeReader
from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError
from tapewise.venue.units import DAY_NS

NO_DATE = np.iinfo(np.int64).min
_OF_TRADES = {"qty", "quantity", "size", "amount", "side", "bid", "ask", "bidprice", "askprice"}
# Binance's. Each would add a fifth to a tape, and no feed gives them.
_PASSED_OVER = {"closetime", "quotevolume", "count", "takerbuyvolume", "takerbuyquotevolume", "ignore"}
_MOST_EXTRAS = 64


def holds_candles(table: Table, options: ImportOptions) -> bool:
    if options.price_column:
        return True
    if given := options.columns:
        roles = {plain(item.partition("=")[0]) for item in given.split(",")}
        if "close" in roles or "price" in roles or "=" not in given:
            return "close" in roles
    if not table.has_header:
        return candle_labels(table) is not None
    # A column of two levels is written ('Close', 'AAPL').
    labels = {plain(part) for row in (table.columns, *table.top) for cell in row for part in cell.split(",")}
    roles = {role for role in ("open", "high", "low", "close", "adjusted") if labels & set(ROLES[role])}
    return len(roles) > 2 or (bool(roles & {"close", "adjusted"}) and not labels & _OF_TRADES)


def read_candles(table: Table, intake: Intake) -> None:
    given, notes = intake.options, intake.notes
    options = BarOptions.checked({name: getattr(given, name, None) for name in BarOptions.model_fields})
    extras: list[int] | None = None
    for whole in sheets_of(table, given.columns):
        sheet = _with_counted_times(whole, given) if given.time_unit else whole
        if extras is None:
            options = _for_given_symbol(sheet, settled(sheet, options), intake.given_name)
        rows = read_rows(sheet, options, given.skip_bad_rows)
        if extras is None:
            extras = _extra_columns(sheet, rows, options)
            _describe(sheet, rows, options, intake)
        notes.count("left out {} row{s} that could not be read", rows.bad, caution=True)
        priced = rows.frame.drop_nulls("close")
        added = [(sheet.columns[place].label, sheet.columns[place].cells) for place in extras]
        priced = priced.with_columns(
            cells.numbers(own, options.decimal or ".")
            .gather(priced["row"])
            .alias(EXTRA + plain_column(label))
            for label, own in added
        )
        if rows.dates is None:
            priced = priced.with_columns(ts_ns=pl.lit(NO_DATE))
        for own in priced.partition_by("key"):
            name = intake.name_of(own["tic"][0] or None)
            owner = Owner(intake.symbol_id(own["tic"][0] or None)) if name else Owner(0, table.name)
            intake.candles.add(owner, table.name, own.drop("row", "key", "tic"))


def take_candles(tape: Tape, ids: Mapping[int, int], intake: Intake) -> None:
    """`ids` are the new ones of its symbols."""
    open_rows: dict[int, np.typing.NDArray[np.void]] = {}
    for batch in tape.batches():
        for symbol_id, events in by_symbol(batch):
            whole = np.concatenate([open_rows.get(symbol_id, events[:0]), events])
            starts_ns, values, open_rows[symbol_id] = candles_in(whole, tape.candle_ns, tape.candle_columns)
            if len(starts_ns):
                names = [*FIELDS, *(EXTRA + name for name in tape.candle_columns)]
                rows = pl.DataFrame(values, names, orient="row").with_columns(
                    *(pl.lit(np.nan).alias(name) for name in ACTIONS), ts_ns=starts_ns
                )
                intake.candles.add(Owner(ids[symbol_id]), str(intake.notes.file), rows)
    intake.candles.gaps_ns[str(intake.notes.file)].clear()
    intake.candles.gaps_ns[str(intake.notes.file)][tape.candle_ns] = 1


def _for_given_symbol(sheet: Sheet, options: BarOptions, name: str | None) -> BarOptions:
    """--symbol picks a ticker out of several, and else names the only one."""
    named = sheet.find(ROLES["tic"])
    tickers = sheet.tickers() or (named.cells.cast(pl.String).str.strip_chars().unique() if named else [])
    chosen = [ticker for ticker in tickers if name and ticker and identity(ticker) == identity(name)]
    return options.model_copy(update={"symbols": tuple(chosen)})


def _with_counted_times(sheet: Sheet, given: ImportOptions) -> Sheet:
    dates = cells.date_cells(sheet)
    if not any(column.cells is dates for column in sheet.columns) or dates is None:
        raise InputError(
            f"--time-unit needs one column of times, and {sheet.name} shows none: name it, as in "
            "--columns date=COLUMN"
        )
    times = TimeReader(given.time_unit, given.timezone).read(dates).cast(pl.Datetime("ns", "UTC"))
    return replace(sheet, columns=[c._replace(cells=times) if c.cells is dates else c for c in sheet.columns])


def _extra_columns(sheet: Sheet, rows: Rows, options: BarOptions) -> list[int]:
    """Those of numbers that have a name, and no role."""
    taken, places = KNOWN | _PASSED_OVER | set(map(plain, options.price_column)), {}
    for place, (label, ticker, own) in enumerate(sheet.columns):
        is_named = any(map(str.isalpha, label)) and not plain(label).startswith("unnamed")
        if is_named and not ticker and plain(label) not in taken and own is not rows.dates:
            numbers = cells.numbers(own, options.decimal or ".")
            if not own.dtype.is_temporal() and (numbers.is_not_null() | cells.is_empty(own)).mean() == 1:
                places[plain_column(label)] = place
    if len(places) > _MOST_EXTRAS:
        raise InputError(
            f"{sheet.name} has {len(places)} extra columns of numbers, and the limit is {_MOST_EXTRAS}: "
            "delete those that no formula needs"
        )
    return list(places.values())


def _describe(sheet: Sheet, rows: Rows, options: BarOptions, intake: Intake) -> None:
    first = rows.assets[0]
    found = {role: own.label for role, own in first.others.items() if role in FIELDS} | {
        "close": first.price.label
    }
    intake.notes.say("read as candles: " + ", ".join(f"{r} from {quoted(name)}" for r, name in found.items()))
    if rows.dates is None:
        intake.notes.say("there are no dates, so the rows are days from 1970 on", caution=True)
    elif rows.has_dates and not options.timezone and (rows.frame["ts_ns"] % DAY_NS != 0).any():
        (clock := TimeReader(date_order=options.date_order)).read(rows.dates.head(100))
        if clock.assumed_utc:
            intake.notes.say("times name no zone and are read as UTC: --timezone gives another", caution=True)
