"""`tapewise.train`"""

import warnings
from typing import Any

from tapewise.jobs import flags as given
from tapewise.jobs.config_file import with_config
from tapewise.jobs.datasets import dataset_of, describe
from tapewise.jobs.flags import Flags, Say
from tapewise.jobs.subjects import bundle_of
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import TapeLike
from tapewise.service.engine.loading import load_builder
from tapewise.strategies.bundles.bundle import Bundle, check_replaceable
from tapewise.training.learning.cautions import cautions_after
from tapewise.training.learning.checkpoints import is_of_sb3
from tapewise.training.learning.continuing import recipe_from
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.learning.rounds import Job
from tapewise.venue.errors import InputError, naming_keywords
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import duration_ns
from tapewise.workflows.datasets.dataset import Dataset

_OWN = "out", "resume", "equity", "builder", "config", "from_bundle", "allow_mismatch", "tensorboard"
_KEYWORDS = *_OWN, *BaseRecipe.model_fields, *given.OF_DATA, *given.OF_A_POLICY, *given.OF_A_BAR_POLICY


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
    data, recipe, stack = training_parts(flags)
    job, builder = Job(recipe, stack, checkpoint, progress, tensorboard=flags.get("tensorboard")), None
    if flags.get("from_bundle") is None:
        if flags.get("allow_mismatch"):
            raise InputError("--allow-mismatch needs --from")
        builder = load_builder(flags.get("builder"))
    else:
        job, data = _continuing(job, data, flags)
    describe(data, say)
    data.read()
    if checkpoint and not flags.get("resume", True):
        checkpoint.unlink(missing_ok=True)
    if checkpoint and checkpoint.exists():
        say(f"Resuming from {checkpoint}")
    bundle, figures = data.train(job, builder)
    if out and checkpoint:
        bundle.save(out)
        checkpoint.unlink()
    return bundle, figures


def training_parts(flags: Flags, takes_periods: bool = True) -> tuple[Dataset, BaseRecipe, VenueStack]:
    data = dataset_of(flags, takes_periods=takes_periods)
    kind = data.recipe_kind
    stated: dict[str, Any] = {name: flags.get(name) for name in kind.model_fields}
    words = ("algorithm", "learner", "decide_on")
    stated |= {name: stated[name].lower() for name in words if isinstance(stated.get(name), str)}
    for name in ("decision_interval", "within"):
        if not isinstance(span := stated.get(name), str | None):
            stated[name] = f"{duration_ns(span, '--' + name.replace('_', '-'))}ns"
    recipe = kind.checked(stated)
    if flags.get("from_bundle") is None:  # else the task is the bundle's
        recipe.check_task()
    return data, recipe, given.new_stack(data, flags)


def _continuing(job: Job, data: Dataset, flags: Flags) -> tuple[Job, Dataset]:
    """The venue is the bundle's, unless the flags name another, which is no mismatch."""
    start = bundle_of(flags["from_bundle"], flags.get("builder"))
    recipe = recipe_from(start, job.recipe)
    fitted, data = data.fit(start, None, bool(flags.get("allow_mismatch")))
    return job._replace(recipe=recipe, stack=given.new_stack(data, flags, start.stack()), start=fitted), data
