"""A run is a source, a broker and some strategies. Paper and live differ in the broker alone."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from tapewise.service.config import RunConfig
from tapewise.service.control.loaded import LoadedStrategy
from tapewise.service.data.source import Source
from tapewise.service.execution.broker import VenueBroker
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.venue.instruments import Instrument, SymbolRegistry, add_instrument
from tapewise.venue.stack import VenueStack


@dataclass
class Run:
    config: RunConfig
    source: Source
    broker: VenueBroker
    stack: VenueStack  # the venue that is simulated or, in a live run, that the twin assumes
    # An exchange must first be asked for its rules, and by then a live account can already be flattened.
    load_strategies: Callable[[AsyncExitStack], Awaitable[list[LoadedStrategy]]]
    # By their strategies' names. Checking their actions needs the compiled engine.
    unchecked_bundles: Mapping[str, Bundle] = field(default_factory=dict)
    accept: int | None = None  # the number of a restriction to lift


def register(registry: SymbolRegistry, instruments: Iterable[Instrument], venue: str) -> SymbolRegistry:
    for i in instruments:
        add_instrument(registry, venue, i)
    return registry
