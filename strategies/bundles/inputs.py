"""Which of a bundle's inputs describe the market, and how they were spread in training."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.policy import RLPolicy
from tapewise.strategies.strategy import Strategy

# The policy's own doing, or the clock's.
_NOT_MARKET = "time_to_funding", "position", "unrealized_return", "unrealized_pnl"


class MarketInputs(NamedTuple):
    places: list[int]  # in the flat observation
    names: list[str]
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]


def market_inputs(strategy: Strategy) -> MarketInputs | None:
    """None unless it runs a bundle that records the mean and spread of its inputs, and says what they are."""
    if not (isinstance(strategy, RLPolicy) and isinstance(bundle := strategy.model, Bundle)):
        return None
    manifest, inputs, at = bundle._manifest, bundle._arrays["inputs"], 0
    if manifest.observation_builder or (inputs == (0, 1)).all():
        return None
    found: dict[int, str] = {}
    formulas = manifest.settings.formulas()
    skipped = formulas.not_of_market() if formulas else _NOT_MARKET
    for symbol_id in bundle.symbol_ids:
        config = manifest.settings.symbols[symbol_id].observation
        named = enumerate(config.names, at)
        found |= {p: name for p, name in named if name not in skipped and inputs[p % len(inputs), 1]}
        at += config.width
    rows = inputs.take(
        np.array(list(found), np.intp), axis=0, mode="wrap"
    )  # a shared network has one symbol's
    return MarketInputs(list(found), list(found.values()), *rows.T) if found else None
