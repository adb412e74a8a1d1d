"""One run: a source of market events, a strategy and a broker, joined by the bus."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, TypeAlias

import structlog

from tapewise.replay.tape import Tape
from tapewise.service.engine.broker import Broker
from tapewise.service.engine.bus import DEFAULT_MAX_QUEUE_EVENTS, EventBus
from tapewise.service.engine.event_loop import LoopHooks, run_on_bus
from tapewise.service.engine.runner import Runner
from tapewise.service.execution.paper import PaperBroker
from tapewise.service.persistence.journal import Journal
from tapewise.service.risk.limits import RiskLimits
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_tape
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events
from tapewise.venue.instruments import Instrument, SymbolRegistry
from tapewise.venue.stack import VenueStack

if TYPE_CHECKING:  # they bring ccxt
    from tapewise.service.data.feed import Feed
    from tapewise.service.execution.live.connection import Connection
    from tapewise.service.execution.twin.twin import Twin

Prepare: TypeAlias = Callable[[], Awaitable[None]]
_log = structlog.get_logger()


class CannotTrade(InputError):
    """The venue has dropped a symbol of the run. The others can still be flattened."""


class Session(ABC):
    """`broker`, `runner`, `tally` and `stack` exist once it is open."""

    trade_count: int | None = None
    venue_name: str
    stack: VenueStack  # the venue that is simulated or, in a live run, assumed
    tape: Tape | None = None
    feed: "Feed | None" = None
    bundle: Bundle | None = None  # as read. The supervisor checks its actions once the engine is compiled
    is_live = False
    connection: "Connection | None" = None
    twin: "Twin | None" = None
    lag_s = 0.0  # from the latest market event's own time to its receipt

    def __init__(self, max_queue_events: int) -> None:
        self.bus = EventBus(max_queue_events)
        self.rows_done = self.resumed_at_trade = 0
        self.accept: int | None = None  # the number of a restriction to lift

    @property
    def host(self) -> StrategyHost:
        return self.runner._hosts[0]

    @property
    def strategy(self) -> Strategy:
        return self.runner._strategies[0]

    async def connect(self, resources: AsyncExitStack, journal: Journal | None) -> None:  # noqa: B027
        """Recover a real account, so that it can be flattened with no strategy, feed or compiled code."""

    async def open(self, resources: AsyncExitStack, prepare: Prepare | None = None) -> None:
        """What must be closed after the run goes on `resources`. `prepare` runs before any event can come."""
        if prepare:
            await prepare()

    @abstractmethod
    async def run(self, speed: float | None = None, attendant: LoopHooks | None = None) -> None: ...

    @abstractmethod
    def fit(self, bundle: Bundle, allow_mismatch: bool) -> Bundle:
        """Check it against this run's market and venue, and give it this run's symbol ids."""

    async def catch_up(self, last_trades: Events) -> None:  # noqa: B027  # a tape has missed nothing
        """After a restart, before any event: fetch what came after these trades."""

    def settle_restriction(self, broker: Broker, number_at_start: int) -> None:
        standing = broker._risk and broker._risk.standing
        if standing and standing.why and standing.number == self.accept == number_at_start:
            broker.resume()
        elif standing and standing.why:
            _log.warning(f"to lift this, check the account and start again with --accept {standing.number}")

    def summary(self) -> dict[str, Any]:
        return {
            "trades": self.tally.trades,
            "resumed_at_trade": self.resumed_at_trade,
        } | self.account_summary()

    def account_summary(self) -> dict[str, Any]:
        """A live broker's own counts, which are its journal's, stand in place of this process's."""
        tally, broker = self.tally, self.broker
        risk = broker._risk
        return {
            "orders": tally.orders,
            "cancels": tally.cancels,
            "fills": tally.fills,
            "maker_fills": tally.maker_fills,
            "rejects": tally.rejects.total(),
            "reject_reasons": dict(tally.rejects),
            "fills_digest": tally.fills_digest.hex(),
            **broker._figures(),
            "risk_state": broker.risk_state,
            "risk_reason": broker.risk_reason,
            "restriction": risk.standing.number if risk and risk.standing.why else None,
        }

    def _attach(self, broker: Broker) -> None:
        self.broker, self.runner = broker, Runner(broker.registry, broker)
        self.tally = self.runner._tally


class PaperSession(Session):
    tape: Tape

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
        self._attach(PaperBroker(registry_of(instruments, self.venue_name), stack, limits=limits))
        self.runner.add_strategy(strategy)
        self.runner._adopt_funding(tape)

    async def run(self, speed: float | None = None, attendant: LoopHooks | None = None) -> None:
        batches = _after(self.tape.batches(), self.rows_done)
        await run_on_bus(self.runner, batches, self.bus, speed=speed, attendant=attendant)
        if not self.tally.trades:
            raise InputError("the tape has no trades")

    def fit(self, bundle: Bundle, allow_mismatch: bool) -> Bundle:
        return fit_to_tape(bundle, self.tape, self.stack.profile, allow_mismatch)


def registry_of(instruments: Iterable[Instrument], venue: str) -> SymbolRegistry:
    registry = SymbolRegistry()
    for i in instruments:
        name, tick = i.name or str(i.symbol_id), i.tick_size or 1e-8
        registry.add_symbol(venue, name, tick, i.lot_size, i.min_notional, symbol_id=i.symbol_id)
    return registry


def _after(batches: Iterable[Events], rows: int) -> Iterator[Events]:
    for batch in batches:
        if rows < len(batch):
            yield batch[max(rows, 0) :]
        rows -= len(batch)
