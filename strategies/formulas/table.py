"""The market's formulas over a whole tape: a row a decision. Every env on that tape shares it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.arrays import in_batches
from tapewise.replay.source import Funding
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.engine.tabulating import feed_all, tabulate
from tapewise.strategies.formulas.formula_set import FormulaSet
from tapewise.strategies.formulas.graph import TRADED, Depth, Feed
from tapewise.strategies.formulas.sources import add_settlements, watch, watched_ids
from tapewise.strategies.settings import PolicySettings
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events, Kind


@dataclass(frozen=True, eq=False)
class FormulaTable:
    rows: NDArray[np.float32]  # for each symbol in turn, its own program's inputs
    places: NDArray[np.int64]  # of each row's event
    cold_rows: int
    cold_features: list[str]  # at the end

    def __deepcopy__(self, memo: dict[int, Any]) -> "FormulaTable":
        return self


def formula_table(
    settings: PolicySettings,
    events: Events,
    funding: Funding,
    names: Mapping[int, str | None],
    last: int = -1,
    history: Events | None = None,
) -> FormulaTable:
    """The event at `last` gets a row too, since an episode ends there whether or not a decision is due.

    `history` came before the events, and only warms the formulas.
    """
    formulas = settings.formulas(with_reward=True)
    assert formulas
    watched, trader = watched_ids(formulas, names, "the tape"), settings.new_trader(with_reward=True)
    for name, i in [
        *((TRADED, i) for i in settings.symbol_ids),
        *zip(formulas.watched, watched, strict=True),
    ]:
        _check_streams(formulas, name, i, names.get(i), events, funding)
        if name != TRADED and (users := formulas.quote_users(name)):
            _check_books_alike(
                name, _has(events, Kind.LEVEL, i), _has(events, Kind.LEVEL, *settings.symbols), users
            )
    watch(trader, watched)
    add_settlements(trader, funding)
    if history is not None:
        feed_all(trader, np.ascontiguousarray(history))
    most = _most_rows(settings, events)
    rows = np.empty((most, len(settings.symbols) * len(formulas.own.inputs)), np.float32)
    places = np.empty(most, np.int64)
    count, cold = tabulate(trader, np.ascontiguousarray(events), last, rows, places)
    _check_depths(formulas, trader)
    names_cold = dict.fromkeys(name for market in trader.markets for name in formulas.cold_features(market))
    return FormulaTable(rows[:count], places[:count], cold, list(names_cold))


def _most_rows(settings: PolicySettings, events: Events) -> int:
    """Those that are never written take no memory."""
    return int(np.count_nonzero(events["kind"] == Kind.TRADE.value)) // settings.decide_every + 2


def _check_streams(
    formulas: FormulaSet, symbol: str, symbol_id: int, name: str | None, events: Events, funding: Funding
) -> None:
    of = f" of {name}" if name else ""
    if (users := formulas.users_of(Feed.BOOK, symbol)) and not _has(events, Kind.LEVEL, symbol_id):
        raise InputError(
            f"the tape has no order book{of}, which these formulas need: {', '.join(users)}. "
            "Import or record a tape with one, or leave them out"
        )
    if (users := formulas.users_of(Feed.MARKS, symbol)) and not _has(events, Kind.MARK, symbol_id):
        _warn(f"the tape has no mark prices{of}, so in {', '.join(users)} the mark is the last trade's price")
    if (users := formulas.users_of(Feed.FUNDING, symbol)) and symbol_id not in funding["symbol_id"]:
        _warn(f"the tape has no funding{of}, so {', '.join(users)} can only follow the venue's profile")


def _check_books_alike(name: str, has_book: bool, traded_has_book: bool, users: list[str]) -> None:
    """A feed has the books of all its symbols, or of none."""
    if has_book != traded_has_book:
        raise InputError(
            f"the tape has an order book for {name if has_book else 'what is traded'} alone, so on a feed "
            f"the quotes in {', '.join(users)} would differ. Give every symbol a book or none, or use price"
        )


def _check_depths(formulas: FormulaSet, trader: Trader) -> None:
    """By the books that the tape ends with."""
    for depth in (node.detail for node in formulas.market.nodes if isinstance(node.detail, Depth)):
        for market in trader.markets:
            book = market.sources[formulas.market.symbols.index(depth.symbol)].data.book
            if 0 < (levels := max(book.bids.depth, book.asks.depth)) < depth.levels:
                _warn(f"a formula sums {depth.levels} levels of the book, and the tape's has {levels}")
                return


def _has(events: Events, kind: Kind, *symbol_ids: int) -> bool:
    return any(
        np.isin(part["symbol_id"][part["kind"] == kind.value], symbol_ids).any()
        for part in in_batches(events)
    )


def _warn(problem: str) -> None:
    warnings.warn(
        f"{problem}. On a feed that will differ: use a tape that has it", RuntimeWarning, stacklevel=5
    )
