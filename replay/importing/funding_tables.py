"""Tables of funding rates and of mark prices."""

import numpy as np

from tapewise.replay.arrays import where
from tapewise.replay.importing.amounts import Floats
from tapewise.replay.importing.cells import Cells
from tapewise.replay.source import Ints
from tapewise.venue.errors import InputError
from tapewise.venue.units import MINUTE_NS, SECOND_NS

_HOUR_NS = 60 * MINUTE_NS
_LATE_STAMP_NS = 5 * SECOND_NS
_LARGEST_RATE = 0.2  # venues cap a rate at a few percent


def read_funding(table: Cells) -> None:
    is_percent = "%" in table.layout.columns["rate"]
    for cells in table:
        rows, rates = cells.events(), cells.numbers("rate")
        if is_percent and "%" not in str(cells.column("rate")[0]):
            rates = rates / 100
        cells.refuse(
            "rate", np.abs(rates) > _LARGEST_RATE, "is too large for a funding rate (0.0001 is 0.01%)"
        )
        times = rows["ts_ns"][cells.good]
        late_ns = times % MINUTE_NS
        late_ns[late_ns > _LATE_STAMP_NS] = 0
        cells.intake.notes.count("moved {} late funding time{s} back to the minute", (late_ns > 0).sum())
        times -= late_ns
        if cells.clocks["time"].assumed_utc:
            _check_schedule(cells.table.name, times)
        _settle(cells, times, rows["symbol_id"][cells.good], rates[cells.good])


def read_marks(table: Cells) -> None:
    """A ticker's rows: the mark, and perhaps the rate that the next settlement would have."""
    for cells in table:
        rows = cells.events()
        rows["id"], rows["price"] = 0, cells.price_units("mark", cells.numbers("mark", empty=0))
        if "rate" in cells and "funding_time" in cells:
            rates, times = cells.numbers("rate", empty=np.inf), cells.times("funding_time")
            known = cells.good & np.isfinite(rates) & (times > 0)
            _settle(cells, times[known], rows["symbol_id"][known], rates[known])
            cells.intake.notes.say("each funding rate is the last one announced for its settlement")
        cells.intake.add_marks(where(rows, cells.good))


def _settle(cells: Cells, times: Ints, symbol_ids: Ints, rates: Floats) -> None:
    settlements = zip(times.tolist(), symbol_ids.tolist(), strict=True)
    cells.intake.funding.update(zip(settlements, rates.tolist(), strict=True))


def _check_schedule(name: str, times: Ints) -> None:
    """Settlements count from midnight UTC, so a history in local time gives itself away."""
    gaps = np.diff(np.unique(times)).astype(np.float64)
    interval_ns = int(np.median(gaps)) if len(gaps) else 8 * _HOUR_NS
    if interval_ns not in (_HOUR_NS, 2 * _HOUR_NS, 4 * _HOUR_NS, 8 * _HOUR_NS) or not len(times):
        return
    if ahead_ns := int(np.median(times % interval_ns)):
        ahead, behind = (
            f"{ns // _HOUR_NS:02}:{ns % _HOUR_NS // MINUTE_NS:02}"
            for ns in (ahead_ns, interval_ns - ahead_ns)
        )
        raise InputError(
            f"{name}: its times name no zone and look local, as funding falls at {ahead}, not at midnight. "
            f"Give the zone: --timezone +{ahead} and --timezone -{behind} would both fit. "
            "If they are UTC, say --timezone UTC"
        )
