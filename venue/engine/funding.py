"""Funding: on position times mark, for every period crossed."""

from tapewise.venue.compiler import called_kernel, kernel
from tapewise.venue.engine.fees import round_money
from tapewise.venue.engine.position import notional
from tapewise.venue.engine.reports import publish
from tapewise.venue.engine.state import Funding, Venue, VenueRules
from tapewise.venue.messages import Report, Status
from tapewise.venue.units import NEVER_NS, SECOND_NS

# Exchanges stamp a settlement a few milliseconds off the hour.
_STAMP_JITTER_NS = 10 * SECOND_NS


@kernel
def schedule_after(funding: Funding, model: VenueRules, after_ns: int) -> None:
    """The history's next settlement, unless the schedule has an earlier one in a gap of the history."""
    history, interval_ns = funding.history, model.funding_interval_ns
    while funding.cursor < len(history) and history[funding.cursor].ts_ns <= after_ns:
        funding.cursor += 1
    recorded_ns = history[funding.cursor].ts_ns if funding.cursor < len(history) else NEVER_NS
    is_covered = False
    if funding.cursor:
        previous_ns = history[funding.cursor - 1].ts_ns
        is_covered = recorded_ns - previous_ns <= interval_ns + _STAMP_JITTER_NS
        after_ns = max(after_ns, previous_ns + _STAMP_JITTER_NS)
    scheduled_ns = (after_ns // interval_ns + 1) * interval_ns
    if is_covered or recorded_ns <= scheduled_ns + _STAMP_JITTER_NS:
        funding.next_ns, funding.next_rate = history[funding.cursor]
    else:
        funding.next_ns, funding.next_rate = scheduled_ns, model.funding_rate


@called_kernel
def settle_funding(venue: Venue, until_ns: int) -> None:
    settled_ns = venue.next_funding_ns
    while venue.next_funding_ns <= until_ns:
        settled_ns = venue.next_funding_ns
        _settle_period(venue, until_ns)
    # One report a symbol, however many periods a gap in the tape spans.
    for index in range(len(venue.markets)):
        market = venue.markets[index]
        paid, wallet = market.funding.unreported, venue.account.wallet
        if paid:
            market.funding.unreported = 0.0
            symbol_id, mark, qty = market.symbol_id, market.mark, market.position.qty
            publish(
                venue,
                Report(Status.FUNDING, settled_ns, 0, symbol_id, 0, mark, qty, 0, False, 0, paid, wallet),
            )


@kernel
def _settle_period(venue: Venue, until_ns: int) -> None:
    due_ns, next_ns = venue.next_funding_ns, NEVER_NS
    interval_ns = venue.model.funding_interval_ns
    for index in range(len(venue.markets)):
        market = venue.markets[index]
        funding = market.funding
        if funding.next_ns <= due_ns:
            rate = 0.0 if venue.model.is_spot else funding.next_rate  # its prices may be a perpetual's
            paid = round_money(notional(market.mark, market.position.qty) * rate)
            venue.account.wallet -= paid
            venue.account.funding_paid += paid
            market.isolated_margin -= paid * market.is_isolated
            funding.unreported += paid
            # A flat market owes nothing, so it can skip ahead: from 1970, at the first event.
            skip_to_ns = 0 if market.position.qty else (until_ns // interval_ns - 2) * interval_ns
            schedule_after(funding, venue.model, max(due_ns, skip_to_ns))
        next_ns = min(next_ns, funding.next_ns)
    venue.next_funding_ns = next_ns
