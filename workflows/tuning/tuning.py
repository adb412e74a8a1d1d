"""A search on the earlier data, and then one judgement of its winner on the data that was held back."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from tapewise.replay.source import Progress
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.manifest import TRIES_FACT
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.learning.splitting import time_of_trade
from tapewise.training.walk_forward import Fold
from tapewise.venue.errors import InputError
from tapewise.venue.validation import Settings
from tapewise.workflows.judging.judge import Judgement, judge
from tapewise.workflows.sweep.setting import Setting
from tapewise.workflows.sweep.workers import Workers
from tapewise.workflows.tuning.scores import Scores
from tapewise.workflows.tuning.search import Search
from tapewise.workflows.tuning.space import Space

STEPS = 300_000  # of each training, unless they are stated
_LEAST_TRADES = 30  # in a window


class Plan(Settings):
    trials: int = Field(ge=1, le=100_000)
    folds: int = Field(ge=1, le=100)
    holdout_share: float = Field(gt=0, lt=1)
    batch: int = Field(ge=1, le=4_096)


class Tuned(NamedTuple):
    bundle: Bundle
    judgement: Judgement
    figures: dict[str, Any]


def tune(
    setting: Setting,
    recipe: BaseRecipe,
    plan: Plan,
    workers: Workers,
    record: Path,
    resume: bool,
    progress: Progress,
) -> Tuned:
    recipe = recipe.model_copy(update={"steps": recipe.steps or STEPS})
    (*folds, last), trades = _folds(setting.data.tape, plan)
    space = Space(
        recipe,
        min(fold.test_end_ns - fold.test_start_ns for fold in folds),
        trades,
        setting.data.tape.candle_ns,
    )
    identity = setting.identity() | recipe.model_dump(mode="json") | {"folds": folds}
    search = Search(setting, folds, space, Scores(record, identity, resume), recipe.seed, plan.batch)
    trials = search.run(plan.trials, workers, progress)
    best = max((t for t in trials if t.state == "complete"), key=lambda trial: fmean(trial.returns_pct))

    bundle, contender = setting.trained(last, best.recipe)
    contender.tries += len(trials)
    facts = bundle._manifest.training | {"trials": len(trials), TRIES_FACT: contender.tries}
    bundle = Bundle(
        bundle._manifest.model_copy(update={"training": facts}), bundle._arrays, bundle._given_builder
    )
    judgement = judge(contender)
    search.scores.save(is_finished=True)
    figures = {
        "best": best.figures(),
        "trials": [trial.figures() for trial in trials],
        "validation_folds": [fold._asdict() for fold in folds],
        "holdout_start_ns": last.test_start_ns,
        "resumed_jobs": search.resumed_jobs,
    }
    return Tuned(bundle, judgement, figures)


def _folds(tape: Tape, plan: Plan) -> tuple[Sequence[Fold], int]:
    """The last one tests on what is held back. The number is that of a validation window's trades."""
    survey, shares = tape._survey, np.linspace(0.5, 1, plan.folds + 1) * (1 - plan.holdout_share)
    total, (first_ns, last_ns) = sum(own.trades for own in survey.extents.values()), survey.span_ns
    places = (shares * total).astype(int).tolist()
    edges = [time_of_trade(tape, survey.traded, place) for place in places]
    if min(np.diff([0, *places, total])) < _LEAST_TRADES or len({first_ns, *edges}) <= len(edges):
        raise InputError(
            f"there is too little data: {total:,} prices do not give {plan.folds} validation folds and a "
            f"held-back span of {_LEAST_TRADES} each. Use more, or fewer --folds"
        )
    return [Fold(first_ns, *window) for window in pairwise([*edges, last_ns + 1])], places[1] - places[0]
