"""The sizes and the pace that a task takes where none is stated."""

from tapewise.venue.units import MS_NS

QUOTES_HELD = 10  # in the largest position
_DECISIONS_AN_ORDER = 60
_QUICKEST_NS = 100 * MS_NS  # an order and its report take about that on a real venue


def quantity_worth(notional: float, price: float, lot_size: float | None) -> float:
    """In whole lots, and at least one."""
    lot = lot_size or 1e-8
    return round(max(round(notional / price / lot), 1) * lot, 8)


def execution_interval_ns(within_ns: int) -> int:
    return max(within_ns // _DECISIONS_AN_ORDER // MS_NS * MS_NS, _QUICKEST_NS)
