"""Runs a policy through the env and through a paper run, and measures what was lost."""

from collections.abc import Callable, Iterator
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
    check_cap,
    summed_up,
    trade_on_paper,
    verdict,
)
from tapewise.workflows.probes import Probe, fixed_probes
from tapewise.workflows.stand_in import stand_in_tape

_SYNTHETIC_SEED = 7
_SHARE_OF_EQUITY = 0.1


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
        runs.append({"policy": name} | _compare(env, model, tape, new_paper_stack(), max_decay))
    return summed_up(runs, max_decay)


def gate_tape(bundle: Bundle | None = None, trades: int = 20_000) -> Tape:
    """For a bundle, one with trends for it to act on, at prices and sizes that suit it."""
    if bundle is None:
        return synthesize(trades=trades, seed=_SYNTHETIC_SEED, symbols=2)
    return stand_in_tape(bundle, trades, _SYNTHETIC_SEED)


def gate_trials(
    tape: Tape, new_stack: Callable[[], VenueStack], bundle: Bundle | None
) -> Iterator[tuple[str, StreamedEnv, Model]]:
    if bundle:
        yield "bundle", env_for_bundle(bundle, tape, new_stack()), bundle
        return
    traded = tape._survey.traded
    if not traded:
        raise InputError("the tape has no trades")
    for probe in fixed_probes(traded):
        yield probe.name, _env_for(probe, tape, new_stack()), probe.model


def _compare(
    env: StreamedEnv, model: Model, tape: Tape, paper_stack: VenueStack, max_decay: float
) -> dict[str, Any]:
    in_env = play_env(env, model)
    played = tape._head(env.rows_played)
    policy, instruments = policy_for(model, env), env._settings.instruments()
    on_paper = trade_on_paper(played, instruments, policy, paper_stack, decisions=in_env.count)
    return verdict(in_env.side(in_env.fills()), on_paper.side(on_paper.fills()), max_decay, "paper")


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
