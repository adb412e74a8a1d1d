"""Fresh episodes: from the tape's first trade or, for episodes of a set length, from a random one."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.engine.stop_loss import MOST_PROTECTIVE_ORDERS
from tapewise.strategies.formulas.table import FormulaTable
from tapewise.strategies.settings import PolicySettings
from tapewise.training.engine.calls import warm
from tapewise.training.engine.episode import Episode
from tapewise.training.envs.events import EnvEvents, first_rows_of, trade_places
from tapewise.venue.engine.book import BOOK_DEPTH
from tapewise.venue.events import Events

_UNLIMITED = 2**62
_USUAL_GAP, _LEAST_GAP = 512, 64  # events between two checkpoints
_BYTES_AN_ENV, _MOST_SPARE_BYTES = 64 << 10, 32 << 20


class Start(NamedTuple):
    """An episode's memory, and what to set in it."""

    memory: NDArray[np.int64]
    start: int = 0
    row: int = 0
    draw: float = 0.0


class Span(NamedTuple):
    """A stretch of an env's events that no episode leaves. Most envs have one."""

    first: int  # its first event
    opening: Episode  # as it stands there
    events: Events
    table: FormulaTable  # of these events alone
    first_row: int  # of the env's table
    steps: int | None  # that must follow a start


def new_episode(feed: EnvEvents, table: FormulaTable, settings: PolicySettings, steps: int | None) -> Episode:
    sizes = settings.table_sizes(feed.has_book, settings.formulas(with_reward=True))
    symbols, taken = len(feed.symbol_ids), BOOK_DEPTH * feed.has_book
    last_steps, gains = symbols * settings.task.has_own_reward, symbols * settings.is_shared
    sizes |= {"stops": symbols * bool(settings.stop_loss_pct), "orders": MOST_PROTECTIVE_ORDERS}
    episode = Episode.allocate(**sizes, views=symbols, taken=taken, last_steps=last_steps, gains=gains)
    settings.write(episode.trader)
    episode.end, episode.max_steps, episode.cold_rows = feed.end, steps or _UNLIMITED, table.cold_rows
    episode.has_reward = settings.reward is not None
    return episode


class Starts:
    def __init__(self, events: Events, settings: PolicySettings, spans: Sequence[Span], envs: int) -> None:
        self._events, self._settings, self.spans = events, settings, spans
        self.template, self._duration_ns = spans[0].opening, settings.task.duration_ns
        # At this spacing, checkpoints take less memory than a sixth of the tape.
        self._gap = max(_USUAL_GAP, len(self.template.memory))
        if self._duration_ns:  # its episodes are short, so quick resets are worth some more
            spare_bytes = min(envs * _BYTES_AN_ENV, _MOST_SPARE_BYTES)
            self._gap = min(
                self._gap, max(len(events) * self.template.memory.nbytes // spare_bytes, _LEAST_GAP)
            )

    def draw(self, rng: np.random.Generator) -> Start:
        count = 0 if self.spans[0].steps is None else self._totals[-1]
        if self._duration_ns:  # one draw gives both, in a fraction of the time of two
            place, for_task = divmod(rng.random() * max(count, 1), 1)
        else:
            place, for_task = int(rng.integers(count)) if count > 1 else 0, 0.0
        if count < 2:
            return Start(self.template.memory, draw=for_task)
        index = bisect_right(self._totals, drawn := int(place)) - 1
        span, drawn = self.spans[index], drawn - self._totals[index]
        start = span.first + int(self._places[index][drawn])
        memory = self._checkpoints[index][(start - span.first) // self._gap] if start else span.opening.memory
        return Start(memory, start, span.first_row + span.table.cold_rows + drawn, for_task)

    def first_of(self, place: int) -> int:
        """The first event of its span."""
        return self.spans[self._span_of(place)].first

    def memory_before(self, place: int) -> NDArray[np.int64]:
        """Of an episode that has been warmed up to near it."""
        span = self.spans[index := self._span_of(place)]
        return self._checkpoints[index][(place - span.first) // self._gap] if place else span.opening.memory

    def _span_of(self, place: int) -> int:
        return bisect_right(self.spans, place, key=lambda span: span.first) - 1

    @cached_property
    def _totals(self) -> list[int]:
        return [0, *accumulate(map(len, self._places))]

    @cached_property
    def _places(self) -> list[NDArray[np.intp]]:
        return [self._in_time(span, self._places_in(span, span.steps or 0)) for span in self.spans]

    def _in_time(self, span: Span, places: NDArray[np.intp]) -> NDArray[np.intp]:
        if not (self._duration_ns and len(places)):
            return places
        times = np.maximum.accumulate(span.events["ts_ns"][places])
        return places[: np.searchsorted(times, times[-1] - self._duration_ns, "right")]

    def _places_in(self, span: Span, steps: int) -> NDArray[np.intp]:
        """The trades that have so many steps after them. With formulas, only those with a warm row."""
        if len(rows := span.table.places):
            rows = rows[span.table.cold_rows : max(len(rows) - steps, 0)]
            return first_rows_of(span.events, rows) if self._settings.decide_on == "any" else rows
        trades, settings = trade_places(span.events, self._settings.symbol_ids), self._settings
        if not settings.decision_interval_ns:
            return trades[: max(len(trades) - steps * settings.decide_every, 0)]
        intervals = np.maximum.accumulate(span.events["ts_ns"][trades]) // settings.decision_interval_ns
        openings = np.flatnonzero(np.diff(intervals)) + 1
        return trades[: openings[-steps] if len(openings) >= steps else 0]

    @cached_property
    def _checkpoints(self) -> list[NDArray[np.int64]]:
        """Warmed episodes along each span, so that no reset has far to go."""
        kept = []
        for span, places in zip(self.spans, self._places, strict=True):
            episode = Episode(span.opening.memory.copy())
            kept.append(np.empty((places.max(initial=0) // self._gap + 1, len(episode.memory)), np.int64))
            for index, checkpoint in enumerate(kept[-1]):
                episode.start = span.first + index * self._gap
                warm(episode, self._events)
                checkpoint[:] = episode.memory
        return kept
