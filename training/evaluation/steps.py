"""One run, written down step by step. It is read in chunks, so its length costs no memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.row_file import RowFile
from tapewise.training.evaluation.scores import Floats, Ints, Moments, drawdown_pct
from tapewise.venue.units import DAY_NS, SCALE

_SAMPLED_TARGETS = 50_000


def step_row(symbols: int, notes: int = 0) -> np.dtype[np.void]:
    """The account after a step. `target` is what its action asked for: a share of the largest position."""
    of_account = [("ts_ns", "i8"), ("equity", "f8"), ("reward", "f8")]
    of_symbols = [(name, "f8", (symbols,)) for name in ("held", "price", "target")]
    return np.dtype([*of_account, *of_symbols, ("notes", "f8", (symbols, notes))])


def add_steps(
    steps: RowFile, ts_ns: Ints, equity: Floats, rewards: Floats, markets: Floats, targets: Any
) -> None:
    """A row of `markets` has the positions, the marks, and each symbol's notes. A NaN target is a hold."""
    rows = np.empty(len(ts_ns), steps.dtype)
    rows["ts_ns"], rows["equity"], rows["reward"] = ts_ns, equity, rewards
    if symbols := rows["held"].shape[1]:
        rows["held"], rows["price"], rows["target"] = (
            markets[:, :symbols],
            markets[:, symbols : 2 * symbols],
            targets,
        )
        rows["notes"] = markets[:, 2 * symbols :].reshape(rows["notes"].shape)
    steps.add(rows)


@dataclass(frozen=True)
class Rollout:
    steps: RowFile  # its first row is the account before any order
    fills: RowFile  # with the fields of a Report
    is_liquidated: bool = False
    fees: float = 0.0
    funding: float = 0.0
    penalty: float = 0.0  # what its task takes off the change in equity
    # Where a step is a window of parent orders: their figures, and one of the runs that worked them.
    windows: NDArray[np.void] | None = None
    sample_run: "Rollout | None" = None

    def __len__(self) -> int:
        return len(self.steps) - 1

    @cached_property
    def first(self) -> Any:
        return self.steps.read(0, 1)[0]

    @cached_property
    def last(self) -> Any:
        return self.steps.read(-1)[0]

    @property
    def return_pct(self) -> float:
        return float(100 * (self.last["equity"] / self.first["equity"] - 1))

    @property
    def score_pct(self) -> float:
        """What training and tuning pick by."""
        return self.return_pct - float(100 * self.penalty / self.first["equity"])

    @property
    def by_decision(self) -> "Rollout":
        return self.sample_run or self

    @property
    def turnover(self) -> float:
        return (
            sum(float((part["price"] / SCALE) @ (part["qty"] / SCALE)) for part in self.fills.chunks()) + 0.0
        )

    def spans(self) -> Iterator[tuple[NDArray[np.void], NDArray[np.void]]]:
        """A chunk at a time: the rows before each step, and those after."""
        return ((chunk[:-1], chunk[1:]) for chunk in self.steps.chunks(overlap=1))

    def scores(self, fold: int = 0) -> dict[str, Any]:
        """The Sharpe ratio is of the env's rewards, before a task's penalty."""
        moments, peak, deepest, last_ns = Moments(), self.first["equity"], 0.0, self.first["ts_ns"]
        for before, rows in self.spans():
            equity = np.ascontiguousarray(rows["equity"])
            gains = equity - before["equity"] if self.penalty else np.ascontiguousarray(rows["reward"])
            moments = moments.plus(Moments.of(gains))
            deepest = max(deepest, float(drawdown_pct(equity, peak).max()))
            peak, last_ns = max(peak, equity.max()), max(last_ns, rows["ts_ns"].max())
        years = int(last_ns - self.first["ts_ns"]) / (365 * DAY_NS)
        return {
            "fold": fold,
            "return_pct": self.return_pct,
            "sharpe": moments.sharpe,
            "sharpe_annualised": moments.sharpe * math.sqrt(len(self) / years) if years else 0.0,
            "max_drawdown_pct": deepest,
            "total_reward": moments.total - self.penalty,
            "steps": len(self),
        }

    def sampled_targets(self) -> Floats:
        """A row a step. Of a long run, steps drawn at random."""
        share, rng = _SAMPLED_TARGETS / max(len(self) * len(self.first["held"]), 1), np.random.default_rng(0)
        return np.concatenate([rows["target"][rng.random(len(rows)) < share] for _, rows in self.spans()])
