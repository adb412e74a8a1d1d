"""Runs on an exchange's feed: with the simulated venue, or with real orders."""

import time
import warnings
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tapewise.service.broker import Broker
from tapewise.service.config import RunConfig
from tapewise.service.feed.clients import Client, new_client
from tapewise.service.feed.funding import add_missed_rates, add_rates
from tapewise.service.feed.live import Feed
from tapewise.service.feed.recorder import Recorder
from tapewise.service.keys import read_keys
from tapewise.service.live.broker import CcxtBroker
from tapewise.service.live.opening import gateway_for
from tapewise.service.live.tasks import until_one_ends
from tapewise.service.live.timing import Timing
from tapewise.service.loading import load_strategy
from tapewise.service.paper import PaperBroker
from tapewise.service.pump import Attendant, blaming_strategy, run_from
from tapewise.service.risk.gate import LONG_AGO_NS
from tapewise.service.session import Prepare, Session, registry_of
from tapewise.service.twin.shadow import Twin
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import fit_to_market, instruments_of_bundle
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import EVENT, Events, Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack

_PRESETS = {
    "binanceusdm": "binance_um_futures",
    "bybit": "bybit_linear",
    "okx": "okx_swap",
    "deribit": "deribit",
}


class FeedSession(Session):
    """Paper trading on the feed."""

    def __init__(self, config: RunConfig, bundle: Bundle | None) -> None:
        super().__init__(config.max_queue_events)
        assert config.exchange
        self._config, self._exchange, self._bundle = config, config.exchange, bundle
        trained = bundle._manifest if bundle else None
        names = self._exchange.symbols or [i.name for i in (instruments_of_bundle(bundle) if bundle else ())]
        if not (names and all(names)):
            raise InputError("no symbol to trade: pass --symbol BTC/USDT:USDT, or set exchange.symbols")
        self._client, self._symbols = self._new_client(), dict(enumerate(map(str, names), 1))
        self.feed = self._feed = Feed(
            self._client,
            self._symbols,
            book=bool(trained and trained.tape.has_book)
            if self._exchange.book is None
            else self._exchange.book,
            # Binance has both kinds, so a bundle gets the one that it was trained on.
            prints=trained.tape.prints if trained and self._exchange.name == "binanceusdm" else None,
            on_funding=self._expect_funding,
        )
        self._recorder = Recorder(config.record, self._feed) if config.record else None
        self.stack = self._new_stack()
        self._opening_rows: Events = np.empty(0, EVENT)

    async def open(self, resources: AsyncExitStack, prepare: Prepare | None = None) -> None:
        resources.push_async_callback(self._client.close)
        broker, strategy = await self._open_broker(resources)
        self._host(broker, strategy)
        if broker._risk:
            broker._risk.clock = time.time_ns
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
        self._feed.resume_after(last_trades)
        if self._recorder:
            self._recorder.expect_repeats(last_trades)
        if isinstance(self.broker, PaperBroker) and len(last_trades):
            for instrument in self._feed.instruments:
                await add_missed_rates(
                    self.stack._simulator, self._client, instrument.symbol_id, str(instrument.name)
                )
        if self._feed.has_book:  # the one in the checkpoint is old, and must not be traded on
            self._opening_rows = last_trades.copy()
            self._opening_rows["kind"], self._opening_rows["recv_ts_ns"] = Kind.CLEAR.value, LONG_AGO_NS

    async def run(self, speed: float | None = None, attendant: Attendant | None = None) -> None:
        async def publish() -> None:
            await self.bus.publish(self._opening_rows)
            refilled = 0
            while True:
                batch = await self._feed.next_batch()
                if self._recorder:
                    with suppress(RunError):  # it has logged why, and trading matters more than its tape
                        self._recorder.write(batch)
                # They fill the windows, but their prices are past.
                if self._feed.counts["refilled"] > refilled:
                    refilled, batch = self._feed.counts["refilled"], batch.copy()
                    batch["recv_ts_ns"] = LONG_AGO_NS
                await self.bus.publish(batch)

        await run_from(publish, self.runner, self.bus, attendant)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"feed": dict(self._feed.counts)}

    def _new_stack(self) -> VenueStack:
        venue, preset = self._config.venue, _PRESETS.get(self._exchange.name)
        if preset and not self._bundle and "preset" not in venue.model_fields_set:
            venue = venue.model_copy(update={"preset": preset})
        return venue.new_stack(self._bundle.stack() if self._bundle else None)

    async def _open_broker(self, resources: AsyncExitStack) -> tuple[Broker, Strategy]:
        await self._feed.load()
        instruments, strategy = self._load_strategy(self.stack.profile)
        self.venue_name = self.stack.venue_name()
        registry = registry_of(instruments, self.venue_name)
        return PaperBroker(registry, self.stack, limits=self._config.limits), strategy

    def _load_strategy(self, venue: VenueProfile | None) -> tuple[Sequence[Instrument], Strategy]:
        config, feed, bundle = self._config, self._feed, self._bundle
        if bundle is None:
            symbol_ids = [instrument.symbol_id for instrument in feed.instruments]
            return feed.instruments, load_strategy(str(config.strategy), symbol_ids, config.params)
        symbols, lacks_book = feed.tape_symbols(), self._exchange.book is False
        bundle = fit_to_market(bundle, symbols, feed.prints, lacks_book, venue, config.allow_mismatch)
        trained_on, preset = bundle._manifest.venue.name, _PRESETS.get(self._exchange.name)
        if trained_on in _PRESETS.values() and trained_on != preset:
            warnings.warn(
                f"the bundle was trained with the fees and limits of {trained_on}, "
                f"and those of {self._exchange.name} may differ",
                RuntimeWarning,
                stacklevel=2,
            )
        own = {i.symbol_id: replace(i, name=symbols[i.symbol_id].name) for i in instruments_of_bundle(bundle)}
        return [own.get(listed.symbol_id, listed) for listed in feed.instruments], bundle.policy()

    def _expect_funding(self, symbol_id: int, ts_ns: int, rate: float) -> None:
        """The simulated venue pays the rates that the real one announces."""
        if isinstance(self.broker, PaperBroker):
            add_rates(self.stack._simulator, symbol_id, [(ts_ns, rate)])

    def _new_client(self, **settings: str) -> Client:
        exchange = self._exchange
        return new_client(exchange.name, url=exchange.url, demo=exchange.demo, config=settings)


class LiveSession(FeedSession):
    is_live = True

    def __init__(self, config: RunConfig, bundle: Bundle | None) -> None:
        limits = config.limits
        bounds_size = limits and (limits.max_position or limits.max_notional)
        if not (limits and bounds_size and (limits.max_daily_loss or limits.max_drawdown_pct)):
            raise InputError(
                "--live needs stated limits: max_position or max_notional, and max_daily_loss or "
                "max_drawdown_pct. Set them under [limits], or pass --limit max_position=0.01"
            )
        super().__init__(config, bundle)
        self.timing = Timing()
        self._trading_client = self._new_client(**read_keys())
        self.venue_name = gateway_for(self._trading_client, self._exchange.allow_untested).identity

    async def run(self, speed: float | None = None, attendant: Attendant | None = None) -> None:
        await until_one_ends(super().run(speed, attendant), self._live._has_failed.wait())
        with blaming_strategy():
            self._live._raise_failure()

    async def _open_broker(self, resources: AsyncExitStack) -> tuple[Broker, Strategy]:
        """The broker comes first: a recovery must not wait for the feed."""
        config, instruments = self._config, [Instrument(i, name=name) for i, name in self._symbols.items()]
        self._live = broker = CcxtBroker(
            self._trading_client,
            registry_of(instruments, self._exchange.name),
            state=config.state,
            limits=config.limits,
            allow_untested=self._exchange.allow_untested,
        )
        broker._timing = self.timing
        resources.push_async_callback(self._trading_client.close)
        # The venue counts by address, so its pauses are for the feed's calls too.
        resources.enter_context(broker._gateway.wire.pausing(self._client))
        resources.callback(self._count_last_reports)
        await resources.enter_async_context(broker)
        self._client.set_markets_from_exchange(self._trading_client)
        await self._feed.load()
        _, strategy = self._load_strategy(None)
        self.connection = broker._opened()
        self.twin = broker._twin = Twin(self.stack.profile, self._feed.instruments)
        # One that arose in this very start has not been seen yet, whatever its number.
        self.settle_restriction(broker, broker._opened().restriction_at_start)
        return broker, strategy

    def _count_last_reports(self) -> None:
        """Those that came after the strategy stopped."""
        for report in self._live._take_reports() if hasattr(self, "tally") else ():
            self.tally.add_report(report)
