"""A one-way position at average cost."""

from tapewise.venue.compiler import Record, kernel
from tapewise.venue.units import SCALE


class Position(Record):
    qty: int  # negative when short
    entry_price: float  # in currency


@kernel
def apply_fill(position: Position, side: int, price: int, qty: int) -> float:
    """Return the PnL that the fill realises."""
    held, fill_price = abs(position.qty), price / SCALE
    realized = 0.0
    if position.qty * side >= 0:
        position.entry_price += (fill_price - position.entry_price) * (qty / (held + qty))
    else:
        realized = side * (position.entry_price - fill_price) * (min(qty, held) / SCALE)
        if qty >= held:
            position.entry_price = fill_price if qty > held else 0.0
    position.qty += side * qty
    return realized


@kernel
def unrealized_pnl(position: Position, price: int) -> float:
    return (price / SCALE - position.entry_price) * (position.qty / SCALE) if position.qty else 0.0


@kernel
def notional(price: int, qty: int) -> float:
    # The product of two amounts overflows int64, so convert first.
    return float(price) * float(qty) / (SCALE * SCALE)
