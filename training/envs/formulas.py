"""The table of formulas that an env steps over."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from tapewise.replay.tape import Tape, TapeLike
from tapewise.strategies.formulas.table import FormulaTable, Tabulator
from tapewise.strategies.formulas.wording import still_cold
from tapewise.strategies.settings import PolicySettings
from tapewise.training.envs.events import NO_EVENTS, EnvEvents, joined_tape
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events

History: TypeAlias = "TapeLike | Mapping[int, TapeLike]"

NO_TABLE = FormulaTable(np.empty((0, 0), np.float32), np.empty(0, np.int64), 0, [])


class Tables:
    """For one pass over a feed, whole or in windows. They have no rows if there are no formulas."""

    def __init__(self, settings: PolicySettings, feed: EnvEvents, history: "History | None") -> None:
        self._formulas, self._warm_rows = settings.formulas(with_reward=True), 0
        if not self._formulas:
            if history is not None:
                raise InputError("history= warms formulas, and this env has none: leave it out")
            return
        past = None if history is None else _open_history(history, feed, settings.is_universe)
        funding = np.concatenate([past.funding, feed.funding]) if past else feed.funding
        self._span_ns = feed.span_ns[1] - (past._survey if past else feed).span_ns[0]
        earlier = past.batches() if past else ()
        self._tabulator = Tabulator(
            settings, feed.survey, funding, feed.all_names, feed.candle_columns, earlier
        )

    def table_of(self, events: Events, end: int) -> FormulaTable:
        """`end` is the row just past the feed's last trade, counted from these events."""
        if not self._formulas:
            return NO_TABLE
        has_more = end > len(events)
        table = self._tabulator.table_of(events, end - 1, has_more)
        self._warm_rows += len(table.rows) - table.cold_rows
        if self._warm_rows < 2 and not has_more:
            raise InputError(still_cold(self._formulas, table.cold_features, self._span_ns))
        return table


def _open_history(history: History, feed: EnvEvents, is_universe: bool) -> Tape:
    sources = history if isinstance(history, Mapping) else dict.fromkeys(feed.symbol_ids, history)
    past = EnvEvents.of(tape := joined_tape(sources), sorted(sources), NO_EVENTS, is_universe)
    if any(feed.all_names.get(i, name) != name for i, name in past.all_names.items()):
        raise InputError("history= must have the tape's symbols, under the same ids")
    if past.span_ns[1] > feed.span_ns[0]:
        raise InputError("history= must end before the tape begins")
    return tape
