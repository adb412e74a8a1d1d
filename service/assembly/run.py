"""A run is a source, a broker and a strategy. Paper and live differ in the broker alone."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from tapewise.service.config import RunConfig
from tapewise.service.data.source import Source
from tapewise.service.execution.broker import VenueBroker
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.strategy import Strategy
from tapewise.venue.instruments import Instrument, SymbolRegistry
from tapewise.venue.stack import VenueStack


@dataclass
class Run:
    config: RunConfig
    source: Source
    broker: VenueBroker
    stack: VenueStack  # the venue that is simulated or, in a live run, that the twin assumes
    # An exchange must first be asked for its rules, and by then a live account can already be flattened.
    load_strategy: Callable[[AsyncExitStack], Awaitable[Strategy]]
    unchecked_bundle: Bundle | None = None  # checking its actions needs the compiled engine
    accept: int | None = None  # the number of a restriction to lift


def register(registry: SymbolRegistry, instruments: Iterable[Instrument], venue: str) -> SymbolRegistry:
    for i in instruments:
        name, tick = i.name or str(i.symbol_id), i.tick_size or 1e-8
        registry.add_symbol(venue, name, tick, i.lot_size, i.min_notional, symbol_id=i.symbol_id)
    return registry
