"""A thousand envs outgrow the processor's cache. Each is fetched while the one before it steps."""

from collections.abc import Iterator

from tapewise.training.engine.episode import Episode
from tapewise.venue.compiler import Float32Grid, Record, Table, kernel, prefetch
from tapewise.venue.compiler.records import fields_of, is_table, words_of
from tapewise.venue.engine.rate_limits import RateLimit
from tapewise.venue.engine.state import Venue
from tapewise.venue.events import Events

_LINE_WORDS = 8
_MAX_LINES = 64


class Footprint(Record):
    """A word of each cache line that a step is likely to touch."""

    venue_words: Table[int]
    episode_words: Table[int]


def footprint_of(venue: Venue, episode: Episode) -> Footprint:
    limits = venue.rate_limits
    later_limits = [(limits._row_at(i), limits._row_at(i) + RateLimit.words) for i in range(1, len(limits))]
    venue_words, episode_words = _lines(venue, *later_limits), _lines(episode)
    footprint = Footprint.allocate(venue_words=len(venue_words), episode_words=len(episode_words))
    footprint.venue_words.raw_rows()[:, 0] = venue_words
    footprint.episode_words.raw_rows()[:, 0] = episode_words
    return footprint


@kernel
def fetch_half(words: Table[int], record: Record, half: int) -> None:
    """The processor fetches only a dozen lines at once, and stalls if it is asked for more."""
    for line in range(half * len(words) >> 1, (half + 1) * len(words) >> 1):
        prefetch(record, words[line])


@kernel
def fetch_events(events: Events, cursor: int) -> None:
    prefetch(events[cursor:], 0)
    prefetch(events[cursor:], _LINE_WORDS)


@kernel
def fetch_row(rows: Float32Grid, row: int) -> None:
    if row < len(rows):
        for word in range(0, rows.shape[1] // 2 + _LINE_WORDS - 1, _LINE_WORDS):
            prefetch(rows[row], word)


def _lines(record: Record, *spans: tuple[int, int]) -> list[int]:
    words: list[int] = []
    for start, stop in sorted([(0, record.words), *_busy_spans(record), *spans]):
        first = max(start, words[-1] + _LINE_WORDS) if words else start
        words += range(first, stop + _LINE_WORDS // 2, _LINE_WORDS)
    return words[:_MAX_LINES]


def _busy_spans(record: Record) -> Iterator[tuple[int, int]]:
    """The first row of each table. Fetching more measured slower."""
    for name, field in fields_of(type(record)).items():
        part = getattr(record, name)
        if isinstance(part, Record):
            yield from _busy_spans(part)
        elif is_table(field.type) and len(part):
            start, row = part._row_at(0), part[0]
            yield start, start + words_of(part._row_type)
            if isinstance(row, Record):
                yield from _busy_spans(row)
