"""One side of the book, against a dict."""

import random

import pytest

from tapewise.venue.engine.book import UNKNOWN_SIZE, Ladder, best_price, set_level, size_at

from support.venue_records import set_level_compiled


@pytest.mark.parametrize("update", [set_level, set_level_compiled])
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("capacity", [1, 7, 200])
def test_a_ladder_holds_the_best_levels_of_a_dict(update, side, capacity):
    rng, ladder, levels = random.Random(capacity), Ladder.allocate(ranks=capacity, sizes=capacity), {}
    for _ in range(1_000):
        rank, size = side * rng.randint(1, 120), rng.choice([0, rng.randint(1, 99), rng.randint(1, 99)])
        update(ladder, rank, size)
        levels = dict(sorted((r, s) for r, s in (levels | {rank: size}).items() if s)[-capacity:])
        assert [(ladder.ranks[i], ladder.sizes[i]) for i in range(ladder.depth)] == list(levels.items())
        assert best_price(ladder) == abs(max(levels, default=0))
        asked = side * rng.randint(1, 120)
        assert size_at(ladder, asked) == (
            levels.get(asked, 0) if levels and asked >= min(levels) else UNKNOWN_SIZE
        )
