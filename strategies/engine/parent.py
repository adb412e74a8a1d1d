"""A parent order's clock, progress and cost."""

import math

from tapewise.strategies.engine.decoding import nearest_lots
from tapewise.strategies.engine.state import Parent, SymbolState
from tapewise.venue.compiler import Float32s, Float64s, called_kernel, clear, kernel
from tapewise.venue.engine.market_data import mid_price
from tapewise.venue.engine.position import notional
from tapewise.venue.messages import BUY, SELL, Report
from tapewise.venue.units import SECOND_NS

PARENT_FEATURES = "remaining", "time_left", "behind_schedule", "order_side", "order_size"
PARENT_NOTES = "window", "shortfall_bps", "fee_bps", "filled_share", "maker_share"
DECISIONS_TO_FINISH = 4  # after its deadline: time to cancel, to cross, and to hear of both

_BPS = 10_000


@kernel
def is_working(parent: Parent) -> bool:
    return parent.progress.arrival_mid > 0 and not parent.progress.is_done


@kernel
def deadline_ns(parent: Parent) -> int:
    return parent.progress.arrived_ns + parent.within_ns


@kernel
def remaining_share(parent: Parent) -> float:
    return max(1 - parent.progress.filled / parent.qty, 0.0) if is_working(parent) else 0.0


@kernel
def time_left_share(parent: Parent) -> float:
    share = (deadline_ns(parent) - parent.now_ns) / parent.within_ns
    return min(max(share, 0.0), 1.0) if is_working(parent) else 0.0


@kernel
def cost_bps(parent: Parent, mid: int) -> float:
    """The implementation shortfall, fees included, if the rest were done at this mid."""
    progress = parent.progress
    if not progress.arrival_mid:
        return 0.0
    paper, rest = notional(progress.arrival_mid, parent.qty), notional(mid, parent.qty - progress.filled)
    return _BPS * (parent.side * (progress.paid + rest - paper) + progress.fees) / paper


@kernel
def add_fill(parent: Parent, fill: Report) -> None:
    progress = parent.progress
    if fill.side == parent.side:
        progress.filled += fill.qty
        progress.filled_as_maker += fill.qty * fill.is_maker
        progress.paid += notional(fill.price, fill.qty)
        progress.fees += fill.paid
        progress.late_tries = 0
        progress.is_done |= progress.filled >= parent.qty


@called_kernel
def draw_parent(symbol: SymbolState, draw: float) -> None:
    """For an episode. `draw` is from 0 to 1, and gives the size and, unless that is set, the side."""
    parent = symbol.parent[0]
    parent.side = parent.side or (BUY if draw < 0.5 else SELL)
    spread = (parent.most_qty / parent.least_qty) ** (2 * draw % 1)
    parent.qty = min(nearest_lots(symbol.rules, parent.least_qty * spread), parent.most_qty)


@called_kernel
def meet_decision(symbol: SymbolState, now_ns: int) -> None:
    """An order arrives at a decision, before the policy looks."""
    parent = symbol.parent[0]
    parent.now_ns, series = max(parent.now_ns, now_ns), parent.series
    if not series.repeats:
        if not parent.progress.arrival_mid:
            _arrive(symbol, parent)
        return
    if not series.window_ends_ns:
        series.window_ends_ns, series.was_done = parent.now_ns + series.delay_ns, True
    if parent.now_ns >= series.window_ends_ns:
        series.decisions_left -= 1
    if series.decisions_left < 0:
        _open_window(symbol, parent)
    series.was_done = not is_working(parent)


@kernel
def _open_window(symbol: SymbolState, parent: Parent) -> None:
    """An order that is still working keeps it."""
    series = parent.series
    series.window += 1
    series.window_ends_ns = parent.now_ns + parent.within_ns + SECOND_NS
    series.decisions_left = DECISIONS_TO_FINISH - 1
    if series.was_done:
        series.earlier_cost_bps += cost_bps(parent, mid_price(symbol.data))
        if series.order_window and (series.window - series.order_window) % 2:
            parent.side = -parent.side
        series.order_window = series.window
        _arrive(symbol, parent)


@kernel
def _arrive(symbol: SymbolState, parent: Parent) -> None:
    """The policy sees only this order's position, as in training, whatever else the account holds."""
    clear(symbol.position)
    clear(parent.progress)
    parent.progress.arrived_ns, parent.progress.arrival_mid = parent.now_ns, mid_price(symbol.data)


@called_kernel
def write_parent(parent: Parent, out: Float32s, at: int) -> None:
    remaining, time_left = remaining_share(parent), time_left_share(parent)
    out[at], out[at + 1], out[at + 2] = remaining, time_left, remaining - time_left
    out[at + 3] = parent.side
    out[at + 4] = math.log2(parent.qty / parent.most_qty) if parent.qty else 0.0


@kernel
def write_parent_notes(symbol: SymbolState, out: Float64s, at: int) -> int:
    """Return the place after the last."""
    parent = symbol.parent[0]
    progress, paper = parent.progress, notional(parent.progress.arrival_mid, parent.qty)
    out[at], out[at + 1] = parent.series.order_window, cost_bps(parent, mid_price(symbol.data))
    out[at + 2] = _BPS * progress.fees / paper if paper else 0.0
    out[at + 3], out[at + 4] = progress.filled / parent.qty, progress.filled_as_maker / parent.qty
    return at + 5
