"""Puts another strategy in the place of a running one, between two events."""

from collections import deque
from collections.abc import Callable

from tapewise.replay.arrays import join
from tapewise.service.control.warm_up import WarmUp
from tapewise.service.data.source import Source
from tapewise.service.engine.bus import Batch
from tapewise.service.engine.engine import Engine
from tapewise.strategies.handover import inherit_account, inherit_all, inherit_market, inherit_memory
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.observer import observer_of
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events

_RECENT_EVENTS = 20_000


class Swapper:
    def __init__(self, engine: Engine, source: Source, warm_up: WarmUp) -> None:
        self._engine, self._source, self._warm_up = engine, source, warm_up
        self._recent: deque[Events] = deque()
        self._recent_rows = 0
        engine.bus.dispatched.subscribe(self._remember)

    def recent_events(self) -> Events:
        """To fill a new policy's windows."""
        return join(list(self._recent))

    def check(self, strategy: Strategy, old: StrategyHost) -> None:
        if sorted(strategy.symbols) != sorted(old.strategy.symbols):
            names = self._source.symbol_names
            own, running = (
                ", ".join(str(names.get(i) or i) for i in s.symbols) for s in (strategy, old.strategy)
            )
            raise InputError(
                f"the bundle trades {own}, but the strategy that it would follow trades {running}"
            )

    def swap(
        self,
        old: StrategyHost,
        strategy: Strategy,
        kind: Callable[..., StrategyHost],
        on_paper: StrategyHost | None,
    ) -> StrategyHost:
        """`on_paper` is a copy of the new strategy that has followed the market up to this event."""
        engine = self._engine
        self._source.prepare(strategy)
        new = engine.replace_strategy(old, strategy, kind)
        self._source.release(old)
        due, before, after = {}, observer_of(old.strategy), observer_of(strategy)
        if not inherit_all(old, new):
            due = inherit_market(on_paper or old, new, self.recent_events())
            inherit_account(old, new)
            engine.hand_over_account(new)
        elif before and after and not (old.has_failed or on_paper):
            after.take_over(before)
        if on_paper:
            inherit_memory(on_paper, new)
        for symbol_id, count in after.trades_lacking().items() if after else ():
            due[symbol_id] = max(count, due.get(symbol_id, 0))
        if due:
            self._warm_up.extend(due)
        self._source.give_past(new, engine.rows_done, engine.bus)
        return new

    def _remember(self, batch: Batch) -> None:
        self._recent.append(batch.events)
        self._recent_rows += len(batch.events)
        while self._recent_rows - len(self._recent[0]) >= _RECENT_EVENTS:
            self._recent_rows -= len(self._recent.popleft())
