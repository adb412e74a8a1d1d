"""Importing: reading each file for what it is, then making one tape of them all."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tapewise.replay.floxlog.folder import is_floxlog
from tapewise.replay.importing import prints
from tapewise.replay.importing.candle_series import spool_candles
from tapewise.replay.importing.fusion import fuse
from tapewise.replay.importing.intake import Intake
from tapewise.replay.importing.options import ImportOptions
from tapewise.replay.importing.readers import read_document, read_rows, read_tape
from tapewise.replay.merge import Stream, merge
from tapewise.replay.source import Prints, Progress, Source, TapeSymbol, no_progress
from tapewise.replay.spool import Spool, SpoolReader
from tapewise.replay.summary import MIXED, Summary
from tapewise.replay.tables.documents import documents, files_in
from tapewise.replay.tables.frames import FRAME, as_polars, table_of_frame
from tapewise.replay.tape import Frame, Tape, is_frame
from tapewise.venue.errors import InputError
from tapewise.venue.events import FUNDING, Events, Kind

_PathLike = str | os.PathLike[str]


def import_files(
    sources: "_PathLike | Frame | Iterable[_PathLike | Frame]",
    *,
    progress: Progress = no_progress,
    scratch: Path | None = None,
    **options: Any,
) -> Tape:
    """Merge files, folders, tapes and frames into one tape. The options are the flags of `tape import`.

    `tape.notes` says what was understood, and a guess or a loss is a warning too. Until the tape is saved,
    its events wait in a temporary file, in the folder `scratch` if given. `progress` hears of bytes read.
    """
    listed: Any = [sources] if isinstance(sources, str | os.PathLike) or is_frame(sources) else sources
    parts = [as_polars(source) if is_frame(source) else Path(source).expanduser() for source in listed]
    source, cautions = assemble(parts, ImportOptions(**options), progress, scratch)
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    return Tape(source)


def assemble(
    paths: Sequence[Path | pl.DataFrame],
    options: ImportOptions | None = None,
    progress: Progress = no_progress,
    scratch: Path | None = None,
) -> tuple[Source, tuple[str, ...]]:
    """The tape's source, and those of its notes that are cautions."""
    if not paths:
        raise InputError("there is nothing to import: name at least one file")
    intake = Intake(options or ImportOptions(), scratch)
    _read_all(paths, intake, progress)
    candle_ns, candle_columns = spool_candles(intake)
    if not (intake.trades.rows or intake.book.rows or intake.marks.rows or intake.funding):
        reasons = "".join(f"; {line}" for line in intake.notes.lines() if "left out" in line)
        named = ", ".join(str(path) if isinstance(path, Path) else FRAME for path in paths)
        raise InputError(f"{named} holds no trades, books, candles or funding rates{reasons}")
    kinds: set[Prints | None] = {"aggregated"} if intake.options.aggregate else intake.prints
    for caution in _mixtures(intake, kinds):
        intake.notes.say(caution, caution=True)
    spool = _finished(intake)
    source = Source(
        SpoolReader(spool),
        symbols={i: _with_given_steps(symbol, intake.options) for i, symbol in intake.symbols.items()},
        funding=np.array([(*key, rate) for key, rate in sorted(intake.funding.items())], FUNDING),
        prints=next(iter(kinds)) if len(kinds) == 1 else None,
        exchange=", ".join(sorted(intake.exchanges)) or None,
        notes=intake.notes.lines(),
        trade_count=intake.trade_count,
        candle_ns=candle_ns,
        candle_columns=candle_columns,
    )
    head = Summary(islice(source.read(), 2))
    mixed = [doubt for doubt in head.doubts(source.symbols) if doubt.endswith(MIXED)]
    return source, (*intake.notes.lines(only_cautions=True), *mixed)


def _read_all(paths: Sequence[Path | pl.DataFrame], intake: Intake, progress: Progress) -> None:
    files: dict[Path, tuple[Path, str | None]] = {}  # by real path, so that one named twice is read once
    for path, name in zip(paths, intake.options.symbol_names(len(paths)), strict=True):
        if isinstance(path, pl.DataFrame):
            with intake.reading(FRAME, name):
                read_rows(table_of_frame(path), intake)
            continue
        for file in [path] if is_floxlog(path) else files_in(path):
            file = file.parent if file != path and is_floxlog(file.parent) else file
            files.setdefault(file.resolve(), (file, name))
    sizes = [file.stat().st_size for file in files]
    done, total = 0, sum(sizes)

    def on_read(offset: int) -> None:
        progress(done + offset, total)

    for (file, name), size in zip(files.values(), sizes, strict=True):
        if is_floxlog(file):
            with intake.reading(str(file), name):
                read_tape(file, intake)
        else:
            for document in documents(file, on_read):
                with intake.reading(document.name, name):
                    read_document(document, intake)
        done += size


def _mixtures(intake: Intake, kinds: set[Prints | None]) -> Iterator[str]:
    if intake.unnamed_file and intake.files > 1:
        yield "not every file names its symbol, so all are taken as one: see --symbol"
    if len(intake.exchanges) > 1:
        yield "several exchanges are mixed, and like-named symbols are one: see --symbol"
    if {"raw", "aggregated"} <= kinds:
        yield "raw and aggregated prints are mixed: --aggregate makes them alike"


def _finished(intake: Intake) -> Spool:
    notes, passes = intake.notes, list[Callable[[Iterator[Events]], Iterator[Events]]]()
    if any(a[0] == b[0] and b[1] <= a[2] for a, b in pairwise(sorted(intake.trade_spans))):
        passes.append(lambda batches: prints.without_repeats(batches, notes))
    if intake.sideless_trades:
        note = "the side of {} trade{s} is inferred: a rise in price is a buy, and a fall a sell"
        notes.count(note, intake.sideless_trades, caution=True)
        passes.append(prints.with_inferred_sides)
    if intake.options.aggregate:
        passes.append(lambda batches: prints.aggregated(batches, notes))
    if not (passes or intake.book.rows or intake.marks.rows):
        return intake.trades
    trades = intake.trades.sorted()
    for apply in passes:
        trades = apply(trades)
    spool, intake.trade_count = Spool(intake.scratch), 0
    # Within one time, trades come first: they are the cause of the book's change.
    streams = (trades, fuse(intake.book.sorted(), notes), intake.marks.sorted())
    for batch in merge([Stream(stream) for stream in streams]):
        spool.add(batch)
        intake.trade_count += int(np.count_nonzero(batch["kind"] == Kind.TRADE.value))
    return spool


def _with_given_steps(symbol: TapeSymbol, options: ImportOptions) -> TapeSymbol:
    tick_size, lot_size = options.tick_size or symbol.tick_size, options.lot_size or symbol.lot_size
    return replace(symbol, tick_size=tick_size, lot_size=lot_size)
