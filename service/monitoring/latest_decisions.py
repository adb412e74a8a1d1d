"""Each policy's last few decisions, with what it saw, for the console."""

import math
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.service.engine.bus import EventBus
from tapewise.service.monitoring.decisions import flat
from tapewise.strategies.feature_names import Feature
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.policy import settings_of
from tapewise.strategies.tasks.kinds import TASKS
from tapewise.venue.units import MS_NS

_KEPT, _FEATURES_LISTED = 4, 60


class LatestDecisions:
    def __init__(self, bus: EventBus) -> None:
        # By each strategy's first symbol.
        self._kept: dict[int, tuple[list[Feature], deque[tuple[int, bytes, bytes]]]] = {}
        bus.strategy_added.subscribe(lambda host: self._kept.pop(host.first_symbol_id, None))
        bus.decisions.subscribe(self._add)

    def of(self, host: StrategyHost, symbol_id: int) -> dict[str, Any] | None:
        """The newest comes first."""
        features, kept = self._kept.get(host.first_symbol_id, ([], deque()))
        if not (decisions := list(kept)[::-1]):
            return None
        seen = np.array([np.frombuffer(observation, np.float32) for _, observation, _ in decisions])
        actions = np.array([np.frombuffer(action) for _, _, action in decisions])
        own = actions.reshape(len(decisions), len(host.contexts), -1)[:, list(host.contexts).index(symbol_id)]
        task = settings.task if (settings := settings_of(host.strategy)) else TASKS["position"]
        places = [place for place, feature in enumerate(features) if feature.symbol_id in (symbol_id, None)]
        return {
            "time_ms": [ts_ns // MS_NS for ts_ns, _, _ in decisions],
            "actions": [
                {"name": a.column, "values": _listed(v)} for a, v in zip(task.axes, own.T, strict=False)
            ],
            "features": [
                {"name": features[at].name, "group": features[at].group, "values": _listed(seen[:, at])}
                for at in places[:_FEATURES_LISTED]
            ],
            "unlisted": len(places[_FEATURES_LISTED:]),
        }

    def _add(self, observation: Any, action: NDArray[np.float64], seconds: float, host: StrategyHost) -> None:
        if not (own := self._kept.get(host.first_symbol_id)):
            own = self._kept[host.first_symbol_id] = host.features(observation), deque(maxlen=_KEPT)
        own[1].append((host.now_ns, flat(observation).tobytes(), action.tobytes()))


def _listed(values: NDArray[Any]) -> list[float | None]:
    """JSON has no NaN."""
    return [value if math.isfinite(value) else None for value in values.tolist()]
