"""Tapes, bundles and the checkpoint of `train` hold what they held at the release."""

import numpy as np
import pytest
import safetensors.numpy

from released import contents
from released.commands import TRAINING
from released.record import known_part, read

from support.in_process import tapewise_json

EXPECTED = read("expected")


@pytest.mark.parametrize("name", ["tape", "tape-lz4"])
def test_a_tape_opens_whole(folder, name):
    found = contents.of_tape(folder / name) | {"info": tapewise_json("tape", "verify", name, cwd=folder)}
    assert known_part(found, EXPECTED["tape"]) == EXPECTED["tape"]


@pytest.mark.parametrize("name", EXPECTED["bundles"])
def test_a_bundle_has_its_settings_and_gives_its_actions(folder, name):
    released = EXPECTED["bundles"][name]
    found = contents.of_bundle(folder / name, released["width"])
    assert known_part(found, released["contents"]) == released["contents"]


def test_the_checkpoint_opens_whole(folder):
    released = EXPECTED["checkpoint"]["contents"]
    assert known_part(contents.of_checkpoint(folder / "interrupted.bundle.checkpoint"), released) == released


def weights_of(path):
    arrays = safetensors.numpy.load_file(path)
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays) if name.startswith("weight.")])


def test_the_checkpoint_goes_on_to_the_bundle_of_an_unbroken_run(folder):
    unbroken = EXPECTED["checkpoint"]["unbroken"]
    result = tapewise_json("train", *TRAINING, "--out", "interrupted.bundle", cwd=folder)
    assert result["resumed_at_step"] == unbroken["steps"] * 2 // 3
    assert result["steps"] == result["selected_at_step"] == unbroken["steps"]
    assert result["validation"][:2] == unbroken["validation"][:2]  # read from the file, so exact
    # torch rounds differently on another processor, by about 1e-9. A lost optimiser or seed gives 1e-3.
    errors = weights_of(folder / "interrupted.bundle") - weights_of(folder / "unbroken.bundle")
    assert np.sqrt(np.mean(errors**2)) < 1e-4
