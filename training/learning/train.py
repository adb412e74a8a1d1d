"""Trains on the earlier part of a tape, in rounds, and keeps the round that did best on the later part."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.builders import SOURCE_FACT, BuilderFactory
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.collapse import COLLAPSED_FACT, asks_for_one_position
from tapewise.strategies.bundles.manifest import TRIES_FACT, TrainingTape
from tapewise.strategies.observation_builder import ObservationBuilder
from tapewise.strategies.settings import PolicySettings
from tapewise.training.envs.rebuilding import history_option, tape_options
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.envs.vector import FloxVectorEnv
from tapewise.training.evaluation.rollout import roll_out
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.learning.bundling import make_bundle, with_weights_of
from tapewise.training.learning.checkpoints import Checkpoint
from tapewise.training.learning.recipe import NUM_ENVS, Lessons, Recipe
from tapewise.training.stocks.vector import StockVectorEnv
from tapewise.venue.errors import InputError, missing_extra
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import duration_ns

with missing_extra("train", "training"):
    import torch

    from tapewise.training.learning.learners import Learner, steps_per_update
    from tapewise.training.learning.scaled_env import ScaledEnv

_MIN_TRADES = 20
_MIN_ROUNDS, _MAX_ROUND_STEPS = 10, 1_000_000
_EPISODE_STEPS = 256


class Course(NamedTuple):
    env: FloxVectorEnv | StockVectorEnv
    validation_env: Any
    validate: Callable[[Bundle], Rollout]
    seen: TrainingTape
    builder_digest: str | None = None


def train(
    tape: Tape,
    recipe: Recipe,
    stack: VenueStack,
    checkpoint_path: Path | None = None,
    progress: Progress = no_progress,
    builder: BuilderFactory | None = None,
) -> tuple[Bundle, dict[str, Any]]:
    symbol_ids = recipe.symbol_ids(tape)
    env, later = _envs(tape, recipe, stack, symbol_ids, builder)
    seen = TrainingTape.of(tape.events, symbol_ids, tape.prints)
    if env._observer.wants_book_updates and not seen.has_book:
        message = "the tape has no order book, so the builder's on_book_update is never called"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    course = Course(env, later, partial(roll_out, later), seen, builder.digest if builder else None)
    return learn(course, recipe, stack, checkpoint_path, progress)


def learn(
    course: Course, recipe: Lessons, stack: VenueStack, checkpoint_path: Path | None, progress: Progress
) -> tuple[Bundle, dict[str, Any]]:
    """The bundle, and figures on how it came about. It goes on from the checkpoint if there is one."""
    env, validation_env, validate, seen, builder_digest = course
    identity = recipe.model_dump(mode="json") | {"tape": seen.fingerprint, "equity": stack.account().equity()}
    checkpoint = Checkpoint(
        {"features": None, "reward": None}
        | identity
        | {"venue": stack.profile.model_dump(mode="json"), "builder": builder_digest}
    )
    if checkpoint_path and checkpoint_path.exists():
        checkpoint.resume_from(checkpoint_path)
    goals, returns = _round_goals(recipe), checkpoint.validation_returns

    with _one_thread():
        scaled = ScaledEnv(env, recipe.seed)
        learner = Learner(recipe.algorithm, scaled, recipe.seed, goals[-1])
        if checkpoint.learner:
            learner.restore(checkpoint.learner)
        resumed_at, began = learner.steps, time.perf_counter()
        bundle = make_bundle(learner.model, validation_env, normalisation=scaled.normalisation)
        for index in range(len(returns), len(goals)):
            seed = int(np.random.default_rng([recipe.seed, index]).integers(2**31))
            learner.learn_until(goals[index], seed, lambda: progress(learner.steps, goals[-1]))
            bundle = with_weights_of(learner.model, bundle)
            returns.append(validate(bundle).return_pct)
            if returns[-1] == max(returns):
                checkpoint.best = bundle._arrays
            if checkpoint_path:
                checkpoint.learner = learner.state()
                checkpoint.save(checkpoint_path)
        seconds = time.perf_counter() - began

    best = len(returns) - 1 - int(np.argmax(returns[::-1]))
    facts: dict[str, Any] = {"algorithm": recipe.algorithm, "seed": recipe.seed, "steps": learner.steps}
    facts |= {
        "selected_at_step": goals[best],
        "validation_return_pct": returns[best],
        TRIES_FACT: len(returns),
    }
    kept = Bundle(bundle._manifest, checkpoint.best, bundle._given_builder)
    facts[COLLAPSED_FACT] = int(asks_for_one_position(validate(kept).sampled_targets()))
    source = {SOURCE_FACT: builder_digest} if builder_digest else {}
    manifest = bundle._manifest.model_copy(update={"tape": seen, "training": facts | source})
    speed = {"seconds": seconds, "steps_per_second": (learner.steps - resumed_at) / seconds}
    return Bundle(manifest, checkpoint.best, bundle._given_builder), facts | speed | {
        "resumed_at_step": resumed_at,
        "validation": returns,
    }


def episode_steps(decisions: int) -> int:
    return min(_EPISODE_STEPS, max(decisions // 2, 1))


def _envs(
    tape: Tape, recipe: Recipe, stack: VenueStack, symbol_ids: list[int], builder: BuilderFactory | None
) -> tuple[FloxVectorEnv, FloxTradingEnv]:
    times = tape.trades["ts_ns"][np.isin(tape.trades["symbol_id"], symbol_ids)]
    split_ns = int(times[int(len(times) * (1 - recipe.validation_share))])
    counts = int((times < split_ns).sum()), int((times >= split_ns).sum())
    if min(counts) < _MIN_TRADES:
        raise InputError(
            f"the tape is too short: it gives {counts[0]:,} trades to train on and {counts[1]:,} to "
            f"validate on, and each part needs {_MIN_TRADES}"
        )
    earlier, later, is_keyed = tape.slice(None, split_ns), tape.slice(split_ns, None), len(symbol_ids) > 1
    options = recipe.env_options(earlier, symbol_ids, stack)
    if builder:
        plain = FloxTradingEnv.from_venue_stack(
            stack.copy(), **tape_options(earlier, symbol_ids, is_keyed), **options
        )
        options["observation_builder"] = _builders(builder, plain._settings)
    decisions = counts[0] // (recipe.decide_every or 1)
    if not recipe.decide_every:
        interval_ns = duration_ns(recipe.decision_interval, "the decision interval")
        decisions = len(np.unique(times[: counts[0]] // interval_ns))
    env = FloxVectorEnv.from_venue_stack(
        stack,
        num_envs=NUM_ENVS[recipe.algorithm],
        episode_steps=episode_steps(decisions),
        **tape_options(earlier, symbol_ids, is_keyed),
        **options,
    )
    return env, FloxTradingEnv.from_venue_stack(
        stack.copy(),
        **tape_options(later, symbol_ids, is_keyed),
        **options,
        **history_option(options, earlier),
    )


def _builders(factory: BuilderFactory, settings: PolicySettings) -> dict[int, Any]:
    """A builder may choose its own window, features and slots, but the scales are the market's."""
    builders = factory.for_each_symbol(settings)
    for symbol_id, builder in builders.items():
        for key in ("tick_size", "max_position") if isinstance(builder, ObservationBuilder) else ():
            own, given = (
                getattr(builder._settings, key),
                getattr(settings.symbols[symbol_id].observation, key),
            )
            if own != given:
                warnings.warn(
                    f"{type(builder).__name__} has {key} {own:g}, but the policy trades with {given:g}: "
                    "let its __init__ take **settings, and pass them on",
                    RuntimeWarning,
                    stacklevel=2,
                )
    return builders


def _round_goals(recipe: Lessons) -> list[int]:
    """The step count at the end of each round, in whole updates."""
    size = steps_per_update(recipe.algorithm)
    updates = math.ceil(recipe.total_steps / size)
    rounds = min(max(_MIN_ROUNDS, recipe.total_steps // _MAX_ROUND_STEPS), updates)
    return [size * (updates * (index + 1) // rounds) for index in range(rounds)]


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums then come out the same on any number of cores, and networks this small lose little."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
