"""How far the market that a policy sees lies from the one that it was trained on."""

from typing import Any

import numpy as np

from tapewise.service.engine.bus import EventBus
from tapewise.service.monitoring.decisions import flat
from tapewise.strategies.bundles.inputs import MarketInputs, market_inputs
from tapewise.strategies.host import StrategyHost

_EVERY, _KEPT, _ENOUGH = 8, 1_024, 32


class Drift:
    def __init__(self, bus: EventBus) -> None:
        self._samples: dict[int, _Sample] = {}  # by each strategy's first symbol
        bus.strategy_added.subscribe(self._begin)
        bus.decisions.subscribe(self._add)

    def of(self, host: StrategyHost) -> dict[str, float]:
        """By feature, in standard deviations of training: the shifts of mean and spread, as one distance."""
        sample = self._samples.get(host.first_symbol_id)
        return sample.distances() if sample else {}

    def _begin(self, host: StrategyHost) -> None:
        self._samples.pop(host.first_symbol_id, None)
        if inputs := market_inputs(host.strategy):
            self._samples[host.first_symbol_id] = _Sample(inputs)

    def _add(self, observation: Any, action: Any, seconds: float, host: StrategyHost) -> None:
        if sample := self._samples.get(host.first_symbol_id):
            if sample.seen % _EVERY == 0:
                sample.keep(observation)
            sample.seen += 1


class _Sample:
    def __init__(self, inputs: MarketInputs) -> None:
        self.seen, self._inputs = 0, inputs
        self._recent = np.zeros((_KEPT, len(inputs.places)), np.float32)

    def keep(self, observation: Any) -> None:
        self._recent[self.seen // _EVERY % _KEPT] = flat(observation)[self._inputs.places]

    def distances(self) -> dict[str, float]:
        inputs, recent = self._inputs, self._recent[: -(-self.seen // _EVERY)]
        if len(recent) < _ENOUGH:
            return {}
        scores = (recent - inputs.mean) * inputs.scale
        distances = np.hypot(scores.mean(axis=0), scores.std(axis=0) - 1)
        # In rising order, so that each name ends with its worst symbol's.
        return {inputs.names[place]: float(distances[place]) for place in np.argsort(distances)}
