"""Plans the jobs, has them done, and sums them up."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import platformdirs

from tapewise.replay.source import Progress, no_progress
from tapewise.training.evaluation.evaluation import Evaluation
from tapewise.training.evaluation.gains import Gains
from tapewise.training.evaluation.measures import MEASURES
from tapewise.training.evaluation.scores import aggregate
from tapewise.training.evaluation.verdict import Case
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.walk_forward import Fold
from tapewise.workflows.judging.judge import LIQUIDATED
from tapewise.workflows.sweep.jobs import Job, do
from tapewise.workflows.sweep.results import Results
from tapewise.workflows.sweep.setting import Code, Setting
from tapewise.workflows.sweep.workers import Workers

_SCORES = ("return_pct", "sharpe", "sharpe_annualised", "max_drawdown_pct", "total_reward", "steps", "fills")


@dataclass(frozen=True)
class Sweep:
    setting: Setting
    folds: Sequence[Fold]
    recipe: BaseRecipe
    seeds: Sequence[int]
    strategy: str | None = None

    def run(
        self, workers: Workers, folder: Path | None = None, trials: int = 1, progress: Progress = no_progress
    ) -> tuple[dict[str, Any], list[Evaluation]]:
        """The figures, and the first seed's folds. With no folder, results wait in the user's cache."""
        identity = self._identity()
        keys = [[self._key(index, seed) for index in range(len(self.folds))] for seed in self.seeds]
        total = len(self.folds) * len(self.seeds)
        with nullcontext(folder) if folder else self._scratch_folder(identity) as place:
            results = Results(place, identity)
            # A strategy's code may have changed since, and it is quick to run again.
            kept = {key for row in keys for key in row if key in results and not self.strategy}
            progress(done := len(kept), total)
            if done < total:
                with workers(self.setting) as pool:
                    for outcome in pool(do, self._jobs_but(kept)):
                        results.add(*outcome)
                        progress(done := done + 1, total)
            by_seed = [[results[key] for key in row] for row in keys]
        return self._figures(by_seed, trials) | {"resumed_jobs": len(kept)}, by_seed[0]

    def _jobs_but(self, kept: set[str]) -> Iterator[Job]:
        strategy = Code.named(self.strategy) if self.strategy else None
        for index, fold in enumerate(self.folds):
            for seed in (seed for seed in self.seeds if self._key(index, seed) not in kept):
                yield Job(
                    self._key(index, seed), fold, self.recipe.model_copy(update={"seed": seed}), strategy
                )

    def _figures(self, by_seed: Sequence[Sequence[Evaluation]], trials: int) -> dict[str, Any]:
        by_fold, folds = list(zip(*by_seed, strict=True)), []
        for index, (fold, evaluations) in enumerate(zip(self.folds, by_fold, strict=True)):
            runs = [
                evaluation.figures | {"fold": index, "seed": None if self.strategy else seed}
                for seed, evaluation in zip(self.seeds, evaluations, strict=True)
            ]
            means = {
                name: fmean(run[name] for run in runs) if runs[1:] else runs[0][name] for name in _SCORES
            }
            folds.append({"fold": index, **fold._asdict(), **means, "runs": runs})
        all_runs = [evaluation.figures for row in by_seed for evaluation in row]
        task = all_runs[0].get("task", "position")
        measure = MEASURES[task]
        warned = Counter(text for run in all_runs for text in run["warnings"])
        gains = Gains.joined([Gains.mean([e.gains for e in evaluations]) for evaluations in by_fold])
        seen = [run["evidence"]["seen_share"] for run in all_runs]
        # A fold's rounds were picked among before its test window, and the seeds are averaged, not picked.
        judged = Case(
            gains,
            trials,
            fmean(seen),
            includes_seen=any(seen),
            is_at_next_open="next_open" in all_runs[0],
            is_liquidated=LIQUIDATED in warned,
            seeds=[Gains.joined([evaluation.gains for evaluation in row]).moments for row in by_seed],
            measure=measure,
        ).figures()
        whole = Gains.joined([Gains.mean([e.whole_gains for e in evaluations]) for evaluations in by_fold])
        net = whole.net()
        return (
            aggregate(folds)
            | _next_open(by_seed)
            | judged
            | {
                "task": task,
                "folds": folds,
                "return_pct": measure.pct(whole, net.total),
                "return_interval_pct": measure.interval_pct(whole, net.interval()),
                "warnings": [f"in {count} of {len(all_runs)} runs, {text}" for text, count in warned.items()],
            }
        )

    def _identity(self) -> dict[str, Any]:
        recipe = self.recipe.model_dump(mode="json", exclude={"seed"})
        return self.setting.identity() | {"folds": self.folds, "recipe": recipe, "strategy": self.strategy}

    @contextmanager
    def _scratch_folder(self, identity: dict[str, Any]) -> Iterator[Path]:
        """It outlives a sweep that fails only if that can be resumed."""
        if self.strategy:
            with TemporaryDirectory(prefix="tapewise-") as temporary:
                yield Path(temporary)
            return
        name = hashlib.sha256(json.dumps([identity, self.seeds]).encode()).hexdigest()[:16]
        folder = platformdirs.user_cache_path("tapewise") / "sweeps" / name
        yield folder
        shutil.rmtree(folder, ignore_errors=True)

    def _key(self, fold: int, seed: int) -> str:
        return f"fold-{fold}" if self.strategy else f"fold-{fold}-seed-{seed}"


def _next_open(by_seed: Sequence[Sequence[Evaluation]]) -> dict[str, Any]:
    """Over all test windows, as the mean of the seeds."""
    if "next_open" not in by_seed[0][0].figures:
        return {}
    totals = {
        name: fmean(sum(evaluation.figures["next_open"][name] for evaluation in row) for row in by_seed)
        for name in ("return_pct", "cost_pct")
    }
    return {"next_open": totals}
