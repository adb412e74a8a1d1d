"""Fits a market's volatility, and the depth that its takers reach, at a policy's own cadence."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from tapewise.strategies.engine.surveying import MarketSums, add_to_sums
from tapewise.strategies.settings import ObservationSettings, PolicySettings, SymbolSettings
from tapewise.strategies.tasks.kinds import MarketFit
from tapewise.venue.events import Events


def with_fits(
    settings: PolicySettings, batches: Iterable[Events], fees: Mapping[int, float]
) -> PolicySettings:
    """`fees` are a maker's, in currency a unit."""
    ticks = {i: ObservationSettings(tick_size=own.action.tick_size) for i, own in settings.symbols.items()}
    plain = {i: SymbolSettings(observation=observation) for i, observation in ticks.items()}
    trader = settings.model_copy(update={"symbols": plain, "reward": None}).new_trader()
    sums = MarketSums.allocate().repeated(len(plain))
    for events in batches:
        add_to_sums(trader, np.ascontiguousarray(events), sums)
    symbols = {}
    for i, own in zip(settings.symbol_ids, sums, strict=True):
        symbol = settings.symbols[i]
        fit = _fit_of(own, symbol.action.tick_size, fees[i])
        symbols[i] = symbol.model_copy(update={"task": symbol.task.fitted(fit, symbol.action.max_position)})
    return settings.model_copy(update={"symbols": symbols})


def _fit_of(sums: MarketSums, tick: float, fee: float) -> MarketFit:
    """By maximum likelihood. One reach of a tick is added, for a market that has shown none."""
    seconds, reaches = sums.seconds or 1.0, sums.reaches + 1
    return MarketFit(
        volatility=math.sqrt(sums.squared_moves / seconds),
        intensity=reaches / (2 * seconds),
        decay=reaches / (sums.depth + tick),
        volume=sums.volume / seconds,
        maker_fee=fee,
    )
