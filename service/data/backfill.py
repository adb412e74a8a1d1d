"""Warms a policy's formulas from an exchange's history, while the feed goes on."""

import asyncio
from collections.abc import Callable, Mapping

import numpy as np
import structlog

from tapewise.replay.arrays import join
from tapewise.replay.source import Funding
from tapewise.service.data.feed import Feed
from tapewise.service.engine.bus import Batch, EventBus
from tapewise.service.system.clock import LONG_AGO_NS
from tapewise.strategies.engine.state import Trader
from tapewise.strategies.formulas.running import Need, RunningFormulas
from tapewise.strategies.host import StrategyHost
from tapewise.venue.events import FUNDING, Events, Kind
from tapewise.venue.units import DAY_NS, MINUTE_NS, SECOND_NS

# A shorter one leaves only book updates and marks out, since trades are refilled.
_LONGEST_ABSENCE_NS = 30 * SECOND_NS
_REACHES = 1, 8, 64, 512  # times what is needed: a count of trades or of bars takes an unknown time
_RETRY_WAITS_S = 5, 30, 300
_FUNDING_MARGIN_NS = 2 * DAY_NS  # two settlements tell the interval
_TRADE, _MARK = Kind.TRADE.value, Kind.MARK.value
_log = structlog.get_logger()


class Backfill:
    """For one strategy. `bus` is that of its engine, and `announced` gives the feed's latest settlements."""

    def __init__(
        self,
        feed: Feed,
        bus: EventBus,
        host: StrategyHost,
        formulas: RunningFormulas,
        announced: Callable[[], list[tuple[int, int, float]]],
    ) -> None:
        self._feed, self._bus, self._host, self._formulas, self._announced = (
            feed,
            bus,
            host,
            formulas,
            announced,
        )
        self._task: asyncio.Task[None] | None = None
        self._dispatched: asyncio.Queue[Batch] | None = None  # during a fetch
        self._seen_ns, self._reconnects = formulas.now_ns, -1
        bus.dispatched.subscribe(self._keep)
        host.call(formulas.add_settlements, self._settlements([]))
        if not formulas.is_warm:
            self._begin()

    def check_absence(self, events: Events) -> None:
        """Before these are dispatched. After a long restart or disconnect, the formulas start again."""
        if not len(events):
            return
        seen_ns, self._seen_ns = self._seen_ns, max(self._seen_ns, int(events["ts_ns"][-1]))
        if self._feed.counts["reconnects"] != self._reconnects and self._feed.is_connected:
            self._reconnects = self._feed.counts["reconnects"]
            if seen_ns and self._seen_ns - seen_ns > _LONGEST_ABSENCE_NS:
                _log.info("the formulas warm up again", missed_s=(self._seen_ns - seen_ns) // SECOND_NS)
                self._begin()

    def close(self) -> None:
        self._cancel()
        self._bus.dispatched.unsubscribe(self._keep)

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._dispatched = None

    def _begin(self) -> None:
        self._cancel()
        self._host.call(self._formulas.await_past)
        self._task = asyncio.create_task(self._warm(self._host, self._formulas))

    async def _warm(self, host: StrategyHost, formulas: RunningFormulas) -> None:
        has_book = self._feed.has_book
        try:
            host.call(formulas.adopt, spare := await self._rebuilt(formulas))
            for wait_s in _RETRY_WAITS_S if formulas.lacks_past(has_book, spare) else ():
                await asyncio.sleep(wait_s)
                if not formulas.lacks_past(has_book):
                    break
                # Only if that mends it, since windows over the book would start again.
                if not formulas.lacks_past(has_book, spare := await self._rebuilt(formulas)):
                    host.call(formulas.adopt, spare)
                    break
        except Exception as error:
            self._bus.failures.publish(error)

    async def _rebuilt(self, formulas: RunningFormulas) -> Trader:
        """It has seen all that the engine has, so nothing may be awaited before it is adopted."""
        has_book, queue = self._feed.has_book, asyncio.Queue[Batch]()
        needs, self._dispatched = formulas.needs(has_book), queue
        last_trades = await _next_trades(queue, set(needs))
        rates, since, rows = await self._fetch_rates(needs, last_trades), join([]), -1
        for reach in _REACHES:
            past = await self._fetch(needs, last_trades, reach)
            since = join([since, *(queue.get_nowait().events for _ in range(queue.qsize()))])
            since = since[np.isin(since["kind"], (_TRADE, _MARK))]
            spare = formulas.rebuilt(self._settlements(rates), past, since, has_book)
            if len(past) <= rows or not formulas.lacks_past(has_book, spare):
                break
            rows = len(past)
        self._dispatched = None
        if needs:
            _log.info("history fetched", events=len(past), still_cold=formulas.cold_features(spare))
        return spare

    async def _fetch(
        self, needs: Mapping[int, Need], last_trades: Mapping[int, tuple[int, int]], reach: int
    ) -> Events:
        parts: list[Events] = []
        for symbol_id, need in needs.items():
            if need.trades_ns is None and not need.bars_ns:
                continue
            trades_ns = 0 if need.trades_ns is None else max(need.trades_ns, (reach > 1) * MINUTE_NS // 8)
            bars_ns = {span_ns: back_ns * reach for span_ns, back_ns in need.bars_ns.items()}
            past = await self._feed.fetch_past(symbol_id, trades_ns * reach, bars_ns, last_trades[symbol_id])
            past.candles["more"] = 1
            parts += past
        events = join(parts)
        return events[np.argsort(events["ts_ns"], kind="stable")]

    async def _fetch_rates(
        self, needs: Mapping[int, Need], last_trades: Mapping[int, tuple[int, int]]
    ) -> list[tuple[int, int, float]]:
        rates = []
        for instrument in self._feed.instruments:
            if (need := needs.get(symbol_id := instrument.symbol_id)) and need.funding_ns is not None:
                after_ns = max(last_trades[symbol_id][1] - need.funding_ns - _FUNDING_MARGIN_NS, 0)
                settled = await self._feed.fetch_funding_rates(instrument, after_ns)
                rates += [(ts_ns, symbol_id, rate) for ts_ns, rate in settled]
        return rates

    def _settlements(self, fetched: list[tuple[int, int, float]]) -> Funding:
        return np.array([*self._announced(), *fetched], FUNDING)

    def _keep(self, batch: Batch) -> None:
        if self._dispatched:
            self._dispatched.put_nowait(batch)


async def _next_trades(dispatched: asyncio.Queue[Batch], symbol_ids: set[int]) -> dict[int, tuple[int, int]]:
    """Once each has had a trade of the present: every symbol's latest, as its id and its time."""
    last_trades: dict[int, tuple[int, int]] = {}
    while symbol_ids or dispatched.qsize():
        events, made_ns = await dispatched.get()
        trades = events[events["kind"] == _TRADE][["symbol_id", "id", "ts_ns"]].tolist()
        last_trades |= {symbol_id: (trade_id, ts_ns) for symbol_id, trade_id, ts_ns in trades}
        if made_ns != LONG_AGO_NS:
            symbol_ids -= {symbol_id for symbol_id, _, _ in trades}
    return last_trades
