"""Orders out to the broker, and each report back to the strategy that it concerns."""

from collections.abc import Callable, Iterable

from tapewise.service.tally import Tally
from tapewise.strategies.seat import Seat
from tapewise.strategies.views import Signal
from tapewise.venue.messages import Report, Request, Status, is_final

# A cancel that meets an order in the act of filling gets no answer of its own.
_MAX_UNANSWERED_CANCELS = 10_000
_ACCEPTED, _CANCELED, _CANCEL_REJECTED = (
    Status.ACCEPTED.value,
    Status.CANCELED.value,
    Status.CANCEL_REJECTED.value,
)


class OrderRouter:
    def __init__(self, sink: Callable[[Signal], object], has_reports: bool) -> None:
        self.next_order_id = 1
        self.tally = Tally()
        self.on_order: Callable[[Request], None] | None = None
        self.on_report: Callable[[Report], None] | None = None
        self._sink, self._has_reports = sink, has_reports
        self._owners: dict[int, Seat] = {}
        self._cancelers: dict[int, Seat] = {}  # a cancel can be refused after its order has ended

    def send(
        self, seat: Seat | None, request: Request, sink: Callable[[Signal], object] | None = None
    ) -> None:
        """There is no seat while a live run is flattened before its strategy has started."""
        order_id = request.order_id
        if request.side:
            self.next_order_id = order_id + 1
            self.tally.orders += 1
        else:
            self.tally.cancels += 1
        if seat is None:
            pass
        elif not self._has_reports:
            _note_without_reports(seat, request)
        elif request.side:
            self.adopt(seat, request)
        else:
            self._cancelers[order_id] = seat
            if len(self._cancelers) > _MAX_UNANSWERED_CANCELS:
                del self._cancelers[next(iter(self._cancelers))]
        (sink or self._sink)(Signal(request))
        if self.on_order and request.side:
            self.on_order(request)

    def adopt(self, seat: Seat, order: Request) -> None:
        self._owners[order.order_id], seat.open_orders[order.order_id] = seat, order

    def reseat(self, old: Seat, new: Seat) -> None:
        for seats in (self._owners, self._cancelers):
            seats.update({order_id: new for order_id, seat in seats.items() if seat is old})

    def deliver(self, reports: Iterable[Report], seats: Iterable[Seat]) -> None:
        for report in reports:
            status, order_id = report.status, report.order_id
            if status != _ACCEPTED:
                self.tally.add_report(report)
            if self.on_report:
                self.on_report(report)
            if order_id == 0:  # funding and liquidation concern the whole account
                for seat in seats:
                    seat.on_report(report)
                continue
            owner = self._owners.pop(order_id, None) if is_final(report) else self._owners.get(order_id)
            if status == _CANCELED:
                self._cancelers.pop(order_id, None)
            elif status == _CANCEL_REJECTED:
                owner = self._cancelers.pop(order_id, owner)
            if owner:
                owner.on_report(report)


def _note_without_reports(seat: Seat, request: Request) -> None:
    """With no broker to say otherwise, a limit order is open until it is cancelled."""
    if request.price:
        seat.open_orders[request.order_id] = request
    else:
        seat.open_orders.pop(request.order_id, None)
