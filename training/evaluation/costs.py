"""Where a run's PnL came from, and what the price did after its fills."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.row_file import RowFile
from tapewise.replay.tape import Tape
from tapewise.strategies.settings import ObservationSettings, PolicySettings, SymbolSettings
from tapewise.training.evaluation.mids import write_mids
from tapewise.training.evaluation.steps import Rollout
from tapewise.venue.units import SCALE, SECOND_NS

MARKOUTS_S = 1, 10, 60
_BPS = 10_000


def split_pnl(rollout: Rollout, spread: float | None = None) -> dict[str, float]:
    """The parts sum to `net`, so costs are negative. Bars have no spread, and no funding."""
    net = float(rollout.last["equity"] - rollout.first["equity"])
    costs = {"fees": 0.0 - rollout.fees}
    if spread is not None:
        costs = {"spread": spread, **costs, "funding": 0.0 - rollout.funding}
    return {"price_moves": net - sum(costs.values()), **costs, "net": net}


def costs_on_tape(rollout: Rollout, settings: PolicySettings, tape: Tape) -> dict[str, Any]:
    """`pnl` and `markouts_bps`. A markout is how far the later mid is in a fill's favour, before fees."""
    ticks = {i: ObservationSettings(tick_size=own.action.tick_size) for i, own in settings.symbols.items()}
    symbols = {i: SymbolSettings(observation=observation) for i, observation in ticks.items()}
    trader = PolicySettings.checked(symbols, is_keyed=True).new_trader()
    at_fill = _Markout(rollout.fills, 0)
    later = {f"{seconds}s": _Markout(rollout.fills, seconds * SECOND_NS + 1) for seconds in MARKOUTS_S}
    markouts = at_fill, *later.values()
    for events in tape.batches() if len(rollout.fills) else ():
        due = [markout.due_by(int(events["ts_ns"][-1])) for markout in markouts]
        fills, delays_ns = np.concatenate(due), np.repeat([m.delay_ns for m in markouts], list(map(len, due)))
        order, mids = np.argsort(times := fills["ts_ns"] + delays_ns, kind="stable"), np.empty(len(fills))
        is_taking = ((delays_ns == 0) & (fills["is_maker"] == 0)).astype(np.int64)
        asked = times[order], fills["symbol_id"][order], is_taking[order]
        write_mids(trader, np.ascontiguousarray(events), *asked, mids)
        parts = np.split(mids[np.argsort(order)], np.cumsum(list(map(len, due)))[:-1])
        for markout, own, own_mids in zip(markouts, due, parts, strict=True):
            markout.add(own, own_mids)
    by_kind = {
        kind: {"fills": int(at_fill.counts[place])} | {name: m.bps(place) for name, m in later.items()}
        for place, kind in ((1, "maker"), (0, "taker"))
    }
    return {"pnl": split_pnl(rollout, float(at_fill.gains.sum())), "markouts_bps": by_kind}


class _Markout:
    """Sums for takers, and for makers. A fill that is too near the tape's end never falls due."""

    def __init__(self, fills: RowFile, delay_ns: int) -> None:
        self.delay_ns, self._chunks, self._waiting = delay_ns, fills.chunks(), fills.read(0, 0)
        self.counts, self.gains, self._values = np.zeros((3, 2))

    def due_by(self, ts_ns: int) -> NDArray[np.void]:
        waiting, until_ns = self._waiting, ts_ns - self.delay_ns
        while not len(waiting) or waiting["ts_ns"][-1] <= until_ns:
            if (chunk := next(self._chunks, None)) is None:
                break
            waiting = np.concatenate([waiting, chunk])
        due, self._waiting = np.split(waiting, [np.searchsorted(waiting["ts_ns"], until_ns, side="right")])
        return due

    def add(self, fills: NDArray[np.void], mids: NDArray[np.float64]) -> None:
        """One by one, so that where a tape's batches end changes no digit."""
        qty, kinds = fills["qty"] / SCALE, fills["is_maker"]
        np.add.at(self.counts, kinds, 1.0)
        np.add.at(self.gains, kinds, fills["side"] * (mids - fills["price"]) / SCALE * qty)
        np.add.at(self._values, kinds, fills["price"] / SCALE * qty)

    def bps(self, place: int) -> float | None:
        return float(_BPS * self.gains[place] / self._values[place]) if self._values[place] else None
