"""The latest decisions in the journal, with no gap among them."""

import threading
from collections import deque

from tapewise.service.engine.engine import Engine
from tapewise.service.monitoring.decisions import DecisionRecorder
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.migrations import DECISION_BYTES_KEPT
from tapewise.service.persistence.records import PackedDecisions


class RecentDecisions:
    def __init__(self, engine: Engine, journal: Journal) -> None:
        self._recorder, self._journal = DecisionRecorder(engine, self._pack), journal
        [(self._end,)] = journal.query("SELECT coalesce(max(end_byte), 0) FROM decisions")
        self._waiting, self._packing = deque[PackedDecisions](), threading.RLock()

    def defer(self) -> None:
        """To the checkpoint that is being written, so that a restart neither loses nor doubles one."""
        if self._journal.failure:
            return
        with self._packing:
            self._pack()
            self._journal.deferred.extend(self._waiting)
            self._waiting.clear()

    def _pack(self) -> None:
        """It drops what the journal would delete at once."""
        with self._packing:
            for page in self._recorder.take():
                self._end += len(content := page.packed())
                self._waiting.append(PackedDecisions(self._end, content))
            while self._waiting and self._waiting[0].end_byte <= self._end - DECISION_BYTES_KEPT:
                self._waiting.popleft()
