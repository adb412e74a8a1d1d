"""Runs on an exchange's feed: with the simulated venue, or with real orders."""

from contextlib import AsyncExitStack, suppress
from typing import Any

import numpy as np

from tapewise.service.adapters.clients import gateway_for
from tapewise.service.config import RunConfig
from tapewise.service.data.ages import EventAges
from tapewise.service.data.exchange_setup import ExchangeSetup
from tapewise.service.data.funding import add_missed_rates, add_rates, drop_rate
from tapewise.service.data.recorder import Recorder
from tapewise.service.engine.event_loop import LoopHooks, blaming_strategy, run_from
from tapewise.service.execution.live.broker import CcxtBroker
from tapewise.service.execution.live.rules import delisting_of
from tapewise.service.execution.live.timing import Timing
from tapewise.service.execution.paper import PaperBroker
from tapewise.service.execution.twin.twin import Twin
from tapewise.service.persistence.journal import Journal
from tapewise.service.risk.checks import LONG_AGO_NS
from tapewise.service.risk.limits import check_live_limits
from tapewise.service.session import CannotTrade, Prepare, Session, registry_of
from tapewise.service.system.clock import steady_ns
from tapewise.service.system.keys import read_keys
from tapewise.service.system.tasks import until_one_ends
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_market
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import RunError
from tapewise.venue.events import EVENT, Events, Kind
from tapewise.venue.units import SECOND_NS

_SHORTEST_FUNDING_NS = 3_600 * SECOND_NS
_LATE = "late data"
_FRESH_AGAIN_NS = SECOND_NS  # for so long, since one stream can be late while another is not


class FeedSession(Session):
    """Paper trading on the feed."""

    def __init__(self, config: RunConfig, bundle: Bundle | None) -> None:
        super().__init__(config.max_queue_events)
        self._config, self._setup = config, ExchangeSetup(config, bundle)
        self._client = self._setup.new_client()
        self.feed = self._feed = self._setup.new_feed(self._client, self._expect_funding, self._drop_funding)
        self._recorder = Recorder(config.record, self._feed) if config.record else None
        self.stack = self._setup.new_stack()
        self._opening_rows: Events = np.empty(0, EVENT)
        self._late_ns = 0

    async def open(self, resources: AsyncExitStack, prepare: Prepare | None = None) -> None:
        resources.push_async_callback(self._client.close)
        strategy = await self._open_broker(resources)
        self.runner.add_strategy(strategy)
        if risk := self.broker._risk:
            risk.clock, risk.venue_clock = steady_ns, self._feed.limiter.clock
        self._ages = EventAges(self._feed, self._config.max_data_age_s)
        if self._recorder:
            await resources.enter_async_context(self._recorder)
        await super().open(resources, prepare)
        await resources.enter_async_context(self._feed)

    def fit(self, bundle: Bundle, allow_mismatch: bool) -> Bundle:
        feed, venue = self._feed, self.stack.profile if isinstance(self.broker, PaperBroker) else None
        return fit_to_market(
            bundle, feed.tape_symbols(), feed.prints, not feed.has_book, venue, allow_mismatch
        )

    async def catch_up(self, last_trades: Events) -> None:
        self._feed.keeps_trying = True  # it has worked before, and the account needs looking after
        self._feed.resume_after(last_trades)
        if self._recorder:
            self._recorder.expect_repeats(last_trades)
        if len(last_trades):
            await self._add_missed_rates()
        if self._feed.has_book:  # the one in the checkpoint is old, and must not be traded on
            self._opening_rows = last_trades.copy()
            self._opening_rows["kind"], self._opening_rows["recv_ts_ns"] = Kind.CLEAR.value, LONG_AGO_NS

    async def run(self, speed: float | None = None, attendant: LoopHooks | None = None) -> None:
        async def publish() -> None:
            await self.bus.publish(self._opening_rows)
            refilled = 0
            while True:
                asked_ns = steady_ns()
                batch = await self._feed.next_batch()
                if self._recorder:
                    with suppress(RunError):  # it has logged why, and trading matters more than its tape
                        self._recorder.write(batch)
                if self._may_have_missed_funding(batch, steady_ns() - asked_ns):
                    await self._add_missed_rates()
                # Refilled trades fill the windows, but their prices are past.
                is_past, refilled = self._feed.counts["refilled"] > refilled, self._feed.counts["refilled"]
                made_ns = LONG_AGO_NS if is_past else await self._judge_age(batch)
                batch = batch.copy()
                batch["recv_ts_ns"] = made_ns  # the risk gate counts an event's age from it
                await self.bus.publish(batch)

        await run_from(publish, self.runner, self.bus, attendant)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"feed": dict(self._feed.counts)}

    async def _judge_age(self, batch: Events) -> int:
        """Return when it was made."""
        made_ns, most_s = await self._ages.made_ns(batch), self._config.max_data_age_s
        self.lag_s, now_ns = self._ages.lag_s, steady_ns()
        if now_ns - made_ns > most_s * SECOND_NS:
            self._late_ns = now_ns
            self.broker._troubles.set(
                _LATE,
                f"market data is over {most_s:g} s old when it is read. Check the network, and whether this "
                "machine is overloaded or was suspended. Trading goes on once the data is fresh",
            )
        elif now_ns - self._late_ns > _FRESH_AGAIN_NS:
            self.broker._troubles.set(_LATE, None)
        return made_ns

    async def _open_broker(self, resources: AsyncExitStack) -> Strategy:
        await self._feed.load()
        instruments, strategy = self._setup.load_strategy(self._feed, self.stack.profile)
        self.venue_name = self.stack.venue_name()
        registry = registry_of(instruments, self.venue_name)
        self._attach(PaperBroker(registry, self.stack, limits=self._config.limits))
        return strategy

    def _may_have_missed_funding(self, batch: Events, waited_ns: int) -> bool:
        """The feed announces only the next one."""
        now_ns = self.stack._simulator.venue.now_ns
        skipped_ns = int(batch["ts_ns"][-1]) - now_ns if len(batch) else 0
        return bool(now_ns) and max(waited_ns, skipped_ns) > _SHORTEST_FUNDING_NS

    async def _add_missed_rates(self) -> None:
        if isinstance(self.broker, PaperBroker):
            for instrument in self._feed.instruments:
                parts = self.stack._simulator, self._client, self._feed.limiter
                await add_missed_rates(*parts, instrument.symbol_id, str(instrument.name))

    def _expect_funding(self, symbol_id: int, ts_ns: int, rate: float) -> None:
        """The simulated venue pays the rates that the real one announces."""
        if isinstance(self.broker, PaperBroker):
            add_rates(self.stack._simulator, symbol_id, [(ts_ns, rate)])

    def _drop_funding(self, symbol_id: int, ts_ns: int) -> None:
        if isinstance(self.broker, PaperBroker):
            drop_rate(self.stack._simulator, symbol_id, ts_ns)


class LiveSession(FeedSession):
    is_live = True

    def __init__(self, config: RunConfig, bundle: Bundle | None) -> None:
        check_live_limits(config.limits)
        super().__init__(config, bundle)
        self.timing = Timing()
        self._trading_client = self._setup.new_client(**read_keys())
        self.venue_name = gateway_for(self._trading_client, self._setup.exchange.allow_untested).identity

    async def run(self, speed: float | None = None, attendant: LoopHooks | None = None) -> None:
        await until_one_ends(super().run(speed, attendant), self._live._has_failed.wait())
        with blaming_strategy():
            self._live._raise_failure()

    async def connect(self, resources: AsyncExitStack, journal: Journal | None) -> None:
        config, exchange = self._config, self._setup.exchange
        self._live = broker = CcxtBroker(
            self._trading_client,
            registry_of(self._setup.named_instruments, exchange.name),
            state=config.state,
            limits=config.limits,
            allow_untested=exchange.allow_untested,
        )
        broker._timing = self.timing
        resources.push_async_callback(self._trading_client.close)
        # The venue counts by address, so its budget and its pauses are for the feed's calls too.
        self._feed.limiter = broker._gateway.rest.limiter
        resources.enter_context(broker._gateway.rest.governing(self._client))
        await broker._connect(journal)
        resources.push_async_exit(broker)
        self._attach(broker)
        self.connection = connection = broker._opened()
        self.runner._router.next_order_id = connection.ledger.account.first_order_id
        # One that arose in this very start has not been seen yet, whatever its number.
        self.settle_restriction(broker, connection.restriction_at_start)

    async def _open_broker(self, resources: AsyncExitStack) -> Strategy:
        if not self.connection:
            await self.connect(resources, None)
        connection = self._live._opened()
        for symbol_id in self._setup.symbols:
            if not connection.markets[symbol_id].is_trading:
                raise CannotTrade(delisting_of(connection.markets[symbol_id]))
        self._feed.keeps_trying = connection.has_stake
        self._client.set_markets_from_exchange(self._trading_client)
        await self._feed.load()
        _, strategy = self._setup.load_strategy(self._feed, None)
        self.twin = self._live._twin = Twin(self.stack.profile, self._feed.instruments)
        return strategy
