"""Handing each source to the reader for its kind."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.arrays import where
from tapewise.replay.importing import book_tables, funding_tables, trade_tables
from tapewise.replay.importing.amounts import in_base_coin, price_units, qty_units
from tapewise.replay.importing.candle_tables import read_candles, take_candles
from tapewise.replay.importing.cells import Cells
from tapewise.replay.importing.intake import Intake
from tapewise.replay.importing.layouts import Content, Layout, recognise
from tapewise.replay.importing.recordings import is_recording, read_recording
from tapewise.replay.source import UNITS, TapeSymbol
from tapewise.replay.tables.documents import Document
from tapewise.replay.tables.reading import read_table
from tapewise.replay.tables.table import Table
from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events, Kind

_TABLE_READERS: dict[Content, Callable[[Cells], None]] = {
    "trades": trade_tables.read_trades,
    "quotes": book_tables.read_quotes,
    "book changes": book_tables.read_changes,
    "book snapshots": book_tables.read_snapshots,
    "funding": funding_tables.read_funding,
    "marks": funding_tables.read_marks,
}


def read_document(document: Document, intake: Intake) -> None:
    if is_recording(document):
        read_recording(document, intake)
    else:
        read_rows(read_table(document), intake)


def read_rows(table: Table, intake: Intake) -> None:
    layout = recognise(table, intake.options)
    if layout.content == "candles":
        read_candles(table, intake)
    else:
        _read_cells(table, layout, intake)
    for kind, count in table.left_out.items():
        intake.notes.count(f"left out {{}} line{{s}} of {kind}", count, caution=kind == "remarks")


def _read_cells(table: Table, layout: Layout, intake: Intake) -> None:
    intake.notes.say(layout.describe(table.has_header))
    cells = Cells(table, layout, intake)
    _TABLE_READERS[layout.content](cells)
    clock = cells.clocks["time"]
    zone = f", in {clock.timezone} where they name no zone" if clock.used_timezone else ""
    intake.notes.say(f"times are {' and '.join(sorted(clock.forms))}{zone}")
    if clock.assumed_utc:
        intake.notes.say("times name no zone and are read as UTC: --timezone gives another", caution=True)


def read_tape(path: Path, intake: Intake) -> None:
    tape, options = Tape.open(path), intake.options
    is_rescaled = (
        options.price_scale != 1 or options.qty_scale != 1 or options.inverse or options.contract_size
    )
    ids = {}
    for old_id, symbol in tape.symbols.items():
        stand_in = f"symbol {old_id}" if len(tape.symbols) > 1 else None
        ids[old_id] = new_id = intake.symbol_id(symbol.name or stand_in)
        name = intake.symbols[new_id].name
        steps = (None, None) if is_rescaled else (symbol.tick_size, symbol.lot_size)
        intake.symbols[new_id] = TapeSymbol(new_id, None if name == stand_in else name, *steps)
    for note in tape.notes:
        intake.notes.say(note)
    intake.exchanges.update(filter(None, [tape.exchange]))
    intake.funding.update({(ts_ns, ids[old_id]): rate for ts_ns, old_id, rate in tape.funding.tolist()})
    if tape.candle_ns:
        take_candles(tape, ids, intake)
        return
    old_ids, new_ids = np.array(sorted(ids.items()), np.int64).reshape(-1, 2).T
    for batch in tape.batches():
        batch = batch.copy()
        batch["symbol_id"] = new_ids[np.searchsorted(old_ids, batch["symbol_id"])]
        if is_rescaled:
            _rescale(batch, path, intake)
        is_trade, is_mark = batch["kind"] == Kind.TRADE.value, batch["kind"] == Kind.MARK.value
        intake.book.add(where(batch, ~is_trade & ~is_mark))
        intake.add_marks(where(batch, is_mark))
        intake.add_trades(where(batch, is_trade), tape.prints)


def _rescale(batch: Events, path: Path, intake: Intake) -> None:
    def refuse(bad: NDArray[np.bool_], why: str) -> None:
        if bad.any():
            raise InputError(f"{path}: once scaled, a price or quantity {why}")

    prices = batch["price"] / UNITS
    batch["qty"] = qty_units(in_base_coin(batch["qty"] / UNITS, prices, None, None, intake), intake, refuse)
    batch["price"] = price_units(prices, intake, refuse)
