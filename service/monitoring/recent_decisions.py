"""The latest decisions in the journal, with no gap among them."""

from tapewise.service.engine.engine import Engine
from tapewise.service.monitoring.decisions import DecisionRecorder
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.migrations import DECISION_BYTES_KEPT
from tapewise.service.persistence.records import PackedDecisions


class RecentDecisions:
    def __init__(self, engine: Engine, journal: Journal) -> None:
        self._recorder, self._journal = DecisionRecorder(engine, self._make_room), journal
        [(self._end,)] = journal.query("SELECT coalesce(max(end_byte), 0) FROM decisions")
        self._has_gap = False

    def defer(self) -> None:
        """To the checkpoint that is being written, so that a restart neither loses nor doubles one."""
        if self._journal.failure:
            return
        if self._has_gap:  # the journal then deletes all that came before
            self._end, self._has_gap = self._end + DECISION_BYTES_KEPT, False
        for page in self._recorder.take():
            self._end += len(content := page.packed())
            self._journal.deferred.append(PackedDecisions(self._end, content))

    def _make_room(self) -> None:
        self._has_gap = True
        self._recorder.forget_older_half()
