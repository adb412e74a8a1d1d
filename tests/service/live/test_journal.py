import itertools
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import tapewise as tw
from tapewise.service.execution.live.ledger import Ledger
from tapewise.service.persistence.journal import FILE_NAME, Journal
from tapewise.service.persistence.lifecycle import TRANSITIONS, State, Step
from tapewise.service.persistence.records import (
    Account,
    Execution,
    ExecutionKind,
    OrderRecord,
    OrderStatusReport,
    PositionRecord,
)
from tapewise.venue.messages import Reason, Status, is_final

UNIT = 10**8


def ledger_with_an_order(journal):
    reports, halts = [], []
    journal.save(PositionRecord("BTC", 0, None))
    ledger = Ledger(journal, Account("venue", "USDT", 1000.0), {"BTC": 1}, reports.append, halts.append)
    ledger.intend(OrderRecord("c1", 1, "BTC", 1, 100 * UNIT, 3 * UNIT, 0, False, 0))
    return ledger, reports, halts


def fill(number):
    return Execution(
        "BTC", str(number), ExecutionKind.FILL, 1, 0.5, "USDT", 1, 100 * UNIT, UNIT, True, "v1", "c1"
    )


def news(step, filled=0):
    return OrderStatusReport("BTC", "c1", "v1", step, filled * UNIT)


def test_every_state_can_end_and_none_leads_back_to_sending():
    assert set(TRANSITIONS) == set(State)
    for steps in filter(None, TRANSITIONS.values()):
        assert State.SENDING not in steps.values()
        assert any(not TRANSITIONS[state] for state in steps.values())


@pytest.mark.parametrize(
    ("story", "end"),
    [
        ([news(Step.ACCEPT), fill(1), fill(1), fill(2), news(Step.CANCEL, 2)], Status.CANCELED),
        ([news(Step.ACKNOWLEDGE), fill(1), fill(2), fill(3), news(Step.FILL, 3)], Status.FILL),
    ],
)
def test_news_in_any_order_tells_the_same_story(story, end):
    fills = len({item for item in story if isinstance(item, Execution)})
    for shuffled in itertools.permutations([*story, None]):
        ledger, reports, halts = ledger_with_an_order(journal := Journal(None))
        order = ledger.working[1]
        for item in shuffled:
            if item is None:
                ledger.take(order, Step.GO_UNANSWERED)
            else:
                (ledger.book if isinstance(item, Execution) else ledger.hear)(item)
        assert [report.status for report in reports][: fills + 1] == [Status.ACCEPTED] + [Status.FILL] * fills
        assert [report.status for report in reports if is_final(report)] == [reports[-1].status] == [end]
        assert (journal.find(PositionRecord).qty, journal.find(Account).wallet) == (
            fills * UNIT,
            1000 - fills / 2,
        )
        assert (halts, journal.working_orders()) == ([], [])
        journal.close()


def test_an_expiry_keeps_the_venues_reason_while_a_position_remains():
    ledger, reports, _ = ledger_with_an_order(Journal(None))
    ledger.book(fill(1))
    ledger.intend(OrderRecord("c2", 2, "BTC", -1, 101 * UNIT, UNIT, 0, True, 0))
    ledger.hear(OrderStatusReport("BTC", "c2", "v2", Step.EXPIRE, reason=Reason.REDUCE_ONLY))
    assert (reports[-1].status, reports[-1].reason) == (Status.EXPIRED, Reason.REDUCE_ONLY)


def test_an_order_that_turns_up_after_we_gave_up_halts_and_its_fill_still_counts():
    ledger, reports, halts = ledger_with_an_order(Journal(None))
    for step in (Step.GO_UNANSWERED, Step.GIVE_UP):
        ledger.take(ledger.working[1], step)
    ledger.book(fill(1))
    assert halts == ["order 1 (c1) was lost, yet the venue has it"]
    assert [(r.status, r.order_id, r.qty) for r in reports] == [
        (Status.REJECTED, 1, 0),
        (Status.FILL, 0, UNIT),
    ]


def test_what_a_full_disk_refused_is_saved_whole_once_there_is_room(tmp_path):
    journal, failures = Journal(tmp_path), []
    journal.on_failure = failures.append
    ledger, _, _ = ledger_with_an_order(journal)
    journal._db.execute("PRAGMA max_page_count = 1")
    for number in [*range(200), 199]:
        ledger.book(fill(number))

    def on_disk():
        with closing(sqlite3.connect(tmp_path / FILE_NAME)) as reader:
            return reader.execute("SELECT (SELECT sum(qty) FROM entries), qty FROM holdings").fetchone()

    assert failures == [f"cannot write {tmp_path / FILE_NAME}: database or disk is full"]
    assert on_disk()[0] == on_disk()[1] < ledger.holdings["BTC"].qty == 200 * UNIT
    journal._db.execute("PRAGMA max_page_count = 10000")
    assert journal.save()
    assert on_disk() == (200 * UNIT, 200 * UNIT)


def test_a_second_process_is_refused_until_the_first_is_killed(tmp_path):
    code = f"""
import pathlib, time
from tapewise.service.persistence.journal import Journal
journal = Journal(pathlib.Path({str(tmp_path)!r}))
print(flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as first:
        try:
            first.stdout.readline()
            with pytest.raises(tw.RunError, match="another run is trading"):
                Journal(tmp_path)
        finally:
            first.kill()
    Journal(tmp_path).close()


def test_text_stays_text():
    journal, name = Journal(None), "x'); DROP TABLE holdings; --"
    journal.save(PositionRecord(name, 0, None))
    assert journal.find(PositionRecord, market=name).market == name


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("PRAGMA user_version = 7", "has format 7, newer than"),
        ("PRAGMA application_id = 7", "is a database, but no journal"),
        (None, "is damaged"),
    ],
)
def test_a_file_that_we_cannot_trust_is_refused_and_left_as_it_is(tmp_path, change, cause):
    Journal(tmp_path).close()
    path = tmp_path / FILE_NAME
    if change:
        with closing(sqlite3.connect(path)) as db:
            db.execute(change)
    else:
        path.write_bytes(b"not a database" * 100)
    before = path.read_bytes()
    with pytest.raises(tw.InputError, match=cause):
        Journal(tmp_path)
    assert path.read_bytes() == before


def test_a_state_folder_that_is_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tw.InputError, match="Not a directory"):
        Journal(tmp_path / "file")
