"""An honest verdict: beside baselines, after costs, under stress, and with its uncertainty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from tapewise.replay.source import Progress, no_progress
from tapewise.training.evaluation.curves import Curve
from tapewise.training.evaluation.evaluation import Evaluation, sampled_fills
from tapewise.training.evaluation.gains import Gains, Period
from tapewise.training.evaluation.scores import Floats
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.evaluation.stress import doubled_latency_and_fees
from tapewise.training.evaluation.verdict import MIN_STEPS, Case
from tapewise.venue.formatting import share
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import whole_number
from tapewise.workflows.judging.contenders import Contender

LIQUIDATED = "the account was liquidated, and the run ends there"
_STAGES = 3


@dataclass(frozen=True)
class Judgement:
    contender: Contender
    rollout: Rollout
    attainable: Rollout  # at prices that could be had: the same, unless the venue fills at the close
    evaluation: Evaluation


def judge(contender: Contender, trials: int = 1, progress: Progress = no_progress) -> Judgement:
    tries = max(whole_number(trials, "--trials", 1, 10**9), contender.tries)
    stack, scoring, own = contender.stack, contender.scoring, contender.run(contender.stack)
    progress(1, _STAGES)
    fills_at_close = stack.profile.fill == "close"
    attainable = contender.run(contender.attainable_stack) if fills_at_close else own
    curves = {"next_open": Curve.of(attainable)} if fills_at_close else {}
    harsher = VenueStack(doubled_latency_and_fees(stack.profile), 1, stack.account().equity())
    baselines, stressed, costs = contender.context(own, harsher)
    progress(2, _STAGES)
    briefs: dict[str, list[dict[str, float]]] = {}
    for name, rollout in [*scoring.doing_nothing(own), *baselines]:
        briefs.setdefault(name, []).append(_brief(rollout))
        if name not in curves:
            curves[name] = Curve.of(rollout)

    whole, targets, lead = (
        Gains.of(own),
        own.by_decision.sampled_targets(),
        scoring.lead(attainable, baselines),
    )
    later = whole if lead is own else Gains.of(lead)
    case = _case(lead, later, contender, tries)
    figures = {"task": scoring.settings.task.name} | own.scores() | case.figures() | costs
    figures |= {
        "return_interval_pct": whole.interval_pct(whole.net()),
        "fills": len(own.fills),
        "turnover": own.turnover,
        "baselines": {
            name: {key: fmean(b[key] for b in each) for key in each[0]} for name, each in briefs.items()
        },
        "stressed_return_pct": stressed.return_pct,
    }
    if fills_at_close:
        figures["next_open"] = _brief(attainable) | {
            "fills": len(attainable.fills),
            "verdict": figures["verdict"],
            "return_interval_pct": later.interval_pct(later.net()),
            "cost_pct": own.return_pct - attainable.return_pct,
        }
    figures = scoring.completed(figures, own, baselines, stressed)
    figures["warnings"] = list(_warnings(contender, figures, case, targets))
    fills, counts = sampled_fills(own.fills, list(contender.names))
    names = {i: name or str(i) for i, name in contender.names.items()}
    targets = targets if contender.has_actions else targets[:0]
    evaluation = Evaluation(
        figures, Curve.of(own, True), curves, case.gains, whole, fills, counts, targets, names
    )
    return Judgement(contender, own, attainable, evaluation)


def _case(rollout: Rollout, whole: Gains, contender: Contender, tries: int) -> Case:
    unseen = Gains.of(rollout, contender.seen) if _overlaps(rollout, contender.seen) else whole
    seen = 1 - unseen.moments.steps / whole.moments.steps
    includes_seen = seen > 0 and unseen.timed_steps < MIN_STEPS
    return Case(
        whole if includes_seen else unseen,
        tries,
        seen,
        includes_seen,
        is_at_next_open=contender.stack.profile.fill == "close",
        is_liquidated=rollout.is_liquidated,
        measure=contender.scoring.measure,
    )


def _overlaps(rollout: Rollout, seen: Sequence[Period]) -> bool:
    return any(first <= rollout.last["ts_ns"] and rollout.first["ts_ns"] <= last for first, last in seen)


def _brief(rollout: Rollout) -> dict[str, float]:
    scores = rollout.scores()
    kept = {name: scores[name] for name in ("return_pct", "sharpe", "max_drawdown_pct")}
    return kept | {"turnover": rollout.turnover}


def _warnings(contender: Contender, figures: dict[str, Any], case: Case, targets: Floats) -> Iterator[str]:
    steps = f"{case.measure.step}s"
    if case.seen_share:
        overlap, later = contender.data.overlap_words
        yield (
            f"{overlap} the training range in {share(case.seen_share)} of the {steps}. If it is the same "
            f"market, the return flatters the policy: evaluate on {later}"
        )
    yield from contender.scoring.cautions(figures, targets if contender.has_actions else None)
    if not figures["fills"]:
        yield "no order filled"
    yield from contender.cautions()
    if case.is_liquidated:
        yield LIQUIDATED
    if figures["steps"] < MIN_STEPS:
        yield f"a verdict needs at least {MIN_STEPS} {steps}, and there are {figures['steps']}"
    yield from contender.data.cautions(figures["verdict"], contender.stack.profile)
