"""Latencies, measured as orders and reports pass."""

from time import perf_counter
from typing import Any

from prometheus_client import Histogram

from tapewise.service.engine.threaded_host import ThreadedStrategyHost
from tapewise.service.execution.paper import PaperBroker
from tapewise.service.monitoring.drift import Drift
from tapewise.service.session import Session
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.policy import RLPolicy
from tapewise.venue.messages import Report, Request, Status, is_final
from tapewise.venue.units import SECOND_NS

_BUCKETS_S = [float(f"{step}e{power}") for power in range(-5, 1) for step in (1, 2.5, 5)] + [10.0]
_ACCEPTED = Status.ACCEPTED.value


class Timings:
    def __init__(self, session: Session) -> None:
        self.histograms = [
            Histogram(f"tapewise_{name}_seconds", text, buckets=_BUCKETS_S, registry=None)
            for name, text in (
                ("loop_lag", "How late the event loop runs a timer."),
                ("trade_to_signal", "From taking up a market event to sending an order that it prompted."),
                ("inference", "The model's part of a decision."),
                ("acknowledgement", "From sending an order to the venue's accepting it."),
            )
        ]
        self.loop_lag, self._to_signal, self._inference, self._acknowledgement = self.histograms
        self.drift: Drift | None = None
        self._session = session
        self._sent_s: dict[int, float] = {}

    def watch_model(self) -> None:
        policy, self.drift = self._session.strategy, None
        if isinstance(policy, RLPolicy):
            self.drift = Drift.of(policy.model) if isinstance(policy.model, Bundle) else None
            policy.model = _TimedModel(policy.model, self._inference, self.drift)

    def on_order(self, request: Request) -> None:
        session, host = self._session, self._session.host
        if shown_at := session.runner._shown_at:
            self._to_signal.observe(perf_counter() - shown_at)
        elif isinstance(host, ThreadedStrategyHost) and host.lag_s:
            self._to_signal.observe(host.lag_s)
        if request.order_id in session.broker._exposure.working:
            self._sent_s[request.order_id] = session.broker._now_s()

    def on_report(self, report: Report) -> None:
        if report.status == _ACCEPTED or is_final(report):
            sent_s, broker = self._sent_s.pop(report.order_id, None), self._session.broker
            if sent_s and report.status == _ACCEPTED:
                now_s = report.ts_ns / SECOND_NS if isinstance(broker, PaperBroker) else broker._now_s()
                self._acknowledgement.observe(now_s - sent_s)


class _TimedModel:
    def __init__(self, model: Any, histogram: Histogram, drift: Drift | None) -> None:
        self._predict, self._observe, self._drift = model.predict, histogram.observe, drift

    def predict(self, observation: Any, /, *, deterministic: bool = True) -> Any:
        began = perf_counter()
        action = self._predict(observation, deterministic=deterministic)
        self._observe(perf_counter() - began)
        if self._drift:
            self._drift.add(observation)
        return action
