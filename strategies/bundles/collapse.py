"""Whether a policy asks for only one position, as one whose training has failed often does."""

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.engine.decoding import ACTION_WIDTH

COLLAPSED_SHARE = 0.99
COLLAPSED_FACT = "asks_for_one_position"  # among a bundle's facts of training: 1 or 0, on its validation data
_NEAR = 0.05  # of the largest target that it asks for
_PROBES = 512


def asks_for_one_position(targets: NDArray[np.float64]) -> bool:
    """A row a step, and a column a symbol. A hold, which is NaN, asks for none."""
    return all(
        np.mean(np.abs(asked - np.median(asked)) <= _NEAR * np.abs(asked).max()) >= COLLAPSED_SHARE
        for column in targets.clip(-1, 1).T
        if len(asked := column[np.isfinite(column)])
    )


def has_collapsed(bundle: Bundle) -> bool:
    """Unless training has said, it is tried on inputs spread as training's."""
    if (known := bundle._manifest.training.get(COLLAPSED_FACT)) is not None:
        return bool(known)
    if bundle._manifest.settings.task.table:  # quotes, or a pace, may well be always the same
        return False
    mean, scale = bundle._arrays["inputs"].T
    noise = np.random.default_rng(0).standard_normal((_PROBES, len(mean)))
    outputs = bundle._outputs(mean + noise / np.where(scale, scale, 1))
    if bundle._is_discrete:
        choices = outputs.reshape(_PROBES, len(bundle.symbol_ids), -1).argmax(axis=2)
        return asks_for_one_position(np.take(bundle._manifest.discrete_targets, choices))
    return asks_for_one_position(outputs[:, ::ACTION_WIDTH])
