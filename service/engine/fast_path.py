"""The Runner's order of work in compiled code, for the usual case: one strategy on a paper broker."""

from typing import Any

from tapewise.strategies.engine.state import Trader
from tapewise.strategies.engine.trader import on_market_event
from tapewise.venue.compiler import compiled
from tapewise.venue.engine.exchange import on_event
from tapewise.venue.engine.reports import has_due_report
from tapewise.venue.engine.state import Venue
from tapewise.venue.events import Events, Kind
from tapewise.venue.messages import event_at

# What Python wants to be handed, besides decisions and reports.
TRADES, MARKS, BOOK_UPDATES = 1, 2, 4
# And which to hand over before the venue has seen it.
WANTED_UNSEEN, NEXT_UNSEEN = 8, 16

# How far the event that is handed over has come.
SEEN, DECISION, REPORTS_DUE, UNSEEN, END = range(5)


@compiled
def run_lane(
    venue: Venue, trader: Trader, events: Events, start: int, wants: int
) -> tuple[int, int, bool, Any]:
    """Return the event's place, how far it has come, whether it is of a wanted kind, and its fields."""
    for place in range(start, len(events)):
        event = event_at(events, place)
        kind = TRADES if event.kind == Kind.TRADE else MARKS if event.kind == Kind.MARK else BOOK_UPDATES
        is_wanted = wants & kind != 0 and not (kind == BOOK_UPDATES and event.more)
        if wants & NEXT_UNSEEN or (is_wanted and wants & WANTED_UNSEEN):
            return place, UNSEEN, is_wanted, event[:]
        on_event(venue, event)
        if has_due_report(venue):
            return place, REPORTS_DUE, is_wanted, event[:]
        if on_market_event(trader, event):
            return place, DECISION, is_wanted, event[:]
        if is_wanted:
            return place, SEEN, is_wanted, event[:]
    return len(events), END, False, (0, 0, 0, 0, 0, 0, 0)
