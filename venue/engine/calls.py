"""The engine's entry points from Python."""

from typing import Any

from tapewise.venue.compiler import compiled
from tapewise.venue.engine.exchange import advance, on_event, send
from tapewise.venue.engine.margin import total_unrealized_pnl
from tapewise.venue.engine.reports import has_due_report, take_report
from tapewise.venue.engine.spot import account_value
from tapewise.venue.engine.state import Venue
from tapewise.venue.events import Events
from tapewise.venue.messages import Event, Request, event_at


@compiled
def dispatch_event(venue: Venue, event: Event) -> bool:
    """Return whether a report is due."""
    on_event(venue, event)
    return has_due_report(venue)


@compiled
def dispatch_events(venue: Venue, events: Events, start: int, stop: int) -> int:
    """Return the index of the first event that brings a report, having gone no further; else `stop`."""
    for index in range(start, stop):
        on_event(venue, event_at(events, index))
        if has_due_report(venue):
            return index
    return stop


@compiled
def pass_time(venue: Venue, ts_ns: int) -> bool:
    """Return whether a report is due."""
    advance(venue, ts_ns)
    return has_due_report(venue)


@compiled
def send_request(venue: Venue, request: Request) -> bool:
    return send(venue, request)


@compiled
def next_report(venue: Venue) -> tuple[tuple[Any, ...], bool]:
    """A report that is known to be due, and whether another is. A plain tuple is quicker to hand over."""
    return take_report(venue)[:], has_due_report(venue)


@compiled
def equity_at_mark(venue: Venue) -> float:
    return account_value(venue) if venue.model.is_spot else venue.account.wallet + total_unrealized_pnl(venue)
