"""How far the market that a policy sees lies from the one that it was trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tapewise.service.engine.bus import EventBus
from tapewise.strategies.bundles.inputs import MarketInputs, market_inputs
from tapewise.strategies.host import StrategyHost

_EVERY, _KEPT, _ENOUGH = 8, 1_024, 32


class Drift:
    def __init__(self, bus: EventBus) -> None:
        self._inputs: MarketInputs | None = None
        self._recent, self._seen = np.empty((0, 0), np.float32), 0
        bus.strategy_added.subscribe(self._begin)
        bus.decisions.subscribe(self._add)

    def by_feature(self) -> dict[str, float]:
        """In standard deviations of training: the shifts of the mean and the spread, as one distance."""
        inputs, recent = self._inputs, self._recent[: -(-self._seen // _EVERY)]
        if inputs is None or len(recent) < _ENOUGH:
            return {}
        scores = (recent - inputs.mean) * inputs.scale
        distances = np.hypot(scores.mean(axis=0), scores.std(axis=0) - 1)
        # In rising order, so that each name ends with its worst symbol's.
        return {inputs.names[place]: float(distances[place]) for place in np.argsort(distances)}

    def _begin(self, host: StrategyHost) -> None:
        self._inputs, self._seen = market_inputs(host.strategy), 0
        self._recent = np.zeros((_KEPT, len(self._inputs.places) if self._inputs else 0), np.float32)

    def _add(self, observation: Any, action: Any, seconds: float) -> None:
        if self._inputs and self._seen % _EVERY == 0:
            if isinstance(observation, Mapping):
                observation = np.concatenate(list(observation.values()))
            self._recent[self._seen // _EVERY % _KEPT] = observation[self._inputs.places]
        self._seen += 1
