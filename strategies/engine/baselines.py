"""The rules that a task's policy must beat. Each gives an action, and so goes through the same planner."""

import math
from enum import IntEnum

from tapewise.strategies.engine.decoding import clipped
from tapewise.strategies.engine.executing import amount_for, closing_ns, least_qty, scheduled_share
from tapewise.strategies.engine.parent import is_working
from tapewise.strategies.engine.state import SymbolState, Trader
from tapewise.strategies.engine.weighting import equity_of, is_listed, newest_trade_ns
from tapewise.venue.compiler import Float64s, called_kernel, kernel

SLICES = 10


class Baseline(IntEnum):
    NONE = 0
    FIXED_SPREAD = 1
    GLFT = 2
    TWAP = 3
    PASSIVE_TWAP = 4
    POV = 5
    EQUAL_WEIGHT = 6
    BUY_AND_HOLD = 7


@called_kernel
def follow_baseline(trader: Trader, baseline: int, out: Float64s) -> None:
    if baseline >= Baseline.EQUAL_WEIGHT.value:
        _share_equally(trader, baseline == Baseline.BUY_AND_HOLD.value, out)
        return
    width = len(out) // len(trader.symbols)
    for index in range(len(trader.symbols)):
        symbol, own = trader.symbols[index], out[index * width : (index + 1) * width]
        if baseline <= Baseline.GLFT.value:
            _quote(symbol, baseline == Baseline.GLFT.value, own)
        else:
            _execute(trader, symbol, baseline, own)


@kernel
def _quote(symbol: SymbolState, leans: bool, out: Float64s) -> None:
    quoting, farthest = symbol.quoting[0], float(symbol.rules.max_offset)
    lean = quoting.skew * symbol.position.qty / quoting.size if leans else 0.0
    out[0] = clipped(quoting.half_spread + lean, 0.0, farthest)
    out[1] = clipped(quoting.half_spread - lean, 0.0, farthest)
    out[2] = out[3] = 1.0


@kernel
def _execute(trader: Trader, symbol: SymbolState, baseline: int, out: Float64s) -> None:
    parent, progress = symbol.parent[0], symbol.parent[0].progress
    out[0], out[1] = 0.0, 1.0
    if not is_working(parent) or parent.now_ns >= closing_ns(trader, parent):
        return
    if baseline == Baseline.POV.value:
        out[0] = amount_for(trader, parent, parent.volume_share * progress.volume - progress.filled)
    elif baseline == Baseline.PASSIVE_TWAP.value:
        ended = int(scheduled_share(trader, parent, 0) * SLICES)
        overdue = parent.qty * ended / SLICES - progress.filled
        if overdue < least_qty(symbol):
            out[0], out[1] = amount_for(trader, parent, overdue + parent.qty / SLICES), 0.0
        else:
            out[0] = amount_for(trader, parent, overdue)


@kernel
def _share_equally(trader: Trader, holds: bool, out: Float64s) -> None:
    """Unlevered, for a largest weight of 1. To hold, each symbol's share waits in cash until it lists."""
    listed, newest_ns = 0, newest_trade_ns(trader)
    for index in range(len(trader.symbols)):
        listed += is_listed(trader, trader.symbols[index], newest_ns)
    share = trader.opening_wallet / max(equity_of(trader), 1e-8) / len(out) if holds else 1 / max(listed, 1)
    for index in range(len(trader.symbols)):
        symbol = trader.symbols[index]
        is_bought = holds and (symbol.position.qty != 0 or symbol.order_count > 0)
        out[index] = math.nan if is_bought else min(share * min(symbol.weighting[0].max_leverage, 1.0), 1.0)
