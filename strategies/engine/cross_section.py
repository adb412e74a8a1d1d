"""`rank` and `demean`: a value beside those of a trader's other symbols, at a decision."""

from tapewise.strategies.engine.program import Op, Program, shown
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.engine.streams import has_ended
from tapewise.venue.compiler import Table, called_kernel, kernel


@called_kernel
def set_against_others(trader: Trader) -> None:
    """In place, in the inputs of their own programs. Only symbols that are warm and still trade count."""
    markets, newest_ns = trader.markets, 0
    for index in range(len(markets)):
        newest_ns = max(newest_ns, markets[index].last_trade_ns)
    for row in range(len(markets[0].crossings)):
        op, place = markets[0].crossings[row]
        count, total = 0, 0.0
        for index in range(len(markets)):
            if _counts(trader, markets[index], newest_ns):
                markets[count].sorted_value = value = trader.symbols[index].own[0].values[place]
                count, total = count + 1, total + value
        if op == Op.RANK:
            _sort(markets, count)
        for index in range(len(markets)):
            values = trader.symbols[index].own[0].values
            if count < 2 or not _counts(trader, markets[index], newest_ns):
                values[place] = 0.5 if op == Op.RANK else 0.0
            elif op == Op.RANK:  # equal values share the mean of their places
                below = _count_below(markets, count, values[place], False)
                up_to = _count_below(markets, count, values[place], True)
                values[place] = shown((below + up_to - 1) / 2 / (count - 1))
            else:
                values[place] = shown(values[place] - total / count)


@kernel
def _counts(trader: Trader, market: Program, newest_ns: int) -> bool:
    is_silent = has_ended(market.last_trade_ns, newest_ns, trader.cadence.interval_ns)
    return market.is_warm and not is_silent


@kernel
def _sort(markets: Table[Program], count: int) -> None:
    """Shell's way, which needs no room."""
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for first in range(gap, count):
            value, place = markets[first].sorted_value, first
            while place >= gap and markets[place - gap].sorted_value > value:
                markets[place].sorted_value = markets[place - gap].sorted_value
                place -= gap
            markets[place].sorted_value = value


@kernel
def _count_below(markets: Table[Program], count: int, value: float, or_equal: bool) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if markets[middle].sorted_value < value or (or_equal and markets[middle].sorted_value == value):
            low = middle + 1
        else:
            high = middle
    return low
