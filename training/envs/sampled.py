"""A vector env for more data than fits in memory, or for periods with gaps between them.

The data is cut into spans, each with the state in which it opens. The env holds a window of them at a time.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tapewise.replay.arrays import collect, join
from tapewise.replay.blocks import Blocks
from tapewise.replay.tape import Tape, TapeLike
from tapewise.strategies.formulas.table import FormulaTable
from tapewise.training.engine.calls import warm
from tapewise.training.engine.episode import Episode
from tapewise.training.envs.builder_feed import BuilderFeed
from tapewise.training.envs.events import NO_EVENTS, EnvEvents, joined_tape, trade_places
from tapewise.training.envs.formulas import NO_TABLE, Tables
from tapewise.training.envs.sharing import MOST_POINT_BYTES, shared_for
from tapewise.training.envs.starts import Span, Starts
from tapewise.training.envs.vector import FloxVectorEnv
from tapewise.venue.engine.book import BOOK_DEPTH, best_levels
from tapewise.venue.events import EVENT, Events, Kind

WINDOW_BYTES = 400 << 20
_SPANS_A_WINDOW, _EPISODES_A_SPAN = 16, 4
_BOOK_INDEX_BYTES = 100  # a row, while it is built
_POINT_BYTES = 440  # a symbol


class _Kept(NamedTuple):
    """A span. The first four are keys of blocks."""

    opening: int
    events: int
    rows: int
    places: int
    cold_rows: int
    decisions: int
    size: float  # as a share of a window


class SampledEnv(FloxVectorEnv):
    """Its tape is all the periods, end to end. Then `add` each, and `load` a window."""

    def _open(self, sources: Mapping[int, TapeLike]) -> tuple[EnvEvents, FormulaTable]:
        self._blocks, self._kept, self._loaded = Blocks(), list[_Kept](), list[_Kept]()
        return self._feed_of(joined_tape(sources), NO_EVENTS), NO_TABLE

    def add(self, period: Tape) -> None:
        """Its features start cold, as those of a run that began with it would."""
        feed = self._feed_of(period, NO_EVENTS)
        tables, left, kept = Tables(self._settings, feed, None), feed.end, []
        rows_a_window, rows_a_span = self._sizes(feed)
        episode, add = Episode(self._starts.template.memory.copy()), self._blocks.add
        for events in _in_spans(period, rows_a_span):
            table, opening = tables.table_of(events, left), episode.memory.copy()
            episode.cursor, episode.start = 0, len(events)
            warm(episode, events)
            if (decisions := self._decisions(events, table)) >= 2:
                keys = add(opening), add(events), add(table.rows.copy()), add(table.places.copy())
                kept.append(_Kept(*keys, table.cold_rows, decisions, len(events) / rows_a_window))
            if (left := left - len(events)) <= 0:
                break
        self._kept += kept

    def windows(self, seed: int) -> list[list[_Kept]]:
        """The spans, shuffled and parted into shares of about one size."""
        order = np.random.default_rng(seed).permutation(len(self._kept))
        sizes = np.array([self._kept[index].size for index in order])
        shares = (sizes.cumsum() - sizes / 2) * math.ceil(sizes.sum()) // (sizes.sum() or 1)
        return [
            [self._kept[index] for index in sorted(order[shares == share])] for share in np.unique(shares)
        ]

    def load(self, window: list[_Kept]) -> None:
        """A reset must follow."""
        if window == self._loaded:
            return
        blocks, self._loaded = self._blocks, window
        nothing = Span(0, self._starts.template, NO_EVENTS, NO_TABLE, 0, None)
        self._hold_spans(NO_EVENTS, NO_TABLE, [nothing])  # or two windows would be in memory at once
        openings = [Episode(blocks[span.opening].copy()) for span in window]
        books = [_restated_books(opening, index > 0) for index, opening in enumerate(openings)]
        ends: list[int] = []

        def parts() -> Iterator[Events]:
            for book, span in zip(books, window, strict=True):
                for events in (book, blocks[span.events]):
                    ends.append(len(events) + (ends[-1] if ends else 0))
                    yield events

        events, rows = collect(parts()), np.concatenate([blocks[span.rows] for span in window])
        spans, first_row = [], 0
        for kept, opening, first, stop in zip(window, openings, ends[::2], ends[1::2], strict=True):
            table = replace(NO_TABLE, places=blocks[kept.places], cold_rows=kept.cold_rows)
            own = events[first:stop]
            last = table.places[-1] if len(table.places) else trade_places(own, self._symbol_ids)[-1]
            opening.cursor = opening.start = first
            opening.end, opening.cold_rows = first + last + 1, first_row + table.cold_rows
            steps = min(self._steps_to_follow or 0, kept.decisions // 2)
            spans.append(Span(first, opening, own, table, first_row, steps))
            first_row += len(table.places)
        self._hold_spans(events, replace(NO_TABLE, rows=rows), spans)

    def _hold_spans(self, events: Events, table: FormulaTable, spans: list[Span]) -> None:
        self._feed, self._table = replace(self._feed, events=events), table
        self._starts = Starts(events, self._settings, spans, self.num_envs)
        self._builder_feed = BuilderFeed(self._feed, self._starts, self._observer)
        self._shared = shared_for(self._feed, spans, self._settings, self._pristine)

    def _sizes(self, feed: EnvEvents) -> tuple[float, float]:
        """How many events fill a window, and a span."""
        settings, formulas, rows = self._settings, self._settings.formulas(with_reward=True), feed.survey.rows
        prompts = rows if settings.decide_on == "any" else sum(feed.survey[i].trades for i in feed.symbol_ids)
        decisions, tape_ns = prompts / settings.decide_every, feed.span_ns[1] - feed.span_ns[0]
        if interval_ns := settings.decision_interval_ns:
            decisions = min(decisions, tape_ns / interval_ns + 1)
        table_bytes = 4 * len(formulas.own.inputs) * len(feed.symbol_ids) + 8 if formulas else 0
        point_bytes = min(_POINT_BYTES * len(feed.symbol_ids) * decisions / rows, MOST_POINT_BYTES)
        index_bytes = _BOOK_INDEX_BYTES * feed.has_book + point_bytes
        window = WINDOW_BYTES / (EVENT.itemsize + index_bytes + table_bytes * decisions / rows)
        if self._feed.survey.rows <= window:
            return window, math.inf
        share = self._task.duration_ns / (tape_ns or 1) or (self.episode_steps or 0) / decisions
        episodes = _EPISODES_A_SPAN * share * rows
        return window, min(max(episodes, window / _SPANS_A_WINDOW), window / 2)

    def _decisions(self, events: Events, table: FormulaTable) -> int:
        if self._settings.formulas(with_reward=True):
            return len(table.places) - table.cold_rows
        times = events["ts_ns"][trade_places(events, self._symbol_ids)]
        if interval_ns := self._settings.decision_interval_ns:
            return len(np.unique(times // interval_ns))
        return len(times) // self._settings.decide_every


def _in_spans(tape: Tape, rows_a_span: float) -> Iterator[Events]:
    """Where a span ends must not depend on how the tape happens to be read."""
    batches, rows = [], 0
    for batch in tape.batches():
        batches.append(batch)
        rows += len(batch)
        while rows >= rows_a_span:
            events, stop = np.ascontiguousarray(join(batches)), math.ceil(rows_a_span)
            while events["more"][stop - 1]:
                stop += 1
            yield events[:stop]
            batches, rows = [events[stop:]], rows - stop
    if rows:
        yield np.ascontiguousarray(join(batches))


def _restated_books(opening: Episode, follows_another: bool) -> Events:
    """Snapshots, from which the index of a window's books takes up each span."""
    snapshots = []
    for symbol in opening.trader.symbols:
        book = symbol.data.book
        levels = np.array([[0, 0], *best_levels(book.bids, BOOK_DEPTH), *best_levels(book.asks, BOOK_DEPTH)])
        if len(book.bids.levels) and (follows_another or len(levels) > 1):
            rows = np.zeros(len(levels), EVENT)
            rows["ts_ns"], rows["symbol_id"] = symbol.data.book_ts_ns, symbol.symbol_id
            rows["price"], rows["qty"], rows["side"] = np.abs(levels[:, 0]), levels[:, 1], levels[:, 0] < 0
            rows["kind"][0], rows["kind"][1:], rows["more"][:-1] = Kind.CLEAR, Kind.LEVEL, 1
            snapshots.append(rows)
    return join(snapshots)
