"""How old the market data is."""

import time

import numpy as np

from tapewise.service.session import Session
from tapewise.venue.errors import RunError
from tapewise.venue.events import EVENT, Events, Kind
from tapewise.venue.units import SECOND_NS

_MAX_CLOCK_SLIP_NS = 600 * SECOND_NS
_TRADE, _MARK = Kind.TRADE.value, Kind.MARK.value


class Freshness:
    def __init__(self, session: Session, max_age_s: float) -> None:
        self.max_age_s = max_age_s
        self.last_trades: dict[int, tuple[int, int]] = {}  # of a feed, by symbol: the id and the time
        self._session, self._began = session, time.monotonic()
        self._traded_at: dict[int, float] = {}

    def add(self, events: Events) -> None:
        now = time.monotonic()
        if not self._session.feed:
            traded = events["symbol_id"][events["kind"] == _TRADE]
            self._traded_at.update(dict.fromkeys(traded.tolist(), now))
            return
        for ts_ns, received_ns, _, _, trade_id, symbol_id, kind, *_ in events.tolist():
            if kind == _TRADE:
                self.last_trades[symbol_id] = trade_id, ts_ns
                if received_ns > 0:  # else it refills a gap
                    self._traded_at[symbol_id] = now

    def check_clock(self, events: Events) -> None:
        """A feed that has gone back in time would have all its trades dropped as repeats."""
        last_ns = max((ts_ns for _, ts_ns in self.last_trades.values()), default=0)
        if ((events["kind"] == _MARK) & (events["ts_ns"] < last_ns - _MAX_CLOCK_SLIP_NS)).any():
            raise RunError(
                "the feed's time is earlier than the journal's. If it is a replay that has begun again, "
                "start it with --now, or choose a new state folder"
            )

    def last_trade_rows(self) -> Events:
        rows = np.zeros(len(self.last_trades), EVENT)
        rows[["symbol_id", "id", "ts_ns"]] = [(i, *last) for i, last in self.last_trades.items()] or 0
        return rows

    def ages_s(self) -> dict[str, float]:
        """Since each symbol's last trade, or else since the start."""
        registry, now = self._session.runner.registry, time.monotonic()
        symbol_ids = self._session.strategy.symbols
        return {str(registry[i].name): now - self._traded_at.get(i, self._began) for i in symbol_ids}

    def problem(self) -> str | None:
        if self._session.feed and not self._session.feed.is_connected:
            return "the feed is not connected"
        name, age_s = max(self.ages_s().items(), key=lambda each: each[1])
        if age_s > self.max_age_s:
            return f"{name} has had no trade for {age_s:.0f} s"
        return None

    @property
    def has_data(self) -> bool:
        return not self._traded_at.keys().isdisjoint(self._session.strategy.symbols)
