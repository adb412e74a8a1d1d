"""Two contenders on the same market: the difference of their gains, stretch by stretch."""

from typing import Any

import numpy as np

from tapewise.training.evaluation.gains import MAX_STRETCHES, are_unseen
from tapewise.training.evaluation.intervals import Estimate
from tapewise.training.evaluation.scores import Floats, Ints
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.evaluation.verdict import MIN_STEPS
from tapewise.venue.formatting import share
from tapewise.workflows.judging.judge import Judgement


def compared(a: Judgement, b: Judgement) -> dict[str, Any]:
    """The difference is A's return less B's. What both gain from the market cancels out."""
    measure = a.contender.scoring.measure
    seen, times = [*a.contender.seen, *b.contender.seen], _common_times(a.attainable, b.attainable)
    differences = np.diff(_return_pct_at(a.attainable, times) - _return_pct_at(b.attainable, times))
    is_unseen = are_unseen(times[:-1], times[1:], seen)
    seen_share, can_judge = 1 - float(is_unseen.mean()), is_unseen.sum() >= MIN_STEPS
    judged = differences[is_unseen] if can_judge else differences
    estimate = Estimate.of(judged * (len(differences) / len(judged) if measure.is_cost else 1))
    low, high = interval = estimate.interval()
    better = None if not can_judge or low <= 0 <= high else "a" if low > 0 else "b"

    at = " at the next open" * (a.attainable is not a.rollout)
    gap, span = measure.gain_text(estimate.total), measure.gain_text(*interval)
    difference = "B's shortfall less A's" if measure.is_cost else "A's return less B's"
    reasons = [f"{difference} is {gap}{at}, with a 95% interval of {span}."]
    if can_judge and seen_share:
        reasons.append(
            f"That leaves out the {share(seen_share)} of the steps that training or validation saw."
        )
    elif seen_share:
        reasons.append(f"Training or validation saw {share(seen_share)} of the steps, so it shows nothing.")
    elif not can_judge:
        reasons.append(
            f"A comparison needs {MIN_STEPS} steps at different times, and has {len(differences)}."
        )
    if better and (verdict := {"a": a, "b": b}[better].evaluation.figures["verdict"]) != "edge":
        reasons.append(f'Better is not good: {better.upper()}\'s own verdict is "{verdict}".')
    sides = {"a": a.evaluation.figures, "b": b.evaluation.figures}
    return {
        "better": better,
        "difference_pct": estimate.total,
        "difference_interval_pct": list(interval),
        "reasons": reasons,
        **sides,
        "warnings": [
            f"{key.upper()}: {text}" for key, figures in sides.items() for text in figures["warnings"]
        ],
    }


def _common_times(a: Rollout, b: Rollout) -> Ints:
    """Those of the run with the longer steps, from the first of either to the last."""
    coarse = max(a, b, key=lambda run: int(run.last["ts_ns"] - run.first["ts_ns"]) / len(run))
    times = [np.array([row["ts_ns"] for run in (a, b) for row in (run.first, run.last)])]
    # One that was liquidated ends early, and the other's steps then go on.
    for run, after_ns in ((coarse, coarse.first["ts_ns"]), (b if coarse is a else a, coarse.last["ts_ns"])):
        stride, done = -(-len(run) // MAX_STRETCHES), 0
        for _, rows in run.spans():
            own, done = rows["ts_ns"][-done % stride :: stride], done + len(rows)
            times.append(own[own > after_ns])
    return np.unique(np.concatenate(times))


def _return_pct_at(rollout: Rollout, times: Ints) -> Floats:
    equity: Floats = np.full(len(times), rollout.first["equity"])
    for _, rows in rollout.spans():
        known_ns = np.maximum.accumulate(rows["ts_ns"])
        first = max(int(np.searchsorted(times, known_ns[0])), 1)
        equity[first:] = rows["equity"][np.searchsorted(known_ns, times[first:], side="right") - 1]
    return 100 * (equity / float(equity[0]) - 1)
