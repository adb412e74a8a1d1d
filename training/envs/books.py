"""Indexes a tape's books, for a vector env."""

import numpy as np
from numpy.typing import NDArray

from tapewise.training.engine.book_history import NO_LEVEL, BookHistory, Log, log_changes
from tapewise.training.envs.events import EnvEvents
from tapewise.venue.engine.book import BOOK_DEPTH, ladder_rows
from tapewise.venue.engine.market_data import MarketData
from tapewise.venue.events import Events, Kind


def books_of(feed: EnvEvents) -> list[BookHistory]:
    return [_history_of(feed.events, i) for i in feed.symbol_ids] if feed.has_book else []


def _history_of(events: Events, symbol_id: int) -> BookHistory:
    is_own = (events["symbol_id"] == symbol_id) & np.isin(events["kind"], (Kind.LEVEL, Kind.CLEAR))
    update_count = 1 + int(np.count_nonzero(is_own & (events["more"] == 0)))
    ends = BookHistory.allocate(prices=0, changes=0, updates=update_count).updates
    log = Log(*np.empty((3, 2 * np.count_nonzero(is_own)), np.int64))  # what is never written takes no memory
    count = log_changes(MarketData.allocate(levels=ladder_rows(BOOK_DEPTH)), events, symbol_id, log, ends)

    order = np.argsort(log.ranks[:count], kind="stable")
    is_last = np.ones(count, np.bool_)  # of a level's changes within one update
    is_last[:-1] = (np.diff(log.ranks[order]) != 0) | (np.diff(log.updates[order]) != 0)
    order = order[is_last]
    is_first = np.diff(log.ranks[order], prepend=0) != 0
    ranks = log.ranks[order[is_first]]

    history = BookHistory.allocate(prices=len(ranks) + 1, changes=len(order), updates=update_count)
    prices, changes, updates = (t.raw_rows() for t in (history.prices, history.changes, history.updates))
    prices[:-1, 0], prices[:, 1] = ranks, np.flatnonzero(np.append(is_first, True))
    changes[:, 0], changes[:, 1], changes[:, 2] = is_first.cumsum() - 1, log.updates[order], log.sizes[order]
    updates[:], keys = ends.raw_rows(), changes[:, 0] * update_count + changes[:, 1]
    for column in updates.T[1:-1]:
        wanted = np.searchsorted(ranks, column) * update_count + np.arange(update_count)
        column[:] = np.where(column, np.searchsorted(keys, wanted, "right") - 1, NO_LEVEL)
    updates[1:, -1] = _lasts_of_runs(events, is_own, updates[1:, 0])
    return history


def _lasts_of_runs(events: Events, is_own: NDArray[np.bool_], stops: NDArray[np.int64]) -> NDArray[np.intp]:
    """Time that goes backwards ends a run too, as the venue's clock keeps the latest."""
    is_last, times = np.ones(len(stops), np.bool_), events["ts_ns"]
    is_last[:-1] = ~is_own[stops[:-1]] | (times[stops[:-1]] < times[stops[:-1] - 1])
    lasts = np.flatnonzero(is_last) + 1
    return np.repeat(lasts, np.diff(lasts, prepend=0))
