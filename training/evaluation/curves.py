"""A run thinned for drawing, with every extreme kept."""

from dataclasses import dataclass

import numpy as np

from tapewise.training.evaluation.scores import Floats, Ints
from tapewise.training.evaluation.steps import Rollout
from tapewise.venue.units import DAY_NS

HOUR_NS = DAY_NS // 24
_POINTS = 2_048


@dataclass(frozen=True)
class Curve:
    """A point stands for a stretch of steps. The columns are equity, the positions, and the prices."""

    ts_ns: Ints  # at the end of each stretch
    lows: Floats
    highs: Floats
    lasts: Floats
    hours: Ints  # since 1970: those in which a step ended
    hourly_gains: Floats

    @classmethod
    def of(cls, rollout: Rollout, with_symbols: bool = False) -> "Curve":
        stride, done = -(-len(rollout) // _POINTS), 0
        names = ("equity", "held", "price") if with_symbols else ("equity",)
        points, first = -(-len(rollout) // stride) + 1, np.hstack([rollout.first[name] for name in names])
        ts_ns, lasts = np.full(points, rollout.first["ts_ns"]), np.tile(first, (points, 1))
        lows, highs, hourly = np.full_like(lasts, np.inf), np.full_like(lasts, -np.inf), dict[int, float]()
        lows[0] = highs[0] = first
        for before, rows in rollout.spans():
            values, places = np.column_stack([rows[name] for name in names]), np.arange(len(rows)) + done
            starts, ends = stretches(places // stride)
            at, done = places[starts] // stride + 1, done + len(rows)
            ts_ns[at], lasts[at] = rows["ts_ns"][ends], values[ends]
            lows[at] = np.minimum(lows[at], np.minimum.reduceat(values, starts))
            highs[at] = np.maximum(highs[at], np.maximum.reduceat(values, starts))
            starts, ends = stretches(hours := np.maximum(rows["ts_ns"] - 1, before["ts_ns"]) // HOUR_NS)
            gains = rows["equity"][ends] - before["equity"][starts]
            for hour, gain in zip(hours[starts].tolist(), gains.tolist(), strict=True):
                hourly[hour] = hourly.get(hour, 0.0) + gain
        return cls(
            ts_ns, lows, highs, lasts, np.array(list(hourly), np.int64), np.array(list(hourly.values()))
        )

    def line(self, column: int = 0) -> tuple[Ints, Floats]:
        low, high, last = self.lows[:, column], self.highs[:, column], self.lasts[:, column]
        is_drawn = np.column_stack([low < last, high > last, np.ones(len(last), np.bool_)])
        return np.repeat(self.ts_ns, 3)[is_drawn.ravel()], np.column_stack([low, high, last])[is_drawn]


def stretches(keys: Ints) -> tuple[Ints, Ints]:
    """The first and the last place of each run of equal keys."""
    changes = np.flatnonzero(np.diff(keys))
    return np.append(0, changes + 1), np.append(changes, len(keys) - 1)
