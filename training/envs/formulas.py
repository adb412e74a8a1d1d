"""The table of formulas that an env steps over."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from tapewise.replay.tape import TapeLike
from tapewise.strategies.formulas.table import FormulaTable, formula_table
from tapewise.strategies.formulas.wording import still_cold
from tapewise.strategies.settings import PolicySettings
from tapewise.training.envs.events import EnvEvents, open_feed
from tapewise.venue.errors import InputError

History: TypeAlias = "TapeLike | Mapping[int, TapeLike]"

_NO_TABLE = FormulaTable(np.empty((0, 0), np.float32), np.empty(0, np.int64), 0, [])


def table_of(settings: PolicySettings, feed: EnvEvents, history: "History | None") -> FormulaTable:
    """It has no rows if there are no formulas."""
    if not (formulas := settings.formulas(with_reward=True)):
        if history is not None:
            raise InputError("history= warms formulas, and this env has none: leave it out")
        return _NO_TABLE
    past = None if history is None else _open_history(history, feed)
    funding = np.concatenate([past.funding, feed.funding]) if past else feed.funding
    table = formula_table(
        settings, feed.events, funding, feed.all_names, feed.end - 1, past.events if past else None
    )
    if len(table.rows) - table.cold_rows < 2:
        span_ns = int(feed.events["ts_ns"][feed.end - 1] - (past or feed).events["ts_ns"][0])
        raise InputError(still_cold(formulas, table.cold_features, span_ns))
    return table


def _open_history(history: History, feed: EnvEvents) -> EnvEvents:
    past = open_feed(history if isinstance(history, Mapping) else dict.fromkeys(feed.symbol_ids, history))
    if any(feed.all_names.get(i, name) != name for i, name in past.all_names.items()):
        raise InputError("history= must have the tape's symbols, under the same ids")
    if past.events["ts_ns"][past.end - 1] > feed.events["ts_ns"][feed.trade_places()[0]]:
        raise InputError("history= must end before the tape begins")
    return past
