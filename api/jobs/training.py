"""`tapewise.train`"""

from functools import partial
from typing import Any

from tapewise.jobs import flags as given
from tapewise.jobs.flags import Flags, Say
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape, TapeLike
from tapewise.service.engine.loading import load_builder
from tapewise.strategies.bundles.bundle import Bundle, check_replaceable
from tapewise.training.learning.recipe import Lessons, Recipe
from tapewise.training.stocks.recipe import BarRecipe
from tapewise.venue.errors import naming_keywords
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import duration_ns

_OWN = "out", "resume", "equity", "builder", *Lessons.model_fields
_KEYWORDS = *_OWN, *given.OF_DATA, *given.OF_A_POLICY, *given.OF_A_BAR_POLICY


def train(tape: "TapeLike | None" = None, **flags: Any) -> Bundle:
    """Train a policy on a tape, a file or a frame of trades, or on `bars=`.

    The keywords are the flags of `tapewise train`, such as `features={...}`, `steps=100_000` and `seed=1`.
    With `out=`, the bundle is saved there too, and an interrupted run goes on.
    """
    with naming_keywords():
        flags = given.from_keywords("train", flags | {"tape": tape}, _KEYWORDS)
        return training_of(flags, flags.get("progress") or no_progress, given.say_nothing)[0]


def training_of(flags: Flags, progress: Progress, say: Say) -> tuple[Bundle, dict[str, Any]]:
    """The bundle, and figures on how it came about."""
    recipe, stack = recipe_and_stack(flags)
    from tapewise.training.learning.train import train as train_on_tape  # these bring torch
    from tapewise.training.stocks.train import train_on_bars

    if out := flags.get("out"):
        check_replaceable(out)
    checkpoint = out and out.with_name(f"{out.name}.checkpoint")
    run_training = (
        partial(train_on_tape, Tape.open(flags["tape"]), builder=load_builder(flags.get("builder")))
        if flags.get("bars") is None
        else partial(train_on_bars, given.open_bars(flags, say))
    )
    if checkpoint and not flags.get("resume", True):
        checkpoint.unlink(missing_ok=True)
    if checkpoint and checkpoint.exists():
        say(f"Resuming from {checkpoint}")
    bundle, figures = run_training(recipe, stack, checkpoint, progress)
    if out and checkpoint:
        bundle.save(out)
        checkpoint.unlink()
    return bundle, figures


def recipe_and_stack(flags: Flags) -> tuple[Any, VenueStack]:
    given.check_source(flags)
    kind = Recipe if flags.get("bars") is None else BarRecipe
    stated = {name: flags.get(name) for name in kind.model_fields}
    if isinstance(stated["algorithm"], str):
        stated["algorithm"] = stated["algorithm"].lower()
    if not isinstance(interval := stated.get("decision_interval"), str | None):
        stated["decision_interval"] = f"{duration_ns(interval, '--decision-interval')}ns"
    return kind.checked(stated), given.new_stack(flags)
