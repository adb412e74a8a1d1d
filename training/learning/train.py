"""Trains on the earlier part of a tape, or of several, and validates on the later part."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from tapewise.replay.blocks import Blocks
from tapewise.replay.periods import end_to_end
from tapewise.replay.tape import Tape
from tapewise.strategies.bundles.builders import SOURCE_FACT, BuilderFactory
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.manifest import TrainingTape
from tapewise.strategies.formulas.wording import named
from tapewise.strategies.observation_builder import ObservationBuilder
from tapewise.strategies.settings import PolicySettings
from tapewise.training.envs.by_symbol import SymbolsAsEnvs
from tapewise.training.envs.rebuilding import history_option, tape_options
from tapewise.training.envs.sampled import WINDOW_BYTES, SampledEnv
from tapewise.training.envs.streamed import StreamedEnv, ValidationEnv
from tapewise.training.evaluation.tasks.registry import scoring_for
from tapewise.training.learning.cautions import warn_of_sizes
from tapewise.training.learning.continuing import options_from
from tapewise.training.learning.recipe import Recipe
from tapewise.training.learning.rounds import Data, Job, learn
from tapewise.training.learning.splitting import count_intervals, split
from tapewise.venue.errors import InputError
from tapewise.venue.events import EVENT
from tapewise.venue.formatting import moment
from tapewise.venue.units import duration_ns

T = TypeVar("T")


def train(
    periods: Sequence[Tape], job: Job, builder: BuilderFactory | None = None
) -> tuple[Bundle, dict[str, Any]]:
    """`periods` are in order, with gaps between them. A bundle to start from must already fit them."""
    recipe, stack, start = job.recipe, job.stack, job.start
    assert isinstance(recipe, Recipe)
    periods = _in_memory_if_small(periods)
    whole = end_to_end(periods)
    recipe = recipe if start else recipe.on(whole)
    symbol_ids = start.symbol_ids if start else recipe.symbol_ids(whole)
    is_universe = bool(recipe.shared) or recipe.task == "portfolio"
    earlier, later = split(periods, symbol_ids, recipe.validation_share, is_universe)
    past = end_to_end(earlier)
    if is_universe and not start:
        symbol_ids = _listed_in(past, symbol_ids)
    is_keyed = start._manifest.settings.is_keyed if start else len(symbol_ids) > 1 or bool(recipe.shared)
    envs = recipe.hyperparameters.n_envs
    if recipe.shared:  # to the learner, each symbol of an env is an env
        if builder:
            raise InputError("--shared takes formulas or the built-in features, and no --builder")
        envs = math.ceil(envs / len(symbol_ids))
        recipe = recipe.with_settings(recipe.set | {"n_envs": envs * len(symbol_ids)})
    options = (
        options_from(start, recipe, past, stack) if start else recipe.env_options(past, symbol_ids, stack)
    )
    source = partial(tape_options, symbol_ids=symbol_ids, is_keyed=is_keyed)
    if builder:
        plain = StreamedEnv.from_venue_stack(stack.copy(), **source(past), **options)
        options["observation_builder"] = _builders(builder, plain._settings)

    steps = recipe.episode_steps(_decisions(earlier, symbol_ids, options, recipe))
    env = SampledEnv(
        stack,
        envs,
        episode_steps=None if recipe.within else steps,
        full_info=False,
        threads=recipe.threads,
        **source(past),
        **options,
    )
    warn_of_sizes(env._settings, past, stack, recipe.position_value)
    _for_each_usable([(period, partial(env.add, period)) for period in earlier])
    if not (windows := env.windows(recipe.seed)):
        raise InputError("there are too few decisions to train on: use more data, or decide more often")
    new_env = partial(ValidationEnv, blocks=Blocks(), **options)
    scoring = scoring_for(env._settings)
    validation = _for_each_usable(
        [
            (
                part,
                partial(
                    new_env, scoring.stack_for_runs(stack), **source(part), **history_option(options, before)
                ),
            )
            for part, before in later
        ]
    )

    seen = TrainingTape.of(whole.batches(), symbol_ids, whole.prints)
    if env._observer.wants_book_updates and not seen.has_book:
        message = "the tape has no order book, so the builder's on_book_update is never called"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    digest = builder.digest if builder else start and start._manifest.training.get(SOURCE_FACT)
    data = Data(
        SymbolsAsEnvs(env) if recipe.shared else env,
        validation[0],
        lambda bundle: [scoring.run(each, bundle) for each in validation],
        seen.over(period._survey.span_ns for period in periods) if periods[1:] else seen,
        [partial(env.load, window) for window in windows],
        str(digest) if digest else None,
        scoring,
    )
    return learn(data, job._replace(recipe=recipe))


def _listed_in(past: Tape, symbol_ids: list[int]) -> list[int]:
    if late := [past.symbols[i].name or str(i) for i in symbol_ids if not past._survey[i].trades]:
        message = f"training leaves out {named(late)}, which trade only in the validation data"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return [i for i in symbol_ids if past._survey[i].trades]


def _in_memory_if_small(periods: Sequence[Tape]) -> Sequence[Tape]:
    """They are read several times."""
    if sum(period._survey.rows for period in periods) * EVENT.itemsize <= WINDOW_BYTES / 4:
        for period in periods:
            _ = period.events
    return periods


def _decisions(
    periods: Sequence[Tape], symbol_ids: list[int], options: dict[str, Any], recipe: Recipe
) -> int:
    if not options["decision_interval"]:
        trades = sum(period._survey[i].trades for period in periods for i in symbol_ids)
        if candle_ns := periods[0].candle_ns:
            trades = count_intervals(periods, symbol_ids, candle_ns, math.inf)
        return trades // int(options["decide_every"])
    interval_ns = duration_ns(options["decision_interval"], "the decision interval")
    return count_intervals(periods, symbol_ids, interval_ns, 2 * recipe.hyperparameters.episode_steps)


def _for_each_usable(work: Iterable[tuple[Tape, Callable[[], T]]]) -> list[T]:
    """A period may be too short, such as for its formulas to warm up. That is an error only if all are."""
    results, refusals = [], []
    for period, do in work:
        try:
            results.append(do())
        except InputError as error:
            refusals.append((period, error))
    if not results:
        raise refusals[0][1]
    for period, refusal in refusals:
        since = moment(period._survey.span_ns[0])
        warnings.warn(f"the data from {since} is left out: {refusal}", RuntimeWarning, stacklevel=3)
    return results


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
