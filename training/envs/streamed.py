"""An env that holds one window of its tape at a time, for judging and for the gates."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.arrays import collect
from tapewise.replay.tape import TapeLike
from tapewise.strategies.formulas.table import FormulaTable
from tapewise.training.envs.events import EnvEvents, joined_tape
from tapewise.training.envs.formulas import NO_TABLE, Tables
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.venue.simulator import Simulator

_NO_EVENTS = collect([])


class StreamedEnv(FloxTradingEnv):
    """It needs a venue, and each episode is the whole tape."""

    @property
    def rows_played(self) -> int:
        return self._window_start + self._episode.cursor

    def _open(self, sources: Mapping[int, TapeLike]) -> tuple[EnvEvents, FormulaTable]:
        self.tape = joined_tape(sources)
        return EnvEvents.of(self.tape, sorted(sources), _NO_EVENTS), NO_TABLE

    def _restart(self, memory: NDArray[np.int64], start: int, row: int) -> None:
        self._windows, self._window_start = self.tape.batches(), 0
        self._tables = Tables(self._settings, self._feed, self.history)
        self._feed, self._table = replace(self._feed, events=_NO_EVENTS), NO_TABLE
        template = self._starts.template
        template.end, template.has_more = 0, True
        super()._restart(template.memory, start, row)

    def _go_on(self, simulator: Simulator, seen: int) -> int:
        episode, done = self._episode, self._feed.events
        if episode.cursor < episode.end or not episode.has_more:
            return super()._go_on(simulator, seen)
        if self._observer.custom:
            self._observer.dispatch(done[seen:])
        self._window_start += len(done)
        events, end = np.ascontiguousarray(next(self._windows)), self._feed.end - self._window_start
        self._feed, self._table = replace(self._feed, events=events), self._tables.table_of(events, end)
        episode.cursor, episode.end, episode.has_more = 0, min(end, len(events)), end > len(events)
        episode.row, episode.cold_rows = 0, self._table.cold_rows
        return 0
