"""Fees on tiers of the notional traded in the last 30 UTC days, today included."""

import numpy as np

from tapewise.venue.compiler import called_kernel, kernel
from tapewise.venue.engine.state import Fees
from tapewise.venue.units import DAY_NS, SCALE

VOLUME_DAYS = 30


@kernel
def round_money(amount: float) -> float:
    """To 1e-8, as on the wire."""
    return float(np.rint(amount * SCALE) / SCALE)


@kernel
def volume_on(fees: Fees, day: int) -> float:
    volume = 0.0
    for counted in range(max(day, fees.today) - VOLUME_DAYS + 1, fees.today + 1):
        volume += fees.daily_volumes[counted % VOLUME_DAYS]
    return volume


@kernel
def tier_for(fees: Fees, volume: float) -> int:
    tier = 0
    while tier + 1 < len(fees.tiers) and volume >= fees.tiers[tier + 1].min_volume:
        tier += 1
    return tier


@kernel
def rate_at_tier(fees: Fees, tier: int, is_maker: bool) -> float:
    rates = fees.tiers[tier]
    return rates.maker_rate if is_maker or fees.always_maker else rates.taker_rate


@kernel
def fee_at_tier(fees: Fees, tier: int, notional: float, is_maker: bool) -> float:
    return round_money(notional * rate_at_tier(fees, tier, is_maker))


@kernel
def count_volume(fees: Fees, notional: float) -> None:
    """A fill counts toward the tier of later fills."""
    fees.daily_volumes[fees.today % VOLUME_DAYS] += notional
    fees.volume += notional
    fees.tier = tier_for(fees, fees.volume)


@called_kernel
def start_day(fees: Fees, ts_ns: int) -> None:
    day = ts_ns // DAY_NS
    fees.volume = volume_on(fees, day)
    fees.tier = tier_for(fees, fees.volume)
    for begun in range(max(fees.today, day - VOLUME_DAYS) + 1, day + 1):
        fees.daily_volumes[begun % VOLUME_DAYS] = 0.0
    fees.today = day
