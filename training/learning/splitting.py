"""Parts a market's periods into those to train on and the later ones to validate on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tapewise.replay.source import Ints
from tapewise.replay.tape import Tape
from tapewise.training.envs.events import trade_places
from tapewise.venue.errors import InputError

_MIN_TRADES = 20


class Split(NamedTuple):
    earlier: list[Tape]
    later: list[tuple[Tape, Tape | None]]  # each with what came just before it, unless a gap did


def split(
    periods: Sequence[Tape], symbol_ids: list[int], later_share: float, is_universe: bool = False
) -> Split:
    """By the number of trades."""
    total = sum(_trades(period, symbol_ids) for period in periods)
    index, left = 0, min(int(total * (1 - later_share)), total - 1)
    while left >= (own := _trades(periods[index], symbol_ids)):
        index, left = index + 1, left - own
    split_ns = time_of_trade(periods[index], symbol_ids, left)
    head, tail = periods[index].slice(None, split_ns), periods[index].slice(split_ns, None)
    earlier = [*periods[:index], head]
    count = sum(_trades(period, symbol_ids) for period in earlier)
    if min(count, total - count) < _MIN_TRADES:
        raise InputError(
            f"the tape is too short: it gives {count:,} trades to train on and {total - count:,} to "
            f"validate on, and each part needs {_MIN_TRADES}"
        )
    has_past = _trades(head, symbol_ids) >= 2 and (
        is_universe or all(head._survey[i].trades for i in symbol_ids)
    )
    later = [(tail, head if has_past else None), *((period, None) for period in periods[index + 1 :])]
    return Split([period for period in earlier if period._survey.traded], later)


def count_intervals(periods: Sequence[Tape], symbol_ids: list[int], interval_ns: int, enough: float) -> int:
    """Those that have a trade. It stops counting at about `enough`."""
    intervals: set[int] = set()
    for times in (times for period in periods for times in _times(period, symbol_ids)):
        intervals.update(np.unique(times // interval_ns).tolist())
        if len(intervals) >= enough:
            break
    return len(intervals)


def _trades(tape: Tape, symbol_ids: list[int]) -> int:
    return sum(tape._survey[i].trades for i in symbol_ids)


def time_of_trade(tape: Tape, symbol_ids: list[int], place: int) -> int:
    batches = _times(tape, symbol_ids)
    while place >= len(times := next(batches)):
        place -= len(times)
    return int(times[place])


def _times(tape: Tape, symbol_ids: list[int]) -> Iterator[Ints]:
    return (batch["ts_ns"][trade_places(batch, symbol_ids)] for batch in tape.batches())
