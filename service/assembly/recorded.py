"""Paper runs on recorded data."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from contextlib import AsyncExitStack

from tapewise.replay.tape import Tape
from tapewise.service.assembly.run import Run, register
from tapewise.service.assembly.strategies import load_strategies
from tapewise.service.config import RunConfig
from tapewise.service.control.loaded import LoadedStrategy
from tapewise.service.data.recorded import RecordedSource
from tapewise.service.data.tape import TapeSource
from tapewise.service.engine.bus import EventBus
from tapewise.service.execution.paper import SimulatedBroker
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.market_data import MarketData, TapeData
from tapewise.strategies.strategy import Strategy
from tapewise.venue.instruments import Instrument, SymbolRegistry
from tapewise.venue.stack import VenueStack


def paper_run(
    config: RunConfig,
    source: TapeSource,
    instruments: Iterable[Instrument],
    strategy: Strategy,
    stack: VenueStack,
    *,
    keeps_fills: bool = False,
) -> Run:
    """Of one strategy that is made already."""
    return _run(config, source, instruments, [LoadedStrategy.of(strategy)], stack, keeps_fills)


def recorded_run(config: RunConfig, bundles: Mapping[str, Bundle]) -> Run:
    data, first = _market_data(config), next(iter(config.of_trading(bundles)), None)
    stack = config.venue.new_stack((first.stack if first else data.usual_stack)())
    venue = stack.profile

    def fit(bundle: Bundle, only: Collection[int]) -> Bundle:
        nonlocal data
        fitted, as_read = data.for_trading(only).fit(bundle, venue, config.allow_mismatch)
        if bundle is first:  # it has a say in how the data is read
            data = as_read
        return fitted

    if len(bundles) < len(config.listed_strategies):
        data.check_venue(venue)
    loaded = load_strategies(config, bundles, lambda: data.instruments(venue), fit)
    source = RecordedSource(data, loaded[0].strategy, venue, config.speed)
    for each in loaded[1:]:
        if each.bundle:  # it must read the data as the first does. Other differences have been told of
            with warnings.catch_warnings(action="ignore"):
                source.fit(each.bundle, None, True, each.only)
        source.prepare(each.strategy)
    instruments = {
        i.symbol_id: i
        for each in loaded
        for i in data.instruments(venue, each.bundle)
        if not each.config.challenges and (i.symbol_id in each.strategy.symbols or not config.strategies)
    }
    return _run(config, source, (instruments[i] for i in sorted(instruments)), loaded, stack, False)


def _run(
    config: RunConfig,
    source: TapeSource,
    instruments: Iterable[Instrument],
    strategies: list[LoadedStrategy],
    stack: VenueStack,
    keeps_fills: bool,
) -> Run:
    async def loaded(resources: AsyncExitStack) -> list[LoadedStrategy]:
        return strategies

    registry = register(SymbolRegistry(), instruments, stack.venue_name())
    bus = EventBus(config.max_queue_events)
    broker = SimulatedBroker(registry, bus, stack, config.account_limits, keeps_fills=keeps_fills)
    source.add_funding_sink(broker.funding)
    return Run(config, source, broker, stack, loaded)


def _market_data(config: RunConfig) -> MarketData:
    if config.tape:
        return TapeData(Tape.open(config.tape))
    from tapewise.replay.bars.options import BarOptions  # these bring polars
    from tapewise.strategies.bars.market_data import BarData

    assert config.bars
    path = config.bars.file.expanduser()
    return BarData(path, BarOptions.checked(config.bars.model_extra or {}), path.name)
