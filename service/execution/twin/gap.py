"""How far live trading lies from its twin, over many orders."""

from collections.abc import Collection
from statistics import fmean, median
from typing import NamedTuple, Self

from tapewise.service.persistence.records import Comparison
from tapewise.service.risk.limits import RiskLimits

RECENT_ORDERS = 100
MIN_ORDERS = 20  # fewer say too little to halt on, or to calibrate by
BPS = 10_000


class TwinGap(NamedTuple):
    """A figure is None while no order shows it. Above 0, live trading does worse."""

    orders: int
    live_latency_ms: float | None  # medians
    twin_latency_ms: float | None
    live_fill_rate: float | None  # the mean share of an order that fills
    twin_fill_rate: float | None
    price_gap_bps: float | None  # over the orders that filled in both
    price_error_bps: float | None  # the same, whichever way each differs
    cost_gap_bps: float | None  # the PnL gap as a share of the value traded: prices, missed fills and fees

    @classmethod
    def of(cls, orders: Collection[Comparison]) -> Self:
        price_gaps = [gap for order in orders if (gap := price_gap_bps(order, order.twin_price)) is not None]
        live_ms = [order.live_latency_ms for order in orders if order.live_latency_ms is not None]
        twin_ms = [order.twin_latency_ms for order in orders if order.twin_latency_ms is not None]
        value = sum(max(o.live_quantity * o.live_price, o.twin_quantity * o.twin_price) for o in orders)
        return cls(
            len(orders),
            median(live_ms) if live_ms else None,
            median(twin_ms) if twin_ms else None,
            fmean(order.live_quantity / order.quantity for order in orders) if orders else None,
            fmean(order.twin_quantity / order.quantity for order in orders) if orders else None,
            fmean(price_gaps) if price_gaps else None,
            fmean(map(abs, price_gaps)) if price_gaps else None,
            -sum(order.pnl_gap for order in orders) / value * BPS if value else None,
        )

    def breach(self, limits: RiskLimits) -> str | None:
        if self.orders < MIN_ORDERS:
            return None
        over, cost = f"over the last {self.orders} orders", self.cost_gap_bps or 0.0
        if (most := limits.max_twin_gap_bps) and cost > most:
            return (
                f"{over}, trading cost {cost:.2f} bps more than in the twin, and max_twin_gap_bps is {most:g}"
            )
        delay = (self.live_latency_ms or 0.0) - (self.twin_latency_ms or 0.0)
        if (most := limits.max_twin_gap_ms) and delay > most:
            return (
                f"{over}, orders took {delay:.0f} ms longer than in the twin, and max_twin_gap_ms is {most:g}"
            )
        return None


def price_gap_bps(order: Comparison, simulated_price: float) -> float | None:
    """How much worse the live price was."""
    if not (order.live_price and simulated_price):
        return None
    return order.side * (order.live_price / simulated_price - 1) * BPS
