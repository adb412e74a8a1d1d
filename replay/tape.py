"""A tape: trades, book updates and marks in time order, with its symbols and funding history."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.replay import arrays, slicing
from tapewise.replay.floxlog.folder import is_floxlog, open_floxlog
from tapewise.replay.floxlog.writer import write_tape
from tapewise.replay.merge import EARLIEST_NS, in_tape_order
from tapewise.replay.source import Funding, Prints, Progress, Reader, Source, TapeSymbol, no_progress
from tapewise.replay.summary import Summary
from tapewise.replay.survey import Survey
from tapewise.venue.errors import InputError
from tapewise.venue.events import FUNDING, IN_CANDLE, Events, Kind

if TYPE_CHECKING:
    import polars as pl

__all__ = ["Tape", "TapeLike", "TapeSymbol"]

TapeLike: TypeAlias = "Tape | str | os.PathLike[str] | Iterable[Sequence[float]] | NDArray[Any] | Frame"


class Frame(Protocol):
    """Of pandas or polars."""

    @property
    def columns(self) -> Any: ...


class Tape:
    """Never changes, so any number of envs and services can share one. Make one with `Tape.open`."""

    def __init__(self, source: Source) -> None:
        if not isinstance(source, Source):
            raise InputError("a Tape is not made directly: call Tape.open with the path or the rows")
        self._source = source

    @classmethod
    def open(cls, source: TapeLike, *, progress: Progress = no_progress) -> "Tape":
        """Open a tape, a segment, a file of market data, a frame, or `(ts_ns, price, qty, side)` rows.

        A file or a frame that needs an import option goes through `import_files` instead.
        """
        if isinstance(source, Tape):
            return source
        if isinstance(source, str | os.PathLike):
            return cls(_open_path(source, progress))
        if is_frame(source):
            from tapewise.replay.frames import own_rows  # brings polars, which tapes do not need

            if not isinstance(source := own_rows(source), np.ndarray):
                return cls(_imported(source, progress))
        if isinstance(source, np.ndarray) and "kind" in (source.dtype.names or ()):
            return cls.from_events(source)
        return cls._holding(arrays.trades_from_rows(source), Source())

    @classmethod
    def from_events(
        cls,
        events: Events,
        symbols: Mapping[int, TapeSymbol] | Iterable[TapeSymbol] = (),
        funding: Funding | None = None,
        prints: Prints | None = None,
    ) -> "Tape":
        """A copy of EVENT rows, put in tape order. Ticks and lots that `symbols` leaves out are inferred."""
        arrays.check_events(events)
        if (events["instrument"] == IN_CANDLE).any():
            raise InputError(
                "these are the events of candles: cut their tape with slice() or select() instead"
            )
        funding = np.empty(0, FUNDING) if funding is None else np.array(funding, FUNDING)
        if not np.isfinite(funding["rate"]).all():
            raise InputError("every funding rate must be a finite number")
        listed = symbols.values() if isinstance(symbols, Mapping) else symbols
        facts = Source(
            symbols={symbol.symbol_id: symbol for symbol in listed},
            funding=np.sort(funding, order=["ts_ns", "symbol_id"]),
            prints=prints,
        )
        return cls._holding(in_tape_order(events.copy()), facts)

    @classmethod
    def _holding(cls, events: Events, facts: Source) -> "Tape":
        events.flags.writeable = False
        trade_count = int(np.count_nonzero(events["kind"] == Kind.TRADE.value))
        tape = cls(replace(facts, read=partial(arrays.in_batches, events), trade_count=trade_count))
        tape.__dict__["events"] = events
        return tape

    def batches(self) -> Iterator[Events]:
        """Stream the events in bounded memory. No batch is empty or splits a book update. Only read them."""
        return arrays.in_batches(self.events) if "events" in self.__dict__ else self._source.read()

    @cached_property
    def events(self) -> Events:
        """All the events as one read-only array, 48 bytes a row. Read once, then kept."""
        return arrays.collect(self._source.read())

    @cached_property
    def trades(self) -> Events:
        trades = arrays.where(self.events, self.events["kind"] == Kind.TRADE.value)
        trades.flags.writeable = False
        return trades

    @cached_property
    def symbols(self) -> Mapping[int, TapeSymbol]:
        summary = Summary() if self._source.symbols_are_complete else self._summary
        return MappingProxyType(summary.symbols(self._source))

    @property
    def funding(self) -> Funding:
        """FUNDING rows, by time and then symbol id."""
        funding = self._source.funding.view()
        funding.flags.writeable = False
        return funding

    @property
    def prints(self) -> Prints | None:
        return self._source.prints

    @property
    def candle_ns(self) -> int:
        """The span of its candles, or 0 for a tape of trades."""
        return self._source.candle_ns

    @property
    def candle_columns(self) -> tuple[str, ...]:
        """The extra ones, which formulas can read."""
        return self._source.candle_columns

    @property
    def exchange(self) -> str | None:
        return self._source.exchange

    @property
    def notes(self) -> tuple[str, ...]:
        """What was inferred, sorted or left out when the tape was made."""
        return self._source.notes

    @property
    def trade_count(self) -> int | None:
        """The number of trades, or None where finding it would mean reading the tape."""
        return self._source.trade_count

    def info(self, progress: Progress = no_progress) -> dict[str, Any]:
        """The figures that `tape info --json` prints. Reads, and so checks, the whole tape."""
        if "_summary" not in self.__dict__:
            summary = Summary()
            for batch in self.batches():
                summary.add(batch)
                progress(summary.trades, self.trade_count or None)
            self.__dict__["_summary"] = summary
        return self._summary.info(self._source)

    def to_frame(self) -> "pl.DataFrame":
        """The trades, as polars columns `time`, `symbol`, `price`, `quantity` and the taker's `side`."""
        from tapewise.replay.frames import frame_of_trades

        names = {
            i: s.name or (f"symbol {i}" if len(self.symbols) > 1 else None) for i, s in self.symbols.items()
        }
        return frame_of_trades(self.batches(), names)

    def select(self, symbol_id: int) -> "Tape":
        """One symbol's events, under the same id."""
        if symbol_id not in self.symbols:
            known = ", ".join(f"{i} ({s.name})" if s.name else str(i) for i, s in self.symbols.items())
            raise InputError(f"the tape has no symbol {symbol_id!r}; it has {known}")
        if len(self.symbols) == 1:
            return self
        return self._part(
            read=partial(slicing.of_symbol, self.batches, symbol_id),
            symbols={symbol_id: self.symbols[symbol_id]},
            funding=self.funding[self.funding["symbol_id"] == symbol_id],
        )

    def slice(self, start_ns: int | None = None, end_ns: int | None = None) -> "Tape":
        """The events from `start_ns` to just before `end_ns`. A standing book opens it as a snapshot."""
        start = EARLIEST_NS if start_ns is None else int(start_ns)
        end = 2**63 if end_ns is None else int(end_ns)
        if start > end:
            raise InputError(f"the slice starts at {start}, after its end at {end}")
        if span := self.candle_ns:  # those that start in the span, each with the event that ends it
            start, end = (
                max(min(-(-bound // span) * span + 1, 2**63), EARLIEST_NS) for bound in (start, end)
            )
        settled = self.funding["ts_ns"]
        return self._part(
            read=partial(slicing.between, self.batches, start, end),
            symbols=dict(self.symbols),
            funding=self.funding[(settled >= start) & (settled < end)],
        )

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        compress: bool = False,
        overwrite: bool = False,
        progress: Progress = no_progress,
    ) -> "Tape":
        """Write a .floxlog tape, whole or not at all, and return it. `overwrite` replaces only a tape."""
        path = Path(folder).expanduser().absolute()
        source = replace(self._source, read=self.batches)
        summary = write_tape(source, path, compress=compress, overwrite=overwrite, progress=progress)
        saved = Tape(open_floxlog(path))
        saved.__dict__["_summary"] = summary
        return saved

    @cached_property
    def _summary(self) -> Summary:
        return Summary(self.batches())

    @cached_property
    def _survey(self) -> Survey:
        return Survey.of(self.batches())

    def _head(self, rows: int) -> "Tape":
        return self._part(read=partial(slicing.first_rows, self.batches, rows), symbols=dict(self.symbols))

    def _through(self, read: Reader) -> "Tape":
        """The same events, from another reader."""
        tape = self._part(read=read, symbols=dict(self.symbols))
        tape.__dict__["_survey"] = self._survey
        return tape

    def _part(self, **changes: Any) -> "Tape":
        return Tape(replace(self._source, symbols_are_complete=True, trade_count=None, **changes))

    def __reduce__(self) -> tuple[type["Tape"], tuple[Source]]:
        return Tape, (self._source,)  # without the caches, which the other side can fill again

    def __deepcopy__(self, memo: dict[int, Any]) -> "Tape":
        return self

    def __repr__(self) -> str:
        count = "" if self.trade_count is None else f" of {self.trade_count:,} trades"
        names = ", ".join(symbol.name for symbol in self._source.symbols.values() if symbol.name)
        return f"<Tape{count}{': ' if names else ''}{names}>"


def is_frame(source: object) -> bool:
    return hasattr(type(source), "columns")


def _open_path(source: str | os.PathLike[str], progress: Progress) -> Source:
    if not os.fspath(source):
        raise InputError("the tape's path is empty")
    path = Path(source).expanduser()
    return open_floxlog(path) if is_floxlog(path) else _imported(path, progress)


def _imported(source: "Path | pl.DataFrame", progress: Progress) -> Source:
    from tapewise.replay.importing.assemble import assemble  # brings polars, which tapes do not need

    imported, cautions = assemble([source], progress=progress)
    for caution in cautions:
        warnings.warn(caution, stacklevel=4 if isinstance(source, Path) else 3)
    return imported
