"""Once bars are read, doubtful opens are dropped, risk is added, and dates are chosen."""

from dataclasses import replace
from typing import Any

import numpy as np

from tapewise.replay.bars.bars import Bars, Floats
from tapewise.replay.bars.cells import bound_ns
from tapewise.replay.bars.options import BarOptions
from tapewise.venue.errors import InputError

_SLACK, _STRAY_SHARE = 1.001, 0.05
_RARITY = 20  # times fewer prices than another asset: a mistyped ticker becomes such an asset


def tidied(bars: Bars, name: str, options: BarOptions, needs_risk: bool) -> Bars:
    bars = _without_doubtful_opens(bars)
    counts = np.count_nonzero(bars.close > 0, axis=0)
    if len(rare := np.flatnonzero(counts * _RARITY <= counts.max())):
        names = ", ".join(repr(bars.names[place]) for place in rare[:5]) + ", ..." * (len(rare) > 5)
        bars = _noted(bars, f"there are hardly any prices of {names}: check the spelling of the tickers")
    if not bars.has_dates:
        bars = _noted(bars, "there are no dates, so the first row counts as the oldest")
    if needs_risk:  # before the dates are chosen, so that the first of them has a past
        source = f"from the column {bars.risk_column!r}" if bars.risk_column else "computed from earlier bars"
        bars = _noted(bars.with_risk(), f"turbulence is {source}")
    chosen = bars.slice(bound_ns(options.start, "--start", options), bound_ns(options.end, "--end", options))
    if np.isnan(chosen.close).all():
        raise InputError(f"--start and --end leave no bar: {name} runs from {bars.span}")
    return chosen


def is_on_another_scale(close: Floats, low: Floats, high: Floats) -> Any:
    """For each asset. Where only the close is adjusted, as in FinRL's files, the other prices are."""
    strays = ((close * _SLACK < low) | (close > high * _SLACK)).sum(axis=0)
    return strays > _STRAY_SHARE * (~np.isnan(close)).sum(axis=0)


def _without_doubtful_opens(bars: Bars) -> Bars:
    is_doubtful = is_on_another_scale(bars.close, bars.low, bars.high)
    is_usable = (bars.open > 0) & ~np.isnan(bars.close) & ~is_doubtful
    if count := np.count_nonzero(is_doubtful & (bars.open > 0).any(axis=0)):
        whose = f" of {count} asset{'s' if count > 1 else ''}" if len(bars.names) > 1 else ""
        bars = _noted(bars, f"the opens{whose} are left out, as the closes often lie outside low and high")
    if lacking := np.count_nonzero(~is_usable & ~np.isnan(bars.close) & is_usable.any(axis=0)):
        bars = _noted(bars, f"{lacking:,} {'opens are' if lacking > 1 else 'open is'} missing or no price")
    return replace(bars, open=np.where(is_usable, bars.open, np.nan))


def _noted(bars: Bars, note: str) -> Bars:
    return replace(bars, notes=(*bars.notes, note))
