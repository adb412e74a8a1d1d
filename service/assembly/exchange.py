"""Runs on an exchange's feed: with the simulated venue, or with real orders."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial

from tapewise.service.adapters.clients import gateway_for
from tapewise.service.assembly.run import Run, register
from tapewise.service.assembly.strategies import load_strategies
from tapewise.service.config import RunConfig
from tapewise.service.control.loaded import LoadedStrategy
from tapewise.service.data.exchange_setup import ExchangeSetup
from tapewise.service.data.feed import Feed
from tapewise.service.data.feed_source import FeedSource
from tapewise.service.data.recorder import Recorder
from tapewise.service.engine.bus import EventBus
from tapewise.service.execution.live.broker import LiveBroker
from tapewise.service.execution.paper import SimulatedBroker
from tapewise.service.risk.limits import check_live_limits, checked_limits
from tapewise.service.system.keys import read_keys
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.profile import VenueProfile


def feed_run(config: RunConfig, bundles: Mapping[str, Bundle]) -> Run:
    setup, bus = ExchangeSetup(config, bundles), EventBus(config.max_queue_events)
    feed, stack = setup.new_feed(setup.new_client()), setup.new_stack()
    broker = SimulatedBroker(SymbolRegistry(), bus, stack, config.account_limits, feed.limiter.clock)

    async def load(resources: AsyncExitStack) -> list[LoadedStrategy]:
        resources.push_async_callback(feed.client.close)
        loaded = strategies_on(await feed.load(), setup, stack.profile)
        trading = [each.bundle for each in loaded if each.bundle and not each.config.challenges]
        register(broker.registry, setup.own_rules(feed, trading), broker.venue_name)
        await _record(config, feed, bus, resources)
        return loaded

    source = FeedSource(feed, bus, broker.risk.troubles, config.max_data_age_s)
    source.add_funding_sink(broker.funding)
    return Run(config, source, broker, stack, load)


def live_run(config: RunConfig, bundles: Mapping[str, Bundle]) -> Run:
    check_live_limits(config.limits)
    setup, bus = ExchangeSetup(config, bundles), EventBus(config.max_queue_events)
    client, stack = setup.new_client(), setup.new_stack()
    gateway = gateway_for(setup.new_client(**read_keys(client.needs_password)), setup.exchange.allow_untested)
    # The venue counts by address, so its budget and its pauses are for the feed's calls too.
    feed = setup.new_feed(client, gateway.rest.limiter)
    registry = register(SymbolRegistry(), setup.named_instruments, setup.exchange.name)
    broker = LiveBroker(
        registry, bus, gateway, checked_limits(config.limits), margin=setup.exchange, owns_client=True
    )
    broker.stops.awaits_strategies = any(own.limits and own.limits.stop_loss_pct for own in config.strategies)

    async def load(resources: AsyncExitStack) -> list[LoadedStrategy]:
        resources.push_async_callback(client.close)
        resources.enter_context(gateway.rest.governing(client))
        broker.check_listed()
        bundle = setup.bundle
        broker.compare_margins((bundle.stack() if bundle else stack).profile, is_trained=bool(bundle))
        feed.keeps_trying = broker.portfolio.has_stake
        client.set_markets_from_exchange(gateway.exchange)
        loaded = strategies_on(await feed.load(), setup, None)
        await _record(config, feed, bus, resources)
        return loaded

    return Run(
        config, FeedSource(feed, bus, broker.risk.troubles, config.max_data_age_s), broker, stack, load
    )


def strategies_on(feed: Feed, setup: ExchangeSetup, venue: VenueProfile | None) -> list[LoadedStrategy]:
    """On a feed that is loaded. `venue` is the simulated one, if they are to trade there."""
    return load_strategies(
        setup.config, setup.bundles, lambda: setup.tradable(feed), partial(setup.fit, feed, venue)
    )


async def _record(config: RunConfig, feed: Feed, bus: EventBus, resources: AsyncExitStack) -> None:
    if config.record:
        recorder = await resources.enter_async_context(Recorder(config.record, feed))
        bus.received.subscribe(recorder.write_if_possible)
