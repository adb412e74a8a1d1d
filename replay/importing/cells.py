"""Reading a table's cells by their roles. A bad cell is an error that names its line, column and value."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tapewise.replay.importing.amounts import Floats, in_base_coin, price_units, qty_units
from tapewise.replay.importing.intake import Intake
from tapewise.replay.importing.layouts import Layout
from tapewise.replay.source import Ints
from tapewise.replay.tables.numbers import as_text, decimal_mark, to_floats
from tapewise.replay.tables.table import PLACE, Table, quoted
from tapewise.replay.tables.times import TimeReader
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT, Events

_NUMBER_ROLES = ("price", "qty", "amount", "bid", "ask", "rate", "mark")  # how such roles end
_NOTHING = r"(?i)^\s*(|nan|null|none|n/?a|-)\s*$"


class Cells:
    """Iterating moves it from chunk to chunk. `good` marks the chunk's rows that have had no bad cell."""

    def __init__(self, table: Table, layout: Layout, intake: Intake) -> None:
        self.table, self.layout, self.intake = table, layout, intake
        self._chunk, options = table.head, intake.options
        numbers = [table.head[name] for role, name in layout.columns.items() if role.endswith(_NUMBER_ROLES)]
        with self._naming_the_file():
            self._decimal = options.decimal or decimal_mark(numbers)
        if self._decimal == ",":
            intake.notes.say("numbers have a decimal comma")
        self.clocks = {
            role: TimeReader(options.time_unit, options.timezone, options.date_order, self._decimal)
            for role in ("time", "recv_time", "funding_time")
        }
        if "time" in layout.columns and "utc" in layout.columns["time"].lower():
            self.clocks["time"].timezone = options.timezone or "UTC"
        self.good = np.ones(0, np.bool_)
        self._groups: list[tuple[str | None, slice | Ints]] = []
        self._exchange: str | None = None

    def __iter__(self) -> Iterator["Cells"]:
        for chunk in self.table.chunks():
            self._chunk, self.good = chunk, np.ones(len(chunk), np.bool_)
            yield self
            self.intake.notes.count(
                "left out {} row{s} that could not be read", (~self.good).sum(), caution=True
            )

    def __contains__(self, role: str) -> bool:
        return role in self.layout.columns

    def column(self, role: str) -> pl.Series:
        return self._chunk[self.layout.columns[role]]

    def words(self, role: str, *, keep_case: bool = False) -> tuple[list[str], Ints]:
        """A column of few values: those values, and each row's index among them."""
        text = as_text(self.column(role)).fill_null("")
        values = text.unique(maintain_order=True)
        index = text.cast(pl.Enum(values)).to_physical().to_numpy().astype(np.int64)
        return [value.strip() if keep_case else value.strip().lower() for value in values], index

    def refuse(self, role: str, bad: NDArray[np.bool_], why: str) -> None:
        if not (bad := bad & self.good).any():
            return
        if self.intake.options.skip_bad_rows and "--price-scale" not in why:
            self.good &= ~bad
            return
        row = int(bad.argmax())
        value, name = self.column(role)[row], self.layout.columns[role]
        column = f"column {quoted(name) if self.table.has_header else name}"
        is_empty = value is None or not str(value).strip()
        fault = f"{column} is empty" if is_empty else f"{quoted(value)} in {column} {why}"
        remedy = "" if "--" in fault else ". --skip-bad-rows leaves such rows out"
        raise self.table.fault(self._chunk[PLACE][row], fault + remedy)

    def numbers(self, role: str, *, empty: float | None = None) -> Floats:
        """`empty` stands for an empty cell, where one is allowed."""
        floats = to_floats(self.column(role), self._decimal)
        if floats.null_count():
            bad = floats.is_null()
            if empty is not None:
                bad &= ~as_text(self.column(role)).str.contains(_NOTHING).fill_null(True)
            self.refuse(role, bad.to_numpy(), "is not a number")
        return floats.fill_null(empty or 0.0).to_numpy()

    def times(self, role: str) -> Ints:
        """0 for an empty cell, which only the row's own time may not have."""
        column, clock = self.column(role), self.clocks[role]
        if role == "time" and "date" in self:
            column = as_text(self.column("date")) + " " + as_text(column)
        with self._naming_the_file():
            times = clock.read(column)
        if role == "time" and times.null_count():
            self.refuse(role, times.is_null().to_numpy(), f"is not a time: {clock.remedy()}")
        return times.fill_null(0).to_numpy()

    def events(self) -> Events:
        """A row for each of the chunk's, with its times, id and symbol."""
        rows = np.zeros(len(self._chunk), EVENT)
        rows["ts_ns"] = rows["recv_ts_ns"] = times = self.times("time")
        if "recv_time" in self:
            received = self.times("recv_time")
            rows["recv_ts_ns"] = np.where(received, received, times)
        if "id" in self:
            ids = self.column("id")
            ids = ids if ids.dtype.is_numeric() else as_text(ids).str.strip_chars()
            rows["id"] = ids.cast(pl.Int64, strict=False).fill_null(0).clip(0).to_numpy()
        if "exchange" in self:
            exchanges = [name for name in self.words("exchange")[0] if name]
            self.intake.exchanges.update(exchanges)
            self._exchange = exchanges[0] if exchanges else None
        self._groups = list(self._rows_by_symbol())
        for name, members in self._groups:
            rows["symbol_id"][members] = self.intake.symbol_id(name)
        return rows

    def price_units(self, role: str, prices: Floats) -> Ints:
        return price_units(prices, self.intake, partial(self.refuse, role))

    def qty_units(self, role: str, sizes: Floats, prices: Floats | None) -> Ints:
        """With `prices`, sizes that count contracts become coins. Call `events` first."""
        if prices is not None:
            sizes = sizes.copy()
            for name, members in self._groups:
                symbol = name or self.intake.name_of(None)
                sizes[members] = in_base_coin(
                    sizes[members], prices[members], symbol, self._exchange, self.intake
                )
        return qty_units(sizes, self.intake, partial(self.refuse, role))

    def _rows_by_symbol(self) -> Iterator[tuple[str | None, slice | Ints]]:
        names, index = (
            self.words("symbol", keep_case=True) if "symbol" in self else ([""], np.empty(0, np.int64))
        )
        if len(names) == 1:
            yield names[0] or None, slice(None)
            return
        members = np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])
        for name, rows in zip(names, members, strict=True):
            if self.good[rows].any():
                yield name or None, rows

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.table.name}: {error}") from None
