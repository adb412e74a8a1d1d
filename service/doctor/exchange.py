"""Checks of the exchange that need no key."""

import time
import warnings

from tapewise.service.assembly.exchange import strategies_on
from tapewise.service.doctor.findings import CheckStatus, Findings, from_message, ok, some_of, warning
from tapewise.service.doctor.subject import Subject
from tapewise.service.execution.live.opening import currency_of
from tapewise.service.system.clock import steady_ns
from tapewise.strategies.policy import settings_of
from tapewise.strategies.strategy import fit_to_venue
from tapewise.venue.instruments import plain_name
from tapewise.venue.units import MS_NS, SECOND_NS

_SLOW_MS = 1_000
_FAR_OFF_S = 1.0


async def check_address(run: Subject) -> Findings:
    gateway = run.gateway
    await gateway.set_clock()  # the first call also opens the connection
    asked_ns = steady_ns()
    await gateway.set_clock()
    took_ms = (steady_ns() - asked_ns) / MS_NS
    answers = f"{gateway.identity} answers in {took_ms:,.0f} ms"
    yield warning(answers, "Run nearer to the exchange") if took_ms > _SLOW_MS else ok(answers)
    if not gateway.capabilities.is_tested:
        yield warning("trading on this exchange is untested", "Begin with the smallest limits, and watch it")


async def check_clock(run: Subject) -> Findings:
    ahead_s = (time.time_ns() - run.gateway.rest.clock.now_ns()) / SECOND_NS
    gap = f"this machine is {abs(ahead_s):,.3f} s {'ahead of' if ahead_s > 0 else 'behind'} the exchange"
    if abs(ahead_s) > _FAR_OFF_S:
        yield warning(
            gap, "Turn on time synchronisation. Trading goes by the exchange's clock, but logs do not"
        )
    else:
        yield ok(gap)


async def check_symbols(run: Subject) -> Findings:
    run.markets = await run.gateway.load_markets(run.setup.named_instruments)
    currency = currency_of(run.markets)
    run.feed_client.set_markets_from_exchange(run.gateway.exchange)
    await run.feed.load()
    yield ok(f"{some_of(run.market_names)}: trading, and settled in {currency}")


async def check_rules(run: Subject) -> Findings:
    if not run.config.has_strategy:
        yield run.lacks(
            "there is no strategy to hold against the symbols' rules. Pass --policy or --strategy"
        )
        return
    listed = {market.instrument.symbol_id: market.instrument for market in run.markets}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        loaded = strategies_on(run.feed, run.setup, None)
        for strategy in (own.strategy for own in loaded):
            fit_to_venue(strategy, [listed[symbol_id] for symbol_id in sorted(strategy.symbols)])
    for each in caught:
        if each.category is RuntimeWarning:
            yield from_message(
                CheckStatus.WARNING, str(each.message), "Retrain with this exchange's data and preset"
            )
    for settings in filter(None, (settings_of(own.strategy) for own in loaded if not own.config.challenges)):
        run.largest_positions |= {i: own.action.max_position for i, own in settings.symbols.items()}
    for own in loaded:
        if own.config.limits and not own.config.challenges:
            run.own_limits |= dict.fromkeys(own.strategy.symbols, own.config.limits)
    one = "the bundle fits" if run.setup.bundle else "the strategy loads"
    yield ok(one if len(loaded) == 1 else f"all {len(loaded)} strategies load and fit")
    rules = [
        f"{plain_name(i.name)} has tick {i.tick_size:g}, lot {i.lot_size:g}, minimum {i.min_notional or 0:g}"
        for i in listed.values()
        if i.tick_size and i.lot_size
    ]
    yield ok(some_of(rules) or "the exchange states no rules")
