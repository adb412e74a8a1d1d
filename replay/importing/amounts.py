"""Prices and sizes as whole numbers of 1e-8 of the base coin, or the reason why they do not fit."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.importing.intake import Intake
from tapewise.replay.importing.symbols import contract_of
from tapewise.replay.source import MAX_VALUE, UNITS, Ints

Floats: TypeAlias = NDArray[np.float64]
Refuse: TypeAlias = Callable[[NDArray[np.bool_], str], None]  # which rows, and what is wrong with them

_WORST_PRICE_ROUNDING = 1e-6  # of the price: a hundredth of a basis point
_RESCALE = "Count in thousands of coins with --price-scale 1000 --qty-scale 0.001, or in millions likewise"


def price_units(prices: Floats, intake: Intake, refuse: Refuse) -> Ints:
    prices = prices * intake.options.price_scale
    refuse(prices < 0, "is negative")
    refuse(prices > MAX_VALUE, "is above 9.2e10, the most that a tape holds. --price-scale multiplies prices")
    units, error = _rounded(prices)
    too_fine = (error > _WORST_PRICE_ROUNDING * prices) & (prices <= MAX_VALUE)
    refuse(too_fine, f"needs more than the 8 decimals that a tape holds. {_RESCALE}")
    intake.notes.count("rounded {} price{s} to 8 decimals", _beyond_noise(error, prices))
    return units


def qty_units(sizes: Floats, intake: Intake, refuse: Refuse) -> Ints:
    sizes = sizes * intake.options.qty_scale
    refuse(sizes < 0, "is negative")
    refuse(sizes > MAX_VALUE, f"is above 9.2e10, the most that a tape holds. {_RESCALE}")
    units, error = _rounded(sizes)
    intake.notes.count("rounded {} size{s} to 8 decimals", _beyond_noise(error, sizes))
    return np.maximum(units, sizes > 0)  # zero would remove a level or drop a trade


def in_base_coin(
    sizes: Floats, prices: Floats, symbol: str | None, exchange: str | None, intake: Intake
) -> Floats:
    options, notes = intake.options, intake.notes
    quote_value, base_size = contract_of(symbol, exchange)
    if options.inverse or options.contract_size:
        quote_value, base_size = options.inverse, options.contract_size
    if quote_value:
        note_contracts(sizes, f"inverse contracts of {quote_value:g} USD", intake)
        coins = np.divide(sizes * quote_value, prices, out=np.zeros_like(sizes), where=prices > 0)
        return np.where(coins > 1 / UNITS, coins.round(8), coins)
    if base_size is None:
        notes.say(f"sizes of {symbol} count contracts: --contract-size turns them into coins", caution=True)
    elif base_size != 1:
        note_contracts(sizes, f"contracts of {base_size:g} coins", intake)
    return sizes * (base_size or 1)


def note_contracts(sizes: Floats, kind: str, intake: Intake) -> None:
    total = round(float(sizes.sum()), 8)
    intake.notes.count(f"sizes were {kind}, {{}} in all, and are now quantities of the base coin", total)


def _rounded(values: Floats) -> tuple[Ints, Floats]:
    values = values.clip(0, MAX_VALUE)
    scaled = values * UNITS
    nearest = np.rint(scaled)
    units = nearest.astype(np.int64)
    # A float has too few digits for 8 decimals of a large value, so keep the 15 that it is sure of.
    if len(large := np.flatnonzero(values >= 1e7)):
        step = 10 ** (np.log10(values[large]).astype(np.int64) - 6)
        units[large] = np.rint(values[large] * (UNITS // step)).astype(np.int64) * step
    return units, np.abs(scaled - nearest) / UNITS


def _beyond_noise(error: Floats, values: Floats) -> int:
    return int(np.count_nonzero(error > 1e-14 * values + 1e-16))
