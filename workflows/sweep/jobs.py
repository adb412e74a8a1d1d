"""One fold with one seed."""

from functools import partial
from typing import NamedTuple, TypeAlias

from tapewise.service.engine.loading import check_own_bundle, load_strategy
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.training.evaluation.evaluation import Evaluation
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.walk_forward import Fold
from tapewise.venue.errors import InputError
from tapewise.workflows.judging.contenders import Contender
from tapewise.workflows.judging.hand_written import HandWritten
from tapewise.workflows.judging.judge import judge
from tapewise.workflows.sweep.setting import Code, Setting


class Job(NamedTuple):
    key: str
    fold: Fold
    recipe: BaseRecipe
    strategy: Code | None  # run as it is, in place of a trained policy


Outcome: TypeAlias = tuple[str, Evaluation, Bundle | None]


def do(setting: Setting, job: Job) -> Outcome:
    if job.strategy:
        return job.key, judge(_hand_written(job.strategy.here(), setting, job)).evaluation, None
    bundle, contender = setting.trained(job.fold, job.recipe)
    # It goes back only to be saved, and a builder may not be fit to pickle.
    return job.key, judge(contender).evaluation, Bundle(bundle._manifest, bundle._arrays)


def _hand_written(name: str, setting: Setting, job: Job) -> Contender:
    past, later = setting.data.windows(job.fold)
    instruments = past.instruments_to_judge(setting.venue, job.recipe)
    new_strategy = partial(load_strategy, name, [instrument.symbol_id for instrument in instruments], {})
    try:
        check_own_bundle(
            strategy := new_strategy(), lambda own: later.fit(own, setting.venue, False)[0], False
        )
    except InputError as error:
        raise InputError(str(error).partition(". ")[0]) from None  # the advice is of other commands' flags
    return HandWritten(strategy, new_strategy, instruments, later, setting.stack())
