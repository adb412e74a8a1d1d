"""A trader's own orders and position, kept from its reports alone."""

from tapewise.strategies.engine.state import NO_SLOT, Desk, TrackedOrder
from tapewise.venue.compiler import clear, kernel, move_rows
from tapewise.venue.engine.position import apply_fill
from tapewise.venue.engine.queue import CAUTIOUS, DEFAULT_QUEUE_FACTOR, follow_level, join_queue, pass_print
from tapewise.venue.messages import Event, Reason, Report, Request, Status, is_fill, is_final, side_of


@kernel
def track(desk: Desk, request: Request, offset: int, slot: int) -> None:
    order = desk.tracked[desk.order_count]
    desk.order_count += 1
    clear(order)
    order.order_id, order.side, order.tif = request.order_id, request.side, request.tif
    order.price, order.leaves = request.price, request.qty
    order.offset, order.slot = offset, slot


@kernel
def apply_report(desk: Desk, report: Report) -> int:
    """Return the reason if the report ends an order that came to nothing."""
    if report.status == Status.LIQUIDATION:
        clear(desk.position)
    elif is_fill(report):
        apply_fill(desk.position, report.side, report.price, report.qty)
    for index in range(desk.order_count):
        order = desk.tracked[index]
        if order.order_id != report.order_id:
            continue
        if not is_final(report):
            _update(desk, order, report)
            break
        failed = report.status == Status.REJECTED or (
            report.status == Status.EXPIRED and not order.has_filled
        )
        desk.order_count -= 1
        move_rows(desk.tracked, index + 1, index, desk.order_count - index)
        return report.reason if failed else Reason.NONE.value
    return Reason.NONE.value


@kernel
def _update(desk: Desk, order: TrackedOrder, report: Report) -> None:
    if report.status == Status.FILL:
        order.leaves, order.has_filled = report.leaves, True
        order.queue.ahead, order.queue.is_estimated = 0, True
    elif report.status == Status.ACCEPTED and order.slot != NO_SLOT:
        join_queue(order.queue, desk.data, order.side, order.price, DEFAULT_QUEUE_FACTOR)
    elif report.status == Status.CANCEL_REJECTED:
        order.is_being_canceled = False


@kernel
def follow_trade(desk: Desk, event: Event) -> None:
    for index in range(desk.order_count):
        order = desk.tracked[index]
        if order.queue.is_estimated and order.price == event.price and order.side != side_of(event):
            pass_print(order.queue, event.qty)


@kernel
def follow_book(desk: Desk) -> None:
    for index in range(desk.order_count):
        order = desk.tracked[index]
        if order.queue.is_estimated:
            follow_level(order.queue, desk.data, order.side, order.price, CAUTIOUS)
