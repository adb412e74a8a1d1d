"""What the benchmarks share: rounds taken in turns, and a ratio beside its aim."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np


class Result(NamedTuple):
    work: str
    ours: float
    theirs: float
    unit: str  # of both: a rate that ends in /s, or a time
    peer: str
    aim: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.unit.endswith("/s") else self.theirs / self.ours

    def __str__(self) -> str:
        ours, theirs = (f"{value:,.{0 if value >= 100 else 1}f}" for value in (self.ours, self.theirs))
        verdict = f"  aim {self.aim:g}x: {'met' if self.ratio >= self.aim else 'MISSED'}" if self.aim else ""
        return f"{self.work:42}{ours:>11} {self.unit:9}{self.peer:>21}{theirs:>11}{self.ratio:8.3g}x{verdict}"


class Bound(NamedTuple):
    """A figure with no peer."""

    work: str
    value: float
    unit: str
    most: float

    def __str__(self) -> str:
        verdict = "met" if self.value <= self.most else "MISSED"
        return f"{self.work:42}{self.value:>11.2f} {self.unit:9}{'':41}  aim {self.most:g}: {verdict}"


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    began = clock()
    work()
    return clock() - began


def in_turns(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The first one's median, and that times each other's median ratio to it within a round.

    They take turns, so that a change in the machine's load hits all alike.
    """
    taken = np.array([[measure() for measure in measures] for _ in range(rounds)])
    return list(np.median(taken[:, 0]) * np.median(taken / taken[:, :1], axis=0))


def shown(results: Iterable[Result | Bound]) -> list[Result | Bound]:
    kept = []
    for result in results:
        print(result, flush=True)
        kept.append(result)
    return kept
