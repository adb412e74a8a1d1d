"""The account's positions at the latest prices. It is a record, so that the compiled loop can mark it."""

from dataclasses import dataclass
from typing import cast

from tapewise.venue.compiler import Record, Table, compiled, kernel
from tapewise.venue.engine.position import Position, apply_fill, notional, unrealized_pnl
from tapewise.venue.engine.state import NOT_FOUND, index_by_symbol
from tapewise.venue.events import Kind
from tapewise.venue.messages import Event, is_price
from tapewise.venue.units import SCALE


class MarkedPosition(Record):
    symbol_id: int
    qty: int
    entry_price: float
    price: int  # the latest trade or mark; 0 before the first
    trade_price: int
    seen_ns: int
    gain: float  # unrealised, in whole units of 1e-8, so that a running sum does not drift
    # While its gain is above the first and up to the second, its strategy's own loss limits need no check.
    lowest_gain: float
    highest_gain: float


class Valuation(Record):
    wallet: float
    paid_elsewhere: float  # costs that came out of another currency, which equity must bear too
    total_gain: float
    event_ns: int
    made_ns: int  # on a feed, when the events in hand were made. 0 if they tell the time themselves
    stops_due_ns: int  # from when a trade may find that a protective stop needs changing
    has_left_range: bool  # a position's gain has
    positions: Table[MarkedPosition]


@kernel
def mark_to_event(valuation: Valuation, event: Event) -> None:
    valuation.event_ns = max(valuation.event_ns, event.ts_ns)
    index = index_by_symbol(valuation.positions, event.symbol_id)
    if index != NOT_FOUND:
        position = valuation.positions[index]
        position.seen_ns = valuation.made_ns or valuation.event_ns
        if is_price(event):
            position.price = event.price
            if event.kind == Kind.TRADE:
                position.trade_price = event.price
            revalue(valuation, position)


@kernel
def revalue(valuation: Valuation, position: MarkedPosition) -> None:
    price = position.price
    gain = (unrealized_pnl(position, price) * SCALE + 0.5) // 1 if price else 0.0  # type: ignore[arg-type]
    valuation.total_gain += gain - position.gain
    position.gain = gain
    valuation.has_left_range |= not position.lowest_gain < gain <= position.highest_gain


@compiled
def book_fill(valuation: Valuation, position: MarkedPosition, side: int, price: int, qty: int) -> float:
    """Return the PnL that it realises. In Python, each of the records' fields would cost a call."""
    realized = apply_fill(position, side, price, qty)  # type: ignore[arg-type]
    revalue(valuation, position)
    return realized


@kernel
def equity_of(valuation: Valuation) -> float:
    return valuation.wallet - valuation.paid_elsewhere + valuation.total_gain / SCALE


@kernel
def notional_of(position: MarkedPosition) -> float:
    """A position with no price yet counts at its entry price."""
    return notional(position.price or round(position.entry_price * SCALE), abs(position.qty))


@compiled
def total_notional(valuation: Valuation) -> float:
    total = 0.0
    for index in range(len(valuation.positions)):
        total += notional_of(valuation.positions[index])
    return total


@dataclass(slots=True)
class Share:
    """One strategy's part of a position."""

    qty: int = 0
    entry_price: float = 0.0


def add_fill(held: object, side: int, price: int, qty: int) -> float:
    """The venue's rule, on anything with a `qty` and an `entry_price`. Return the PnL that it realises."""
    return apply_fill(cast(Position, held), side, price, qty)


def gain_at(held: object, mark: int) -> float:
    """With no mark, a position counts at its entry price."""
    return unrealized_pnl(cast(Position, held), mark) + 0.0 if mark else 0.0  # never -0.0
