"""Orders out to the broker, and each report back to the strategy that it concerns."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tapewise.service.engine.broker import Broker
from tapewise.service.engine.stats import RunStats
from tapewise.service.portfolio.portfolio import by_first_symbol
from tapewise.strategies.host import StrategyHost
from tapewise.venue.messages import OrderType, Report, Request, Status, is_cancel, is_final

# A cancel that meets an order in the act of filling gets no answer of its own.
_MAX_UNANSWERED_CANCELS = 10_000
_ACCEPTED, _CANCELED = Status.ACCEPTED.value, Status.CANCELED.value
_CANCEL_REJECTED = Status.CANCEL_REJECTED.value


class OrderRouter:
    def __init__(self, broker: Broker, submit: Callable[[Request], object]) -> None:
        self.stats = RunStats()
        self._submit, self._has_reports = submit, broker.answers_orders
        self._portfolio, self._bus = broker.portfolio, broker.bus
        self.is_spot = broker.is_spot
        broker.stops.sent.subscribe(self._count_protective)
        self._cancelers: dict[int, StrategyHost] = {}  # a cancel can be refused after its order has ended
        self.reserved_ids: dict[StrategyHost, range] = {}

    @property
    def next_order_id(self) -> int:
        return self._portfolio.next_order_id

    def reserve_ids(self, host: StrategyHost, count: int) -> None:
        first = self._portfolio.next_order_id
        self.reserved_ids[host], self._portfolio.next_order_id = range(first, first + count), first + count

    def is_canceling(self, order_id: int) -> bool:
        return order_id in self._cancelers

    def send(
        self, host: StrategyHost | None, request: Request, submit: Callable[[Request], object] | None = None
    ) -> None:
        """There is no host while a live run is flattened before its strategy has started."""
        order_id, is_order = request.order_id, not is_cancel(request)
        if is_order:
            if order_id >= self._portfolio.next_order_id:
                self._portfolio.next_order_id = order_id + 1
            self.stats.orders += 1
        else:
            self.stats.cancels += 1
        if host is None:
            pass
        elif not self._has_reports:
            _note_without_reports(host, request)
        elif is_order:
            self._portfolio.owners[order_id], host.open_orders[order_id] = host, request
        else:
            self._cancelers[order_id] = host
            if len(self._cancelers) > _MAX_UNANSWERED_CANCELS:
                del self._cancelers[next(iter(self._cancelers))]
        (submit or self._submit)(request)
        if is_order:
            self._bus.signals.publish(request)

    def deliver(self, reports: Iterable[Report], hosts: Iterable[StrategyHost]) -> None:
        owners, publish = self._portfolio.owners, self._bus.reports.publish
        for report in reports:
            status, order_id = report.status, report.order_id
            if status != _ACCEPTED:
                self.stats.add_report(report)
            publish(report)
            if order_id == 0:  # funding and liquidation concern the whole account
                is_shared = self._portfolio.attribution.is_shared  # then it has one strategy's wallet
                for host in hosts:
                    if not is_shared or report.symbol_id in host.contexts:
                        host.on_report(report)
                continue
            owner = owners.pop(order_id, None) if is_final(report) else owners.get(order_id)
            if status == _CANCELED:
                self._cancelers.pop(order_id, None)
            elif status == _CANCEL_REJECTED:
                owner = self._cancelers.pop(order_id, owner)
            elif order_id < 0 and report.qty:  # of a stop that is no strategy's
                owner = owner or self._portfolio.strategy_in(report.symbol_id)
            if owner:
                owner.on_report(report)

    def replace_strategy(self, old: StrategyHost, new: StrategyHost) -> None:
        self.reserved_ids.pop(old, None)
        self._cancelers.update({order_id: new for order_id, host in self._cancelers.items() if host is old})

    def snapshot(self) -> dict[str, Any]:
        return {"tally": self.stats.snapshot(), "canceled": by_first_symbol(self._cancelers)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.reserved_ids.clear()
        self.stats.restore(state["tally"])
        self._cancelers = self._portfolio.hosts_by_order(state["canceled"])

    def _count_protective(self, request: Request) -> None:
        self.stats.cancels += is_cancel(request)
        self.stats.orders += not is_cancel(request)


def _note_without_reports(host: StrategyHost, request: Request) -> None:
    """With no broker to say otherwise, a limit order or a stop is open until it is cancelled."""
    if request.type not in (OrderType.MARKET, OrderType.CANCEL):
        host.open_orders[request.order_id] = request
    else:
        host.open_orders.pop(request.order_id, None)
