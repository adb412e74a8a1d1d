"""Orders out to the broker, and each report back to the strategy that it concerns."""

from collections.abc import Callable, Iterable

from tapewise.service.engine.stats import RunStats
from tapewise.strategies.host import StrategyHost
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
        self.tally = RunStats()
        self.on_order: Callable[[Request], None] | None = None
        self.on_report: Callable[[Report], None] | None = None
        self._sink, self._has_reports = sink, has_reports
        self._owners: dict[int, StrategyHost] = {}
        self._cancelers: dict[int, StrategyHost] = {}  # a cancel can be refused after its order has ended

    def send(
        self, host: StrategyHost | None, request: Request, sink: Callable[[Signal], object] | None = None
    ) -> None:
        """There is no host while a live run is flattened before its strategy has started."""
        order_id = request.order_id
        if request.side:
            self.next_order_id = order_id + 1
            self.tally.orders += 1
        else:
            self.tally.cancels += 1
        if host is None:
            pass
        elif not self._has_reports:
            _note_without_reports(host, request)
        elif request.side:
            self.adopt(host, request)
        else:
            self._cancelers[order_id] = host
            if len(self._cancelers) > _MAX_UNANSWERED_CANCELS:
                del self._cancelers[next(iter(self._cancelers))]
        (sink or self._sink)(Signal(request))
        if self.on_order and request.side:
            self.on_order(request)

    def adopt(self, host: StrategyHost, order: Request) -> None:
        self._owners[order.order_id], host.open_orders[order.order_id] = host, order

    def reseat(self, old: StrategyHost, new: StrategyHost) -> None:
        for hosts in (self._owners, self._cancelers):
            hosts.update({order_id: new for order_id, host in hosts.items() if host is old})

    def deliver(self, reports: Iterable[Report], hosts: Iterable[StrategyHost]) -> None:
        for report in reports:
            status, order_id = report.status, report.order_id
            if status != _ACCEPTED:
                self.tally.add_report(report)
            if self.on_report:
                self.on_report(report)
            if order_id == 0:  # funding and liquidation concern the whole account
                for host in hosts:
                    host.on_report(report)
                continue
            owner = self._owners.pop(order_id, None) if is_final(report) else self._owners.get(order_id)
            if status == _CANCELED:
                self._cancelers.pop(order_id, None)
            elif status == _CANCEL_REJECTED:
                owner = self._cancelers.pop(order_id, owner)
            if owner:
                owner.on_report(report)


def _note_without_reports(host: StrategyHost, request: Request) -> None:
    """With no broker to say otherwise, a limit order is open until it is cancelled."""
    if request.price:
        host.open_orders[request.order_id] = request
    else:
        host.open_orders.pop(request.order_id, None)
