"""A strategy of a run's settings, checked and ready to join the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tapewise.service.config import MAIN, StrategyConfig
from tapewise.service.engine.makers import StrategyMaker
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.strategy import Strategy


@dataclass(frozen=True)
class LoadedStrategy:
    config: StrategyConfig
    maker: StrategyMaker
    strategy: Strategy  # the first that it has made
    only: Sequence[int] = ()  # the ids of the symbols that its settings name
    bundle: Bundle | None = None  # fitted to the market

    @classmethod
    def of(cls, strategy: Strategy) -> Self:
        """For a run that no settings describe, and no command reaches."""
        maker = StrategyMaker(lambda: strategy, type(strategy).__name__, "", MAIN)
        return cls(StrategyConfig(name=MAIN), maker, strategy)
