"""A paper run that was killed under the release goes on, and ends as it would have then."""

import shutil
import sqlite3
from contextlib import closing
from functools import reduce
from operator import getitem

import pytest

from released.commands import PAPER_RUNS
from released.exports import released_tables, tables_now
from released.record import known_part, read
from tapewise.service.persistence.codec import pack, unpack
from tapewise.service.persistence.journal import FILE_NAME, Journal

from support.daemon import started
from support.forks import tapewise, tapewise_json
from support.live import journal_rows

EXPECTED = read("expected")


@pytest.mark.parametrize("name", PAPER_RUNS)
def test_it_ends_with_the_fills_and_the_equity_of_the_release(folder, name):
    released = EXPECTED[name]
    summary = tapewise_json("run", *PAPER_RUNS[name], "--state", name, cwd=folder)
    assert summary["resumed_at_trade"] == released["saved_at_trade"]  # a fresh start would end alike
    assert known_part(summary, released["end"]) == released["end"]
    rows = released_tables(folder, f"{name}-to-the-end")
    assert known_part(tables_now(folder, name), rows) == rows

    again = tapewise_json("run", *PAPER_RUNS[name], "--state", name, cwd=folder)
    assert again["resumed_at_trade"] == released["end"]["trades"]
    assert known_part(again, released["end"]) == released["end"]


def test_the_paused_one_is_still_paused_until_it_is_resumed(folder):
    saved = EXPECTED["paused"]["report"]
    with started(folder, "run", *PAPER_RUNS["paused"], "--state", "paused", "--speed", 0.001) as daemon:
        status = daemon.status()
        assert (status["state"], status["positions"]) == ("paused", saved["positions"])
        assert "operator: pause" in [note["text"] for note in status["notes"]]
        code, status = daemon.control("resume")
        assert (code, status["state"]) == (200, "running")
        daemon.stop()
    summary = tapewise_json("run", *PAPER_RUNS["paused"], "--state", "paused", cwd=folder)
    assert summary["fills"] > saved["fills"]


def paths_in(tree, depth):
    """Every key of the top level, and the first and last of each level below."""
    keys = list(tree) if isinstance(tree, dict) else []
    for key in keys if depth == 0 else dict.fromkeys(keys[:1] + keys[-1:]):
        yield (key,)
        yield from ((key, *rest) for rest in paths_in(tree[key], depth + 1))


@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_checkpoint_that_lacks_a_field_is_refused(folder, is_migrated):
    name, flags = next(iter(PAPER_RUNS.items()))
    if is_migrated:
        Journal(folder / name).close()
    shutil.copytree(folder / name, folder / "whole")
    [(packed,)] = journal_rows(folder / "whole", "SELECT state FROM checkpoint")
    accepted = []
    for path in paths_in(unpack(packed), 0):
        state = unpack(packed)
        del reduce(getitem, path[:-1], state)[path[-1]]
        shutil.rmtree(folder / name)
        shutil.copytree(folder / "whole", folder / name)
        with closing(sqlite3.connect(folder / name / FILE_NAME)) as db, db:
            db.execute("UPDATE checkpoint SET state = ?", [pack(state)])
        done = tapewise("run", *flags, "--state", name, cwd=folder)
        if not (done.returncode == 2 and "lacks the field" in done.stderr):
            accepted.append((path, done.stderr[-200:]))
    assert accepted == []
