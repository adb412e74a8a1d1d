"""How old the market data is."""

import time

import numpy as np

from tapewise.service.data.source import Source
from tapewise.service.engine.bus import Batch
from tapewise.service.engine.engine import Engine
from tapewise.service.system.clock import LONG_AGO_NS
from tapewise.venue.events import Kind

_FEW_ROWS = 256


class Freshness:
    def __init__(self, engine: Engine, source: Source, max_age_s: float) -> None:
        self.max_age_s, self.is_realtime = max_age_s, source.is_realtime
        self._engine, self._source, self._began = engine, source, time.monotonic()
        self._traded_at: dict[int, float] = {}
        self._unread: list[tuple[Batch, float]] = []
        engine.bus.dispatched.subscribe(self._on_dispatched)
        engine.bus.ticks.subscribe(self._last_trades)

    @property
    def has_data(self) -> bool:
        return any(not self._last_trades().keys().isdisjoint(host.contexts) for host in self._engine.hosts)

    def ages_s(self) -> dict[str, float]:
        """Since each symbol's last trade, or else since the start."""
        registry, traded_at, now = self._engine.broker.registry, self._last_trades(), time.monotonic()
        symbol_ids = (i for host in self._engine.hosts for i in host.strategy.symbols)
        return {str(registry[i].name): now - traded_at.get(i, self._began) for i in symbol_ids}

    def problem(self) -> str | None:
        if not self._source.is_connected:
            return "the feed is not connected"
        name, age_s = max(self.ages_s().items(), key=lambda each: each[1])
        return f"{name} has had no trade for {age_s:.0f} s" if age_s > self.max_age_s else None

    def silence(self) -> str | None:
        """As `problem`, but also before the first trade."""
        return self.problem() or (None if self.has_data else "no trade has come yet")

    def _on_dispatched(self, batch: Batch) -> None:
        """A feed's few rows are read later, as an order may be about to leave. A tape's would pile up."""
        self._unread.append((batch, time.monotonic()))
        if len(batch.events) > _FEW_ROWS:
            self._last_trades()

    def _last_trades(self) -> dict[int, float]:
        for (events, made_ns), at in self._unread:
            if made_ns != LONG_AGO_NS:  # else it refills a gap
                traded = np.unique(events["symbol_id"][events["kind"] == Kind.TRADE.value])
                self._traded_at.update(dict.fromkeys(traded.tolist(), at))
        self._unread.clear()
        return self._traded_at
