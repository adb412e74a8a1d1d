"""`/metrics`. Most figures are read when Prometheus asks, so trading pays nothing for them."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from tapewise.service.control.controller import ACTIONS
from tapewise.service.execution.broker import SyncHealth
from tapewise.service.execution.twin.gap import BPS
from tapewise.service.monitoring.latency import BUCKETS_S, Latencies
from tapewise.service.monitoring.receivers import Receivers
from tapewise.service.monitoring.status import STATES, StatusBoard
from tapewise.service.monitoring.strategy_status import STRATEGY_STATES
from tapewise.service.persistence.checkpoints import Checkpoints
from tapewise.service.risk.status import RiskState
from tapewise.venue.messages import REASON_NAMES
from tapewise.venue.units import SECOND_NS


class RunCollector(Collector):
    """A label is a name, or comes from a fixed list. Every value of a list is there from the start."""

    def __init__(
        self,
        board: StatusBoard,
        latencies: Latencies,
        checkpoints: Checkpoints | None,
        receivers: Receivers | None,
    ) -> None:
        self._board, self._latencies, self._checkpoints, self._receivers = (
            board,
            latencies,
            checkpoints,
            receivers,
        )

    def collect(self) -> Iterator[Metric]:
        board, status = self._board, self._board.status()
        states = {state: state == status["state"] for state in STATES}
        yield _gauge("state", "1 for the daemon's state.", states, "state")
        yield _gauge("ready", "1 while /readyz says so.", status["ready"])
        if board.controller.is_prepared:
            yield from _trading(status)
            yield from _strategies(status["strategies"])
            yield from _feed(status)
            yield from self._service(status)
            if health := board.broker.health():
                yield from _account(status, health, bool(board.broker.risk.doubts))
            if board.twin:
                yield from _twin(status["twin"], board.twin.count)

    def _service(self, status: Mapping[str, Any]) -> Iterator[Metric]:
        board, checkpoints = self._board, self._checkpoints
        backlog = sum(host.backlog for host in board.engine.hosts)
        yield _gauge("live", "1 if orders are real.", board.broker.is_live)
        yield _gauge(
            "troubles", "Things that are wrong just now. The status names them.", len(status["troubles"])
        )
        yield _gauge("bus_depth_events", "Events that wait on the bus.", board.engine.bus.queue.depth)
        yield _gauge("strategy_backlog_events", "Events that a slow strategy has yet to see.", backlog)
        text = "Distance of recent observations from those of training, in standard deviations."
        yield _gauge("observation_drift", text, status["drift"], "feature")
        actions = {action: board.controller.counts[action] for action in ACTIONS}
        yield _counter("control_actions", "Operators' commands carried out.", actions, "action")
        failures = self._receivers.failures if self._receivers else 0
        yield _counter("webhook_failures", "Failed attempts to deliver an alarm.", failures)
        if checkpoints:
            age_s = time.monotonic() - checkpoints.saved_at
            yield _gauge("checkpoint_age_seconds", "Since the run was last saved.", age_s)
            with suppress(OSError):
                yield _gauge(
                    "journal_size_bytes", "The journal on disk.", os.path.getsize(checkpoints.journal.name)
                )
        for histogram in self._latencies.histograms:
            buckets = zip(
                map(floatToGoString, (*BUCKETS_S, math.inf)), accumulate(histogram.counts), strict=True
            )
            yield HistogramMetricFamily(histogram.name, histogram.text, list(buckets), histogram.sum)


def _account(status: Mapping[str, Any], health: SyncHealth, is_in_doubt: bool) -> Iterator[Metric]:
    yield _counter("reconciliations", "Comparisons of the journal with the venue.", health.passes, "result")
    age_s = time.monotonic() - health.reconciled_at
    yield _gauge("reconciliation_age_seconds", "Since the last one that was completed.", age_s)
    yield _gauge("in_doubt", "1 while the account may differ from the venue's.", is_in_doubt)
    yield _counter("margin_calls", "Calls for margin from the venue.", health.margin_calls)
    for name, text in (
        ("other_income", "Rebates, less charges that are neither fees nor funding."),
        ("transfers", "Money paid in, less money taken out. It is not PnL."),
        ("foreign_orders", "Working orders that are not ours."),
    ):
        yield _gauge(name, text, status[name])


def _twin(gap: Mapping[str, Any], compared: int) -> Iterator[Metric]:
    def sides(figure: str, unit: float) -> dict[str, float]:
        found = {side: gap[f"{side}_{figure}"] for side in ("live", "twin")}
        return {side: value / unit for side, value in found.items() if value is not None}

    yield _counter("twin_orders", "Orders compared with the twin.", compared)
    text = "From a market event to the arrival of its order: the median of recent orders."
    yield _gauge("twin_latency_seconds", text, sides("latency_ms", 1_000), "venue")
    yield _gauge("twin_fill_ratio", "The share of recent orders that filled.", sides("fill_rate", 1), "venue")
    yield _gauge("twin_pnl_gap", "Live PnL less the twin's.", gap["pnl_gap"])
    for name, text in (
        ("price_gap", "How much worse recent live fill prices were than the twin's."),
        ("cost_gap", "The recent loss against the twin, as a share of the value traded."),
    ):
        yield _gauge(f"twin_{name}_ratio", text, (gap[f"{name}_bps"] or 0.0) / BPS)


def _trading(status: Mapping[str, Any]) -> Iterator[Metric]:
    for name, text in (
        ("orders", "Orders sent."),
        ("cancels", "Cancels sent."),
        ("fills", "Fills received."),
        ("maker_fills", "Fills of resting orders."),
        ("liquidations", "Liquidations of the account."),
    ):
        yield _counter(name, text, status[name])
    rejects = {reason: status["reject_reasons"].get(reason, 0) for reason in REASON_NAMES if reason}
    yield _counter("rejects", "Orders rejected.", rejects, "reason")
    for name, key, text in (
        ("wallet", "equity", "The deposit plus realised PnL, less fees and funding."),
        ("equity", "equity_at_mark", "The wallet plus unrealised PnL."),
        ("pnl", "pnl", "Equity less the opening equity and any transfers."),
        ("fees_paid", "fees", "Fees paid, less rebates."),
        ("funding_paid", "funding", "Funding paid, less funding earned."),
        ("margin_use_ratio", "margin_use", "Initial margin, with working orders, as a share of equity."),
        ("drawdown_ratio", "drawdown", "The fall of equity from its peak."),
        ("working_orders", "working_orders", "Orders that have not ended."),
    ):
        yield _gauge(name, text, status[key])
    yield _gauge("position", "Signed, in the base asset.", status["positions"], "symbol")
    gains = {row["symbol"]: row["unrealized_pnl"] for row in status["holdings"]}
    yield _gauge("unrealized_pnl", "Of the position, at the mark.", gains, "symbol")
    states = {str(state): state == status["risk_state"] for state in RiskState}
    yield _gauge("risk_state", "1 for the state of the risk checks.", states, "state")


def _strategies(strategies: Mapping[str, Mapping[str, Any]]) -> Iterator[Metric]:
    """Families of their own, and a challenger's apart, so that no sum over the account's figures changes."""
    trading = {name: own for name, own in strategies.items() if not own["challenges"]}
    on_paper = {name: {**own, **own["comparison"]} for name, own in strategies.items() if own["challenges"]}

    def each(key: str, among: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        return {name: own[key] for name, own in among.items()}

    def by(key: str) -> dict[tuple[str, str], Any]:
        return {(name, part): value for name, own in trading.items() for part, value in own[key].items()}

    states = {(name, s): s == own["state"] for name, own in trading.items() for s in STRATEGY_STATES}
    yield _gauge("strategy_state", "1 for the strategy's state.", states, "strategy", "state")
    yield _gauge("strategy_pnl", "Of its symbols, after fees and funding.", each("pnl", trading), "strategy")
    yield _counter("strategy_fills", "Fills in its symbols.", each("fills", trading), "strategy")
    yield _gauge("strategy_position", "Signed, in the base asset.", by("positions"), "strategy", "symbol")
    yield _gauge("strategy_drift", "As observation_drift.", by("drift"), "strategy", "feature")
    yield _gauge("challenger_pnl", "On paper.", each("pnl", on_paper), "strategy")
    yield _gauge(
        "challenger_lead", "Its PnL less its champion's, both on paper.", each("lead", on_paper), "strategy"
    )
    yield _gauge(
        "challenger_evidence", "That it is better. 20 is enough.", each("evidence", on_paper), "strategy"
    )


def _feed(status: Mapping[str, Any]) -> Iterator[Metric]:
    feed = status["feed"]
    yield _counter("trades", "Market trades dispatched to the strategy.", status["trades"])
    yield _gauge(
        "event_timestamp_seconds", "The time of the latest market event.", status["last_ts_ns"] / SECOND_NS
    )
    yield _gauge("feed_connected", "1 while the feed is up. A tape always is.", feed["connected"])
    yield _gauge("feed_age_seconds", "Since the symbol's last trade came.", feed["age_seconds"], "symbol")
    yield _gauge("feed_lag_seconds", "From the last trade's time to its receipt.", feed["lag_seconds"])
    yield _counter("feed_gaps", "Gaps in the trades that could not be refilled.", feed["gaps"])
    yield _counter("feed_missed_trades", "Trades in those gaps, where ids tell.", feed["trades_missed"])
    yield _counter("feed_reconnects", "Connections lost or refused.", feed["reconnects"])


def _gauge(name: str, text: str, values: Any, *labels: str) -> Metric:
    return _family(GaugeMetricFamily, name, text, values, labels)


def _counter(name: str, text: str, values: Any, *labels: str) -> Metric:
    return _family(CounterMetricFamily, name, text, values, labels)


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    text: str,
    values: Any,
    labels: tuple[str, ...],
) -> Metric:
    family = kind(f"tapewise_{name}", text, labels=labels)
    for key, value in values.items() if labels else [((), values)]:
        family.add_metric(key if isinstance(key, tuple) else [key], float(value))
    return family
