"""The public face of the live broker."""

import os
from collections.abc import Mapping
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import Any, Self

from tapewise.runner import Broker
from tapewise.service.adapters.clients import gateway_for, with_markets_of
from tapewise.service.config import Margin
from tapewise.service.engine.bus import EventBus
from tapewise.service.engine.compiling import load_engine
from tapewise.service.execution.live.broker import LiveBroker
from tapewise.service.persistence.journal import Journal
from tapewise.service.risk.limits import RiskLimits, checked_limits
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.messages import fill_dict
from tapewise.venue.validation import explained


class CcxtBroker(Broker):
    """Use it in `async with`. Entering reconciles with the venue; leaving cancels its working orders.

    `state` is the journal's folder; without one, a restart knows nothing of this run. docs/live.md has more.
    """

    _broker: LiveBroker

    def __init__(
        self,
        exchange: Any,
        registry: SymbolRegistry,
        *,
        state: str | os.PathLike[str] | None = None,
        limits: RiskLimits | Mapping[str, Any] | None = None,
        allow_untested: bool = False,
        leverage: float | None = None,
        margin_mode: str | None = None,
    ) -> None:
        gateway = gateway_for(with_markets_of(exchange, (i.name for i in registry)), allow_untested)
        with explained(Margin, "bad setting"):
            margin = Margin.model_validate({"leverage": leverage, "margin_mode": margin_mode})
        super().__init__(
            LiveBroker(registry, EventBus(), gateway, checked_limits(limits), margin=margin, keeps_fills=True)
        )
        self._folder = None if state is None else Path(state).expanduser()
        self._resources = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._broker.check_usable()
        load_engine()  # compiling at the first event would stall the account
        async with AsyncExitStack() as resources:
            await self._broker.connect(resources, resources.enter_context(closing(Journal(self._folder))))
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        await self._resources.aclose()
        if kind is None and self._broker.failure:
            raise self._broker.failure

    def fills_list(self) -> list[dict[str, Any]]:
        """Every fill since entering. One that belongs to no order of ours has order id 0."""
        return [fill_dict(fill) for fill in self._broker.fills]
