"""A harsher venue, to see what a result owes to the simulator's assumptions."""

from typing import Any

from tapewise.venue.profile import MAX_LATENCY_MS, LatencyDistribution, VenueProfile

_DEAREST = 0.99


def doubled_latency_and_fees(profile: VenueProfile) -> VenueProfile:
    """A rebate is halved."""
    tiers = tuple(
        tier.model_copy(update=_dearer(tier, "maker_bps", "taker_bps")) for tier in profile.fee_tiers
    )
    delays = {name: _slower(getattr(profile, name)) for name in ("latency_ms", "report_latency_ms")}
    costs = {name: _doubled(getattr(profile, name)) for name in ("buy_cost_pct", "sell_cost_pct")}
    fees = _dearer(profile, "maker_fee_bps", "taker_fee_bps")
    return profile.model_copy(update={"fee_tiers": tiers, **delays, **costs, **fees})


def _slower(latency: float | LatencyDistribution) -> float | LatencyDistribution:
    if isinstance(latency, LatencyDistribution):
        return LatencyDistribution(
            samples=tuple(min(2 * ms, MAX_LATENCY_MS) for ms in latency.quantiles_ms())
        )
    return min(2 * latency, MAX_LATENCY_MS)


def _dearer(settings: Any, *names: str) -> dict[str, float]:
    rates = {name: getattr(settings, name) for name in names}
    return {name: max(2 * bps, bps / 2) for name, bps in rates.items() if bps is not None}


def _doubled(costs: Any) -> Any:
    if isinstance(costs, dict):
        return {name: _doubled(rate) for name, rate in costs.items()}
    return costs and min(2 * costs, _DEAREST)
