"""A trader's own orders and position, kept from its reports alone."""

from tapewise.strategies.engine.parent import add_fill
from tapewise.strategies.engine.state import NO_SLOT, SymbolState, TrackedOrder
from tapewise.venue.compiler import clear, kernel, move_rows
from tapewise.venue.engine.position import apply_fill
from tapewise.venue.engine.queue import CAUTIOUS, DEFAULT_QUEUE_FACTOR, follow_level, join_queue, pass_print
from tapewise.venue.messages import BUY, Event, Reason, Report, Request, Status, is_fill, is_final, side_of


@kernel
def track(symbol: SymbolState, request: Request, offset: int, slot: int) -> None:
    order = symbol.tracked[symbol.order_count]
    symbol.order_count += 1
    clear(order)
    order.order_id, order.side, order.tif = request.order_id, request.side, request.tif
    order.price, order.leaves, order.type = request.price, request.qty, request.type
    order.offset, order.slot = offset, slot


@kernel
def apply_report(symbol: SymbolState, report: Report) -> int:
    """Return the reason if the report ends an order that came to nothing."""
    if report.status == Status.LIQUIDATION:
        clear(symbol.position)
    elif is_fill(report):
        apply_fill(symbol.position, report.side, report.price, report.qty)
        if len(symbol.quoting):
            quoting = symbol.quoting[0]
            (quoting.bid if report.side == BUY else quoting.ask).filled += report.qty
        elif len(symbol.parent):
            add_fill(symbol.parent[0], report)
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        if order.order_id != report.order_id:
            continue
        if not is_final(report):
            _update(symbol, order, report)
            break
        failed = report.status == Status.REJECTED or (
            report.status == Status.EXPIRED and not order.has_filled
        )
        symbol.order_count -= 1
        move_rows(symbol.tracked, index + 1, index, symbol.order_count - index)
        return report.reason if failed else Reason.NONE.value
    return Reason.NONE.value


@kernel
def _update(symbol: SymbolState, order: TrackedOrder, report: Report) -> None:
    if report.status == Status.FILL:
        order.leaves, order.has_filled = report.leaves, True
        order.queue.ahead, order.queue.is_estimated = 0, True
    elif report.status == Status.ACCEPTED and order.slot != NO_SLOT:
        join_queue(order.queue, symbol.data, order.side, order.price, DEFAULT_QUEUE_FACTOR)
    elif report.status == Status.CANCEL_REJECTED:
        order.is_being_canceled = False


@kernel
def follow_trade(symbol: SymbolState, event: Event) -> None:
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        if order.queue.is_estimated and order.price == event.price and order.side != side_of(event):
            pass_print(order.queue, event.qty)


@kernel
def follow_book(symbol: SymbolState) -> None:
    for index in range(symbol.order_count):
        order = symbol.tracked[index]
        if order.queue.is_estimated:
            follow_level(order.queue, symbol.data, order.side, order.price, CAUTIOUS)
