"""What a trader's formulas are given from outside the stream of events: symbols and funding."""

import math
from collections.abc import Mapping

import numpy as np

from tapewise.replay.source import Funding
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.formulas.formula_set import FormulaSet
from tapewise.strategies.formulas.layout import MAX_SETTLEMENTS
from tapewise.venue.engine.state import Settlement
from tapewise.venue.errors import InputError
from tapewise.venue.events import FUNDING
from tapewise.venue.instruments import plain_name
from tapewise.venue.units import MINUTE_NS, NEVER_NS


def watched_ids(formulas: FormulaSet, names: Mapping[int, str | None], where: str) -> list[int]:
    """`names` are those of the symbols of a tape, a feed or a registry, which is what `where` says."""
    ids = {plain_name(name): symbol_id for symbol_id, name in reversed(list(names.items()))}
    for name in formulas.watched:
        if name not in ids:
            listed = ", ".join(name or f"symbol {i}" for i, name in names.items())
            raise InputError(f"a formula watches {name}, but {where} has only {listed}")
    return [ids[name] for name in formulas.watched]


def watch(trader: Trader, symbol_ids: list[int]) -> None:
    for market in trader.markets:
        for row, symbol_id in enumerate(symbol_ids, 1):
            market.sources[row].symbol_id = symbol_id


def next_settlements(trader: Trader) -> Funding:
    sources = [source for market in trader.markets for source in market.sources]
    due = {source.symbol_id: source.settlements[source.next_settlement] for source in sources}
    return np.array([(ts_ns, i, rate) for i, (ts_ns, rate) in due.items() if ts_ns != NEVER_NS], FUNDING)


def add_settlements(trader: Trader, rows: Funding) -> None:
    """Each takes effect at its time. It replaces one for the same minute; with a rate of NaN, by nothing."""
    for market in trader.markets:
        for source in market.sources:
            table = source.settlements
            if len(table) == 1:
                return
            waiting, row = [], source.next_settlement
            while (each := table[row]).ts_ns != NEVER_NS:
                waiting.append(each)
                row += 1
            given = rows[rows["symbol_id"] == source.symbol_id][["ts_ns", "rate"]].tolist()
            by_minute = {
                round(ts_ns / MINUTE_NS): Settlement(ts_ns, rate) for ts_ns, rate in [*waiting, *given]
            }
            due = sorted(
                each
                for minute, each in by_minute.items()
                if minute * MINUTE_NS > source.settled_ns and not math.isnan(each.rate)
            )
            if len(due) > MAX_SETTLEMENTS:
                raise InputError(f"formulas take at most {MAX_SETTLEMENTS:,} funding settlements a symbol")
            for row, each in enumerate([*due, Settlement(NEVER_NS, 0.0)]):
                table[row] = each
            source.next_settlement = market.due_ns = 0
