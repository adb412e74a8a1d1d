"""Paper runs on recorded data."""

from collections.abc import Iterable
from contextlib import AsyncExitStack

from tapewise.replay.tape import Tape
from tapewise.service.assembly.run import Run, register
from tapewise.service.config import RunConfig
from tapewise.service.data.recorded import RecordedSource
from tapewise.service.data.tape import TapeSource
from tapewise.service.engine.bus import EventBus
from tapewise.service.engine.loading import check_own_bundle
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
    async def loaded(resources: AsyncExitStack) -> Strategy:
        return strategy

    registry, bus = (
        register(SymbolRegistry(), instruments, stack.venue_name()),
        EventBus(config.max_queue_events),
    )
    broker = SimulatedBroker(registry, bus, stack, config.limits, keeps_fills=keeps_fills)
    broker.expect_funding(source.tape.funding)
    return Run(config, source, broker, stack, loaded)


def recorded_run(config: RunConfig, bundle: Bundle | None) -> Run:
    data = _market_data(config)
    stack = config.venue.new_stack((bundle.stack if bundle else data.usual_stack)())
    venue, allow_mismatch = stack.profile, config.allow_mismatch
    if bundle:
        bundle, data = data.fit(bundle, venue, allow_mismatch)
        strategy = bundle.policy(order=config.order)
    else:
        data.check_venue(venue)
        strategy = config.new_strategy([i.symbol_id for i in data.instruments(venue)])
        check_own_bundle(strategy, lambda own: data.fit(own, venue, allow_mismatch)[0], allow_mismatch)
    source = RecordedSource(data, strategy, venue, config.speed)
    return paper_run(config, source, data.instruments(venue, bundle), strategy, stack)


def _market_data(config: RunConfig) -> MarketData:
    if config.tape:
        return TapeData(Tape.open(config.tape))
    from tapewise.replay.bars.options import BarOptions  # these bring polars
    from tapewise.strategies.bars.market_data import BarData

    assert config.bars
    path = config.bars.file.expanduser()
    return BarData(path, BarOptions.checked(config.bars.model_extra or {}), path.name)
