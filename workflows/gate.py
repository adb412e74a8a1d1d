"""Runs a policy through the env, and through the bus, Runner and PaperBroker, and measures what was lost."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import reduce
from typing import Any

import numpy as np
import uvloop

from tapewise.replay.arrays import in_batches
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape
from tapewise.service.pump import run_on_bus
from tapewise.service.session import PaperSession
from tapewise.service.tally import NO_FILLS_DIGEST, chain_fill
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.policy import Model, policy_from_env
from tapewise.training.envs.rebuilding import env_for_bundle, rule_options, tape_options
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.evaluation.scores import sharpe
from tapewise.venue.errors import InputError
from tapewise.venue.messages import Report
from tapewise.venue.stack import VenueStack
from tapewise.workflows.probes import Probe, fixed_probes
from tapewise.workflows.stand_in import stand_in_tape

_SYNTHETIC_TRADES, _SYNTHETIC_SEED = 20_000, 7
_SHARE_OF_EQUITY = 0.1


@dataclass(frozen=True)
class Side:
    start: float
    end: float
    return_pct: float
    sharpe: float
    fills: int
    fills_digest: str
    observations_hash: str


class Witness:
    """Stands before a model, and notes what it is shown and what the account is worth at each decision."""

    def __init__(
        self, model: Model, account: VenueStack | Callable[[], float], decisions: float = np.inf
    ) -> None:
        """An env with no venue gives a function for the account's value."""
        self.values: list[float] = []
        self._model, self._account, self._decisions = model, account, decisions
        self._hash = hashlib.sha256()
        self._start = self._value()

    def predict(self, observation: Any, /, *, deterministic: bool = True) -> tuple[Any, Any]:
        # The env ends on the last trade, where the service decides once more, to no effect.
        if len(self.values) < self._decisions:
            self.values.append(self._value())
            for part in observation.values() if isinstance(observation, dict) else [observation]:
                self._hash.update(part.tobytes())
        return self._model.predict(observation, deterministic=deterministic)

    def fills(self) -> list[Report]:
        assert isinstance(self._account, VenueStack)
        return [Report(*row) for row in self._account._simulator.fill_rows().tolist()]

    def side(self, fills: list[Report]) -> Side:
        start, end = self._start, self._value()
        return Side(
            start,
            end,
            return_pct=100 * (end / start - 1),
            sharpe=sharpe(np.diff([*self.values, end])),
            fills=len(fills),
            fills_digest=reduce(chain_fill, fills, NO_FILLS_DIGEST).hex(),
            observations_hash=self._hash.hexdigest(),
        )

    def _value(self) -> float:
        account = self._account
        return account._simulator.equity_at_mark() if isinstance(account, VenueStack) else account()


def run_gate(
    new_stack: Callable[[], VenueStack],
    new_paper_stack: Callable[[], VenueStack],
    tape: Tape | None = None,
    max_decay: float = 0.0,
    progress: Progress = no_progress,
    bundle: Bundle | None = None,
) -> dict[str, Any]:
    """A bundle must already have the tape's symbol ids."""
    check_cap(max_decay)
    tape = tape or gate_tape(bundle)
    trials = list(gate_trials(tape, new_stack, bundle))
    runs: list[dict[str, Any]] = []
    for done, (name, env, model) in enumerate(trials):
        progress(done, len(trials))
        runs.append({"policy": name} | compare(env, model, tape, new_paper_stack(), max_decay))
    return summed_up(runs, max_decay)


def check_cap(max_decay: float) -> None:
    if not 0 <= max_decay < np.inf:
        raise InputError(f"the cap on decay must be a finite number of 0 or more, not {max_decay}")


def summed_up(runs: list[dict[str, Any]], max_decay: float) -> dict[str, Any]:
    return {
        "passed": not any(run["faults"] for run in runs),
        "decay": max(run["decay"] for run in runs),
        "max_decay": max_decay,
        "fills": sum(run["paper"]["fills"] for run in runs),
        "runs": runs,
    }


def gate_tape(bundle: Bundle | None = None) -> Tape:
    """For a bundle, one with trends for it to act on, at prices and sizes that suit it."""
    if bundle is None:
        return synthesize(trades=_SYNTHETIC_TRADES, seed=_SYNTHETIC_SEED, symbols=2)
    return stand_in_tape(bundle, _SYNTHETIC_TRADES, _SYNTHETIC_SEED)


def gate_trials(
    tape: Tape, new_stack: Callable[[], VenueStack], bundle: Bundle | None
) -> Iterator[tuple[str, FloxTradingEnv, Model]]:
    if bundle:
        yield "bundle", env_for_bundle(bundle, tape, new_stack()), bundle
        return
    traded = np.unique(tape.trades["symbol_id"]).tolist()
    if not traded:
        raise InputError("the tape has no trades")
    for probe in fixed_probes(traded):
        yield probe.name, _env_for(probe, tape, new_stack()), probe.model


def compare(
    env: FloxTradingEnv, model: Model, tape: Tape, paper_stack: VenueStack, max_decay: float
) -> dict[str, Any]:
    in_env = play_env(env, model)
    on_paper = Witness(model, paper_stack, decisions=len(in_env.values))
    session = PaperSession(tape, env._settings.instruments(), policy_from_env(on_paper, env), paper_stack)
    uvloop.run(run_on_bus(session.runner, in_batches(tape.events[: env._episode.cursor]), session.bus))
    return verdict(in_env.side(in_env.fills()), on_paper.side(on_paper.fills()), max_decay, "paper")


def play_env(env: FloxTradingEnv, model: Model) -> Witness:
    """Up to the tape's last trade, or the env's first liquidation."""
    assert env.venue_stack is not None
    observation, _ = env.reset()
    witness, is_over = Witness(model, env.venue_stack), False
    while not is_over:
        observation, _, terminated, truncated, _ = env.step(witness.predict(observation)[0])
        is_over = terminated or truncated
    return witness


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


def _env_for(probe: Probe, tape: Tape, stack: VenueStack) -> FloxTradingEnv:
    rules = rule_options(tape, probe.symbol_ids, stack.profile, _SHARE_OF_EQUITY * stack.account().equity())
    source = tape_options(tape, probe.symbol_ids, is_keyed=len(probe.symbol_ids) > 1)
    return FloxTradingEnv.from_venue_stack(stack, **source | rules | probe.options)
