"""A tape as a source: flat out, or paced at a multiple of real time."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from tapewise.replay.rules import trading_ns
from tapewise.replay.slicing import first_rows
from tapewise.replay.tape import Tape
from tapewise.service.data.source import FundingSink, Source
from tapewise.service.engine.bus import Batch, EventBus
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_tape
from tapewise.strategies.host import StrategyHost
from tapewise.venue.events import Events
from tapewise.venue.profile import VenueProfile
from tapewise.venue.units import SECOND_NS

_MIN_SLEEP_S = 0.001  # uvloop's timers are no finer


class TapeSource(Source):
    def __init__(self, tape: Tape, speed: float | None = None) -> None:
        self.tape, self.trade_count = tape, tape.trade_count
        self._speed, self._rows_done = speed, 0

    @property
    def symbol_names(self) -> Mapping[int, str | None]:
        return {i: symbol.name for i, symbol in self.tape.symbols.items()}

    def give_past(self, host: StrategyHost, rows_done: int, bus: EventBus) -> None:
        if formulas := host.formulas:
            host.call(formulas.add_settlements, self.tape.funding)
            if rows_done and not formulas.is_warm:
                past = first_rows(self.tape.batches, rows_done)
                host.call(formulas.adopt, formulas.replayed(self.tape.funding, past))

    def add_funding_sink(self, sink: FundingSink) -> None:
        sink.adopt(self.tape.funding)

    def duration_ns(self, symbol_id: int) -> int:
        return trading_ns(self.tape, symbol_id)

    def digest(self) -> str:
        tape = self.tape
        whole = hashlib.sha256(repr([(i, s.tick_size, s.lot_size) for i, s in tape.symbols.items()]).encode())
        whole.update(tape.funding.tobytes())
        for batch in tape.batches():
            whole.update(np.ascontiguousarray(batch).view(np.uint8).data)
        return whole.hexdigest()

    def restore(self, state: Mapping[str, Any]) -> None:
        self._rows_done = state["paper"]["rows_done"]

    def fit(
        self, bundle: Bundle, venue: VenueProfile | None, allow_mismatch: bool, only: Collection[int]
    ) -> Bundle:
        return fit_to_tape(bundle, self.tape, venue, allow_mismatch, only)

    async def batches(self) -> AsyncIterator[Batch]:
        first_ns, began = None, 0.0
        for events in self._remaining():
            if self._speed is None:
                yield Batch(events)
                await asyncio.sleep(0)
                continue
            if first_ns is None:
                first_ns, began = int(events["ts_ns"][0]), time.monotonic()
            # Times count from the start, so that a late batch does not delay all later ones.
            due = began + (np.maximum.accumulate(events["ts_ns"]) - first_ns) / (SECOND_NS * self._speed)
            sent = 0
            while sent < len(events):
                ready = int(np.searchsorted(due, time.monotonic(), side="right"))
                yield Batch(events[sent:ready])
                sent = ready
                if sent < len(events):
                    await asyncio.sleep(max(due[sent] - time.monotonic(), _MIN_SLEEP_S))

    def _remaining(self) -> Iterator[Events]:
        skipped = self._rows_done
        for events in self.tape.batches():
            if skipped < len(events):
                yield events[max(skipped, 0) :]
            skipped -= len(events)
