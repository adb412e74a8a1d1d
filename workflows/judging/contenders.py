"""What is judged: a bundle or a strategy, with its market. The judge sees only `Contender`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import instruments_of_bars
from tapewise.replay.shared_pass import in_one_pass
from tapewise.replay.tape import Tape
from tapewise.service.monitoring.decisions import Pages
from tapewise.strategies.bars.policy import BarPolicy, tape_for
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import instruments_of_bundle
from tapewise.strategies.policy import RLPolicy
from tapewise.strategies.settings import ActionSettings, PolicySettings, SymbolSettings
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.tasks.sizes import quantity_worth
from tapewise.training.envs.rebuilding import env_for_bundle
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.training.evaluation.baselines import Baselines, baseline_jobs
from tapewise.training.evaluation.costs import costs_on_tape, split_pnl
from tapewise.training.evaluation.gains import Period
from tapewise.training.evaluation.rollout import StandIns
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.evaluation.tasks.position import Scoring
from tapewise.training.evaluation.tasks.registry import BY_RETURN, scoring_for
from tapewise.training.stocks.rollout import baselines_on_bars, env_for_bar_bundle, roll_out_bars
from tapewise.venue.events import Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.stack import VenueStack, filling_at
from tapewise.venue.units import SCALE
from tapewise.workflows.judging.paper import PaperRun

_NOTABLE_REJECTS = 0.1
_SHARE_OF_EQUITY = 0.25  # what buying and holding takes, beside a strategy that never held anything


class Context(NamedTuple):
    """What a run is set beside."""

    baselines: Baselines
    stressed: Rollout
    costs: dict[str, Any]


class Contender(ABC):
    stack: VenueStack  # the venue of its headline figures
    names: Mapping[int, str | None]  # of the symbols that it trades, by rising id
    bars: Bars | None = None
    seen: Sequence[Period] = ()  # by training or validation
    notes: Sequence[str] = ()  # on its data
    validation_curve: Sequence[tuple[Any, Any]] = ()  # its training's steps, and the return at each
    scoring: Scoring = BY_RETURN
    tries = 1
    has_actions, is_on_candles = True, False
    shuffled_steps = 0  # how many it can afford to run again for each feature

    @abstractmethod
    def run(self, stack: VenueStack, stand_ins: StandIns | None = None) -> Rollout: ...

    @abstractmethod
    def context(self, own: Rollout, harsher: VenueStack) -> Context: ...

    @abstractmethod
    def decisions(self, most_steps: int) -> Pages:
        """The pages of its run on `stack`, for at least so many steps."""

    @property
    def attainable_stack(self) -> VenueStack:
        """Its venue at prices that could be had."""
        return filling_at("next-open", self.stack) if self.stack.profile.fill == "close" else self.stack

    def cautions(self) -> list[str]:
        return []

    def _trained_as(self, bundle: Bundle) -> None:
        manifest = bundle._manifest
        self.seen, self.tries = [Period(*period) for period in manifest.tape.seen], manifest.tries
        self.validation_curve = manifest.validation_curve


class BundleOnTape(Contender):
    def __init__(self, bundle: Bundle, tape: Tape, stack: VenueStack, earlier: Tape | None = None) -> None:
        """The bundle must already fit the tape. Its formulas warm up on any `earlier` one."""
        self._bundle, self._tape, self.stack, self._earlier = bundle, tape, stack, earlier
        own, self.notes = bundle._manifest.symbol_names, tape.notes
        self.names = {
            i: (i in tape.symbols and tape.symbols[i].name) or own.get(i) for i in bundle.symbol_ids
        }
        self._is_compiled = bool(bundle._program) and not bundle._given_builder
        self.scoring, self.is_on_candles = scoring_for(bundle._manifest.settings), tape.candle_ns > 0
        self.shuffled_steps = self.scoring.is_one_run * (50_000 if self._is_compiled else 5_000)
        self._trained_as(bundle)

    def run(self, stack: VenueStack, stand_ins: StandIns | None = None) -> Rollout:
        return self._run_on(self._tape, stack, stand_ins)

    def context(self, own: Rollout, harsher: VenueStack) -> Context:
        scoring, detail = self.scoring, own.by_decision
        new_env = partial(self._env_on, stack=self.stack, has_builder=False)
        jobs: list[Callable[[Tape], Any]] = [
            partial(costs_on_tape, detail, scoring.settings),
            *scoring.baseline_jobs(own, self._tape, self.stack, new_env),
        ]
        if not (self._is_compiled and scoring.is_one_run):  # a user's code stays on the caller's thread
            costs, *baselines = in_one_pass(self._tape, jobs)
            stressed = self.run(harsher)
        else:
            jobs.append(partial(self._run_on, stack=harsher))
            costs, *baselines, stressed = in_one_pass(self._tape, jobs)
        return Context(baselines, stressed, costs | scoring.details(detail, costs))

    def decisions(self, most_steps: int) -> Pages:
        """On paper it makes the same ones, and there they are taken down as a daemon's are."""
        instruments = [replace(i, name=self.names[i.symbol_id]) for i in instruments_of_bundle(self._bundle)]
        parts = self._bundle._rehearsing(), instruments, self._tape, self.scoring.stack_for_runs(self.stack)
        return PaperRun(*parts, most_steps=most_steps, keeps_decisions=True).pages

    def _run_on(self, tape: Tape, stack: VenueStack, stand_ins: StandIns | None = None) -> Rollout:
        return self.scoring.run(self._env_on(tape, stack), self._bundle, stand_ins)

    def _env_on(self, tape: Tape, stack: VenueStack, has_builder: bool = True) -> StreamedEnv:
        return env_for_bundle(
            self._bundle, tape, self.scoring.stack_for_runs(stack), self._earlier, has_builder
        )


class BundleOnBars(Contender):
    bars: Bars
    shuffled_steps = 5_000

    def __init__(self, bundle: Bundle, bars: Bars, stack: VenueStack) -> None:
        """The bundle must already fit the bars."""
        self._bundle, self.bars, self.stack = bundle, bars, filling_at("close", stack)
        self.names, self.notes = dict(zip(bars.symbol_ids, bars.names, strict=True)), bars.notes
        self._trained_as(bundle)

    def run(self, stack: VenueStack, stand_ins: StandIns | None = None) -> Rollout:
        """The env knows only the close."""
        if stack.profile.fill == "close":
            return roll_out_bars(env_for_bar_bundle(self._bundle, self.bars, stack), self._bundle, stand_ins)
        return self._play(stack).rollout

    def context(self, own: Rollout, harsher: VenueStack) -> Context:
        baselines = baselines_on_bars(own, self._bundle, self.bars, self.stack)
        return Context(baselines, self.run(harsher), {"pnl": split_pnl(own)})

    def decisions(self, most_steps: int) -> Pages:
        most = most_steps if most_steps < len(self.bars) else np.inf  # the last bar's orders must arrive too
        return self._play(self.stack, most_steps=most, keeps_decisions=True).pages

    def _play(self, stack: VenueStack, **options: Any) -> PaperRun:
        env = env_for_bar_bundle(self._bundle, self.bars, stack)
        policy = BarPolicy(self._bundle, env._settings, self.names, env._costs)
        return PaperRun(policy, instruments_of_bars(self.bars), tape_for(policy, self.bars), stack, **options)


class HandWritten(Contender):
    """Any strategy that a Runner could host. The first run gets `strategy`, and each other a new one."""

    def __init__(
        self,
        strategy: Strategy,
        new_strategy: Callable[[], Strategy],
        instruments: Sequence[Instrument],
        market: Tape | Bars,
        stack: VenueStack,
    ) -> None:
        self._new_strategy, self._market, self._unused = new_strategy, market, [strategy]
        self.bars, self.notes = market if isinstance(market, Bars) else None, market.notes
        self.stack = filling_at("close", stack) if self.bars else stack
        self.is_on_candles = isinstance(market, Tape) and market.candle_ns > 0
        self._instruments, self.has_actions = instruments, isinstance(strategy, RLPolicy | BarPolicy)
        listed = {instrument.symbol_id: instrument.name for instrument in instruments}
        self.names = {i: listed.get(i) for i in sorted(getattr(strategy, "symbols", ()))}
        if isinstance(model := getattr(strategy, "model", None), Bundle):
            self._trained_as(model)
        elif strategy._trained_ns:
            self.seen = [Period(*strategy._trained_ns)]

    def run(self, stack: VenueStack, stand_ins: StandIns | None = None) -> Rollout:
        return (self._main if stack is self.stack else self._play(stack, False)).rollout

    def context(self, own: Rollout, harsher: VenueStack) -> Context:
        tape, settings = self._tape, self._settings(own)
        places = [place for place, symbol_id in enumerate(self.names) if symbol_id in settings.symbols]
        jobs: list[Callable[[Tape], Any]] = [
            partial(costs_on_tape, own, settings),
            *baseline_jobs(own, settings, tape, self.stack, places),
        ]
        costs, *baselines = in_one_pass(tape, jobs)
        if planned := self._main.settings:
            costs |= scoring_for(planned).details(own, costs)
        return Context(baselines, self.run(harsher), {"pnl": split_pnl(own)} if self.bars else costs)

    def decisions(self, most_steps: int) -> Pages:
        """Those of the very run that was judged, as a user's code may not do the same twice."""
        return self._main.pages

    def cautions(self) -> list[str]:
        """A policy has learnt to live with its rejections. A strategy's author may not know of them."""
        stats = self._main.stats
        if self.has_actions or stats.rejects.total() <= _NOTABLE_REJECTS * stats.orders:
            return []
        [(reason, _)] = stats.rejects.most_common(1)
        return [f"{stats.rejects.total():,} of {stats.orders:,} orders were rejected, most as {reason}"]

    @cached_property
    def _main(self) -> PaperRun:
        return self._play(self.stack, True)

    def _play(self, stack: VenueStack, keeps_decisions: bool) -> PaperRun:
        strategy = self._unused.pop() if self._unused else self._new_strategy()
        self._tape = tape_for(strategy, self._market) if isinstance(self._market, Bars) else self._market
        parts = strategy, self._instruments, self._tape, stack
        return PaperRun(*parts, keeps_decisions=keeps_decisions, has_a_step_a_time=bool(self.bars))

    def _settings(self, own: Rollout) -> PolicySettings:
        """Those of a policy like it, whose largest position is the largest that it held."""
        largest = np.max([np.abs(rows["held"]).max(axis=0) for _, rows in own.spans()], axis=0)
        usual = 0.0 if largest.any() else _SHARE_OF_EQUITY * own.first["equity"] / len(largest)
        host, symbols = self._main.host, {}
        for rules, size in zip(host.instruments, largest.tolist(), strict=True):
            if price := self._tape._survey[rules.symbol_id].first_price / SCALE:
                action = ActionSettings.checked(
                    max_position=max(size, quantity_worth(usual, price, rules.lot_size)),
                    tick_size=rules.tick_size or 1 / SCALE,
                    lot_size=rules.lot_size,
                    min_notional=rules.min_notional,
                )
                symbols[rules.symbol_id] = SymbolSettings(action=action)
        cadence, candle_ns = host.trader.cadence, self._tape.candle_ns
        interval_ns = cadence.interval_ns or int(bool(self.bars))
        interval_ns += -interval_ns % (candle_ns or 1)
        return PolicySettings.checked(
            symbols,
            True,
            cadence.every,
            f"{interval_ns}ns" if interval_ns else None,
            candle_ns=candle_ns,
            decide_on="any" if cadence.on_book and self._tape._survey.has(Kind.LEVEL) else "trades",
        )
