"""`tapewise.train`"""

import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from tapewise.jobs import flags as given
from tapewise.jobs.config_file import with_config
from tapewise.jobs.flags import Flags, Say
from tapewise.jobs.subjects import bundle_of
from tapewise.replay.periods import end_to_end, periods_of
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape, TapeLike, is_frame
from tapewise.service.engine.loading import load_builder
from tapewise.strategies.bundles.bundle import Bundle, check_replaceable
from tapewise.strategies.bundles.fitting import check_trained_on_tape, fit_to_tape
from tapewise.training.learning.cautions import cautions_after
from tapewise.training.learning.checkpoints import is_of_sb3
from tapewise.training.learning.continuing import recipe_from
from tapewise.training.learning.recipe import Lessons, Recipe
from tapewise.training.learning.rounds import Job
from tapewise.training.learning.train import train as train_on_tape
from tapewise.training.stocks.recipe import BarRecipe
from tapewise.training.stocks.train import train_on_bars
from tapewise.venue.errors import InputError, naming_keywords
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import duration_ns

_Training: TypeAlias = Callable[[], tuple[Bundle, dict[str, Any]]]

_OWN = "out", "resume", "equity", "builder", "config", "from_bundle", "allow_mismatch", "tensorboard"
_KEYWORDS = *_OWN, *Lessons.model_fields, *given.OF_DATA, *given.OF_A_POLICY, *given.OF_A_BAR_POLICY


def train(tape: "TapeLike | list[TapeLike] | None" = None, **flags: Any) -> Bundle:
    """Train a policy on a tape, a file or a frame of trades, on a list of those, or on `bars=`.

    The keywords are the flags of `tapewise train`, such as `features={...}`, `steps=100_000`, `seed=1`,
    `set={"gamma": 0.99}` and `from_bundle=`. With `out=`, the bundle is saved there too, and an interrupted
    run goes on.
    """
    with naming_keywords():
        flags = with_config(given.from_keywords("train", flags | {"tape": tape}, _KEYWORDS), _KEYWORDS)
        bundle, figures = training_of(flags, flags.get("progress") or no_progress, given.say_nothing)
    for caution in cautions_after(figures):
        warnings.warn(caution, RuntimeWarning, stacklevel=2)
    return bundle


def training_of(flags: Flags, progress: Progress, say: Say) -> tuple[Bundle, dict[str, Any]]:
    """The bundle, and figures on how it came about."""
    if out := flags.get("out"):
        check_replaceable(out)
    checkpoint = out and out.with_name(f"{out.name}.checkpoint")
    if checkpoint and flags.get("resume", True) and not flags.get("learner") and is_of_sb3(checkpoint):
        flags = {**flags, "learner": "sb3"}  # its command named none, if it is from release 0.1.0
    job = Job(*recipe_and_stack(flags), checkpoint, progress, tensorboard=flags.get("tensorboard"))
    prepare = _on_tapes if flags.get("bars") is None else _on_bars
    run_training = prepare(_continuing(job, flags), flags, say)
    if checkpoint and not flags.get("resume", True):
        checkpoint.unlink(missing_ok=True)
    if checkpoint and checkpoint.exists():
        say(f"Resuming from {checkpoint}")
    bundle, figures = run_training()
    if out and checkpoint:
        bundle.save(out)
        checkpoint.unlink()
    return bundle, figures


def recipe_and_stack(flags: Flags) -> tuple[Any, VenueStack]:
    given.check_source(flags)
    kind = Recipe if flags.get("bars") is None else BarRecipe
    stated: dict[str, Any] = {name: flags.get(name) for name in kind.model_fields}
    words = ("algorithm", "learner", "decide_on")
    stated |= {name: stated[name].lower() for name in words if isinstance(stated.get(name), str)}
    for name in ("decision_interval", "within"):
        if not isinstance(span := stated.get(name), str | None):
            stated[name] = f"{duration_ns(span, '--' + name.replace('_', '-'))}ns"
    recipe = kind.checked(stated)
    if isinstance(recipe, Recipe) and flags.get("from_bundle") is None:  # else the task is the bundle's
        recipe.check_task()
    return recipe, given.new_stack(flags)


def open_periods(tapes: Any) -> list[Tape]:
    """From one tape, or from a list of them. A list of rows is one tape."""
    is_list = isinstance(tapes, list | tuple) and len(tapes) > 0
    are_tapes = is_list and all(isinstance(t, Tape | str | os.PathLike) or is_frame(t) for t in tapes)
    return periods_of(
        [
            (Path(tape).name if isinstance(tape, str | os.PathLike) else f"tape {place}", Tape.open(tape))
            for place, tape in enumerate(tapes if are_tapes else [tapes], 1)
        ]
    )


def _continuing(job: Job, flags: Flags) -> Job:
    """The venue is the bundle's, unless the flags name another."""
    if flags.get("from_bundle") is None:
        if flags.get("allow_mismatch"):
            raise InputError("--allow-mismatch needs --from")
        return job
    start = bundle_of(flags["from_bundle"], flags.get("builder"))
    stack = given.with_costs(given.on_venue(flags.get("venue"), start.stack(), flags.get("equity")), flags)
    return job._replace(recipe=recipe_from(start, job.recipe), stack=stack, start=start)


def _on_tapes(job: Job, flags: Flags, say: Say) -> _Training:
    periods = open_periods(flags["tape"])
    if job.start is None:
        return partial(train_on_tape, periods, job, load_builder(flags.get("builder")))
    check_trained_on_tape(job.start)
    start = fit_to_tape(job.start, end_to_end(periods), None, bool(flags.get("allow_mismatch")))
    return partial(train_on_tape, periods, job._replace(start=start))


def _on_bars(job: Job, flags: Flags, say: Say) -> _Training:
    if job.start is None:
        return partial(train_on_bars, given.open_bars(flags, say), job)
    moved = job.start._manifest.model_copy(update={"venue": job.stack.profile})  # other costs are no mismatch
    start, bars = given.open_bars_for(Bundle(moved, job.start._arrays), job.stack, flags, say)
    return partial(train_on_bars, bars, job._replace(start=start))
