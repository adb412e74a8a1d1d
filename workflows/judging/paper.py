"""A strategy's run on paper, written down as an env's is."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.replay.row_file import RowFile, divert_fills, rows_in_a_chunk
from tapewise.replay.tape import Tape
from tapewise.service.assembly.run import register
from tapewise.service.engine.blame import blaming_strategy
from tapewise.service.engine.bus import EventBus
from tapewise.service.engine.engine import Engine
from tapewise.service.execution.paper import SimulatedBroker
from tapewise.service.monitoring.decisions import DecisionPage, DecisionRecorder
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.policy import RLPolicy
from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.tasks.rules import RuleStrategy
from tapewise.training.engine.playing import note_markets
from tapewise.training.evaluation.steps import Rollout, add_steps, step_row
from tapewise.venue.engine.calls import equity_at_mark
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument, SymbolRegistry
from tapewise.venue.messages import Event, Report, Status
from tapewise.venue.simulator import Simulator
from tapewise.venue.stack import VenueStack

_LIQUIDATION = Status.LIQUIDATION.value


class PaperRun:
    """A step a decision, as in an env: it ends at the first liquidation, or after `most_steps`."""

    def __init__(
        self,
        strategy: Strategy,
        instruments: Iterable[Instrument],
        tape: Tape,
        stack: VenueStack,
        *,
        most_steps: float = np.inf,
        has_a_step_a_time: bool = False,
        keeps_decisions: bool = False,
    ) -> None:
        stack, bus = stack.copy(), EventBus()
        registry = register(SymbolRegistry(), instruments, stack.venue_name())
        engine = Engine(SimulatedBroker(registry, bus, stack, keeps_fills=True))
        engine.symbol_names = {i: symbol.name for i, symbol in tape.symbols.items()}
        # One with a cadence of its own tells of each decision afterwards, before its orders fill.
        steps: _Steps
        tells_afterwards = strategy._has_own_cadence
        kind = (
            StrategyHost if tells_afterwards else partial(_NotingHost, note=lambda ts_ns: steps.note(ts_ns))
        )
        self.host = host = engine.add_strategy(strategy, kind)
        self.stats = engine.stats
        simulator, fills = stack._simulator, divert_fills(stack._simulator)
        self.settings = strategy._settings if isinstance(strategy, RLPolicy | RuleStrategy) else None
        steps = _Steps(simulator, host.trader, self.settings, most_steps, has_a_step_a_time)
        self._pages, self._page_ends = RowFile(np.dtype(np.uint8)), [0]
        if keeps_decisions:
            self._recorder = DecisionRecorder(engine, self._keep_pages)
        if tells_afterwards:
            bus.decisions.subscribe(lambda *_: steps.note(host.now_ns))
        bus.decisions.subscribe(steps.note_action)
        bus.reports.subscribe(_end_at_liquidation)
        with blaming_strategy():
            engine.start()
            with suppress(_Ended):
                engine.replay(tape)
            engine.stop()
        if keeps_decisions:
            self._keep_pages()
        simulator.store_fills()
        account, last_ns = simulator.venue.account, max(tape._survey[i].last_ts_ns for i in strategy.symbols)
        written = steps.finish(min(last_ns, simulator.venue.now_ns), tells_afterwards)
        self.rollout = Rollout(
            written, fills, account.liquidations > 0, account.fees_paid, account.funding_paid
        )

    def pages(self) -> Iterator[DecisionPage]:
        for start, stop in zip(self._page_ends, self._page_ends[1:], strict=False):
            yield DecisionPage.unpacked(self._pages.read(start, stop).tobytes())

    def _keep_pages(self) -> None:
        for page in self._recorder.take():
            self._pages.add(np.frombuffer(page.packed(), np.uint8))
            self._page_ends.append(len(self._pages))


class _Ended(BaseException):
    """No Exception, which a strategy's own code might catch."""


def _end_at_liquidation(report: Report) -> None:
    if report.status == _LIQUIDATION:
        raise _Ended


class _NotingHost(StrategyHost):
    def __init__(self, *args: Any, note: Callable[[int], None]) -> None:
        super().__init__(*args)
        self._note = note

    def call_hook(self, event: Event, is_decision: bool) -> None:
        if is_decision:
            self._note(event[0])
        StrategyHost.call_hook(self, event, is_decision)


class _Steps:
    def __init__(
        self,
        simulator: Simulator,
        trader: Trader,
        settings: PolicySettings | None,
        most: float,
        has_one_a_time: bool,
    ) -> None:
        symbols, notes, self._settings = (
            len(trader.symbols),
            len(settings.task.notes) if settings else 0,
            settings,
        )
        self._simulator, self._trader, self._has_one_a_time = simulator, trader, has_one_a_time
        self._file, self._most, self._last_ns = RowFile(step_row(symbols, notes)), most, -1
        self._size = int(min(rows_in_a_chunk(self._file.dtype), most + 1))
        self._times, self._equity, self._last_equity = array("q"), array("d"), simulator.equity_at_mark()
        self._markets, self._targets = (
            np.empty((self._size, (2 + notes) * symbols)),
            np.full((self._size, symbols), np.nan),
        )

    def note(self, ts_ns: int) -> None:
        if self._has_one_a_time and ts_ns == self._last_ns:
            return
        venue, times, self._last_ns = self._simulator.venue, self._times, ts_ns
        note_markets(venue, self._trader, self._markets, len(times))
        times.append(ts_ns)
        self._equity.append(equity_at_mark(venue))
        if len(times) == self._size:
            self._flush()
            if len(self._file) > self._most:
                raise _Ended

    def note_action(self, observation: Any, action: NDArray[np.float64], *_: object) -> None:
        gists = self._settings.gists_of(action[None]) if self._settings else action
        self._targets[len(self._times)] = gists

    def finish(self, end_ns: int, needs_last_step: bool) -> RowFile:
        """The account at the end is a step of its own, unless the last decision saw it so."""
        self._flush()
        has_moved = end_ns > self._last_ns or self._simulator.equity_at_mark() != self._last_equity
        if 0 < len(self._file) <= self._most and (has_moved or needs_last_step):
            self._has_one_a_time, self._most = False, np.inf
            self.note(max(end_ns, self._last_ns))
            self._flush()
        if len(self._file) < 2:
            raise InputError(
                "the strategy made no decision before the last trade, so there is nothing to judge"
            )
        return self._file

    def _flush(self) -> None:
        if count := len(self._times):
            equity, asked = np.array(self._equity), self._targets[min(count, self._size - 1)].copy()
            rewards = np.diff(equity, prepend=self._last_equity if len(self._file) else equity[0])
            add_steps(
                self._file,
                np.array(self._times),
                equity,
                rewards,
                self._markets[:count],
                self._targets[:count],
            )
            self._times, self._equity, self._last_equity = array("q"), array("d"), equity[-1]
            self._targets[:] = np.nan
            self._targets[0] = asked if count < self._size else np.nan
            self._size = int(min(self._size, max(self._most + 1 - len(self._file), 1)))
