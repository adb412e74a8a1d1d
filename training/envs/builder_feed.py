"""Gives users' builders the events that a compiled step has gone through."""

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.observer import Observer
from tapewise.training.engine.calls import warm
from tapewise.training.engine.episode import Episode
from tapewise.training.envs.events import EnvEvents
from tapewise.training.envs.starts import Starts


class BuilderFeed:
    """One for all the episodes of an env."""

    def __init__(self, feed: EnvEvents, starts: Starts, observer: Observer) -> None:
        self._feed, self._starts = feed, starts
        self._history: list[tuple[NDArray[np.intp], int]] = []  # a symbol's trades, and how many it needs
        for symbol_id, count in observer.trades_lacking().items():
            trades = feed.trade_places()
            self._history.append((trades[feed.events["symbol_id"][trades] == symbol_id], count))

    def restart(self, observer: Observer, start: int) -> None:
        """Reset its builders, and replay the history that they ask for before the event at `start`."""
        first = start
        for trades, count in self._history:
            earlier = int(np.searchsorted(trades, start)) - count
            first = min(first, int(trades[earlier]) if earlier > 0 else 0)
        first = max(first, self._starts.first_of(start))
        observer.reset(self._episode_at(first).trader if observer.wants_book_updates else None)
        observer.dispatch(self._feed.events[first:start])

    def _episode_at(self, place: int) -> Episode:
        episode = Episode(self._starts.memory_before(place).copy())
        episode.start = place
        warm(episode, self._feed.events)
        return episode
