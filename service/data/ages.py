"""When market events were made. Their receipt does not tell: a backlog is read all at once."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

import ccxt

from tapewise.service.adapters.base.limiter import Call
from tapewise.service.data.feed import Feed
from tapewise.service.system.clock import steady_ns
from tapewise.venue.events import EVENT, Events, Kind
from tapewise.venue.units import MS_NS, SECOND_NS

# Events further than this from the exchange's clock come from a replay, which keeps a time of its own.
_MAX_LEAD_NS, _MAX_LAG_NS = 5 * SECOND_NS, 600 * SECOND_NS
_CLOCK_LIFE_NS = 660 * SECOND_NS  # a live broker reads the same clock a little more often
_CLOCK_RETRY_NS = 10 * SECOND_NS
_PATIENCE_S = 2.0
_MAX_READINGS = 256
_TRADE, _CLEAR, _MARK = Kind.TRADE.value, Kind.CLEAR.value, Kind.MARK.value
_TIME, _RECEIVED, _KIND = map(list(EVENT.fields or ()).index, ("ts_ns", "recv_ts_ns", "kind"))


class EventAges:
    def __init__(self, feed: Feed, max_age_s: float) -> None:
        self.lag_s = 0.0  # from the latest event's own time to its receipt, by the exchange's clock
        self._feed, self._clock, self._interval_ns = feed, feed.limiter.clock, max_age_s / 2 * SECOND_NS
        # Of a replay: when we asked, and the time that it had reached.
        self._readings = deque([(steady_ns(), 0)], maxlen=_MAX_READINGS)
        self._clock_tried_ns = self._replay_tried_ns = 0

    async def made_ns(self, events: Events) -> int:
        """When the oldest was made, on the steady clock. It is never later than its receipt."""
        rows = events.tolist()  # a batch is small, and NumPy is slow to start on one after a wait
        received_ns: int = rows[0][_RECEIVED]
        if any(row[_KIND] == _CLEAR for row in rows):  # a snapshot bears the time of the book's last change
            rows = [row for row in rows if row[_KIND] in (_TRADE, _MARK)]
        if not rows:
            return received_ns
        await self._keep_clock()
        ts_ns, offset_ns = min(rows)[_TIME], self._clock.offset_ns
        self.lag_s = (rows[-1][_RECEIVED] + offset_ns - rows[-1][_TIME]) / SECOND_NS
        if self._clock.asked_ns and -_MAX_LEAD_NS < received_ns + offset_ns - ts_ns < _MAX_LAG_NS:
            return min(int(ts_ns) - offset_ns, received_ns)
        await self._keep_readings()
        return min(self._replayed_ns(ts_ns) or received_ns, received_ns)

    def _replayed_ns(self, ts_ns: int) -> int:
        """As at real speed, but no earlier than the last reading that had not reached it. 0 if none has."""
        made_ns = 0
        for asked_ns, reached_ns in reversed(self._readings):
            if reached_ns <= ts_ns:
                return made_ns and max(made_ns, asked_ns)
            made_ns = asked_ns - (reached_ns - ts_ns)
        return made_ns

    async def _keep_clock(self) -> None:
        now_ns = steady_ns()
        if now_ns - self._clock.asked_ns > _CLOCK_LIFE_NS and now_ns - self._clock_tried_ns > _CLOCK_RETRY_NS:
            self._clock_tried_ns = now_ns
            if venue_ms := await self._ask(self._feed.fetch_time_ms):
                self._clock.set(venue_ms, now_ns)

    async def _keep_readings(self) -> None:
        if (now_ns := steady_ns()) - self._replay_tried_ns > self._interval_ns:
            self._replay_tried_ns = now_ns
            if reached_ms := await self._ask(self._feed.fetch_market_time_ms):
                self._readings.append((now_ns, reached_ms * MS_NS))

    async def _ask(self, request: Callable[[], Awaitable[int | None]]) -> int | None:
        """Once, and briefly, since the events wait meanwhile."""
        try:
            async with asyncio.timeout(_PATIENCE_S):
                return await request() if self._feed.limiter.try_take(Call.QUERY, 1) else None
        except (TimeoutError, ccxt.BaseError, LookupError, TypeError, ValueError):
            return None
