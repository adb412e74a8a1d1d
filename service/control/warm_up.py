"""Holds orders back after a restart or a swap, until the strategy's view of the market is whole."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from tapewise.service.data.source import Source
from tapewise.service.engine.bus import Batch
from tapewise.service.engine.engine import Engine
from tapewise.service.system.clock import LONG_AGO_NS
from tapewise.strategies.host import StrategyHost
from tapewise.venue.events import Events, Kind


class WarmUp:
    def __init__(self, engine: Engine, source: Source) -> None:
        self._engine, self._source = engine, source
        self._trades_due: dict[int, int] = {}
        self._gaps = 0
        engine.bus.dispatched.subscribe(self._count)

    @property
    def is_on(self) -> bool:
        return bool(self._trades_due)

    @property
    def reason(self) -> str | None:
        return next(filter(None, map(self.reason_for, self._engine.hosts)), None)

    def holds(self, host: StrategyHost) -> bool:
        return not self._trades_due.keys().isdisjoint(host.contexts)

    def reason_for(self, host: StrategyHost) -> str | None:
        """Why it is warming up. Cold formulas hold no order back, since their policy does not decide."""
        if host.formulas and not host.formulas.is_warm:
            return host.formulas.wait_in_words()
        return "the strategy's view of the market is being refilled" if self.holds(host) else None

    def extend(self, trades_due: Mapping[int, int]) -> None:
        """By symbol. With 0, it still waits until the feed has caught up with the present."""
        self._trades_due |= trades_due
        self._gaps = self._source.counts.get("gaps", 0)

    def admit(self, batch: Batch) -> None:
        """It ends before the batch that brings each symbol a new trade with no more due."""
        if self._source.counts.get("gaps", 0) > self._gaps:  # what was missed is lost, so windows fill anew
            self.extend({i: host.warm_up_trades for host in self._engine.hosts for i in host.contexts})
        if batch.made_ns != LONG_AGO_NS:
            for symbol_id in self._awaited_trades(batch.events):
                if self._trades_due[symbol_id] <= 1:
                    del self._trades_due[symbol_id]

    def snapshot(self) -> dict[str, Any]:
        return {"warm_up": self._trades_due}

    def restore(self, state: Mapping[str, Any]) -> None:
        behind = [i for host in self._engine.hosts for i in host.contexts] if state["last_trades"] else []
        self._trades_due = dict.fromkeys(behind, 0) | state["warm_up"]

    def _count(self, batch: Batch) -> None:
        """Apart from `admit`, since a batch may be cut short and its rest admitted again."""
        if self._trades_due:
            for symbol_id, count in self._awaited_trades(batch.events).items():
                self._trades_due[symbol_id] -= count

    def _awaited_trades(self, events: Events) -> Counter[int]:
        traded = events["symbol_id"][events["kind"] == Kind.TRADE.value].tolist()
        return Counter(filter(self._trades_due.__contains__, traded))
