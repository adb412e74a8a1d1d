"""The one order of work for a market event: the portfolio's prices, risk, the venue, reports, strategies.

It runs compiled from event to event, and returns only where Python has something to do. `Engine` does that,
and calls again for the next step.
"""

from typing import Any

from tapewise.service.portfolio.valuation import Valuation, mark_to_event
from tapewise.service.risk.quiet_band import QuietBand, is_quiet
from tapewise.strategies.engine.state import Trader, symbol_index
from tapewise.strategies.engine.trader import on_market_event
from tapewise.venue.compiler import Links, Record, References, Table, compiled, kernel
from tapewise.venue.engine.exchange import on_event
from tapewise.venue.engine.reports import has_due_report
from tapewise.venue.engine.state import NOT_FOUND, Venue, index_by_symbol
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import Event, event_at

# Kinds of event, as bits. A book update counts as one at its last row.
TRADES, MARKS, BOOK_UPDATES, BOOK_ROWS = 1, 2, 4, 8
# An event's steps. Between VENUE and SAMPLE, each strategy's is its index.
END, RISK, VENUE, SAMPLE = -3, -2, -1, 1 << 20


class Progress(Record):
    trades: int  # since Python last took the count
    rows: int  # of the batch in hand, those that the venue has seen
    sample_ns: int


class Route(Record):
    """The traders that trade or watch a symbol all lie in this range."""

    symbol_id: int
    first: int
    stop: int


class LoopState(Links):
    venue: Venue
    valuation: Valuation
    band: QuietBand
    traders: References[Trader]
    wanted: Table[int]  # for each trader, the kinds that its strategy is handed, besides its decisions
    routes: Table[Route]
    progress: Progress


@compiled
def run_until_needed(
    state: LoopState, events: Events, place: int, step: int, watched: int, waiting: int
) -> tuple[int, int, bool, Any]:
    """Go on from that step of that event. Return the place and step reached, a flag, and the event's fields.

    The portfolio and the risk checks follow the kinds that are `watched`. `waiting` counts the reports that
    wait outside the venue.
    """
    venue, valuation, traders, progress = state.venue, state.valuation, state.traders, state.progress
    while place < len(events):
        event = event_at(events, place)
        kind = _kind_of(event)
        if step <= RISK and kind & watched:
            mark_to_event(valuation, event)
            if not is_quiet(state.band, valuation):
                return place, RISK, kind & (TRADES | MARKS) != 0, event[:]
        if step <= VENUE:
            on_event(venue, event)
            progress.trades += kind == TRADES
            progress.rows = place + 1
            if waiting or has_due_report(venue) or (kind == TRADES and event.ts_ns >= valuation.stops_due_ns):
                return place, VENUE, has_due_report(venue), event[:]
        first, stop = _traders_for(state, event.symbol_id)
        for index in range(max(step, first), stop):
            trader = traders[index]
            is_decision = on_market_event(trader, event)
            if is_decision or (
                kind & state.wanted[index] and symbol_index(trader, event.symbol_id) != NOT_FOUND
            ):
                return place, index, is_decision, event[:]
        if step <= SAMPLE and kind & watched and event.ts_ns >= progress.sample_ns:
            return place, SAMPLE, False, event[:]
        place, step = place + 1, RISK
    return place, END, False, (0, 0, 0, 0, 0, 0, 0)


@kernel
def _traders_for(state: LoopState, symbol_id: int) -> tuple[int, int]:
    if len(state.traders) <= 1:
        return 0, len(state.traders)
    index = index_by_symbol(state.routes, symbol_id)
    return (0, 0) if index == NOT_FOUND else (state.routes[index].first, state.routes[index].stop)


@kernel
def _kind_of(event: Event) -> int:
    if event.kind == Kind.TRADE:
        return TRADES
    return MARKS if event.kind == Kind.MARK else BOOK_ROWS if event.more else BOOK_UPDATES
