"""An order as the exchange, the twin and the latency-adjusted shadow each dealt with it."""

from dataclasses import dataclass, field

from tapewise.service.persistence.records import Comparison
from tapewise.venue.messages import Reason, Report, Request, Status, can_rest, is_fill, is_final
from tapewise.venue.units import MS_NS, SCALE


@dataclass
class Outcome:
    arrived_ns: int = 0
    ended_ns: int = 0
    quantity: float = 0.0
    value: float = 0.0
    fees: float = 0.0

    @property
    def price(self) -> float:
        return self.value / self.quantity if self.quantity else 0.0

    def add(self, report: Report) -> None:
        if report.status == Status.ACCEPTED and report.reason == Reason.NONE:
            self.arrived_ns = report.ts_ns
        if is_fill(report):
            self.quantity += report.qty / SCALE
            self.value += report.qty / SCALE * report.price / SCALE
            self.fees += report.paid
        if is_final(report):
            self.ended_ns = report.ts_ns

    def pnl(self, side: int, mark: float) -> float:
        return side * (self.quantity * mark - self.value) - self.fees


@dataclass
class Pair:
    request: Request
    sent_ns: int
    live: Outcome = field(default_factory=Outcome)
    twin: Outcome = field(default_factory=Outcome)
    adjusted: Outcome | None = None  # from when it is sent there
    give_up_ns: int = 0  # when the twin's is cancelled, now that the live order has ended

    @property
    def takes(self) -> bool:
        return not can_rest(self.request.type, self.request.tif)

    @property
    def awaits_adjusted(self) -> bool:
        return self.takes and not self.adjusted and bool(self.live.arrived_ns or not self.live.ended_ns)

    @property
    def has_ended(self) -> bool:
        is_judged = self.adjusted.ended_ns if self.adjusted else not self.awaits_adjusted
        return bool(self.live.ended_ns and self.twin.ended_ns and is_judged)

    def compared(self, symbol: str, mark: float) -> Comparison:
        order, live, twin = self.request, self.live, self.twin
        return Comparison(
            order.order_id,
            self.sent_ns,
            symbol,
            order.side,
            order.qty / SCALE,
            round(live.quantity, 8),
            round(twin.quantity, 8),
            live.price,
            twin.price,
            self.adjusted.price if self.adjusted else 0.0,
            self._latency_ms(live),
            self._latency_ms(twin),
            live.pnl(order.side, mark) - twin.pnl(order.side, mark),
        )

    def _latency_ms(self, outcome: Outcome) -> float | None:
        return (outcome.arrived_ns - self.sent_ns) / MS_NS if outcome.arrived_ns and self.sent_ns else None
