"""What a verdict rests on: the gains of some steps, beside the market's moves."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapewise.training.evaluation.curves import stretches
from tapewise.training.evaluation.intervals import Estimate
from tapewise.training.evaluation.scores import Floats, Ints, Moments
from tapewise.training.evaluation.steps import Rollout

MAX_STRETCHES = 4_096
_NOTABLE_GROWTH = 1.25  # below it, sums of money and of logarithms tell the same
_ALL_BUT_LOST, _ROUNDING = -0.999999, 1e-6


class Period(NamedTuple):
    first_ns: int
    last_ns: int


@dataclass(frozen=True)
class Gains:
    """A row is a stretch of steps. Steps that took no time count with the one before."""

    gains: Floats
    equity: Floats  # at the start of each
    moves: Floats  # of each symbol's price
    returns: Floats  # the same, as shares of the price
    exposure: (
        Floats  # for each symbol, summed over the steps: its position, that one's worth, and its leverage
    )
    moments: Moments
    opening_equity: float
    timed_steps: int
    span_ns: int
    # Its positions grow with its equity. In money, its last steps would then drown all the others.
    compounds: bool = False

    @classmethod
    def of(cls, rollout: Rollout, seen: Sequence[Period] = ()) -> "Gains":
        """Of its steps outside these periods."""
        spans = _unseen_spans(rollout, seen)
        timed = sum(int(np.count_nonzero(after["ts_ns"] > before["ts_ns"])) for before, after in spans)
        stride, symbols = max(-(-timed // MAX_STRETCHES), 1), len(rollout.first["held"])
        sums, exposure = np.zeros((max(-(-timed // stride), 1), 2 + 2 * symbols)), np.zeros((3, symbols))
        opening, equity = float(rollout.first["equity"]), np.zeros(len(sums))
        in_money, relative, done, span_ns = Moments(), Moments(), 0, 0
        for before, after in _unseen_spans(rollout, seen):
            took_ns, price = np.maximum(after["ts_ns"] - before["ts_ns"], 0), before["price"]
            gains, moves = (
                after["equity"] - before["equity"],
                np.where(price > 0, after["price"] - price, 0.0),
            )
            # An order fills early in its step, so the position at the step's end is the one that it held.
            worth, base_equity = (
                after["held"] * price,
                np.where(before["equity"] > 0, before["equity"], opening),
            )
            exposure += [part.sum(axis=0) for part in (after["held"], worth, worth / base_equity[:, None])]
            counts = done + np.cumsum(took_ns > 0)
            starts, _ = stretches(places := np.maximum(counts - 1, 0) // stride)
            columns = gains, np.abs(worth).sum(axis=1), moves, moves / np.where(price > 0, price, 1.0)
            sums[at := places[starts]] += np.add.reduceat(np.column_stack(columns), starts)
            equity[at] = np.where(equity[at], equity[at], base_equity[starts])
            in_money, relative = (
                in_money.plus(Moments.of(gains)),
                relative.plus(Moments.of(gains * opening / base_equity)),
            )
            done, span_ns = counts[-1], span_ns + int(took_ns.sum())
        equity, (moves, returns) = np.where(equity, equity, opening), np.hsplit(sums[:, 2:], 2)
        compounds = not rollout.is_liquidated and _compounds(equity, sums[:, 1])
        moments = relative if compounds else in_money
        return cls(sums[:, 0], equity, moves, returns, exposure, moments, opening, timed, span_ns, compounds)

    @classmethod
    def joined(cls, parts: Sequence["Gains"]) -> "Gains":
        """Of runs that follow each other, each from the same balance."""
        gains, equity, moves, returns = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("gains", "equity", "moves", "returns")
        )
        return cls(
            gains,
            equity,
            moves,
            returns,
            np.sum([part.exposure for part in parts], axis=0),
            reduce(Moments.plus, (part.moments for part in parts)),
            parts[0].opening_equity,
            sum(part.timed_steps for part in parts),
            sum(part.span_ns for part in parts),
        )

    @classmethod
    def mean(cls, parts: Sequence["Gains"]) -> "Gains":
        """Of runs through the same steps. One that was liquidated earns nothing after its end."""
        longest = max(parts, key=lambda part: len(part.gains))
        gains = np.mean(
            [np.pad(part.gains, (0, len(longest.gains) - len(part.gains))) for part in parts], axis=0
        )
        equity = longest.opening_equity + np.cumsum(gains) - gains
        exposure = np.mean([part.exposure for part in parts], axis=0)
        return replace(longest, gains=gains, equity=equity, exposure=exposure, compounds=False)

    def net(self) -> Estimate:
        return Estimate.of(self._scaled(self.gains))

    def beyond_drift(self) -> Estimate:
        """Less what its mean position would have earned, held all along.

        That is at one quantity, value or leverage, whichever fits best, so no way of being long is an edge.
        """
        held, worth, leverage = self.exposure / max(self.moments.steps, 1)
        ways = self.moves @ held, self.returns @ worth, self.returns @ leverage * self.equity
        own = self._scaled(self.gains)
        drift = min(map(self._scaled, ways), key=lambda earned: float(np.var(own - earned)))
        left = Estimate.of(own - drift)
        # Of a position that never changes only rounding is left, which must not pass for a steady gain.
        return left._replace(error=max(left.error, _ROUNDING * abs(float(drift.sum()))))

    def pct(self, total: float) -> float:
        """The return that an estimate's total or bound stands for."""
        return 100 * (math.expm1(min(total, 700)) if self.compounds else total)

    def interval_pct(self, estimate: Estimate) -> list[float]:
        return list(map(self.pct, estimate.interval()))

    def _scaled(self, gains: Floats) -> Floats:
        if self.compounds:
            return np.log1p(np.maximum(gains / self.equity, _ALL_BUT_LOST))
        return gains / self.opening_equity


def are_unseen(start_ns: Ints, end_ns: Ints, seen: Sequence[Period]) -> NDArray[np.bool_]:
    unseen = np.ones(len(start_ns), np.bool_)
    for first_ns, last_ns in seen:
        unseen &= (end_ns < first_ns) | ((start_ns >= last_ns) & (end_ns > last_ns))
    return unseen


def _unseen_spans(
    rollout: Rollout, seen: Sequence[Period]
) -> Iterator[tuple[NDArray[np.void], NDArray[np.void]]]:
    for before, after in rollout.spans():
        if (kept := are_unseen(before["ts_ns"], after["ts_ns"], seen)).all():
            yield before, after
        elif kept.any():
            yield before.compress(kept), after.compress(kept)


def _compounds(equity: Floats, worth: Floats) -> bool:
    """Whether its positions were steadier as a share of its equity than in money."""
    if equity.max() < _NOTABLE_GROWTH * equity.min() or not (is_in := worth > 0).any():
        return False
    return bool(np.log(worth[is_in] / equity[is_in]).var() < np.log(worth[is_in]).var())
