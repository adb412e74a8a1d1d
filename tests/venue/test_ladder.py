"""One side of the book, against a dict."""

import random

import pytest

from tapewise.venue.engine.book import (
    UNKNOWN_SIZE,
    Ladder,
    best_levels,
    best_price,
    copy_ladder,
    ladder_rows,
    level_at,
    set_level,
    size_at,
)

from support.venue_records import set_level_compiled


@pytest.mark.parametrize("update", [set_level, set_level_compiled])
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("capacity", [1, 7, 100])
def test_a_ladder_holds_the_best_levels_of_a_dict(update, side, capacity):
    rng, levels = random.Random(capacity), {}
    ladder, copied = (Ladder.allocate(levels=ladder_rows(capacity)) for _ in range(2))
    for step in range(1_200):
        lowest = 500 + side * (step // 4)  # the prices drift to the better, so the worst levels fall off
        rank = side * (lowest + rng.randrange(200))
        size = rng.choice([0, rng.randint(1, 99), rng.randint(1, 99)])
        update(ladder, rank, size)
        levels = dict(sorted((r, s) for r, s in (levels | {rank: size}).items() if s)[-capacity:])
        best_first = [list(level) for level in reversed(levels.items())]
        assert best_levels(ladder, capacity + 1) == best_first
        assert best_levels(ladder, 3) == best_first[:3]
        assert best_price(ladder) == abs(max(levels, default=0))
        asked = side * (lowest + rng.randrange(200))
        assert size_at(ladder, asked) == (
            levels.get(asked, 0) if levels and asked >= min(levels) else UNKNOWN_SIZE
        )
    copy_ladder(copied, ladder)
    assert [list(level_at(copied, place)) for place in range(copied.depth)] == best_first
