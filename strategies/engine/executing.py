"""The execute task: how much of a parent order to work now, and at what price. It never overfills."""

import math

from tapewise.strategies.engine.decoding import clipped, limit_price, nearest_lots, whole_lots
from tapewise.strategies.engine.orders import SIZE_TOLERANCE, Wanted, keep_resting, place
from tapewise.strategies.engine.parent import deadline_ns, is_working
from tapewise.strategies.engine.state import NO_SLOT, Parent, SymbolState, Trader
from tapewise.venue.compiler import Float64s, called_kernel, kernel
from tapewise.venue.engine.admission import meets_minimum
from tapewise.venue.engine.market_data import mid_price, touch
from tapewise.venue.messages import BUY, NO_PRICE, Tif, can_rest, new_order
from tapewise.venue.units import SCALE

CROSSES_ABOVE = 0.5
MAX_LATE_TRIES = 30  # in a row that fill nothing, after which the rest is given up
_PRICE_MARGIN = 1.1  # on the least that can be sent, which grows as the price falls
_IOC_REACH = 0.002  # a venue may refuse a limit that is far from the market


@called_kernel
def work_parent(trader: Trader, symbol: SymbolState, action: Float64s, at: int) -> bool:
    """Return whether the action had to be clipped. A NaN changes nothing, but the deadline still holds."""
    parent, is_finite = symbol.parent[0], math.isfinite(action[at] + action[at + 1])
    if is_working(parent):
        if parent.now_ns >= closing_ns(trader, parent):
            _close(trader, symbol, parent)
        elif is_finite:
            qty = nearest_lots(symbol.rules, _amount(trader, parent, clipped(action[at], -1.0, 1.0)))
            _work(trader, symbol, parent, qty, clipped(action[at + 1], -1.0, 1.0))
    return is_finite and (abs(action[at]) > 1 or abs(action[at + 1]) > 1)


@kernel
def closing_ns(trader: Trader, parent: Parent) -> int:
    """It takes one decision to cancel and one to cross."""
    return deadline_ns(parent) - min(2 * trader.cadence.interval_ns, parent.within_ns // 2)


@kernel
def scheduled_share(trader: Trader, parent: Parent, ahead_ns: int) -> float:
    """What an even pace has done by then."""
    arrived_ns = parent.progress.arrived_ns
    return min((parent.now_ns + ahead_ns - arrived_ns) / (closing_ns(trader, parent) - arrived_ns), 1.0)


@kernel
def due_qty(trader: Trader, parent: Parent) -> float:
    """What an even pace needs by the next decision."""
    due = parent.qty * scheduled_share(trader, parent, trader.cadence.interval_ns)
    return max(due - parent.progress.filled, 0.0)


@kernel
def least_qty(symbol: SymbolState) -> int:
    """That can be sent, even if the price falls somewhat."""
    rules = symbol.rules
    lots = rules.min_notional * _PRICE_MARGIN / mid_price(symbol.data) * SCALE * SCALE / rules.lot
    return max(math.ceil(lots), 1) * rules.lot


@kernel
def _amount(trader: Trader, parent: Parent, amount: float) -> float:
    """-1 is nothing, 0 what is due, and 1 all the rest."""
    due = due_qty(trader, parent)
    return due + amount * (parent.qty - parent.progress.filled - due if amount > 0 else due)


@kernel
def amount_for(trader: Trader, parent: Parent, qty: float) -> float:
    """The action that works so much."""
    due, left = due_qty(trader, parent), parent.qty - parent.progress.filled
    if qty > due:
        return (qty - due) / (left - due) if qty < left else 1.0
    return max(qty, 0.0) / due - 1 if due else 0.0


@kernel
def _close(trader: Trader, symbol: SymbolState, parent: Parent) -> None:
    """A limit price and a cap on its share of volume outrank the deadline."""
    progress, left = parent.progress, parent.qty - parent.progress.filled
    is_late = parent.now_ns >= deadline_ns(parent)
    is_stopped = is_late and (progress.late_tries >= MAX_LATE_TRIES or not _may_cross(symbol, parent))
    _work(trader, symbol, parent, 0 if is_stopped else left, 1.0)
    progress.late_tries += is_late and trader.outbox_count > 0
    progress.is_done = is_late and symbol.order_count == 0


@called_kernel
def _work(trader: Trader, symbol: SymbolState, parent: Parent, qty: int, urgency: float) -> None:
    rules, side, mid = symbol.rules, parent.side, mid_price(symbol.data)
    left = room = parent.qty - parent.progress.filled
    if parent.max_volume_share:
        room = min(left, int(parent.max_volume_share * parent.progress.volume) - parent.progress.filled)
    if parent.max_child_value:
        qty = min(qty, int(min(parent.max_child_value / _PRICE_MARGIN / mid * SCALE * SCALE, 4e18)))
    # A resting order may fill in any part. What is left must still be enough to send.
    reserve = least_qty(symbol) if least_qty(symbol) > rules.lot else 0
    crosses = urgency > CROSSES_ABOVE and _may_cross(symbol, parent)
    price = _resting_price(symbol, parent, min(urgency, CROSSES_ABOVE))
    lowest, highest = price - parent.tolerance, price + parent.tolerance
    slack, resting = int(SIZE_TOLERANCE * parent.qty), 0 if crosses else qty
    wanted = Wanted(side, price, resting, min(room, left - reserve), lowest, highest, slack)
    keep_resting(trader, symbol, wanted, 0)
    if crosses:
        _cross(trader, symbol, parent, qty, room, reserve)


@kernel
def _cross(trader: Trader, symbol: SymbolState, parent: Parent, qty: int, room: int, reserve: int) -> None:
    """An order that is being cancelled may still fill, so it takes up room until its final report."""
    resting = taking = 0
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        if can_rest(order.type, order.tif):
            resting += order.leaves
        else:
            taking += order.leaves
    free, room = parent.qty - parent.progress.filled - resting - taking, room - resting - taking
    qty = min(qty - taking, room)
    if qty > 0 and qty > free - reserve:
        qty = free if room == free and not resting else free - reserve
    qty, side, price = whole_lots(symbol.rules, max(qty, 0)), parent.side, NO_PRICE
    far = touch(symbol.data, side) or mid_price(symbol.data)
    if parent.limit_price:
        price = _within_limit(
            parent, limit_price(int(far * (1 + side * _IOC_REACH)), -side, symbol.rules.tick)
        )
    if qty > 0 and meets_minimum(price or far, qty, symbol.rules.min_notional):
        tif = Tif.IOC.value if price else Tif.GTC.value
        place(trader, symbol, new_order(0, symbol.symbol_id, side, price, qty, tif, False), 0, NO_SLOT)


@kernel
def _resting_price(symbol: SymbolState, parent: Parent, urgency: float) -> int:
    """At -1 the farthest behind its own touch, at 0 that touch, and at most a tick short of crossing."""
    rules, side, mid = symbol.rules, parent.side, mid_price(symbol.data)
    near, far = touch(symbol.data, -side) or mid, touch(symbol.data, side) or mid
    inside = max(side * (far - near) // rules.tick - 1, 0)
    ticks = round(urgency * rules.max_offset if urgency < 0 else urgency / CROSSES_ABOVE * inside)
    return _within_limit(parent, limit_price(near + side * ticks * rules.tick, side, rules.tick))


@kernel
def _may_cross(symbol: SymbolState, parent: Parent) -> bool:
    far = touch(symbol.data, parent.side) or mid_price(symbol.data)
    return _within_limit(parent, far) == far


@kernel
def _within_limit(parent: Parent, price: int) -> int:
    if not parent.limit_price:
        return price
    return min(price, parent.limit_price) if parent.side == BUY else max(price, parent.limit_price)
