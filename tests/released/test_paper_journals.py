"""A paper run that was killed under the release goes on, and ends as it would have then."""

import pytest

from released.commands import PAPER_RUNS
from released.exports import released_tables, tables_now
from released.record import known_part, read

from support.daemon import started
from support.forks import tapewise_json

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
