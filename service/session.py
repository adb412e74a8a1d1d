"""One run: a source of market events, a strategy and a broker, joined by the bus."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from typing import Any

from tapewise.replay.tape import Tape
from tapewise.service.broker import Broker
from tapewise.service.bus import DEFAULT_MAX_QUEUE_EVENTS, EventBus
from tapewise.service.paper import PaperBroker
from tapewise.service.pump import run_on_bus
from tapewise.service.risk.limits import RiskLimits
from tapewise.service.runner import Runner
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument, SymbolRegistry
from tapewise.venue.stack import VenueStack


class Session(ABC):
    """`broker`, `runner` and `tally` exist once it is open."""

    trade_count: int | None = None
    venue_name: str

    def __init__(self, max_queue_events: int) -> None:
        self.bus = EventBus(max_queue_events)

    async def open(self, resources: AsyncExitStack) -> None:  # noqa: B027  # a tape needs no opening
        """What must be closed after the run goes on `resources`."""

    @abstractmethod
    async def run(
        self, speed: float | None = None, on_progress: Callable[[], None] = lambda: None
    ) -> None: ...

    def summary(self) -> dict[str, Any]:
        tally, broker = self.tally, self.broker
        risk = broker._risk
        return {
            "trades": tally.trades,
            "orders": tally.orders,
            "cancels": tally.cancels,
            "fills": tally.fills,
            "maker_fills": tally.maker_fills,
            "rejects": tally.rejects.total(),
            "reject_reasons": dict(tally.rejects),
            **broker._figures(),
            "fills_digest": tally.fills_digest.hex(),
            "resumed_at_trade": 0,
            "risk_state": broker.risk_state,
            "risk_reason": broker.risk_reason,
            "restriction": risk.standing.number if risk and risk.standing.why else None,
        }

    def _host(self, broker: Broker, strategy: Strategy) -> None:
        self.broker, self.runner = broker, Runner(broker.registry, broker)
        self.tally = self.runner._tally
        self.runner.add_strategy(strategy)


class PaperSession(Session):
    def __init__(
        self,
        tape: Tape,
        instruments: Iterable[Instrument],
        strategy: Strategy,
        stack: VenueStack,
        max_queue_events: int = DEFAULT_MAX_QUEUE_EVENTS,
        limits: RiskLimits | None = None,
    ) -> None:
        super().__init__(max_queue_events)
        self.tape, self.stack, self.venue_name = tape, stack, stack.venue_name()
        self.trade_count = tape.trade_count
        self._host(PaperBroker(registry_of(instruments, self.venue_name), stack, limits=limits), strategy)
        self.runner._adopt_funding(tape)

    async def run(self, speed: float | None = None, on_progress: Callable[[], None] = lambda: None) -> None:
        await run_on_bus(self.runner, self.tape.batches(), self.bus, speed=speed, on_progress=on_progress)
        if not self.tally.trades:
            raise InputError("the tape has no trades")


def registry_of(instruments: Iterable[Instrument], venue: str) -> SymbolRegistry:
    registry = SymbolRegistry()
    for i in instruments:
        name, tick = i.name or str(i.symbol_id), i.tick_size or 1e-8
        registry.add_symbol(venue, name, tick, i.lot_size, i.min_notional, symbol_id=i.symbol_id)
    return registry
