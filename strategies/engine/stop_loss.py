"""`stop_loss_pct`: one reduce-only stop at the venue for each position. The env and the service run this."""

import math

from tapewise.venue.compiler import Record, Table, called_kernel, clear, kernel, move_rows
from tapewise.venue.engine.admission import meets_minimum
from tapewise.venue.messages import (
    BUY,
    NO_PRICE,
    SELL,
    OrderType,
    Reason,
    Report,
    Request,
    Status,
    cancel_request,
    is_fill,
    is_final,
)
from tapewise.venue.units import NEVER_NS, SCALE, SECOND_NS

MOST_PROTECTIVE_ORDERS = 8  # more than one only while one replaces another. Bybit allows ten
NOTHING = 0  # as a request's order id
_RETRY_NS = SECOND_NS
_ROUNDING = 1e-6  # of a tick


class ProtectiveOrder(Record):
    order_id: int
    side: int
    price: int
    qty: int
    is_closing: bool  # it is a market order, or has begun to fill
    is_accepted: bool
    is_being_canceled: bool


class StopLoss(Record):
    """Of one symbol."""

    symbol_id: int
    share: float  # of the entry price. With 0, a stop that stands keeps its price, and no other is placed
    tick: int
    lot: int
    min_notional: float
    is_spot: bool  # there a stop ties its coins up, so no two overlap, and a sale needs them freed
    is_due: bool
    retry_ns: int
    failures: int  # in a row
    passed_price: int  # a trigger that the market was beyond when its stop arrived
    count: int
    orders: Table[ProtectiveOrder]  # oldest first


@kernel
def due_ns(stop: StopLoss) -> int:
    """From when `next_request` may have something to send."""
    return stop.retry_ns if stop.is_due else NEVER_NS


@called_kernel
def note_report(stop: StopLoss, report: Report) -> None:
    """For any report of its symbol."""
    stop.is_due |= report.qty != 0 or stop.is_spot
    if is_fill(report):
        stop.retry_ns = 0
    for index in range(stop.count):
        order = stop.orders[index]
        if order.order_id != report.order_id:
            continue
        stop.is_due = True
        if report.status == Status.ACCEPTED:
            order.is_accepted, stop.retry_ns = True, 0
            stop.failures *= order.is_closing
        elif report.status == Status.FILL:
            order.is_closing, stop.failures = True, 0
        elif report.reason == Reason.WOULD_TRIGGER:
            stop.passed_price = order.side * order.price
        elif report.status != Status.CANCELED and not _found_nothing_to_close(report):
            order.is_being_canceled = False
            stop.retry_ns = report.ts_ns + _RETRY_NS if stop.failures else 0
            stop.failures += 1
        if is_final(report):
            stop.count -= 1
            move_rows(stop.orders, index + 1, index, stop.count - index)
        break


@called_kernel
def next_request(stop: StopLoss, held: int, entry_price: float, selling: int, order_id: int) -> Request:
    """Call it until the order id is NOTHING. `selling` is what the strategy's own orders offer.

    A stop is cancelled only once the venue has accepted the one in its place. While one has no answer,
    no other is placed.
    """
    side = SELL if held > 0 else BUY
    price = _trigger_price(stop, side, entry_price)
    qty = _size(stop, abs(held), selling, price) if price else 0
    current, is_waiting, is_covered = -1, False, False
    for index in range(stop.count):
        order = stop.orders[index]
        if order.is_closing:
            return _done(stop)
        if order.is_being_canceled:
            continue
        if order.side == side and order.price == price and order.qty == qty:
            current, is_covered = index, order.is_accepted
        else:
            is_waiting |= not order.is_accepted
    for index in range(stop.count):
        order = stop.orders[index]
        may_go = stop.is_spot or (order.is_accepted and (is_covered or qty == 0 or order.side != side))
        if index != current and may_go and not order.is_being_canceled:
            order.is_being_canceled = True
            return cancel_request(order.order_id, stop.symbol_id)
    if qty == 0:
        stop.failures = stop.retry_ns = stop.passed_price = 0
    if qty == 0 or current >= 0 or is_waiting or stop.count == len(stop.orders):
        return _done(stop)
    is_late, stop.passed_price = stop.passed_price == side * price, 0
    kind, price = (OrderType.MARKET.value, NO_PRICE) if is_late else (OrderType.STOP.value, price)
    request = Request(order_id, stop.symbol_id, side, price, qty, 0, True, kind, True)
    add_order(stop, request)
    return request


@kernel
def add_order(stop: StopLoss, request: Request) -> None:
    order = stop.orders[stop.count]
    stop.count += 1
    clear(order)
    order.order_id, order.side, order.price, order.qty = (
        request.order_id,
        request.side,
        request.price,
        request.qty,
    )
    order.is_closing = request.type == OrderType.MARKET


@kernel
def _found_nothing_to_close(report: Report) -> bool:
    return report.status == Status.EXPIRED and report.reason == Reason.REDUCE_ONLY


@kernel
def _trigger_price(stop: StopLoss, side: int, entry_price: float) -> int:
    """On the tick, towards the entry, but never at it. 0 for none."""
    if not stop.share:
        price = 0
        for index in range(stop.count):
            price = stop.orders[index].price if stop.orders[index].side == side else price
        return price
    entry = entry_price * SCALE / stop.tick
    farthest = math.floor(side * entry * (1 + side * stop.share) + _ROUNDING)
    return max(side * max(farthest, math.floor(side * entry + _ROUNDING) + 1), 0) * stop.tick


@kernel
def _size(stop: StopLoss, held: int, selling: int, price: int) -> int:
    """A perpetual's is cut to the position, so it can be rounded up. On spot, dust has no stop."""
    if not stop.is_spot:
        return -(-held // stop.lot) * stop.lot
    qty = max(held - selling, 0) // stop.lot * stop.lot
    return qty if meets_minimum(price, qty, stop.min_notional) else 0


@kernel
def _done(stop: StopLoss) -> Request:
    stop.is_due = False
    return cancel_request(NOTHING, stop.symbol_id)
