"""Works out what a vector's envs share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.engine.features import HORIZONS_S
from tapewise.strategies.settings import PolicySettings
from tapewise.training.engine.episode import Episode
from tapewise.training.engine.sharing import Shared
from tapewise.training.engine.skipping import DecisionPoint, note_points
from tapewise.training.envs.books import books_of
from tapewise.training.envs.events import EnvEvents, first_rows_of, prompt_places
from tapewise.training.envs.starts import Span
from tapewise.venue.compiler import References
from tapewise.venue.engine.state import Venue

MOST_POINT_BYTES = 64  # an event. Past that, a step has too few events to gain from skipping them


def shared_for(feed: EnvEvents, spans: Sequence[Span], settings: PolicySettings, venue: Venue) -> Shared:
    books = books_of(feed)
    is_stationary = [own.observation.features == "stationary" for own in settings.symbols.values()]
    blank = DecisionPoint.allocate(
        symbols=len(feed.symbol_ids), horizons=len(HORIZONS_S) * any(is_stationary)
    )
    # A window of prices, and every nth trade, count from where an episode began.
    can_skip = settings.decision_interval_ns and all(
        own.observation.features != "prices" for own in settings.symbols.values()
    )
    by_span = [_points_in(span, settings) for span in spans] if can_skip else []
    count = sum(map(len, by_span))
    if count * blank.memory.nbytes > MOST_POINT_BYTES * len(feed.events) or not all(map(len, by_span)):
        by_span, count = [], 0
    points, first = blank.repeated(count), 0
    for span, places in zip(spans, by_span, strict=False):
        rows = points.raw_rows()[first : first + len(places)]
        rows[:, blank.word_of("event")] = places
        for own, book in zip(blank.symbols, books, strict=False):
            rows[:, own.word_of("update")] = (
                np.searchsorted(book.updates.raw_rows()[:, 0], places, "right") - 1
            )
        spares = Episode(span.opening.memory.copy()), Venue(venue.memory.copy())
        note_points(*spares, feed.events, points, first, first := first + len(places))
    return Shared(books=References(books), points=points)


def _points_in(span: Span, settings: PolicySettings) -> NDArray[np.intp]:
    """What prompts each interval's decision, and the episode's end. None if time ever goes backwards."""
    prompts, times = prompt_places(span.events, settings), span.events["ts_ns"]
    if (times[1:] < times[:-1]).any():
        return prompts[:0]
    prompts = prompts[span.first + prompts < span.opening.end]
    is_point = np.diff(times[prompts] // settings.decision_interval_ns, prepend=-1) != 0
    is_point[-1:] = True
    places = prompts[is_point]
    return span.first + (first_rows_of(span.events, places) if settings.decide_on == "any" else places)
