"""One fold with one seed."""

from functools import partial
from typing import NamedTuple, TypeAlias

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import instruments_of_bars, tape_of
from tapewise.replay.periods import end_to_end
from tapewise.replay.rules import instruments_of
from tapewise.replay.tape import Tape
from tapewise.service.engine.loading import check_own_bundle, load_strategy
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_tape
from tapewise.training.evaluation.evaluation import Evaluation
from tapewise.training.learning.recipe import Lessons, Recipe
from tapewise.training.walk_forward import Fold
from tapewise.venue.errors import InputError
from tapewise.workflows.judging.contenders import Contender, HandWritten
from tapewise.workflows.judging.judge import judge
from tapewise.workflows.sweep.setting import Code, Setting


class Job(NamedTuple):
    key: str
    fold: Fold
    recipe: Lessons
    strategy: Code | None  # run as it is, in place of a trained policy


Outcome: TypeAlias = tuple[str, Evaluation, Bundle | None]


def do(setting: Setting, job: Job) -> Outcome:
    if job.strategy:
        return job.key, judge(_hand_written(job.strategy.here(), setting, job)).evaluation, None
    bundle, contender = setting.trained(job.fold, job.recipe)
    # It goes back only to be saved, and a builder may not be fit to pickle.
    return job.key, judge(contender).evaluation, Bundle(bundle._manifest, bundle._arrays)


def _hand_written(name: str, setting: Setting, job: Job) -> Contender:
    market: Tape | Bars
    if isinstance(job.recipe, Recipe):
        past, market = (end_to_end(setting.periods_in(*window)) for window in (job.fold[:2], job.fold[1:]))
        chosen = job.recipe.symbol_ids(past)
        instruments = [i for i in instruments_of(past, setting.venue) if i.symbol_id in chosen]
    else:
        instruments = instruments_of_bars(market := setting.bars_in(*job.fold[1:]))
    new_strategy = partial(load_strategy, name, [instrument.symbol_id for instrument in instruments], {})
    strategy, tape = new_strategy(), market if isinstance(market, Tape) else tape_of(market)
    try:
        check_own_bundle(strategy, lambda own: fit_to_tape(own, tape, setting.venue), allow_mismatch=False)
    except InputError as error:
        raise InputError(str(error).partition(". ")[0]) from None  # the advice is of other commands' flags
    return HandWritten(strategy, new_strategy, instruments, market, setting.stack())
