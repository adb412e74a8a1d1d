"""What a run has been through, in bounded memory: its equity curve, and its latest fills and notes."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from tapewise.service.engine.bus import Batch
from tapewise.service.engine.engine import Engine
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Comparison, Execution, ExecutionKind, Note, Sample
from tapewise.service.persistence.schema import Row
from tapewise.service.risk.status import RiskState, scaled_peak
from tapewise.service.system.clock import steady_ns
from tapewise.venue.instruments import plain_name
from tapewise.venue.messages import Report, Status, is_fill
from tapewise.venue.units import SECOND_NS

MAX_SAMPLES = 4_096
_LISTED = 20
_FUNDING = Status.FUNDING.value
_KINDS = {_FUNDING: ExecutionKind.FUNDING, Status.LIQUIDATION.value: ExecutionKind.LIQUIDATION}


class History:
    def __init__(self, engine: Engine, broker: VenueBroker, journal: Journal | None) -> None:
        self.samples: list[Sample] = []
        self.fills: deque[Execution] = deque(maxlen=_LISTED)
        self.notes: deque[Note] = deque(maxlen=_LISTED)
        self.twin_gap = 0.0
        self._engine, self._broker, self._journal = engine, broker, journal
        self._names: dict[int, str] = {}
        self._entries = self._event_ns = 0
        self._interval_ns, self._peak_equity = SECOND_NS, 0.0  # the peak is less transfers
        self._transfers: float | None = None

    def start(self) -> None:
        """Once the symbols are known, and a live account's recovery is in the journal."""
        bus, self._names = self._engine.bus, {i.symbol_id: str(i.name) for i in self._broker.registry}
        if self._journal:
            self._recall(self._journal)
        bus.alarms.subscribe(self._add_alarm)
        bus.reports.subscribe(self._add_report)
        bus.dispatched.subscribe(self._add_batch)
        bus.sample_due.subscribe(self.sample)
        self._engine.sample_at(0)

    def note(self, text: str) -> None:
        self.notes.append(Note(steady_ns(), text))
        self._keep(self.notes[-1])

    def add_comparison(self, comparison: Comparison) -> None:
        self.twin_gap += comparison.pnl_gap
        self._keep(comparison)

    def sample(self, ts_ns: int | None = None) -> None:
        """By default, at the latest event."""
        if (ts_ns := self._event_ns if ts_ns is None else ts_ns) > (
            self.samples[-1].ts_ns if self.samples else 0
        ):
            equity, fees, funding, transfers = self._broker.worth()
            self.samples.append(Sample(ts_ns, equity, fees, funding, self.twin_gap, transfers))
            if self._journal and self._broker.is_live and len(self.samples) == 1:
                self._journal.save(*self.samples)  # a live fill is saved at once, and `report` needs a curve
            else:
                self._keep(self.samples[-1])
            self.drawdown_at(equity, transfers)
            while len(self.samples) > MAX_SAMPLES:
                self._thin()
        self._engine.sample_at((ts_ns // self._interval_ns + 1) * self._interval_ns)

    def drawdown_at(self, equity: float, transfers: float) -> float:
        """It moves the peak on. A transfer scales the peak, and so leaves the drawdown as it was."""
        peak = self._peak_equity + transfers
        if self._transfers not in (None, transfers):
            earlier = self._transfers or 0.0
            peak = scaled_peak(self._peak_equity + earlier, transfers - earlier, equity)
        peak = max(peak, equity)
        self._peak_equity, self._transfers = peak - transfers, transfers
        return 1 - equity / peak if peak > 0 else 0.0

    def snapshot(self) -> dict[str, Any]:
        return {"history": (self._entries, self._event_ns, self._interval_ns, self._peak_equity)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._entries, self._event_ns, self._interval_ns, self._peak_equity = state["history"]

    def _keep(self, row: Row) -> None:
        if self._journal:
            self._journal.deferred.append(row)

    def _add_alarm(self, event: str, text: str) -> None:
        if self._broker.is_live and event in tuple(RiskState):  # a live broker journals those itself
            self.notes.append(Note(steady_ns(), text))
        else:
            self.note(text)

    def _add_batch(self, batch: Batch) -> None:
        self._event_ns = max(self._event_ns, int(batch.events["ts_ns"][-1]))

    def _add_report(self, report: Report) -> None:
        if not (is_fill(report) or report.status == _FUNDING) or report.symbol_id not in self._names:
            return
        self._entries += 1
        kind = _KINDS.get(report.status, ExecutionKind.FILL)
        facts = self._names[report.symbol_id], str(self._entries), kind, report.ts_ns, report.paid, ""
        if report.status == _FUNDING:
            execution = Execution(*facts)
        else:
            deal = report.side, report.price, report.qty, report.is_maker
            execution = Execution(*facts, *deal, client_id=str(report.order_id))
            self.fills.append(execution)
        if not self._broker.is_live:  # a live ledger writes its own
            self._keep(execution)

    def _thin(self) -> None:
        """Twice the interval, and the first sample of each."""
        self._interval_ns *= 2
        by_interval = groupby(self.samples, lambda sample: sample.ts_ns // self._interval_ns)
        self.samples = [next(samples) for _, samples in by_interval]
        if self._journal:
            self._journal.thin_samples(self._interval_ns, {sample.ts_ns for sample in self.samples})

    def _recall(self, journal: Journal) -> None:
        latest = f"ORDER BY rowid DESC LIMIT {_LISTED}"
        self.samples = journal.select(Sample, "1 ORDER BY ts_ns")
        self.notes.clear()
        names = {plain_name(name): name for name in self._names.values()}  # a live journal has the venue's
        for fill in journal.select(Execution, f"qty {latest}"):
            self.fills.appendleft(replace(fill, market=names.get(plain_name(fill.market), fill.market)))
        self.notes.extendleft(journal.select(Note, f"1 {latest}"))
        if self.samples:
            self.twin_gap = self.samples[-1].twin_gap
