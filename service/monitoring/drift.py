"""How far the market that a policy sees lies from the one that it was trained on."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.engine.features import FEATURE_NAMES

_EVERY, _KEPT, _ENOUGH = 8, 1_024, 32
# The policy's own doing, or the clock's.
_NOT_MARKET = "time_to_funding", "position", "unrealized_return"


class Drift:
    def __init__(self, bundle: Bundle, places: Mapping[int, str]) -> None:
        self._keys, self._places, self._names = bundle._keys, list(places), list(places.values())
        self._mean, self._scale = bundle._arrays["inputs"][self._places].T
        self._recent = np.zeros((_KEPT, len(places)), np.float32)
        self._seen = 0

    @classmethod
    def of(cls, bundle: Bundle) -> Self | None:
        """None if the bundle records no mean and spread of its inputs, or cannot say what they are."""
        manifest, inputs, at = bundle._manifest, bundle._arrays["inputs"], 0
        places: dict[int, str] = {}
        if manifest.observation_builder or (inputs == (0, 1)).all():
            return None
        for symbol_id in bundle.symbol_ids:
            config = manifest.settings.symbols[symbol_id].observation
            names = FEATURE_NAMES if config.features == "stationary" else ("price",) * config.window_size
            places |= {
                p: name for p, name in enumerate(names, at) if name not in _NOT_MARKET and inputs[p, 1]
            }
            at += config.width
        return cls(bundle, places) if places else None

    def add(self, observation: Any) -> None:
        if self._seen % _EVERY == 0:
            if isinstance(observation, Mapping):
                observation = np.concatenate([observation[key] for key in self._keys])
            self._recent[self._seen // _EVERY % _KEPT] = observation[self._places]
        self._seen += 1

    def by_feature(self) -> dict[str, float]:
        """In standard deviations of training: the shifts of the mean and the spread, as one distance."""
        scores = (self._recent[: -(-self._seen // _EVERY)] - self._mean) * self._scale
        if len(scores) < _ENOUGH:
            return {}
        distances = np.hypot(scores.mean(axis=0), scores.std(axis=0) - 1)
        # In rising order, so that each name ends with its worst symbol's.
        return {self._names[place]: float(distances[place]) for place in np.argsort(distances)}
