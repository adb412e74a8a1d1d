"""Owns one venue's state: builds it, grows it, and carries its reports and fills out to Python."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.venue.blueprint import Blueprint
from tapewise.venue.compiler import copy_state
from tapewise.venue.engine.calls import equity_at_mark, next_report, send_request
from tapewise.venue.engine.funding import schedule_after
from tapewise.venue.engine.reports import FILLS_TO_DRAIN, has_due_report
from tapewise.venue.engine.state import Market, Settlement, Venue
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Report, Request, fill_dict
from tapewise.venue.units import SECOND_NS, time_ns

_MIN_FUNDING_GAP_NS = 60 * SECOND_NS
REPORT_ROW = np.dtype(
    [(name, "f8" if kind is float else "i8") for name, kind in Report.__annotations__.items()]
)


class Simulator:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.venue: Venue = blueprint.build()
        self.reports: list[Report] = []
        self.driver: object = None  # set by the env or broker that last reset it, so that others can tell
        self._pristine = self.venue.memory.copy()
        self._fills: list[NDArray[np.int64]] = []
        self.fill_sink: Callable[[NDArray[np.int64]], None] | None = None  # takes the fills, if not `_fills`

    def reset(self) -> None:
        self.venue.memory[:] = self._pristine
        self.reports.clear()
        self._fills.clear()
        self.driver = None

    def revise(self, **changes: Any) -> None:
        """Change the blueprint, and keep what has happened so far."""
        blueprint = dataclasses.replace(self.blueprint, **changes)
        if blueprint == self.blueprint:
            return
        old, venue = self.venue, blueprint.build()
        self._pristine = venue.memory.copy()
        copy_state(old, venue)
        blueprint.write_settings(venue)
        if venue.now_ns:
            for market in venue.markets:
                market.funding.cursor = 0
                schedule_after(market.funding, venue.model, venue.now_ns)
            venue.next_funding_ns = min((market.funding.next_ns for market in venue.markets), default=0)
        self.blueprint, self.venue = blueprint, venue

    def list_instruments(self, instruments: Iterable[Instrument]) -> None:
        self.revise(instruments=self.blueprint.instruments | {i.symbol_id: i for i in instruments})

    def set_funding_history(self, history: Mapping[int, Iterable[tuple[int, float]]]) -> None:
        checked = dict(self.blueprint.funding_history)
        for symbol_id, rows in history.items():
            checked[Instrument(symbol_id).symbol_id] = _settlements(symbol_id, rows)
        self.revise(funding_history=checked)

    def adopt_funding(self, rows: NDArray[np.void]) -> None:
        """A tape's FUNDING rows."""
        symbol_ids = np.unique(rows["symbol_id"]).tolist()
        self.set_funding_history(
            {i: rows[rows["symbol_id"] == i][["ts_ns", "rate"]].tolist() for i in symbol_ids}
        )

    def market(self, symbol_id: int) -> Market:
        """A symbol that nobody has listed is listed with no rules."""
        if symbol_id not in self.blueprint.instruments:
            self.list_instruments([Instrument(symbol_id)])
        return self.venue.markets[list(self.blueprint.instruments).index(symbol_id)]

    def equity_at_mark(self) -> float:
        return equity_at_mark(self.venue)

    def send(self, request: Request) -> None:
        if not send_request(self.venue, request) and has_due_report(self.venue):
            self.collect_reports()

    def collect_reports(self) -> None:
        """Call when a report is known to be due."""
        venue, more = self.venue, True
        while more:
            report, more = next_report(venue)
            self.reports.append(tuple.__new__(Report, report))
        if venue.fill_count > FILLS_TO_DRAIN:
            self.store_fills()

    def store_fills(self) -> None:
        venue = self.venue
        if venue.fill_count:
            (self.fill_sink or self._fills.append)(venue.fills.raw_rows()[: venue.fill_count].copy())
            venue.fill_count = 0

    def forget_fills(self) -> None:
        self._fills.clear()
        self.venue.fill_count = 0

    def fill_rows(self) -> NDArray[np.void]:
        """Every fill since the reset, with the fields of a Report."""
        self.store_fills()
        return np.concatenate([np.empty(0, np.int64), *self._fills], axis=None).view(REPORT_ROW)

    def fills(self) -> list[dict[str, Any]]:
        return [fill_dict(Report(*row)) for row in self.fill_rows().tolist()]


def _settlements(symbol_id: int, rows: Iterable[tuple[int, float]]) -> list[Settlement]:
    with suppress(TypeError, ValueError):
        settlements = sorted(Settlement(time_ns(ts_ns), float(rate)) for ts_ns, rate in rows)
        gaps_ns = np.diff([settlement.ts_ns for settlement in settlements])
        if (gaps_ns >= _MIN_FUNDING_GAP_NS).all() and all(abs(row.rate) <= 1 for row in settlements):
            return settlements
    raise InputError(
        f"the funding history of symbol {symbol_id} needs (ts_ns, rate) pairs, "
        "with times at least a minute apart and rates from -1 to 1"
    )
