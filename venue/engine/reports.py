"""The venue's reports on their way to the trader."""

from tapewise.venue.compiler import kernel, move_rows
from tapewise.venue.engine.latency import draw_due_time, drop_first, in_transit
from tapewise.venue.engine.state import Order, OutboundReport, Venue
from tapewise.venue.messages import Report, Request, Status, is_cancel, is_fill, new_order

# Past this backlog, delayed reports come early, because none may be lost.
MAX_DELAYED_REPORTS = 256
# Past this count, the fills must be drained before the next event.
FILLS_TO_DRAIN = 1024


@kernel
def publish(venue: Venue, report: Report) -> None:
    line = venue.outbound
    if line.end == len(venue.reports):
        move_rows(venue.reports, line.first, 0, in_transit(line))
        line.first, line.end = 0, in_transit(line)
    # How funding is grouped into reports depends on the calls to `advance`, so it must not use up a draw.
    if report.status == Status.FUNDING:
        due_ns = report.ts_ns + line.delays_ns[0]
    else:
        due_ns = draw_due_time(line, report.ts_ns)
    venue.reports[line.end] = OutboundReport(due_ns, report)
    line.end += 1
    if is_fill(report) and len(venue.fills):
        venue.fills[venue.fill_count] = report
        venue.fill_count += 1


@kernel
def has_due_report(venue: Venue) -> bool:
    line = venue.outbound
    backlog = in_transit(line)
    return backlog > 0 and (venue.reports[line.first].due_ns <= venue.now_ns or backlog > MAX_DELAYED_REPORTS)


@kernel
def take_report(venue: Venue) -> Report:
    report = venue.reports[venue.outbound.first].report
    drop_first(venue.outbound)
    return report


@kernel
def report_order(venue: Venue, order: Order, status: int, reason: int) -> None:
    request = new_order(order.order_id, order.symbol_id, order.side, order.price, order.leaves, 0, False)
    report_request(venue, request, status, reason)


@kernel
def report_request(venue: Venue, request: Request, status: int, reason: int) -> None:
    order_id, symbol_id, side, price, leaves = request[:5]
    now_ns, wallet = venue.now_ns, venue.account.wallet
    publish(
        venue, Report(status, now_ns, order_id, symbol_id, side, price, 0, leaves, False, reason, 0.0, wallet)
    )


@kernel
def refuse(venue: Venue, request: Request, reason: int) -> None:
    report_request(venue, request, Status.CANCEL_REJECTED if is_cancel(request) else Status.REJECTED, reason)


@kernel
def end_order(venue: Venue, order: Order, status: int, reason: int) -> None:
    report_order(venue, order, status, reason)
    order.leaves = 0
