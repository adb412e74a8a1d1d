"""Writes a feed to a tape that rotates, survives a kill, and goes on where it stopped."""

import asyncio
import os
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import structlog

from tapewise.replay.arrays import by_symbol, join, where
from tapewise.replay.floxlog.folder import segment_paths
from tapewise.replay.floxlog.metadata import read_metadata, write_metadata
from tapewise.replay.floxlog.segment import Segment
from tapewise.replay.source import Source
from tapewise.service.adapters.base.intake import Gap
from tapewise.service.data.feed import Feed
from tapewise.service.data.segments import OpenSegment, read_segment, seal
from tapewise.service.system.locks import try_lock
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Events, Kind
from tapewise.venue.units import SECOND_NS

_SYNC_S = 1.0
_MAX_NOTES = 100
_log = structlog.get_logger()


class Recorder:
    """Enter it with `async with`; before its feed, and the feed refills from the last trade on tape."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        feed: Feed,
        *,
        rotate_s: float = 3_600.0,
        rotate_bytes: int = 64 << 20,
        compress: bool = False,
    ) -> None:
        self.folder = Path(folder).expanduser()
        self.failure: RunError | None = None
        self._feed, self._rotate_s, self._rotate_bytes = feed, rotate_s, rotate_bytes
        self._seal = partial(seal, compress=compress)
        self._segment: OpenSegment | None = None
        self._upkeep: asyncio.Task[None] | None = None
        self._name_ns, self._synced_at = 0, 0.0
        self._noted = (0, 0)
        self._ends: dict[int, tuple[int, int]] = {}  # the id and time of each symbol's last trade on tape
        self._may_repeat = False

    async def __aenter__(self) -> Self:
        feed = await self._feed.load()
        facts = Source(partial(iter, ()), feed.tape_symbols(), prints=feed.prints, exchange=feed.exchange)
        with ExitStack() as opened:
            _lock(self.folder, opened)
            self._earlier = _earlier_facts(self.folder, facts)
            await asyncio.to_thread(self._recover)
            self._lock = opened.pop_all()
        feed.resumed.subscribe(self._expect_repeats)
        return self

    async def __aexit__(self, *exception: object) -> None:
        with self._lock:
            if self._upkeep:
                await asyncio.wait([self._upkeep])
            if self._segment:
                self._segment.close()
            if not self.failure:
                await self._in_thread(self._segment, self._facts(), is_last=True)

    def write(self, events: Events) -> None:
        """A batch of the feed's, which splits no book update.

        The rows reach the operating system at once. A write syncs the disk if none has for a second.
        """
        if self._may_repeat and self._ends:
            events = self._without_repeats(events)
        try:
            if len(events) and not self.failure:
                self._append(np.ascontiguousarray(events))
        except (OSError, InputError) as error:
            self._fail(error)
        if self.failure:
            raise self.failure

    def write_if_possible(self, events: Events) -> None:
        """For a run, whose trading matters more than its tape. A failure has been logged."""
        with suppress(RunError):
            self.write(events)

    def _expect_repeats(self, last_trades: Events) -> None:
        """The feed goes on after these trades, and not after the tape's last."""
        starts = dict(last_trades[["symbol_id", "id"]].tolist())
        self._ends = {i: end for i, end in self._ends.items() if starts.get(i, end[0]) != end[0]}
        self._may_repeat = True

    def _append(self, events: Events) -> None:
        if self._segment is None:
            self._name_ns = max(self._name_ns + 1, time.time_ns())
            self._segment = OpenSegment(self.folder, self._name_ns)
        segment, now = self._segment, time.monotonic()
        segment.add(events)
        is_full = segment.size >= self._rotate_bytes or now - segment.opened_at >= self._rotate_s
        if (is_full or now - self._synced_at >= _SYNC_S) and (not self._upkeep or self._upkeep.done()):
            self._synced_at = now
            if is_full:
                segment.close()
                self._segment = None
            self._upkeep = asyncio.create_task(self._in_thread(segment, self._facts(), is_last=is_full))

    async def _in_thread(self, segment: OpenSegment | None, facts: Source | None, *, is_last: bool) -> None:
        """What waits for the disk must not hold up the event loop."""

        def keep_up() -> None:
            if facts:
                write_metadata(self.folder, facts, None)
            if segment and is_last:
                self._seal(segment.path)
            elif segment:
                segment.sync()

        try:
            await asyncio.to_thread(keep_up)
        except (OSError, InputError) as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        cause = getattr(error, "strerror", None) or error
        self.failure = RunError(f"cannot write {self.folder}: {cause}. What was recorded so far is kept")
        _log.error("recording stopped", reason=str(self.failure))

    def _facts(self) -> Source | None:
        """None if the metadata on disk is up to date."""
        feed, earlier, noted = self._feed, self._earlier, self._noted
        self._noted = len(feed.funding), feed.counts["gaps"]
        if self._noted == noted:
            return None
        funding = np.unique(np.concatenate([earlier.funding, feed.funding]))
        return replace(earlier, funding=funding, notes=(*earlier.notes, *map(_note, feed.gaps))[-_MAX_NOTES:])

    def _recover(self) -> None:
        for draft in self.folder.glob(".*.part"):
            draft.unlink()
        write_metadata(self.folder, self._earlier, None)
        for path in segment_paths(self.folder):
            if not Segment(path).header.is_closed:
                self._seal(path)
        for path in segment_paths(self.folder)[-1:]:
            self._name_ns = Segment(path).header.created_ns
        last_trades = _last_trades(self.folder, len(self._earlier.symbols))
        self._feed.resume_after(last_trades)
        self._ends = {row[0]: row[1:] for row in last_trades[["symbol_id", "id", "ts_ns"]].tolist()}

    def _without_repeats(self, events: Events) -> Events:
        """A resumed run refills from its checkpoint, which may be older than the end of the tape."""
        is_new = np.ones(len(events), bool)
        for place, (symbol_id, trade_id, ts_ns, kind) in enumerate(
            events[["symbol_id", "id", "ts_ns", "kind"]].tolist()
        ):
            if kind == Kind.TRADE and (end := self._ends.get(symbol_id)):
                is_new[place] = ts_ns > end[1]
                if is_new[place] or trade_id == end[0]:
                    del self._ends[symbol_id]
        return where(events, is_new)


def _lock(folder: Path, opened: ExitStack) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_ours = try_lock(folder, opened)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    if not is_ours:
        raise InputError(f"another process is recording to {folder}: name another folder")


def _earlier_facts(folder: Path, facts: Source) -> Source:
    """Those of the recording in the folder, which must be of the same feed; in an empty folder, `facts`."""
    if all(path.name.startswith(".") for path in folder.iterdir()):
        return facts
    earlier, contents = read_metadata(folder, facts)
    if contents or not earlier.symbols_are_complete:
        raise InputError(f"{folder} holds files that are no recording: name a new folder")
    if _identity(earlier) != _identity(facts):
        raise InputError(
            f"{folder} records {_identity(earlier)}, not {_identity(facts)}: "
            "ask for the same, or name a new folder"
        )
    return earlier


def _identity(facts: Source) -> str:
    names = ", ".join(
        f"{symbol.name} (id {symbol_id})" for symbol_id, symbol in sorted(facts.symbols.items())
    )
    return f"{names} on {facts.exchange}" + (f" as {facts.prints} prints" if facts.prints else "")


def _last_trades(folder: Path, symbols: int) -> Events:
    """Each symbol's, from the last few segments."""
    found: dict[int, Events] = {}
    for path in segment_paths(folder)[:-4:-1]:
        if len(found) < symbols:
            events = join(read_segment(path))
            trades = where(events, events["kind"] == Kind.TRADE.value)
            found = {symbol_id: rows[-1:].copy() for symbol_id, rows in by_symbol(trades)} | found
    return join(list(found.values()))


def _note(gap: Gap) -> str:
    after, before = (
        f"{datetime.fromtimestamp(ts_ns / SECOND_NS, UTC):%Y-%m-%d %H:%M:%S} UTC"
        if ts_ns
        else "an unknown time"
        for ts_ns in (gap.after_ns, gap.before_ns)
    )
    return f"{gap.symbol}: {gap.trades or 'some'} trades are missing between {after} and {before}"
