"""Fresh episodes: from the tape's first trade or, for episodes of a set length, from a random one."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.formulas.table import FormulaTable
from tapewise.strategies.settings import PolicySettings
from tapewise.training.engine.calls import warm
from tapewise.training.engine.episode import Episode
from tapewise.training.envs.events import EnvEvents

_UNLIMITED = 2**62
_MIN_CHECKPOINT_GAP = 2_048


class Starts:
    def __init__(
        self,
        feed: EnvEvents,
        table: FormulaTable,
        settings: PolicySettings,
        episode_steps: int | None,
        wallet: float,
        reject_penalty: float,
    ) -> None:
        self._feed, self._settings, self._episode_steps = feed, settings, episode_steps
        self._table, formulas = table, settings.formulas(with_reward=True)
        episode = self.template = Episode.allocate(**settings.table_sizes(feed.has_book, formulas))
        settings.write(episode.trader)
        episode.trader.wallet = episode.trader.opening_wallet = wallet
        episode.end, episode.max_steps = feed.end, episode_steps or _UNLIMITED
        episode.reject_penalty, episode.has_reward = reject_penalty, settings.reward is not None
        episode.cold_rows = table.cold_rows
        # At this spacing, checkpoints take less memory than a sixth of the tape.
        self._gap = max(_MIN_CHECKPOINT_GAP, len(episode.memory))

    def draw(self, rng: np.random.Generator) -> tuple[NDArray[np.int64], int, int]:
        """An episode's memory, and the `start` and `row` to set in it."""
        if self._episode_steps is None or len(self._places) < 2:
            return self.template.memory, 0, 0
        start = int(self._places[drawn := int(rng.integers(len(self._places)))])
        return self.memory_before(start), start, self._table.cold_rows + drawn

    def memory_before(self, place: int) -> NDArray[np.int64]:
        """Of an episode that has been warmed up to near it."""
        return self._checkpoints[place // self._gap] if place else self.template.memory

    @cached_property
    def _places(self) -> NDArray[np.intp]:
        """The trades that have a whole episode after them. With formulas, only those with a warm row."""
        if len(rows := self._table.places):
            return rows[self._table.cold_rows : max(len(rows) - (self._episode_steps or 0), 0)]
        trades, steps, settings = self._feed.trade_places(), self._episode_steps or 0, self._settings
        if not settings.decision_interval_ns:
            return trades[: max(len(trades) - steps * settings.decide_every, 0)]
        intervals = np.maximum.accumulate(self._feed.events["ts_ns"][trades]) // settings.decision_interval_ns
        openings = np.flatnonzero(np.diff(intervals)) + 1
        return trades[: openings[-steps] if len(openings) >= steps else 0]

    @cached_property
    def _checkpoints(self) -> NDArray[np.int64]:
        """Warmed episodes along the tape, so that no reset has far to go."""
        episode = Episode(self.template.memory.copy())
        checkpoints = np.empty((self._places[-1] // self._gap + 1, len(episode.memory)), np.int64)
        for index, checkpoint in enumerate(checkpoints):
            episode.start = index * self._gap
            warm(episode, self._feed.events)
            checkpoint[:] = episode.memory
        return checkpoints
