"""An exchange's feed as a source: it tells how old its events are, and goes on from a checkpoint."""

import math
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AsyncExitStack
from typing import Any

import numpy as np

from tapewise.service.data.ages import EventAges
from tapewise.service.data.backfill import Backfill
from tapewise.service.data.feed import Feed
from tapewise.service.data.source import FundingSink, Source
from tapewise.service.engine.bus import Batch, EventBus
from tapewise.service.risk.troubles import Troubles
from tapewise.service.system.clock import LONG_AGO_NS, steady_ns
from tapewise.strategies.bundles.bundle import Bundle, manifest_of
from tapewise.strategies.bundles.fitting import fit_to_market, on_venue
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.policy import settings_of
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import EVENT, FUNDING, Events, Kind
from tapewise.venue.instruments import plain_name
from tapewise.venue.profile import VenueProfile
from tapewise.venue.units import SECOND_NS

_SHORTEST_FUNDING_NS = 3_600 * SECOND_NS
_MAX_CLOCK_SLIP_NS = 600 * SECOND_NS
_LATE = "late data"
_FRESH_AGAIN_NS = SECOND_NS  # for so long, since one stream can be late while another is not
_TRADE, _MARK = Kind.TRADE.value, Kind.MARK.value


class FeedSource(Source):
    is_realtime = True

    def __init__(self, feed: Feed, bus: EventBus, troubles: Troubles, max_age_s: float) -> None:
        self.feed, self._bus, self._troubles = feed, bus, troubles
        self._ages, self._max_age_s, self._late_ns = EventAges(feed, max_age_s), max_age_s, 0
        self._last_trades: dict[int, tuple[int, int]] = {}  # by symbol: the id and the time
        self._is_resumed = False
        self._backfills: dict[StrategyHost, Backfill] = {}
        self._sinks: list[FundingSink] = []
        self._announced: dict[int, list[tuple[int, int, float]]] = {}  # by symbol: the last two settlements
        bus.dispatched.subscribe(self._note_trades)
        feed.funding_announced.subscribe(self._announce)
        feed.funding_moved.subscribe(lambda symbol_id, ts_ns: self._announce(symbol_id, ts_ns, math.nan))

    @property
    def is_connected(self) -> bool:
        return self.feed.is_connected

    @property
    def lag_s(self) -> float:
        return self._ages.lag_s

    @property
    def counts(self) -> Mapping[str, int]:
        return self.feed.counts

    @property
    def symbol_names(self) -> Mapping[int, str | None]:
        return {instrument.symbol_id: instrument.name for instrument in self.feed.instruments}

    def give_past(self, host: StrategyHost, rows_done: int, bus: EventBus) -> None:
        self.release(host)
        if host.formulas:
            self._backfills[host] = Backfill(self.feed, bus, host, host.formulas, self._settlements)

    def release(self, host: StrategyHost) -> None:
        if backfill := self._backfills.pop(host, None):
            backfill.close()

    def add_funding_sink(self, sink: FundingSink) -> None:
        self._sinks.append(sink)
        for row in self._settlements():
            _pass_on(sink, *row)

    def remove_funding_sink(self, sink: FundingSink) -> None:
        self._sinks = [each for each in self._sinks if each is not sink]

    def figures(self, last_ts_ns: int) -> dict[str, Any]:
        return {"feed": dict(self.feed.counts)}

    def snapshot(self) -> dict[str, Any]:
        return {"last_trades": self._last_trades}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._last_trades, self._is_resumed = dict(state["last_trades"]), True

    def fit(
        self, bundle: Bundle, venue: VenueProfile | None, allow_mismatch: bool, only: Collection[int]
    ) -> Bundle:
        return fit_to_feed(self.feed, venue, bundle, allow_mismatch, only)

    def check_successor(self, strategy: Strategy, host: StrategyHost) -> None:
        """A feed gives a book whole only once, so a policy that joins must take it over."""
        if self.feed.has_book and (settings := settings_of(strategy)) and (formulas := settings.formulas()):
            followed = {plain_name(instrument.name) for instrument in host.instruments}
            followed |= set(host.formulas.quoted if host.formulas else ())
            for name in formulas.watched:
                if formulas.quote_users(name) and name not in followed:
                    raise InputError(
                        f"the bundle reads the book of {name}, which this strategy has not followed: "
                        "start the daemon again with it"
                    )

    async def start(self, resources: AsyncExitStack) -> None:
        if self._is_resumed:
            self.feed.keeps_trying = True  # it has worked before, and the account needs looking after
            self.feed.resume_after(self._last_trade_rows())
        if self._last_trades:
            await self._add_missed_rates()
        await resources.enter_async_context(self.feed)
        resources.callback(self._release_all)

    async def batches(self) -> AsyncIterator[Batch]:
        feed, refilled = self.feed, 0
        resumed_ns = max((ts_ns for _, ts_ns in self._last_trades.values()), default=0)
        if feed.has_book:  # the one in a checkpoint is old, and must not be traded on
            clears = self._last_trade_rows()
            clears["kind"] = Kind.CLEAR.value
            yield Batch(clears, LONG_AGO_NS)
        while True:
            asked_ns = steady_ns()
            events = await feed.next_batch()
            self._bus.received.publish(events)
            for backfill in self._backfills.values():
                backfill.check_absence(events)
            if resumed_ns:
                _check_clock(events, resumed_ns)
            if self._may_have_missed_funding(events, steady_ns() - asked_ns):
                await self._add_missed_rates()
            # Refilled trades fill the windows, but their prices are past.
            is_past, refilled = feed.counts["refilled"] > refilled, feed.counts["refilled"]
            if resumed_ns and not is_past and _TRADE in events["kind"]:
                resumed_ns = 0
            yield Batch(events, LONG_AGO_NS if is_past else await self._judge_age(events))

    def _release_all(self) -> None:
        for host in list(self._backfills):
            self.release(host)

    def _announce(self, symbol_id: int, ts_ns: int, rate: float) -> None:
        """A rate of NaN calls that settlement off."""
        earlier = [row for row in self._announced.get(symbol_id, ()) if row[0] != ts_ns]
        self._announced[symbol_id] = [*earlier[-1:], row := (ts_ns, symbol_id, rate)]
        for sink in self._sinks:
            _pass_on(sink, *row)
        for host in self._backfills:
            if host.formulas and host.formulas.reads_funding:
                host.call(host.formulas.add_settlements, np.array([row], FUNDING))

    def _settlements(self) -> list[tuple[int, int, float]]:
        return [row for rows in self._announced.values() for row in rows]

    def _note_trades(self, batch: Batch) -> None:
        for ts_ns, _, _, _, trade_id, symbol_id, kind, *_ in batch.events.tolist():
            if kind == _TRADE:
                self._last_trades[symbol_id] = trade_id, ts_ns

    def _last_trade_rows(self) -> Events:
        rows = np.zeros(len(self._last_trades), EVENT)
        rows[["symbol_id", "id", "ts_ns"]] = [(i, *last) for i, last in self._last_trades.items()] or 0
        return rows

    async def _judge_age(self, events: Events) -> int:
        """Return when they were made."""
        made_ns, most_s = await self._ages.made_ns(events), self._max_age_s
        if (now_ns := steady_ns()) - made_ns > most_s * SECOND_NS:
            self._late_ns = now_ns
            self._troubles.set(
                _LATE,
                f"market data is over {most_s:g} s old when it is read. Check the network, and whether this "
                "machine is overloaded or was suspended. Trading goes on once the data is fresh",
            )
        elif now_ns - self._late_ns > _FRESH_AGAIN_NS:
            self._troubles.set(_LATE, None)
        return made_ns

    def _may_have_missed_funding(self, events: Events, waited_ns: int) -> bool:
        """The feed announces only the next one."""
        settled_ns = max(sink.settled_until_ns for sink in self._sinks) if self._sinks and len(events) else 0
        return (
            bool(settled_ns) and max(waited_ns, int(events["ts_ns"][-1]) - settled_ns) > _SHORTEST_FUNDING_NS
        )

    async def _add_missed_rates(self) -> None:
        """The venue pays them as the next event moves its clock on."""
        for instrument in self.feed.instruments if self._sinks else ():
            since_ns = min(filter(None, (sink.settled_until_ns for sink in self._sinks)), default=0)
            rates = await self.feed.fetch_funding_rates(instrument, since_ns)
            for sink in self._sinks:
                sink.add_rates(instrument.symbol_id, rates)


def fit_to_feed(
    feed: Feed, venue: VenueProfile | None, bundle: Bundle, allow_mismatch: bool, only: Collection[int]
) -> Bundle:
    """With no simulated `venue`, the orders are real."""
    symbols, lacks_book = feed.tape_symbols(), not feed.has_book
    bundle = fit_to_market(bundle, symbols, feed.prints, lacks_book, venue, allow_mismatch, only=only)
    is_spot, was_spot, kinds = (
        feed.client.is_spot,
        manifest_of(bundle).venue.market == "spot",
        ("perpetuals", "spot"),
    )
    if venue is None and was_spot != is_spot:
        on_venue(
            bundle,
            None,
            [f"this run trades {kinds[is_spot]}, but it was trained on {kinds[was_spot]}"],
            allow_mismatch,
        )
    return bundle


def _pass_on(sink: FundingSink, ts_ns: int, symbol_id: int, rate: float) -> None:
    if math.isnan(rate):
        sink.drop_rate(symbol_id, ts_ns)
    else:
        sink.add_rates(symbol_id, [(ts_ns, rate)])


def _check_clock(events: Events, resumed_ns: int) -> None:
    """A feed that has gone back in time would have all its trades dropped as repeats."""
    if ((events["kind"] == _MARK) & (events["ts_ns"] < resumed_ns - _MAX_CLOCK_SLIP_NS)).any():
        raise RunError(
            "the feed's time is earlier than the journal's. If it is a replay that has begun again, "
            "start it with --now, or choose a new state folder"
        )
