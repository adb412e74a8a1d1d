"""Gives the simulated venue the funding rates of a tape or of the real venue."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from tapewise.replay.source import Funding
from tapewise.venue.engine.state import Settlement
from tapewise.venue.errors import InputError
from tapewise.venue.simulator import Simulator
from tapewise.venue.units import DAY_NS, SECOND_NS

_SAME_SETTLEMENT_NS = 60 * SECOND_NS  # one is announced on the hour, and listed a little off it


class SimulatedFunding:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._is_from_tape = simulator, False

    @property
    def settled_until_ns(self) -> int:
        return self._simulator.venue.now_ns

    def adopt(self, rows: Funding) -> None:
        self._simulator.adopt_funding(rows)
        self._is_from_tape = True

    def add_rates(self, symbol_id: int, rates: Iterable[tuple[int, float]]) -> None:
        """A rate replaces an earlier one for the same settlement. Those long settled are dropped."""
        since_ns = self.settled_until_ns - DAY_NS
        rows: list[tuple[int, float]] = list(self._history.get(symbol_id, ()))
        for ts_ns, rate in rates:
            rows = [row for row in rows if abs(row[0] - ts_ns) >= _SAME_SETTLEMENT_NS] + [(ts_ns, rate)]
        with suppress(InputError):  # a nonsensical rate: the profile's applies
            self._simulator.set_funding_history({symbol_id: [row for row in rows if row[0] > since_ns]})

    def drop_rate(self, symbol_id: int, ts_ns: int) -> None:
        rows = self._history.get(symbol_id, ())
        self._simulator.set_funding_history({symbol_id: [row for row in rows if row.ts_ns != ts_ns]})

    def snapshot(self) -> dict[int, list[Settlement]] | None:
        """A tape brings its own again."""
        return None if self._is_from_tape else {i: list(rows) for i, rows in self._history.items()}

    def restore(self, history: Mapping[int, Any] | None) -> None:
        if history:
            rows = {i: [Settlement(*row) for row in each] for i, each in history.items()}
            self._simulator.revise(funding_history=rows)

    @property
    def _history(self) -> Mapping[int, Sequence[Settlement]]:
        return self._simulator.blueprint.funding_history
