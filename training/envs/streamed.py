"""Envs that hold one window of their tape at a time, for judging, validating and the gates."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tapewise.replay.blocks import Blocks
from tapewise.replay.tape import TapeLike
from tapewise.strategies.formulas.table import FormulaTable
from tapewise.strategies.tasks.parent_order import OrderSeries, rehearsal_of
from tapewise.training.envs.events import NO_EVENTS, EnvEvents, joined_tape
from tapewise.training.envs.formulas import NO_TABLE, Tables
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.envs.starts import Start
from tapewise.venue.events import Events
from tapewise.venue.simulator import Simulator
from tapewise.venue.stack import VenueStack


class StreamedEnv(FloxTradingEnv):
    """It needs a venue, and each episode is the whole tape."""

    @cached_property
    def orders(self) -> OrderSeries | None:
        """What its task works on, from the next reset."""
        return rehearsal_of(self._task)

    @property
    def _steps_to_follow(self) -> None:
        return None

    @property
    def rows_played(self) -> int:
        return self._window_start + self._episode.cursor

    def _open(self, sources: Mapping[int, TapeLike]) -> tuple[EnvEvents, FormulaTable]:
        self.tape = joined_tape(sources)
        return self._feed_of(self.tape, NO_EVENTS), NO_TABLE

    def _batches(self) -> Iterator[Events]:
        return self.tape.batches()

    def _read_windows(self) -> Iterator[tuple[Events, FormulaTable]]:
        tables, left = Tables(self._settings, self._feed, self.history), self._feed.end
        for events in map(np.ascontiguousarray, self.tape.batches()):
            yield events, tables.table_of(events, left)
            if (left := left - len(events)) <= 0:
                return

    def _restart(self, start: Start) -> None:
        self._windows, self._window_start = self._read_windows(), 0
        self._feed, self._table = replace(self._feed, events=NO_EVENTS), NO_TABLE
        template = self._starts.template
        template.end, template.has_more = 0, True
        if self.orders:
            self.orders._write(template.trader.symbols[0])
        super()._restart(start)

    def _go_on(self, simulator: Simulator, seen: int) -> int:
        episode, done = self._episode, self._feed.events
        if episode.cursor < episode.end or not episode.has_more:
            return super()._go_on(simulator, seen)
        if self._observer.custom:
            self._observer.dispatch(done[seen:])
        self._window_start += len(done)
        (events, self._table), end = next(self._windows), self._feed.end - self._window_start
        self._feed = replace(self._feed, events=events)
        episode.cursor, episode.end, episode.has_more = 0, min(end, len(events)), end > len(events)
        episode.row, episode.cold_rows = 0, self._table.cold_rows
        return 0


class ValidationEnv(StreamedEnv):
    """For many runs: it reads its tape and works out its formulas once, and keeps both in `blocks`."""

    def __init__(self, stack: VenueStack, blocks: Blocks, **options: Any) -> None:
        super().__init__(venue_stack=stack, **options)
        self._blocks = blocks
        self._kept = [
            (blocks.add(events), blocks.add(table.rows.copy()), table.cold_rows)
            for events, table in super()._read_windows()
        ]

    def _batches(self) -> Iterator[Events]:
        return self._blocks.each(events for events, _, _ in self._kept)

    def _read_windows(self) -> Iterator[tuple[Events, FormulaTable]]:
        for events, rows, cold_rows in self._kept:
            yield self._blocks[events], replace(NO_TABLE, rows=self._blocks[rows], cold_rows=cold_rows)
