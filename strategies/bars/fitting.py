"""Reading bars for a policy, and how they differ from those that it was trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.columns import ROLES, plain
from tapewise.replay.bars.options import BarOptions
from tapewise.replay.bars.reading import COMPUTED_RISK, read_bars
from tapewise.strategies.bars.settings import BarSettings
from tapewise.venue.errors import InputError

_INTERVAL_SLACK = 1.2  # months differ in length


def bars_for(
    settings: BarSettings, names: Sequence[str | None], source: Any, options: BarOptions
) -> tuple[Bars, list[str]]:
    """The policy's own assets, on the venue's grid, and the differences."""
    risk_column = None if settings.turbulence_threshold is None else settings.risk_column or COMPUTED_RISK
    bars, wanted = read_bars(source, options, risk_column), [(name or "").upper() for name in names]
    if all(wanted) and set(wanted) < {(name or "").upper() for name in bars.names}:
        bars = read_bars(source, options.model_copy(update={"symbols": tuple(wanted)}), risk_column)
    if len(bars.names) != len(names):
        remedy = ": choose with --symbol" if len(bars.names) > len(names) else ""
        raise InputError(
            f"the policy trades {_listed(names)}, but the bars have {_listed(bars.names)}{remedy}"
        )
    differences = list(_differences(settings, names, bars))
    shown = tuple(found or own for own, found in zip(names, bars.names, strict=True))
    return replace(bars, names=shown).on_grid(), differences


def _differences(settings: BarSettings, names: Sequence[str | None], bars: Bars) -> Iterator[str]:
    for own, found in zip(names, bars.names, strict=True):
        if own and found and own.upper() != found.upper():
            yield f"the asset is {found}, but it was trained on {own}"
    shorter, longer = sorted((settings.interval_ns, bars.interval_ns))
    if longer > _INTERVAL_SLACK * shorter and bars.has_dates and len(bars) > 3:  # else a weekend may decide
        yield f"a bar is {_span(bars.interval_ns)}, and was {_span(settings.interval_ns)} in training"
    if (plain(bars.price_column) in ROLES["adjusted"]) != (plain(settings.price_column) in ROLES["adjusted"]):
        yield (
            f"the prices are from {bars.price_column!r}, and were from {settings.price_column!r} in training "
            "(choose with --price-column)"
        )
    if settings.turbulence_threshold is not None and bool(bars.risk_column) != bool(settings.risk_column):
        now, before = ("a column", "computed") if bars.risk_column else ("computed", "a column")
        yield f"turbulence is {now}, and was {before} in training, so its scale may differ"


def _span(interval_ns: int) -> str:
    return str(timedelta(microseconds=interval_ns // 1_000)).removesuffix(", 0:00:00")


def _listed(names: Sequence[str | None]) -> str:
    if not all(names):
        return "one asset"
    return ", ".join(map(str, names[:8])) + (f" and {len(names) - 8} more" if names[8:] else "")
