"""What a position policy must beat: scripts of market orders, on its own tape, venue and cadence."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tapewise.replay.row_file import RowFile
from tapewise.replay.tape import Tape
from tapewise.strategies.settings import PolicySettings
from tapewise.training.envs.events import prompt_places
from tapewise.training.envs.options import PER_SYMBOL
from tapewise.training.envs.rebuilding import tape_options
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.training.evaluation.rollout import Script, follow
from tapewise.training.evaluation.scores import Floats
from tapewise.training.evaluation.steps import Rollout
from tapewise.venue.simulator import REPORT_ROW
from tapewise.venue.stack import VenueStack

RANDOM_TWINS = 3

Baselines: TypeAlias = list[tuple[str, Rollout]]  # those of one name are averaged

BaselineJob: TypeAlias = Callable[[Tape], tuple[str, Rollout]]


def baseline_jobs(
    policy: Rollout, settings: PolicySettings, tape: Tape, stack: VenueStack, places: list[int]
) -> list[BaselineJob]:
    """`settings` give the rules, sizes and cadence. `places` are their symbols' among the policy's."""
    ids, new_env = settings.symbol_ids, plain_envs(policy, settings, tape, stack)
    sizes = np.array([settings.symbols[i].action.max_position for i in ids])

    def run(name: str, script: Script, streamed: Tape) -> tuple[str, Rollout]:
        return name, follow(new_env(streamed), script)

    twins = [
        partial(run, "random", _shifted(policy, shift, sizes, places)) for shift in twin_shifts(len(policy))
    ]
    return [partial(run, "buy_and_hold", lambda first, count: np.ones((count, len(ids)))), *twins]


def plain_envs(
    policy: Rollout, settings: PolicySettings, tape: Tape, stack: VenueStack, **changes: Any
) -> Callable[[Tape], StreamedEnv]:
    """With no formulas, but each starts with the policy, which may have waited for its own."""
    ids, actions = settings.symbol_ids, {i: symbol.action for i, symbol in settings.symbols.items()}
    options: Mapping[str, Any] = {n: {i: getattr(actions[i], n) for i in ids} for n in PER_SYMBOL} | {
        "reference_price": actions[ids[0]].reference_price,
        "shared": settings.is_shared,
        **settings.cadence,
        **changes,
    }
    start_ns = int(policy.first["ts_ns"])
    skipped = _prompts_before(tape, settings, start_ns)

    def new_env(streamed: Tape) -> StreamedEnv:
        own = VenueStack(stack.profile, 1, stack._simulator.blueprint.equity)
        source = tape_options(streamed, ids, len(ids) > 1 or settings.is_shared)
        env = StreamedEnv.from_venue_stack(own, **source, **options)
        cadence = env._starts.template.trader.cadence
        cadence.next_ns, cadence.trades_to_skip = start_ns, skipped
        return env

    return new_env


def staying_flat(policy: Rollout) -> Rollout:
    rows = np.array([policy.first, policy.last])
    rows["equity"], rows["reward"], rows["held"], rows["target"] = policy.first["equity"], 0, 0, math.nan
    (steps := RowFile(rows.dtype)).add(rows)
    return Rollout(steps, RowFile(REPORT_ROW))


def twin_shifts(steps: int) -> list[int]:
    """A twin takes the policy's own positions so many steps later: the same turnover, and no timing."""
    return [round(share * steps) for share in np.random.default_rng(0).uniform(0.1, 0.9, RANDOM_TWINS)]


def _shifted(policy: Rollout, shift: int, sizes: Floats, places: list[int]) -> Script:
    """A policy that was liquidated has fewer steps than the tape: the twin then stays flat."""

    def targets(first: int, count: int) -> Floats:
        known, start = min(max(len(policy) - first, 0), count), (first - shift) % len(policy) + 1
        rows = policy.steps.read(start, start + known)
        held = np.concatenate([rows, policy.steps.read(1, 1 + known - len(rows))])["held"][:, places]
        return np.vstack([(held / sizes).clip(-1, 1), np.zeros((count - known, len(sizes)))])

    return targets


def _prompts_before(tape: Tape, settings: PolicySettings, ts_ns: int) -> int:
    count, first_ns = 0, min(tape._survey[i].first_ts_ns for i in settings.symbol_ids)
    for batch in tape.batches():
        times = batch["ts_ns"][prompt_places(batch, settings)]
        count += int(np.count_nonzero((first_ns <= times) & (times < ts_ns)))
        if batch["ts_ns"][-1] >= ts_ns:
            break
    return count
