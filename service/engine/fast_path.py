"""The one order of work for a market event: the portfolio's prices, risk, the venue, reports, strategies.

It runs compiled from event to event, and returns only where Python has something to do. `Engine` does that,
and calls again for the next step.
"""

from typing import Any

from tapewise.service.portfolio.valuation import Valuation, mark_to_event
from tapewise.service.risk.quiet_band import QuietBand, is_quiet
from tapewise.strategies.engine.state import Trader, symbol_index
from tapewise.strategies.engine.trader import on_own_event
from tapewise.venue.compiler import Record, References, Table, compiled, kernel
from tapewise.venue.engine.exchange import on_event
from tapewise.venue.engine.reports import has_due_report
from tapewise.venue.engine.state import NOT_FOUND, Venue
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import Event, event_at

# Kinds of event, as bits. A book update counts as one at its last row.
TRADES, MARKS, BOOK_UPDATES, BOOK_ROWS = 1, 2, 4, 8
# An event's steps. The nth strategy's is FIRST_STRATEGY + n.
RISK, VENUE, FIRST_STRATEGY, SAMPLE, END = 0, 1, 2, 1 << 20, -1


class Progress(Record):
    trades: int  # since Python last took the count
    rows: int  # of the batch in hand, those that the venue has seen
    sample_ns: int


@compiled
def run_until_needed(
    venue: Venue,
    valuation: Valuation,
    band: QuietBand,
    traders: References[Trader],
    wanted: Table[int],
    progress: Progress,
    events: Events,
    place: int,
    step: int,
    watched: int,
    has_reports: bool,
) -> tuple[int, int, bool, Any]:
    """Go on from that step of that event. Return the place and step reached, a flag, and the event's fields.

    A strategy is handed its decisions and the kinds that it has `wanted`. The portfolio and the risk checks
    follow the kinds that are `watched`. `has_reports` tells of some that wait outside the venue.
    """
    while place < len(events):
        event = event_at(events, place)
        kind = _kind_of(event)
        if step <= RISK and kind & watched:
            mark_to_event(valuation, event)
            if not is_quiet(band, valuation):
                return place, RISK, kind & (TRADES | MARKS) != 0, event[:]
        if step <= VENUE:
            on_event(venue, event)
            progress.trades += kind == TRADES
            progress.rows = place + 1
            if has_reports or has_due_report(venue):
                return place, VENUE, has_due_report(venue), event[:]
        for index in range(max(step - FIRST_STRATEGY, 0), len(traders)):
            trader = traders[index]
            own = symbol_index(trader, event.symbol_id)
            if own != NOT_FOUND:
                is_decision = on_own_event(trader, trader.symbols[own], event)
                if is_decision or kind & wanted[index]:
                    return place, FIRST_STRATEGY + index, is_decision, event[:]
        if step <= SAMPLE and kind & watched and event.ts_ns >= progress.sample_ns:
            return place, SAMPLE, False, event[:]
        place, step = place + 1, RISK
    return place, END, False, (0, 0, 0, 0, 0, 0, 0)


@kernel
def _kind_of(event: Event) -> int:
    if event.kind == Kind.TRADE:
        return TRADES
    return MARKS if event.kind == Kind.MARK else BOOK_ROWS if event.more else BOOK_UPDATES
