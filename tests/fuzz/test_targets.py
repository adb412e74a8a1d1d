"""A few seeded inputs for each target, so that none rots between runs of `make fuzz`."""

import random

import pytest

import tapewise as tw

from fuzz.targets import TARGETS


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", TARGETS)
def test_an_edited_input_is_taken_or_refused_with_a_message(name, tmp_path, request):
    if name == "messages":
        request.getfixturevalue("sample_data")
    target, rng, taken = TARGETS[name](tmp_path), random.Random(0), 0
    for _ in range(60):
        try:
            target(rng.randbytes(rng.randrange(2, 12)))
            taken += 1
        except (tw.InputError, tw.RunError):
            pass
    assert taken
