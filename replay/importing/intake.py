"""Where every reader puts what it finds, until all the files are read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

import numpy as np

from tapewise.replay.arrays import where
from tapewise.replay.importing.candle_store import CandleStore
from tapewise.replay.importing.notes import Notes
from tapewise.replay.importing.options import ImportOptions
from tapewise.replay.importing.symbols import identity, name_in_file_name
from tapewise.replay.source import Prints, TapeSymbol
from tapewise.replay.spool import Spool
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events, Kind

UNKNOWN_SIDE = 2  # of a trade, until it is inferred
_MAX_SYMBOLS = 10_000


class Intake:
    def __init__(self, options: ImportOptions, scratch: Path | None) -> None:
        self.options, self.scratch, self.notes = options, scratch, Notes()
        self.trades, self.book, self.marks = Spool(scratch), Spool(scratch), Spool(scratch)
        self.candles = CandleStore()
        self.funding: dict[tuple[int, int], float] = {}  # by time and symbol id
        self.symbols: dict[int, TapeSymbol] = {}
        self.exchanges: set[str] = set()
        self.prints: set[Prints | None] = set()
        self.trade_count = self.sideless_trades = 0
        # For each file and symbol: the symbol's id, and the first and last time.
        self.trade_spans: list[tuple[int, int, int]] = []
        self._ids: dict[str, int] = {}
        self.unnamed_file: str | None = None  # the first whose rows name no symbol
        self.files = 0

    @contextmanager
    def reading(self, file: str, given_name: str | None) -> Iterator[None]:
        self._file, self.given_name = file, given_name
        self._names_in_file: set[str] = set()
        self._spans: dict[int, tuple[int, int]] = {}
        self.book_is_quotes = False  # which stand alone, so that a file of them can be read backwards
        self.notes.file = PurePath(file).name
        yield
        orders = {self.trades.end_part(turn_round=True), self.book.end_part(turn_round=self.book_is_quotes)}
        self.marks.end_part()
        if "descending" in orders:
            self.notes.say("rows were newest first, and are now sorted")
        if "unsorted" in orders:
            self.notes.say("rows were out of time order, and are now sorted")
        self.trade_spans += [(symbol_id, *span) for symbol_id, span in self._spans.items()]
        self.notes.file = None
        self.files += 1

    def name_of(self, name_in_rows: str | None) -> str | None:
        from_path = (name_in_file_name(part) for part in PurePath(self._file).parts[:-3:-1])
        return self.given_name or name_in_rows or next(filter(None, from_path), None)

    def symbol_id(self, name_in_rows: str | None) -> int:
        if name_in_rows:
            self._names_in_file.add(identity(name_in_rows))
        if self.given_name and len(self._names_in_file) > 1:
            raise InputError(f"{self._file} names several symbols, so --symbol cannot give it one name")
        name = self.name_of(name_in_rows)
        if name is None:
            self.unnamed_file = self.unnamed_file or self._file
        symbol_id = 1 if name is None else self._ids.setdefault(identity(name), len(self._ids) + 1)
        if self.unnamed_file and len(self._ids) > 1:
            raise InputError(
                f"{self.unnamed_file} has rows that name no symbol, and there are several: "
                "give --symbol once for each source"
            )
        if symbol_id > _MAX_SYMBOLS:
            raise InputError(f"{self._file} has over {_MAX_SYMBOLS:,} symbols: check its --columns")
        if symbol_id not in self.symbols or self.symbols[symbol_id].name is None:
            self.symbols[symbol_id] = TapeSymbol(symbol_id, name)
        return symbol_id

    def add_trades(self, trades: Events, prints: Prints | None) -> None:
        priced = where(trades, trades["price"] > 0)
        kept = where(priced, priced["qty"] > 0)
        self.notes.count("left out {} print{s} with a price of zero", len(trades) - len(priced))
        self.notes.count("left out {} print{s} with a quantity of zero", len(priced) - len(kept))
        if not len(kept):
            return
        sideless = kept["side"] == UNKNOWN_SIDE
        if self.options.flip_sides:
            kept = kept.copy()
            kept["side"] ^= ~sideless
            self.notes.say("buys and sells were swapped, as asked")
        self.trades.add(kept)
        self.prints.add(prints)
        self.trade_count += len(kept)
        self.sideless_trades += int(np.count_nonzero(sideless))
        ids, times = kept["symbol_id"], kept["ts_ns"]
        for symbol_id in np.flatnonzero(np.bincount(ids)).tolist():
            first, last = self._spans.get(symbol_id, (times[0], times[0]))
            self._spans[symbol_id] = (min(first, times.min()), max(last, times.max()))

    def add_marks(self, marks: Events) -> None:
        marks["kind"] = Kind.MARK
        self.marks.add(where(marks, marks["price"] > 0))
