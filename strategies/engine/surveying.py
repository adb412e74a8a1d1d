"""How far the mid moves, and how deep takers reach, from one decision to the next."""

from tapewise.strategies.engine.state import SymbolState, Trader, symbol_index
from tapewise.strategies.engine.trader import on_own_event
from tapewise.venue.compiler import Record, Table, compiled, kernel
from tapewise.venue.engine.market_data import mid_price
from tapewise.venue.engine.state import NOT_FOUND
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import event_at
from tapewise.venue.units import SCALE, SECOND_NS

_GAP_S, _GAP_STEPS = 60, 100  # a step that is longer than both is a hole in the data


class MarketSums(Record):
    steps: int
    seconds: float
    squared_moves: float
    reaches: int  # how often a side's prints went through a price that a quote could have had
    depth: float  # how far they went, in all
    volume: float
    # Of the step in hand.
    began_ns: int
    mid: int
    lowest: int
    highest: int
    traded: float


@compiled
def add_to_sums(trader: Trader, events: Events, sums: Table[MarketSums]) -> None:
    for row in range(len(events)):
        event = event_at(events, row)
        index = symbol_index(trader, event.symbol_id)
        if index == NOT_FOUND:
            continue
        if event.kind == Kind.TRADE:
            own = sums[index]
            own.lowest, own.highest = min(own.lowest, event.price), max(own.highest, event.price)
            own.traded += event.qty / SCALE
        if on_own_event(trader, trader.symbols[index], event):
            for place in range(len(sums)):
                _end_step(sums[place], trader.symbols[place], event.ts_ns)


@kernel
def _end_step(sums: MarketSums, symbol: SymbolState, now_ns: int) -> None:
    mid, seconds = mid_price(symbol.data), max(now_ns - sums.began_ns, 0) / SECOND_NS
    is_hole = sums.steps > 0 and seconds > max(_GAP_S, _GAP_STEPS * sums.seconds / sums.steps)
    if sums.mid and not is_hole:
        sums.steps += 1
        sums.seconds += seconds
        sums.squared_moves += ((mid - sums.mid) / SCALE) ** 2
        sums.volume += sums.traded
        for reach in (sums.mid - sums.lowest, sums.highest - sums.mid):
            depth = reach - symbol.data.tick / 2  # a quote at the last price reached may stay unfilled
            sums.reaches += depth > 0
            sums.depth += max(depth, 0.0) / SCALE
    sums.began_ns, sums.traded = now_ns, 0.0
    sums.mid = sums.lowest = sums.highest = mid
