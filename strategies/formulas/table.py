"""The market's formulas over a tape: a row a decision. Every env on that tape shares it."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.source import Funding
from tapewise.replay.survey import Survey
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.engine.tabulating import feed_all, tabulate
from tapewise.strategies.formulas.formula_set import FormulaSet
from tapewise.strategies.formulas.graph import TRADED, Depth, Feed
from tapewise.strategies.formulas.on_candles import check_columns, check_for_candles
from tapewise.strategies.formulas.sources import add_settlements, watch, watched_ids
from tapewise.strategies.settings import PolicySettings
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events, Kind


@dataclass(frozen=True, eq=False)
class FormulaTable:
    rows: NDArray[np.float32]  # for each symbol in turn, its own program's inputs
    places: NDArray[np.int64]  # of each row's event
    cold_rows: int
    cold_features: list[str]  # at the tape's end

    def __deepcopy__(self, memo: dict[int, Any]) -> "FormulaTable":
        return self


class Tabulator:
    """It takes a tape's events whole, or a window at a time."""

    def __init__(
        self,
        settings: PolicySettings,
        survey: Survey,
        funding: Funding,
        names: Mapping[int, str | None],
        columns: Collection[str],
        history: Iterable[Events] = (),
    ) -> None:
        """`history` came before the tape, and only warms the formulas."""
        formulas = settings.formulas(with_reward=True)
        assert formulas
        if settings.candle_ns:
            check_for_candles(formulas, settings.candle_ns)
        check_columns(formulas, columns, "the tape")
        watched, trader = watched_ids(formulas, names, "the tape"), settings.new_trader(with_reward=True)
        self._settings, self._formulas, self._trader = settings, formulas, trader
        for name, i in [
            *((TRADED, i) for i in settings.symbol_ids),
            *zip(formulas.watched, watched, strict=True),
        ]:
            _check_streams(formulas, name, i, names.get(i), survey, funding)
            if name != TRADED and (users := formulas.quote_users(name)):
                traded_has_book = survey.has(Kind.LEVEL, *settings.symbols)
                _check_books_alike(name, survey.has(Kind.LEVEL, i), traded_has_book, users)
        watch(trader, watched)
        add_settlements(trader, funding)
        for events in history:
            feed_all(trader, np.ascontiguousarray(events))

    def table_of(self, events: Events, last: int = -1, has_more: bool = False) -> FormulaTable:
        """The event at `last` gets a row too: an episode ends there, whether or not a decision is due."""
        most = _most_rows(self._settings, events)
        rows = np.empty((most, len(self._settings.symbols) * len(self._formulas.own.inputs)), np.float32)
        places = np.empty(most, np.int64)
        count, cold = tabulate(self._trader, np.ascontiguousarray(events), last, rows, places)
        return FormulaTable(rows[:count], places[:count], cold, [] if has_more else self._finish())

    def _finish(self) -> list[str]:
        """Return the features that are still cold."""
        formulas, markets = self._formulas, self._trader.markets
        _check_depths(formulas, self._trader)
        return list(dict.fromkeys(name for market in markets for name in formulas.cold_features(market)))


def _most_rows(settings: PolicySettings, events: Events) -> int:
    """Those that are never written take no memory."""
    can_prompt = events["more"] == 0 if settings.decide_on == "any" else events["kind"] == Kind.TRADE.value
    most = int(np.count_nonzero(can_prompt)) // settings.decide_every
    if settings.decision_interval_ns and len(events):  # a row of a large universe is wide
        most = min(most, int(np.ptp(events["ts_ns"])) // settings.decision_interval_ns + 1)
    return most + 2


def _check_streams(
    formulas: FormulaSet, symbol: str, symbol_id: int, name: str | None, survey: Survey, funding: Funding
) -> None:
    of = f" of {name}" if name else ""
    if (users := formulas.users_of(Feed.BOOK, symbol)) and not survey.has(Kind.LEVEL, symbol_id):
        raise InputError(
            f"the tape has no order book{of}, which these formulas need: {', '.join(users)}. "
            "Import or record a tape with one, or leave them out"
        )
    if (users := formulas.users_of(Feed.MARKS, symbol)) and not survey.has(Kind.MARK, symbol_id):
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


def _warn(problem: str) -> None:
    warnings.warn(
        f"{problem}. On a feed that will differ: use a tape that has it", RuntimeWarning, stacklevel=5
    )
