"""One fold with one seed. A job carries its own data, so that any process on any machine can do it."""

from array import array
from dataclasses import dataclass
from typing import Any, TypeAlias
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import instruments_of_bars, tape_of
from tapewise.replay.rules import instruments_of
from tapewise.replay.source import Prints, TapeSymbol
from tapewise.replay.tape import Tape
from tapewise.service.assembly.run import register
from tapewise.service.engine.blame import blaming_strategy
from tapewise.service.engine.bus import EventBus
from tapewise.service.engine.engine import Engine
from tapewise.service.engine.loading import check_own_bundle, load_builder, load_strategy
from tapewise.service.execution.paper import SimulatedBroker
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_tape
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.views import SymbolContext, Trade
from tapewise.training.evaluation.costs import turnover
from tapewise.training.evaluation.judge import Evaluation, judge
from tapewise.training.evaluation.rollout import Rollout
from tapewise.training.learning.recipe import Lessons, Recipe
from tapewise.training.stocks.recipe import BarRecipe
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events
from tapewise.venue.instruments import Instrument, SymbolRegistry
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE
from tapewise.workflows.bar_judge import judge_on_bars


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
        return job.key, *_on_bars(job, job.train, job.test, stack)
    assert isinstance(job.train, Window) and isinstance(job.test, Window)  # noqa: PT018
    return job.key, *_on_tape(job, job.train.tape(), job.test.tape(), stack)


def _on_tape(job: Job, past: Tape, later: Tape, stack: VenueStack) -> tuple[Evaluation, Bundle | None]:
    assert isinstance(job.recipe, Recipe)
    if job.strategy:
        chosen = job.recipe.symbol_ids(past)
        instruments = [i for i in instruments_of(past, stack.profile) if i.symbol_id in chosen]
        return _run_strategy(job.strategy, instruments, later, stack), None
    from tapewise.training.learning.train import train  # brings torch

    builder = load_builder(job.builder)
    if builder and builder.digest != job.builder_digest:
        raise InputError(f"a worker found another source for {job.builder} than the sweep began with")
    bundle, _ = train(past, job.recipe, stack, builder=builder)
    # It goes back only to be saved, and a builder may not be fit to pickle.
    return judge(bundle, later, stack, earlier=past), Bundle(bundle._manifest, bundle._arrays)


def _on_bars(job: Job, past: Bars, later: Bars, stack: VenueStack) -> tuple[Evaluation, Bundle | None]:
    assert isinstance(job.recipe, BarRecipe)
    if job.strategy:
        return _run_strategy(job.strategy, instruments_of_bars(later), tape_of(later), stack), None
    from tapewise.training.stocks.train import train_on_bars  # brings torch

    bundle, _ = train_on_bars(past, job.recipe, stack)
    return judge_on_bars(bundle, later, stack), bundle


class _Bookkeeper(Strategy):
    """Notes the account at each trade."""

    def __init__(self, symbol_ids: list[int], stack: VenueStack) -> None:
        super().__init__(symbol_ids)
        self.times, self.equity, self._simulator = array("q"), array("d"), stack._simulator

    def on_trade(self, ctx: SymbolContext, trade: Trade) -> None:
        self.times.append(trade.timestamp_ns)
        self.equity.append(self._simulator.equity_at_mark())


def _run_strategy(name: str, instruments: list[Instrument], tape: Tape, stack: VenueStack) -> Evaluation:
    symbol_ids = [instrument.symbol_id for instrument in instruments]
    registry = register(SymbolRegistry(), instruments, stack.venue_name())
    engine = Engine(SimulatedBroker(registry, EventBus(), stack, keeps_fills=True))
    strategy = load_strategy(name, symbol_ids, {})
    try:
        check_own_bundle(strategy, lambda own: fit_to_tape(own, tape, stack.profile), allow_mismatch=False)
    except InputError as error:
        raise InputError(str(error).partition(". ")[0]) from None  # the advice is of other commands' flags
    engine.add_strategy(strategy)
    with catch_warnings(action="ignore"):  # of two strategies on one symbol, though this one only watches
        engine.add_strategy(books := _Bookkeeper(symbol_ids, stack))
    with blaming_strategy():
        engine.start()
        engine.replay(tape)
        engine.stop()

    times, equity, fills = np.asarray(books.times), np.asarray(books.equity), stack._simulator.fill_rows()
    positions = np.stack([_positions(fills[fills["symbol_id"] == i], times[1:]) for i in symbol_ids], axis=1)
    is_liquidated = stack.liquidation().liquidations_count() > 0
    run = Rollout(times, equity, np.diff(equity), positions, np.empty((0, len(symbol_ids))), is_liquidated)
    warnings = ["the account was liquidated"] * is_liquidated + ["no order filled"] * (len(fills) == 0)
    figures: dict[str, Any] = run.scores() | {
        "fills": len(fills),
        "turnover": turnover(fills),
        "warnings": warnings,
    }
    return Evaluation(figures, run, {}, fills, symbol_ids)


def _positions(fills: NDArray[np.void], times: NDArray[np.int64]) -> NDArray[np.float64]:
    held = np.append(0, np.cumsum(fills["side"] * fills["qty"])) / SCALE
    return np.asarray(held[np.searchsorted(fills["ts_ns"], times, side="right")])
