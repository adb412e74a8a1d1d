"""Trains in rounds, and keeps the round that did best on the validation data."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.source import Progress, no_progress
from tapewise.strategies.bundles.builders import SOURCE_FACT
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.collapse import COLLAPSED_FACT
from tapewise.strategies.bundles.manifest import ROUND_FACTS, TRIES_FACT, TrainingTape
from tapewise.strategies.bundles.storage import Arrays
from tapewise.training.envs.by_symbol import SymbolsAsEnvs
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.evaluation.tasks.position import Scoring
from tapewise.training.evaluation.tasks.registry import BY_RETURN
from tapewise.training.learning.checkpoints import Checkpoint, digest_of
from tapewise.training.learning.ppo import Ppo
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.learning.scales import REWARD_SCALE_FACT, Scales, TrainingEnv
from tapewise.training.learning.task_fields import TASK_FIELDS
from tapewise.training.learning.tensorboard import curves_in
from tapewise.venue.compiling import compile_progress
from tapewise.venue.stack import VenueStack

_MIN_ROUNDS, _MAX_ROUND_STEPS = 10, 1_000_000
_MIN_STEPS_A_WINDOW = 64  # of each env


class Learner(Protocol):
    @property
    def steps(self) -> int: ...

    @property
    def figures(self) -> dict[str, float]:
        """Of its latest update, for the curves."""

    def learn_until(self, steps: int, seed: int, on_progress: Callable[[], None], /) -> None: ...

    def bundle(self, env: Any, earlier: Bundle | None) -> Bundle:
        """`env` is a single one with training's settings. `earlier` is what this last returned."""

    def state(self) -> dict[str, NDArray[Any]]: ...

    def restore(self, arrays: Arrays) -> None: ...


class Data(NamedTuple):
    """What there is to learn from, on a tape or on bars."""

    env: TrainingEnv
    validation_env: Any
    validate: Callable[[Bundle], list[Rollout]]  # one for each period
    seen: TrainingTape
    windows: Sequence[Callable[[], None]] = (lambda: None,)  # each puts a part of the data into `env`
    builder_digest: str | None = None
    scoring: Scoring = BY_RETURN


class Job(NamedTuple):
    recipe: BaseRecipe
    stack: VenueStack
    checkpoint: Path | None = None  # it goes on from there, if the file exists
    progress: Progress = no_progress
    start: Bundle | None = None  # whose training it continues
    tensorboard: Path | None = None


def learn(data: Data, job: Job) -> tuple[Bundle, dict[str, Any]]:
    """The bundle, and figures on how it came about."""
    recipe, checkpoint = job.recipe, _checkpoint(data, job)
    # The policy that it starts from is a candidate too.
    goals, returns = [0] * bool(job.start) + _round_goals(recipe), checkpoint.validation_returns
    data.windows[0]()
    scales = Scales.surveyed(data.env, recipe.seed)
    scales = scales.as_in(job.start) if job.start else scales
    learner = _new_learner(data.env, scales, job, goals[-1])
    if checkpoint.learner:
        learner.restore(checkpoint.learner)
    resumed_at, bundle = learner.steps, learner.bundle(data.validation_env, None)
    began = _clocks()
    with curves_in(job.tensorboard, resumed_at, goals[-1]) as curves:

        def on_progress() -> None:
            job.progress(learner.steps, goals[-1])
            curves.add_training(learner.steps, lambda: learner.figures)

        for index in range(len(returns), len(goals)):
            for leg, (goal, load) in enumerate(_legs(data, recipe, goals, index)):
                load()
                seed = int(np.random.default_rng([recipe.seed, index, leg]).integers(2**31))
                learner.learn_until(goal, seed, on_progress)
            bundle = learner.bundle(data.validation_env, bundle)
            rollouts = data.validate(bundle)
            returns.append(data.scoring.measure.over_periods([rollout.score_pct for rollout in rollouts]))
            curves.add_validation(learner.steps, returns[-1], sum(len(rollout.fills) for rollout in rollouts))
            if returns[-1] == max(returns):
                checkpoint.best = bundle._arrays
            if job.checkpoint:
                checkpoint.learner = learner.state()
                checkpoint.save(job.checkpoint)
    seconds, cpu_seconds = np.maximum(_clocks() - began, 1e-6).tolist()

    best = len(returns) - 1 - int(np.argmax(returns[::-1]))
    rollouts = data.validate(Bundle(bundle._manifest, checkpoint.best, bundle._given_builder))
    targets = np.vstack([each.by_decision.sampled_targets() for each in rollouts])
    facts: dict[str, Any] = recipe.model_dump(include={"algorithm", "seed"}) | {
        "steps": learner.steps,
        "learner": recipe.learner,
        "history": recipe.history,
        "selected_at_step": goals[best],
        "validation_return_pct": returns[best],
        "validation_fills": sum(len(rollout.fills) for rollout in rollouts),
        **dict(zip(ROUND_FACTS, (goals, returns), strict=True)),
        TRIES_FACT: len(returns) + (job.start._manifest.tries - 1 if job.start else 0),
        COLLAPSED_FACT: int(data.scoring.has_collapsed(targets)),
    }
    settings = recipe.hyperparameters.facts(recipe.algorithm)
    kept = facts | settings | {REWARD_SCALE_FACT: scales.reward}
    kept |= {SOURCE_FACT: data.builder_digest} if data.builder_digest else {}
    seen = data.seen.after(job.start._manifest.tape) if job.start else data.seen
    manifest = bundle._manifest.model_copy(
        update={"tape": seen, "training": kept, "equity": job.stack.account().equity()}
    )
    return Bundle(manifest, checkpoint.best, bundle._given_builder), facts | {
        "task": data.scoring.settings.task.name,
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "steps_per_second": (learner.steps - resumed_at) / seconds,
        "hyperparameters": settings,
        "resumed_at_step": resumed_at,
    }


def _clocks() -> NDArray[np.float64]:
    """Wall and CPU time. They stand still while the engine compiles."""
    return np.array([clock() - compile_progress.seconds for clock in (time.perf_counter, time.process_time)])


def _checkpoint(data: Data, job: Job) -> Checkpoint:
    checkpoint = Checkpoint(
        dict.fromkeys(("features", "reward", "learner", "history", "set", *TASK_FIELDS))
        | job.recipe.model_dump(mode="json")
        | {
            "tape": data.seen.fingerprint,
            "equity": job.stack.account().equity(),
            "venue": job.stack.profile.model_dump(mode="json"),
            "builder": data.builder_digest,
            "--from": job.start and digest_of(job.start._arrays),
        }
    )
    if job.checkpoint and job.checkpoint.exists():
        checkpoint.resume_from(job.checkpoint)
    return checkpoint


def _new_learner(env: TrainingEnv, scales: Scales, job: Job, total_steps: int) -> Learner:
    if job.recipe.learner == "native":
        return Ppo(env, scales, job.recipe, total_steps, job.start)
    from tapewise.training.learning.sb3_learner import Sb3Learner  # brings torch

    assert not isinstance(env, SymbolsAsEnvs)
    return Sb3Learner(env, scales, job.recipe, total_steps)


def _round_goals(recipe: BaseRecipe) -> list[int]:
    """The step count at the end of each round, in whole updates."""
    updates = math.ceil(recipe.total_steps / recipe.hyperparameters.steps_an_update)
    return _goals(recipe, 0, updates, max(_MIN_ROUNDS, recipe.total_steps // _MAX_ROUND_STEPS))


def _legs(
    data: Data, recipe: BaseRecipe, goals: list[int], index: int
) -> list[tuple[int, Callable[[], None]]]:
    """A round goes through enough windows for the run to meet them all, if it has the steps for that."""
    settings, start = recipe.hyperparameters, goals[index - 1] if index else 0
    most = max(goals[-1] // len(goals) // settings.n_envs // _MIN_STEPS_A_WINDOW, 1)
    count = min(math.ceil(len(data.windows) / sum(map(bool, goals))), most)
    ends = _goals(recipe, start, (goals[index] - start) // settings.steps_an_update, count)
    return [(end, data.windows[(index * count + leg) % len(data.windows)]) for leg, end in enumerate(ends)]


def _goals(recipe: BaseRecipe, start: int, updates: int, parts: int) -> list[int]:
    size, parts = recipe.hyperparameters.steps_an_update, min(parts, updates)
    return [start + size * (updates * (part + 1) // parts) for part in range(parts)]
