"""One paper run: a tape, a strategy and the simulated venue, joined by the bus."""

from collections.abc import Callable, Iterable
from typing import Any

from tapewise.replay.tape import Tape
from tapewise.service.bus import DEFAULT_MAX_QUEUE_EVENTS, EventBus
from tapewise.service.paper import PaperBroker
from tapewise.service.pump import run_on_bus
from tapewise.service.runner import Runner
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument, SymbolRegistry
from tapewise.venue.stack import VenueStack


class PaperSession:
    def __init__(
        self,
        tape: Tape,
        instruments: Iterable[Instrument],
        strategy: Strategy,
        stack: VenueStack,
        max_queue_events: int = DEFAULT_MAX_QUEUE_EVENTS,
    ) -> None:
        registry = SymbolRegistry()
        for i in instruments:
            name, tick = i.name or str(i.symbol_id), i.tick_size or 1e-8
            registry.add_symbol(
                stack.venue_name(), name, tick, i.lot_size, i.min_notional, symbol_id=i.symbol_id
            )
        self.tape, self.stack = tape, stack
        self.bus = EventBus(max_queue_events)
        self.broker = PaperBroker(registry, stack)
        self.runner = Runner(registry, self.broker)
        self.runner.add_strategy(strategy)
        self.runner._adopt_funding(tape)
        self.tally = self.runner._tally
        self._opening_equity = stack.account().equity()

    async def run(self, speed: float | None = None, on_progress: Callable[[], None] = lambda: None) -> None:
        await run_on_bus(self.runner, self.tape.batches(), self.bus, speed=speed, on_progress=on_progress)
        if not self.tally.trades:
            raise InputError("the tape has no trades")

    def summary(self) -> dict[str, Any]:
        stack, tally, account = self.stack, self.tally, self.stack.account()
        return {
            "trades": tally.trades,
            "orders": tally.orders,
            "cancels": tally.cancels,
            "fills": tally.fills,
            "maker_fills": tally.maker_fills,
            "rejects": tally.rejects.total(),
            "reject_reasons": dict(tally.rejects),
            "liquidations": stack.liquidation().liquidations_count(),
            "fees": stack.fees().total_paid(),
            "funding": stack.funding().total_paid(),
            "opening_equity": self._opening_equity,
            "equity": account.equity(),
            "equity_at_mark": stack._simulator.equity_at_mark(),
            "positions": {i.name: account.position(i.symbol_id) for i in self.runner.registry},
            "last_ts_ns": stack._simulator.venue.now_ns,
            "fills_digest": tally.fills_digest.hex(),
            "resumed_at_trade": 0,
        }
