"""The public face of the simulated broker."""

from collections.abc import Mapping
from typing import Any

from tapewise.runner import Broker
from tapewise.service.engine.bus import EventBus
from tapewise.service.execution.paper import SimulatedBroker
from tapewise.service.risk.limits import RiskLimits, checked_limits
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.stack import VenueStack


class PaperBroker(Broker):
    """It takes the stack over and resets it, so a stack that an env has trained on starts afresh."""

    def __init__(
        self,
        registry: SymbolRegistry,
        stack: VenueStack | None = None,
        *,
        limits: RiskLimits | Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(stack, VenueStack | None):
            raise InputError(f"the stack must be a VenueStack, not {type(stack).__name__}")
        self.stack = stack or VenueStack.binance_um_futures(1, 10_000.0)
        stated = None if limits is None else checked_limits(limits)
        super().__init__(SimulatedBroker(registry, EventBus(), self.stack, stated, keeps_fills=True))

    def fills_list(self) -> list[dict[str, Any]]:
        """Every fill since the reset."""
        return self._broker.simulator.fills()
