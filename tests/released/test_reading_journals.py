"""The commands that only read take a released journal as it is, just as a kill left it."""

import pytest

from released.commands import JOURNALS
from released.exports import released_tables, tables_now
from released.record import known_part, read

from support.in_process import tapewise_json

EXPECTED = read("expected")


def stored_bytes(state):
    """Without the -shm file, an index that any reader rebuilds."""
    return {path.name: path.read_bytes() for path in state.iterdir() if not path.name.endswith("-shm")}


@pytest.mark.parametrize("name", JOURNALS)
def test_export_gives_the_rows_and_changes_nothing(folder, name):
    before, released = stored_bytes(folder / name), released_tables(folder, name)
    assert {table: len(rows) for table, rows in released.items()} == EXPECTED[name]["export"]
    assert known_part(tables_now(folder, name), released) == released
    assert stored_bytes(folder / name) == before


@pytest.mark.parametrize("name", JOURNALS)
def test_report_gives_the_figures_and_changes_nothing(folder, name):
    before, released = stored_bytes(folder / name), EXPECTED[name]["report"]
    assert known_part(tapewise_json("report", name, cwd=folder), released) == released
    assert f"{released['equity_at_mark']:,.2f}" in (folder / "report.html").read_text()
    assert stored_bytes(folder / name) == before


def test_calibrate_finds_the_latency_of_the_local_exchange_and_changes_nothing(folder):
    before = stored_bytes(folder / "live")
    fit = tapewise_json("calibrate", "live", cwd=folder)
    assert (fit["orders"], fit["latency_ms"]) == (EXPECTED["live"]["export"]["twin"], 5)
    assert stored_bytes(folder / "live") == before
