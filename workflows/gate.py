"""Runs a policy through the env and through a paper run, and measures what was lost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tapewise.replay.source import Progress, no_progress
from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.models import Model
from tapewise.strategies.policy import policy_with_settings_of
from tapewise.strategies.strategy import Strategy
from tapewise.training.envs.rebuilding import env_for_bundle, rule_options, tape_options
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.venue.errors import InputError
from tapewise.venue.stack import VenueStack
from tapewise.workflows.parity import (
    DecisionLog,
    RecordingModel,
    Side,
    Trial,
    run_trials,
    trade_on_paper,
)
from tapewise.workflows.probes import Probe, fixed_probes
from tapewise.workflows.stand_in import stand_in_tape

_SYNTHETIC_SEED = 7
_SHARE_OF_EQUITY = 0.1


@dataclass
class TapeTrial(Trial):
    name: str
    env: StreamedEnv
    model: Model
    tape: Tape

    def sides(self, paper_stack: VenueStack) -> tuple[Side, Side]:
        env, in_env = self.env, play_env(self.env, self.model)
        played, policy = self.tape._head(env.rows_played), policy_for(self.model, env)
        on_paper = trade_on_paper(played, env._settings.instruments(), policy, paper_stack, in_env.count)
        return in_env.side(in_env.fills()), on_paper.side(on_paper.fills())


def run_gate(
    new_stack: Callable[[], VenueStack],
    new_paper_stack: Callable[[], VenueStack],
    tape: Tape | None = None,
    max_decay: float = 0.0,
    progress: Progress = no_progress,
    bundle: Bundle | None = None,
) -> dict[str, Any]:
    """A bundle must already have the tape's symbol ids."""
    trials = gate_trials(tape or gate_tape(bundle), new_stack, bundle)
    return run_trials(trials, new_paper_stack, max_decay, progress)


def gate_tape(bundle: Bundle | None = None, trades: int = 20_000) -> Tape:
    """For a bundle, one with trends for it to act on, at prices and sizes that suit it."""
    if bundle is None:
        return synthesize(trades=trades, seed=_SYNTHETIC_SEED, symbols=2)
    return stand_in_tape(bundle, trades, _SYNTHETIC_SEED)


def gate_trials(
    tape: Tape, new_stack: Callable[[], VenueStack], bundle: Bundle | None
) -> Iterator[TapeTrial]:
    if bundle:
        yield TapeTrial("bundle", env_for_bundle(bundle, tape, new_stack()), bundle, tape)
        return
    traded = tape._survey.traded
    if not traded:
        raise InputError("the tape has no trades")
    for probe in fixed_probes(traded):
        yield TapeTrial(probe.name, _env_for(probe, tape, new_stack()), probe.model, tape)


def policy_for(model: Model, env: FloxTradingEnv) -> Strategy:
    """A bundle gives its own, as it does to `tapewise run`, with its compiled decision."""
    return model._rehearsing() if isinstance(model, Bundle) else policy_with_settings_of(env, model)


def play_env(env: FloxTradingEnv, model: Model) -> DecisionLog:
    """Up to the tape's last trade, or the env's first liquidation."""
    assert env.venue_stack is not None
    observation, _ = env.reset()
    log, is_over = DecisionLog(env.venue_stack), False
    recording = RecordingModel(model, log)
    while not is_over:
        observation, _, terminated, truncated, _ = env.step(recording.predict(observation)[0])
        is_over = terminated or truncated
    return log


def _env_for(probe: Probe, tape: Tape, stack: VenueStack) -> StreamedEnv:
    rules = rule_options(tape, probe.symbol_ids, stack.profile, _SHARE_OF_EQUITY * stack.account().equity())
    source = tape_options(tape, probe.symbol_ids, is_keyed=len(probe.symbol_ids) > 1)
    return StreamedEnv.from_venue_stack(stack, **source | rules | probe.options)
