"""Chooses the kind of host that a strategy of a run gets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tapewise.service.engine.broker import Broker
from tapewise.service.engine.threaded_host import ThreadedStrategyHost
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.observer import observer_of
from tapewise.strategies.strategy import Strategy


@dataclass(frozen=True)
class Hosting:
    uses_threads: bool  # the slowness of a user's code could hold something up
    max_lag_s: float = math.inf
    reserves_ids: bool = False

    def kind_for(
        self, strategy: Strategy, broker: Broker, on_failure: Callable[[Exception], None]
    ) -> Callable[..., StrategyHost]:
        if not (self.uses_threads and needs_own_thread(strategy)):
            return StrategyHost
        return partial(
            ThreadedStrategyHost,
            broker=broker,
            max_lag_s=self.max_lag_s,
            on_failure=on_failure,
            reserves_ids=self.reserves_ids,
        )


def needs_own_thread(strategy: Strategy) -> bool:
    """Our own strategies are quick and do not raise. A user's model or builder may do either."""
    model = getattr(strategy, "model", strategy)
    is_ours = all(type(part).__module__.startswith("tapewise.") for part in (strategy, model))
    return not is_ours or observer_of(strategy) is not None
