"""Latencies, measured as decisions, orders and reports pass."""

from bisect import bisect_left
from time import perf_counter

from tapewise.service.engine.engine import Engine
from tapewise.service.execution.broker import VenueBroker
from tapewise.venue.messages import Report, Request, Status, is_final

BUCKETS_S = [float(f"{step}e{power}") for power in range(-5, 1) for step in (1, 2.5, 5)] + [10.0]
_ACCEPTED = Status.ACCEPTED.value


class Histogram:
    """Only counts. The library's own takes locks, which each decision would pay for."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        self.counts, self.sum = [0] * (len(BUCKETS_S) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS_S, seconds)] += 1
        self.sum += seconds


class Latencies:
    def __init__(self, engine: Engine, broker: VenueBroker) -> None:
        self.histograms = [
            Histogram(f"tapewise_{name}_seconds", text)
            for name, text in (
                ("loop_lag", "How late the event loop runs a timer."),
                ("trade_to_signal", "From taking up a market event to sending an order that it prompted."),
                ("inference", "The model's part of a decision, or the whole of a compiled one."),
                ("acknowledgement", "From sending an order to the venue's accepting it."),
            )
        ]
        loop_lag, self._to_signal, inference, self._acknowledgement = self.histograms
        self._engine, self._broker = engine, broker
        self._sent_s: dict[int, float] = {}
        engine.bus.loop_lags.subscribe(loop_lag.observe)
        engine.bus.decisions.subscribe(lambda observation, action, seconds, host: inference.observe(seconds))
        engine.bus.signals.subscribe(self._on_signal)
        engine.bus.reports.subscribe(self._on_report)

    def _on_signal(self, request: Request) -> None:
        portfolio, order_id = self._engine.portfolio, request.order_id
        if taken_up_at := self._engine.taken_up_at:
            self._to_signal.observe(perf_counter() - taken_up_at)
        elif (owner := portfolio.owners.get(order_id)) and owner.lag_s:
            self._to_signal.observe(owner.lag_s)
        if order_id in portfolio.working:
            self._sent_s[order_id] = self._broker.now_s()

    def _on_report(self, report: Report) -> None:
        if report.status == _ACCEPTED or is_final(report):
            sent_s = self._sent_s.pop(report.order_id, None)
            if sent_s and report.status == _ACCEPTED:
                self._acknowledgement.observe(self._broker.now_s(report) - sent_s)
