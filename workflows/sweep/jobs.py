"""One fold with one seed. A job carries its own data, so that any process on any machine can do it."""

from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import instruments_of_bars, tape_of
from tapewise.replay.rules import instruments_of
from tapewise.replay.source import Prints, TapeSymbol
from tapewise.replay.tape import Tape
from tapewise.service.engine.loading import check_own_bundle, load_builder, load_strategy
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_tape
from tapewise.training.evaluation.evaluation import Evaluation
from tapewise.training.learning.recipe import Lessons, Recipe
from tapewise.training.stocks.recipe import BarRecipe
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.workflows.judging.contenders import BundleOnBars, BundleOnTape, Contender, HandWritten
from tapewise.workflows.judging.judge import judge


@dataclass(frozen=True)
class Window:
    """A stretch of tape with nothing from outside it: even tick and lot are inferred from its own prints."""

    events: Events
    funding: NDArray[np.void]
    names: dict[int, str | None]
    prints: Prints | None

    @classmethod
    def of(cls, tape: Tape, start_ns: int, end_ns: int) -> "Window":
        part = tape.slice(start_ns, end_ns)
        return cls(
            part.events, part.funding, {i: symbol.name for i, symbol in tape.symbols.items()}, tape.prints
        )

    def tape(self) -> Tape:
        symbols = [TapeSymbol(symbol_id, name) for symbol_id, name in self.names.items()]
        return Tape.from_events(self.events, symbols, self.funding, self.prints)


@dataclass(frozen=True)
class Job:
    key: str
    train: Window | Bars
    test: Window | Bars
    venue: VenueProfile
    equity: float
    recipe: Lessons
    strategy: str | None  # run as it is, in place of a trained policy
    builder: str | None = None
    builder_digest: str | None = None


Outcome: TypeAlias = tuple[str, Evaluation, Bundle | None]


def do(job: Job) -> Outcome:
    stack = VenueStack(job.venue, 1, job.equity)
    if isinstance(job.train, Bars) and isinstance(job.test, Bars):
        contender, bundle = _on_bars(job, job.train, job.test, stack)
    else:
        assert isinstance(job.train, Window) and isinstance(job.test, Window)  # noqa: PT018
        contender, bundle = _on_tape(job, job.train.tape(), job.test.tape(), stack)
    return job.key, judge(contender).evaluation, bundle


def _on_tape(job: Job, past: Tape, later: Tape, stack: VenueStack) -> tuple[Contender, Bundle | None]:
    assert isinstance(job.recipe, Recipe)
    if job.strategy:
        chosen = job.recipe.symbol_ids(past)
        instruments = [i for i in instruments_of(past, stack.profile) if i.symbol_id in chosen]
        return _hand_written(job.strategy, instruments, later, stack), None
    from tapewise.training.learning.train import train  # brings torch

    builder = load_builder(job.builder)
    if builder and builder.digest != job.builder_digest:
        raise InputError(f"a worker found another source for {job.builder} than the sweep began with")
    bundle, _ = train(past, job.recipe, stack, builder=builder)
    # It goes back only to be saved, and a builder may not be fit to pickle.
    return BundleOnTape(bundle, later, stack, past), Bundle(bundle._manifest, bundle._arrays)


def _on_bars(job: Job, past: Bars, later: Bars, stack: VenueStack) -> tuple[Contender, Bundle | None]:
    assert isinstance(job.recipe, BarRecipe)
    if job.strategy:
        return _hand_written(job.strategy, instruments_of_bars(later), later, stack), None
    from tapewise.training.stocks.train import train_on_bars  # brings torch

    bundle, _ = train_on_bars(past, job.recipe, stack)
    return BundleOnBars(bundle, later, stack), bundle


def _hand_written(
    name: str, instruments: list[Instrument], market: Tape | Bars, stack: VenueStack
) -> Contender:
    new_strategy = partial(load_strategy, name, [instrument.symbol_id for instrument in instruments], {})
    strategy, tape = new_strategy(), market if isinstance(market, Tape) else tape_of(market)
    try:
        check_own_bundle(strategy, lambda own: fit_to_tape(own, tape, stack.profile), allow_mismatch=False)
    except InputError as error:
        raise InputError(str(error).partition(". ")[0]) from None  # the advice is of other commands' flags
    return HandWritten(strategy, new_strategy, instruments, market, stack)
