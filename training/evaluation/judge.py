"""An honest verdict on a bundle: beside baselines, after costs, under stress, and with its uncertainty."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.training.envs.rebuilding import env_for_bundle
from tapewise.training.evaluation.baselines import constant, random_twin
from tapewise.training.evaluation.costs import fills_of, split_pnl, turnover
from tapewise.training.evaluation.rollout import Curve, Rollout, follow, roll_out
from tapewise.training.evaluation.scores import (
    MIN_STEPS_FOR_VERDICT,
    Floats,
    deflated_sharpe,
    total_interval,
    verdict,
)
from tapewise.venue.profile import MAX_LATENCY_MS, LatencyDistribution, VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import whole_number

RANDOM_TWINS = 3
_RUNS = 4 + RANDOM_TWINS
_COLLAPSED_SHARE = 0.99


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]  # JSON values
    policy: Rollout
    baselines: dict[str, Curve]
    fills: NDArray[np.void]
    symbol_ids: list[int]


def judge(
    bundle: Bundle,
    tape: Tape,
    stack: VenueStack,
    trials: int = 1,
    progress: Progress = no_progress,
    earlier: Tape | None = None,
) -> Evaluation:
    """The bundle must already have the tape's symbol ids. Its formulas warm up on any `earlier` tape."""
    trials = whole_number(trials, "trials", 1, 10**9)
    env, done = env_for_bundle(bundle, tape, stack.copy(), earlier), iter(range(1, _RUNS + 1))
    plain = env_for_bundle(
        bundle, tape, stack.copy(), earlier, action_mode="continuous", observation_builder=None
    )

    def baseline(script: Floats) -> tuple[Rollout, dict[str, float]]:
        run = follow(plain, script)
        progress(next(done), _RUNS)
        return run, brief(run, fills_of(plain))

    policy, fills, pnl = roll_out(env, bundle), fills_of(env), split_pnl(env)
    progress(next(done), _RUNS)
    symbols, rng = len(bundle.symbol_ids), np.random.default_rng(0)
    runs = {"flat": baseline(constant(0, symbols)), "buy_and_hold": baseline(constant(1, symbols))}
    twins = [baseline(random_twin(policy, env, rng)) for _ in range(RANDOM_TWINS)]
    runs["random"] = twins[0][0], {name: fmean(scores[name] for _, scores in twins) for name in twins[0][1]}
    harsher = VenueStack(doubled_latency_and_fees(stack.profile), 1, stack.account().equity())
    stressed = roll_out(env_for_bundle(bundle, tape, harsher, earlier), bundle)
    progress(next(done), _RUNS)

    figures = judged(policy, fills, trials) | {
        "pnl": pnl,
        "baselines": {name: scores for name, (_, scores) in runs.items()},
        "stressed_return_pct": stressed.return_pct,
        "warnings": list(warnings_of(bundle, policy, len(fills))),
    }
    return Evaluation(
        figures, policy, {name: run for name, (run, _) in runs.items()}, fills, bundle.symbol_ids
    )


def judged(run: Curve, fills: NDArray[np.void], trials: int) -> dict[str, Any]:
    interval = [100 * bound / float(run.equity[0]) for bound in total_interval(run.rewards)]
    return run.scores() | {
        "verdict": verdict(interval, len(run.rewards)),
        "return_interval_pct": interval,
        "fills": len(fills),
        "turnover": turnover(fills),
        "deflation": deflated_sharpe([run.rewards], trials),
    }


def brief(run: Curve, fills: NDArray[np.void]) -> dict[str, float]:
    scores = run.scores()
    kept = {name: scores[name] for name in ("return_pct", "sharpe", "max_drawdown_pct")}
    return kept | {"turnover": turnover(fills)}


def doubled_latency_and_fees(profile: VenueProfile) -> VenueProfile:
    """A rebate is halved."""

    def slower(latency: float | LatencyDistribution) -> float | LatencyDistribution:
        if isinstance(latency, LatencyDistribution):
            return LatencyDistribution(
                samples=tuple(min(2 * ms, MAX_LATENCY_MS) for ms in latency.quantiles_ms())
            )
        return min(2 * latency, MAX_LATENCY_MS)

    def dearer(settings: Any, *names: str) -> dict[str, float]:
        rates = {name: getattr(settings, name) for name in names}
        return {name: max(2 * bps, bps / 2) for name, bps in rates.items() if bps is not None}

    tiers = tuple(
        tier.model_copy(update=dearer(tier, "maker_bps", "taker_bps")) for tier in profile.fee_tiers
    )
    delays = {name: slower(getattr(profile, name)) for name in ("latency_ms", "report_latency_ms")}
    return profile.model_copy(
        update={"fee_tiers": tiers, **delays, **dearer(profile, "maker_fee_bps", "taker_fee_bps")}
    )


def warnings_of(bundle: Bundle, policy: Rollout, fills: int) -> Iterator[str]:
    trained = bundle._manifest.tape
    shared = np.mean((policy.ts_ns >= trained.first_ts_ns) & (policy.ts_ns <= trained.last_ts_ns))
    if shared:
        overlap, later = (
            ("the bars overlap", "later bars")
            if bundle._is_for_bars
            else ("the tape overlaps", "a later tape")
        )
        yield (
            f"{overlap} the training range in {shared:.0%} of the steps. If it is the same market, "
            f"the result flatters the policy: evaluate on {later}"
        )
    _, counts = np.unique(np.nan_to_num(policy.targets.round(1), nan=2.0), axis=0, return_counts=True)
    if counts.max() >= _COLLAPSED_SHARE * len(policy.targets):
        yield f"the policy has collapsed to one action, in {_COLLAPSED_SHARE:.0%} of its steps or more"
    if not fills:
        yield "no order filled"
    if policy.is_liquidated:
        yield "the account was liquidated, and the run ends there"
    if len(policy.rewards) < MIN_STEPS_FOR_VERDICT:
        yield f"a verdict needs at least {MIN_STEPS_FOR_VERDICT} steps, and there are {len(policy.rewards)}"
