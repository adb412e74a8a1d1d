"""Tries candidates on validation folds. It goes by batches, so that workers and timing change no result."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean
from typing import Any, NamedTuple

import optuna
from optuna.trial import TrialState

from tapewise.replay.source import Progress
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.walk_forward import Fold
from tapewise.venue.errors import InputError
from tapewise.workflows.sweep.setting import Setting
from tapewise.workflows.sweep.workers import Pool, Workers
from tapewise.workflows.tuning.scores import Score, Scores
from tapewise.workflows.tuning.space import Space


class _Job(NamedTuple):
    key: str
    fold: Fold
    recipe: BaseRecipe


@dataclass
class Trial:
    asked: optuna.Trial
    choices: dict[str, Any]
    recipe: BaseRecipe
    returns_pct: list[float] = field(default_factory=list)  # one for each fold that it reached
    state: str = "complete"  # or pruned, or failed
    failure: str | None = None

    def figures(self) -> dict[str, Any]:
        mean = fmean(self.returns_pct) if self.returns_pct else None
        outcome = {"state": self.state, "mean_return_pct": mean, "returns_pct": self.returns_pct}
        failure = {"failure": self.failure} if self.failure else {}
        return {"trial": self.asked.number} | outcome | self.choices | failure


@dataclass
class Search:
    setting: Setting
    folds: Sequence[Fold]
    space: Space
    scores: Scores
    seed: int
    batch: int
    resumed_jobs: int = 0

    def run(self, count: int, workers: Workers, progress: Progress) -> list[Trial]:
        """The first trial has the defaults."""
        study, trials = self._new_study(), list[Trial]()
        study.enqueue_trial(self.space.defaults)
        with ExitStack() as started:
            pool = cache(lambda: started.enter_context(workers(self.setting)))  # only if a score is missing
            while len(trials) < count:
                size = min(self.batch, count - len(trials))
                batch = [self._ask(study) for _ in range(size)]
                for done in self._run_batch(study, batch, pool):
                    progress(len(trials) + done, count)
                trials += batch
        return trials

    def _ask(self, study: optuna.Study) -> Trial:
        asked = study.ask(self.space.distributions)
        return Trial(asked, self.space.choices(asked.params), self.space.recipe_for(asked.params))

    def _run_batch(
        self, study: optuna.Study, batch: list[Trial], pool: Callable[[], Pool]
    ) -> Iterator[float]:
        """It yields how many trials' worth is done."""
        running = batch
        for index, fold in enumerate(self.folds):
            keys = [Scores.key(trial.choices, index) for trial in running]
            jobs = {
                key: _Job(key, fold, t.recipe)
                for key, t in zip(keys, running, strict=True)
                if key not in self.scores
            }
            self.resumed_jobs += sum(map(self.scores.was_stored, keys))
            run: Pool = pool() if jobs else lambda *_: iter(())
            for done, (key, score) in enumerate(run(_score, jobs.values()), 1):
                self.scores.add(key, score)
                yield len(batch) * (index + done / len(jobs)) / len(self.folds)
            for trial, key in zip(running, keys, strict=True):
                self._note(study, trial, self.scores[key])
            running = [trial for trial in running if trial.state == "complete"]

    def _note(self, study: optuna.Study, trial: Trial, score: Score) -> None:
        asked = trial.asked
        if isinstance(score, str):
            if asked.number == 0:  # so the fault is in the flags or the data
                raise InputError(score)
            trial.state, trial.failure = "failed", score
            study.tell(asked, state=TrialState.FAIL)
            return
        trial.returns_pct.append(score)
        asked.report(mean := fmean(trial.returns_pct), len(trial.returns_pct))
        if len(trial.returns_pct) == len(self.folds):
            study.tell(asked, mean)
        elif asked.should_prune():
            trial.state = "pruned"
            study.tell(asked, state=TrialState.PRUNED)

    def _new_study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(seed=self.seed, n_startup_trials=8, constant_liar=True)
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2)
        return optuna.create_study(sampler=sampler, pruner=pruner, direction="maximize")


def _score(setting: Setting, job: _Job) -> tuple[str, Score]:
    """On bars, at the next open."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the winner's training gives them again
            _, contender = setting.trained(job.fold, job.recipe)
            return job.key, contender.run(contender.attainable_stack).score_pct
    except InputError as error:
        return job.key, str(error)
