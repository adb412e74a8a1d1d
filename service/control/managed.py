"""A strategy that trades, with all that a run keeps for it."""

from dataclasses import dataclass, field

from tapewise.service.challenges.contest import Contest
from tapewise.service.challenges.paper_copy import Terms
from tapewise.service.control.bundle_store import BundleStore
from tapewise.service.control.kill_switch import KillSwitch
from tapewise.service.control.loaded import LoadedStrategy
from tapewise.service.engine.makers import StrategyMaker
from tapewise.service.persistence.strategy_state import StrategyState
from tapewise.service.portfolio.attribution import StrategyTotals
from tapewise.service.risk.strategy_checks import StrategyRiskChecks
from tapewise.service.risk.troubles import Troubles
from tapewise.strategies.host import StrategyHost


@dataclass(eq=False)
class ManagedStrategy:
    """A swap changes what trades, and a promotion the name too. Symbols, limits and totals stay."""

    loaded: LoadedStrategy
    name: str
    maker: StrategyMaker
    state: StrategyState
    switch: KillSwitch
    totals: StrategyTotals
    risk: StrategyRiskChecks | None
    store: BundleStore
    terms: Terms
    contest: Contest = field(default_factory=Contest)
    failure: Exception | None = None
    troubles: Troubles = field(init=False)

    def __post_init__(self) -> None:
        self.troubles = self.risk.troubles if self.risk else Troubles()

    @property
    def host(self) -> StrategyHost:
        return self.state.host

    @property
    def key(self) -> str:
        """Its name in the config, by which the journal knows it."""
        return self.loaded.config.name

    @property
    def is_swapped(self) -> bool:
        return self.maker is not self.loaded.maker
