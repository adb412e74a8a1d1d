"""Paper runs on a tape, or on a file of bars."""

from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from tapewise.replay.rules import instruments_of
from tapewise.replay.tape import Tape
from tapewise.service.assembly.run import Run, register
from tapewise.service.config import RunConfig
from tapewise.service.data.tape import TapeSource
from tapewise.service.engine.bus import EventBus
from tapewise.service.engine.loading import check_own_bundle
from tapewise.service.execution.paper import SimulatedBroker
from tapewise.strategies.bars.policy import tape_for
from tapewise.strategies.bars.settings import DEFAULT_CASH
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import check_spot, fit_to_bars, fit_to_tape, instruments_of_bundle
from tapewise.strategies.strategy import Strategy
from tapewise.venue.instruments import Instrument, SymbolRegistry
from tapewise.venue.stack import VenueStack

_UNNAMED_ASSET = "stock"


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


def tape_run(config: RunConfig, bundle: Bundle | None) -> Run:
    assert config.tape
    stack, tape = config.venue.new_stack(bundle.stack() if bundle else None), Tape.open(config.tape)
    strategy: Strategy
    instruments: Sequence[Instrument]
    fit = partial(fit_to_tape, tape=tape, venue=stack.profile, allow_mismatch=config.allow_mismatch)
    if bundle:
        bundle = fit(bundle)
        instruments, strategy = instruments_of_bundle(bundle), bundle.policy(order=config.order)
    else:
        instruments = instruments_of(tape, stack.profile)
        strategy = config.new_strategy([i.symbol_id for i in instruments])
        check_own_bundle(strategy, fit, config.allow_mismatch)
    return paper_run(config, TapeSource(tape, config.speed), instruments, strategy, stack)


def bar_run(config: RunConfig, bundle: Bundle | None) -> Run:
    from tapewise.replay.bars.options import BarOptions  # these bring polars
    from tapewise.replay.bars.prints import instruments_of_bars
    from tapewise.replay.bars.reading import read_bars
    from tapewise.service.data.bars import BarSource

    assert config.bars
    path, options = config.bars.file.expanduser(), BarOptions.checked(config.bars.model_extra or {})
    stack = config.venue.new_stack(bundle.stack() if bundle else VenueStack.spot(1, DEFAULT_CASH))
    strategy: Strategy
    fit = partial(
        fit_to_bars, path=path, options=options, venue=stack.profile, allow_mismatch=config.allow_mismatch
    )
    if bundle:
        bundle, bars = fit(bundle)
        strategy = bundle.policy()
    else:
        check_spot(stack.profile)
        bars = read_bars(path, options).on_grid()
        strategy = config.new_strategy(bars.symbol_ids)
        check_own_bundle(strategy, lambda own: fit(own)[0], config.allow_mismatch)
    source = BarSource(tape_for(strategy, bars), config.speed, bars, path.name, stack.profile.fill)
    instruments = [replace(i, name=i.name or _UNNAMED_ASSET) for i in instruments_of_bars(bars)]
    return paper_run(config, source, instruments, strategy, stack)
