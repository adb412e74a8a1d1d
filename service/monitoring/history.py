"""What a run has been through, in bounded memory: its equity curve, latest fills, notes and events."""

from collections import deque

import numpy as np

from tapewise.replay.arrays import join
from tapewise.service.execution.twin.gap import RECENT_ORDERS
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Comparison, Execution, ExecutionKind, Note, Sample
from tapewise.service.persistence.schema import Row
from tapewise.service.risk.status import scaled_peak
from tapewise.service.session import Session
from tapewise.service.system.clock import steady_ns
from tapewise.venue.events import Events
from tapewise.venue.messages import Report, Status, is_fill
from tapewise.venue.units import SECOND_NS

MAX_SAMPLES = 4_096
_SHOWN = 20
_RECENT_EVENTS = 20_000
_FUNDING = Status.FUNDING.value
_KINDS = {_FUNDING: ExecutionKind.FUNDING, Status.LIQUIDATION.value: ExecutionKind.LIQUIDATION}


class History:
    def __init__(self, session: Session, journal: Journal | None) -> None:
        self.unsaved: list[Row] = []  # they go with the next checkpoint
        self.samples: list[Sample] = []
        self.fills: deque[Execution] = deque(maxlen=_SHOWN)
        self.notes: deque[Note] = deque(maxlen=_SHOWN)
        self.comparisons: deque[Comparison] = deque(maxlen=RECENT_ORDERS)
        self.entries = self.compared = self.event_ns = 0
        self.interval_ns, self.peak_equity, self.twin_gap = SECOND_NS, 0.0, 0.0  # the peak is less transfers
        self._session, self._journal = session, journal
        self._names = {i.symbol_id: str(i.name) for i in session.runner.registry}
        self._events: deque[Events] = deque()
        self._event_count = 0
        self._transfers: float | None = None
        if journal:
            self._recall(journal)

    def keep(self, row: Row) -> None:
        if self._journal:
            self.unsaved.append(row)

    def note(self, text: str) -> None:
        self.notes.append(Note(steady_ns(), text))
        self.keep(self.notes[-1])

    def add_report(self, report: Report) -> None:
        if not (is_fill(report) or report.status == _FUNDING) or report.symbol_id not in self._names:
            return
        self.entries += 1
        kind = _KINDS.get(report.status, ExecutionKind.FILL)
        facts = self._names[report.symbol_id], str(self.entries), kind, report.ts_ns, report.paid, ""
        if report.status == _FUNDING:
            entry = Execution(*facts)
        else:
            deal = report.side, report.price, report.qty, report.is_maker
            entry = Execution(*facts, *deal, client_id=str(report.order_id))
            self.fills.append(entry)
        if not self._session.is_live:  # a live ledger writes its own
            self.keep(entry)

    def add_comparison(self, comparison: Comparison) -> None:
        self.comparisons.append(comparison)
        self.compared += 1
        self.twin_gap += comparison.pnl_gap
        self.keep(comparison)

    def add_events(self, events: Events) -> None:
        self._events.append(events)
        self._event_count += len(events)
        while self._event_count - len(self._events[0]) >= _RECENT_EVENTS:
            self._event_count -= len(self._events.popleft())
        self.event_ns = max(self.event_ns, int(events["ts_ns"][-1]))

    def recent_events(self) -> Events:
        return join(list(self._events))

    def sample(self, ts_ns: int) -> int:
        """Return when the next is due."""
        if ts_ns > (self.samples[-1].ts_ns if self.samples else 0):
            equity, fees, funding, transfers = self._session.broker._worth()
            self.samples.append(Sample(ts_ns, equity, fees, funding, self.twin_gap, transfers))
            self.keep(self.samples[-1])
            self.drawdown_at(equity, transfers)
            while len(self.samples) > MAX_SAMPLES:
                self._thin()
        return (ts_ns // self.interval_ns + 1) * self.interval_ns

    def drawdown_at(self, equity: float, transfers: float) -> float:
        """It moves the peak on. A transfer scales the peak, and so leaves the drawdown as it was."""
        earlier = transfers if self._transfers is None else self._transfers
        peak = max(scaled_peak(self.peak_equity + earlier, transfers - earlier, equity), equity)
        self.peak_equity, self._transfers = peak - transfers, transfers
        return 1 - equity / peak if peak > 0 else 0.0

    def _thin(self) -> None:
        """Twice the interval, and the first sample of each."""
        self.interval_ns *= 2
        _, firsts = np.unique(
            [sample.ts_ns // self.interval_ns for sample in self.samples], return_index=True
        )
        self.samples = [self.samples[place] for place in firsts]
        kept = {sample.ts_ns for sample in self.samples}
        self.unsaved[:] = [row for row in self.unsaved if not isinstance(row, Sample) or row.ts_ns in kept]
        if self._journal:
            self._journal.thin_samples(self.interval_ns)

    def _recall(self, journal: Journal) -> None:
        latest = f"ORDER BY rowid DESC LIMIT {_SHOWN}"
        self.samples = journal.select(Sample, "1 ORDER BY ts_ns")
        self.fills.extendleft(journal.select(Execution, f"qty {latest}"))
        self.notes.extendleft(journal.select(Note, f"1 {latest}"))
        if self.samples:
            self.twin_gap = self.samples[-1].twin_gap
