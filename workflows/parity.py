"""What every gate shares: watching a policy on each side, and judging the difference."""

import asyncio
import hashlib
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import numpy as np
import uvloop

from tapewise.replay.row_file import divert_fills
from tapewise.replay.source import Progress
from tapewise.replay.tape import Tape
from tapewise.service.assembly.recorded import paper_run
from tapewise.service.config import default_config
from tapewise.service.data.tape import TapeSource
from tapewise.service.node import run_to_end
from tapewise.service.portfolio.attribution import NO_FILLS_DIGEST, chain_fill
from tapewise.strategies.models import Actor, Model
from tapewise.strategies.strategy import Strategy
from tapewise.training.evaluation.scores import Moments
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Report
from tapewise.venue.stack import VenueStack

T = TypeVar("T")

_VALUES_HELD = 65_536


@dataclass(frozen=True)
class Side:
    start: float
    end: float
    return_pct: float
    sharpe: float
    fills: int
    fills_digest: str
    observations_hash: str


class Trial(ABC):
    """A policy and its env."""

    name: str

    @abstractmethod
    def sides(self, paper_stack: VenueStack) -> tuple[Side, Side]:
        """Its run in the env, and the same on paper."""


class DecisionLog:
    """Sums up what a policy sees, and what the account is worth, at each decision."""

    def __init__(self, account: VenueStack | Callable[[], float], decisions: float = np.inf) -> None:
        """`account` is a stack, whose fills then come here, or a function for the account's value."""
        self.count, self._decisions, self._hash = 0, decisions, hashlib.sha256()
        self._value = account._simulator.equity_at_mark if isinstance(account, VenueStack) else account
        if isinstance(account, VenueStack):
            self._simulator, self._fills = account._simulator, divert_fills(account._simulator)
        self._start, self._values, self._moments = self._value(), array("d"), Moments()

    def add(self, observation: Any, *_: object) -> None:
        # The env ends on the last trade, where the service decides once more, to no effect.
        if self.count < self._decisions:
            self.count += 1
            self._values.append(self._value())
            for part in observation.values() if isinstance(observation, dict) else [observation]:
                self._hash.update(part.tobytes())
            if len(self._values) > _VALUES_HELD:
                self._moments = self._moments.plus(Moments.of(np.diff(self._values)))
                self._values = self._values[-1:]

    def fills(self) -> Iterator[Report]:
        self._simulator.store_fills()
        return (Report(*row) for chunk in self._fills.chunks() for row in chunk.tolist())

    def side(self, fills: Iterable[Report]) -> Side:
        start, end, count, digest = self._start, self._value(), 0, NO_FILLS_DIGEST
        for fill in fills:
            count, digest = count + 1, chain_fill(digest, fill)
        return Side(
            start,
            end,
            return_pct=100 * (end / start - 1),
            sharpe=self._moments.plus(Moments.of(np.diff([*self._values, end]))).sharpe,
            fills=count,
            fills_digest=digest.hex(),
            observations_hash=self._hash.hexdigest(),
        )


class RecordingModel:
    """For one episode on the env's side. On the service's side, the bus tells of each decision."""

    def __init__(self, model: Model, log: DecisionLog) -> None:
        self._actor, self._log = Actor(model), log

    def predict(self, observation: Any, /, *, deterministic: bool = True) -> tuple[Any, Any]:
        self._log.add(observation)
        return self._actor.act(observation, deterministic), None


def trade_on_paper(
    tape: Tape,
    instruments: Iterable[Instrument],
    policy: Strategy,
    stack: VenueStack,
    decisions: float = np.inf,
) -> DecisionLog:
    """Through the node that `tapewise run` builds."""
    run = paper_run(default_config(), TapeSource(tape), instruments, policy, stack, keeps_fills=True)
    run.broker.bus.decisions.subscribe((log := DecisionLog(stack, decisions)).add)
    run_in_own_loop(run_to_end(run))
    return log


def run_in_own_loop(work: Coroutine[Any, Any, T]) -> T:
    """A notebook's thread is running a loop already."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(uvloop.run, work).result()
    return uvloop.run(work)


def run_trials(
    trials: Iterable[Trial], new_paper_stack: Callable[[], VenueStack], max_decay: float, progress: Progress
) -> dict[str, Any]:
    if not 0 <= max_decay < np.inf:
        raise InputError(f"the cap on decay must be a finite number of 0 or more, not {max_decay}")
    runs: list[dict[str, Any]] = []
    for trial in (listed := list(trials)):
        progress(len(runs), len(listed))
        runs.append({"policy": trial.name} | verdict(*trial.sides(new_paper_stack()), max_decay, "paper"))
    return {
        "passed": not any(run["faults"] for run in runs),
        "decay": max(run["decay"] for run in runs),
        "max_decay": max_decay,
        "fills": sum(run["paper"]["fills"] for run in runs),
        "runs": runs,
    }


def verdict(trained: Side, traded: Side, max_decay: float, name: str) -> dict[str, Any]:
    lost = decay(trained.end - trained.start, traded.end - traded.start)
    faults = list(_faults(trained, traded, lost, max_decay))
    return {"decay": lost, "faults": faults, "env": asdict(trained), name: asdict(traded)}


def decay(env_gain: float, paper_gain: float) -> float:
    return 0.0 if env_gain == paper_gain else abs(env_gain - paper_gain) / max(abs(env_gain), abs(paper_gain))


def _faults(trained: Side, traded: Side, lost: float, max_decay: float) -> Iterator[str]:
    if not (trained.fills and traded.fills):
        yield "no order filled, so the run proves nothing"
    if lost > max_decay:
        yield f"decay {lost:.3g} is over the cap of {max_decay:g}"
    if max_decay == 0 and trained.fills_digest != traded.fills_digest:
        yield "the fills differ"
    if max_decay == 0 and trained.observations_hash != traded.observations_hash:
        yield "the observations differ"
