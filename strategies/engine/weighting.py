"""The portfolio task: a weight for each symbol, reached by market orders."""

import math

from tapewise.strategies.engine.decoding import clipped, decode
from tapewise.strategies.engine.planner import plan
from tapewise.strategies.engine.state import SymbolState, Trader, is_warm_at_decision
from tapewise.strategies.engine.streams import has_ended
from tapewise.venue.compiler import Float64s, called_kernel, kernel
from tapewise.venue.engine.position import unrealized_pnl
from tapewise.venue.units import MAX_AMOUNT, SCALE

_DRIFT_ALLOWED = 1.05  # times the cap, by prices and fees alone, before the band gives way


@kernel
def equity_of(trader: Trader) -> float:
    """At the last trades' prices."""
    equity = trader.wallet
    for index in range(len(trader.symbols)):
        symbol = trader.symbols[index]
        if symbol.data.prints.last_price:
            equity += unrealized_pnl(symbol.position, symbol.data.prints.last_price)
    return equity


@called_kernel
def size_by_equity(trader: Trader) -> None:
    """Each symbol's largest position becomes that of the largest weight, as of now."""
    equity = max(equity_of(trader), 0.0)
    for index in range(len(trader.symbols)):
        symbol = trader.symbols[index]
        rules, price = symbol.rules, symbol.data.prints.last_price / SCALE
        if price:
            largest = int(min(symbol.weighting[0].max_weight * equity / price, MAX_AMOUNT / 2) * SCALE)
            rules.max_position = symbol.observation.max_position = max(largest, 1)
            rules.max_lots, rules.max_whole_lots = largest / rules.lot, largest // rules.lot


@kernel
def newest_trade_ns(trader: Trader) -> int:
    newest_ns = 0
    for index in range(len(trader.symbols)):
        newest_ns = max(newest_ns, trader.symbols[index].data.prints.last_ts_ns)
    return newest_ns


@kernel
def is_listed(trader: Trader, symbol: SymbolState, newest_ns: int) -> bool:
    prints = symbol.data.prints
    return prints.last_price > 0 and not has_ended(prints.last_ts_ns, newest_ns, trader.cadence.interval_ns)


@called_kernel
def rebalance(trader: Trader, action: Float64s) -> bool:
    """Return whether the action had to be clipped. What stays as it is has the first claim on the cap."""
    terms = trader.symbols[0].weighting[0]
    for band in (terms.band, 0.0):
        kept, wanted = _choose_targets(trader, action, band)
        if kept <= _DRIFT_ALLOWED * terms.max_leverage:
            break
    fitting = min(max(terms.max_leverage - kept, 0.0) / wanted, 1.0) if wanted else 1.0
    for reduces in (True, False):  # sales first, as they free the margin or the cash
        for index in range(len(trader.symbols)):
            symbol = trader.symbols[index]
            target, held = symbol.weighting[0].target * fitting, _weight(symbol)
            if math.isnan(target) or (abs(target) < abs(held)) != reduces:
                continue
            if reduces or abs(target - held) >= band / 2:  # the cap may have left little of the change
                price = symbol.data.prints.last_price
                intent = decode(symbol.rules, target / terms.max_weight, 0.0, 0.0, price, symbol.position.qty)
                plan(trader, symbol, intent, price)
    was_clipped = False
    for index in range(len(trader.symbols)):
        was_clipped |= action[index] > 1 or action[index] < (0 if terms.is_long_only else -1)
    return was_clipped


@kernel
def _choose_targets(trader: Trader, action: Float64s, band: float) -> tuple[float, float]:
    """Return the gross weight of the positions that stay, and that of the targets."""
    kept, wanted, newest_ns = 0.0, 0.0, newest_trade_ns(trader)
    for index in range(len(trader.symbols)):
        symbol = trader.symbols[index]
        own, held = symbol.weighting[0], _weight(symbol)
        target = clipped(action[index], 0.0 if own.is_long_only else -1.0, 1.0) * own.max_weight
        may_trade = math.isfinite(action[index]) and is_warm_at_decision(symbol)
        if may_trade and is_listed(trader, symbol, newest_ns) and (abs(target - held) >= band or target == 0):
            own.target, wanted = target, wanted + abs(target)
        else:
            own.target, kept = math.nan, kept + abs(held)
    return kept, wanted


@kernel
def _weight(symbol: SymbolState) -> float:
    return symbol.position.qty / symbol.rules.max_position * symbol.weighting[0].max_weight
