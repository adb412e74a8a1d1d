"""A broker whose orders go to a real exchange."""

import asyncio
import time
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from typing import Any

from tapewise.service.adapters.base.gateway import Gateway, MarginSetting
from tapewise.service.adapters.base.limiter import Call
from tapewise.service.config import Margin
from tapewise.service.engine.blame import blamed
from tapewise.service.engine.bus import EventBus
from tapewise.service.execution.broker import CannotTrade, SyncHealth, VenueBroker
from tapewise.service.execution.live.connection import Connection
from tapewise.service.execution.live.margins import differences
from tapewise.service.execution.live.opening import check_venue
from tapewise.service.execution.live.rules import delisting_of
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.journal import Journal
from tapewise.service.portfolio.attribution import StrategyTotals
from tapewise.service.portfolio.portfolio import Portfolio
from tapewise.service.risk.checks import RiskChecks
from tapewise.service.risk.limits import RiskLimits
from tapewise.strategies.policy import settings_of
from tapewise.strategies.strategy import Strategy, fit_to_venue
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Events
from tapewise.venue.instruments import Instrument, SymbolRegistry
from tapewise.venue.messages import Reason, Report, Request, is_fill
from tapewise.venue.profile import VenueProfile


class LiveBroker(VenueBroker):
    is_live = True
    connection: Connection  # from `connect` on

    def __init__(
        self,
        registry: SymbolRegistry,
        bus: EventBus,
        gateway: Gateway,
        limits: RiskLimits,
        *,
        margin: Margin | None = None,
        keeps_fills: bool = False,
        owns_client: bool = False,
    ) -> None:
        portfolio = Portfolio()
        risk, venue = RiskChecks(limits, portfolio, gateway.rest.clock), gateway.capabilities
        super().__init__(registry, bus, portfolio, risk, is_spot=venue.is_spot)
        self._margin, self._margins = margin or Margin(), dict[str, MarginSetting]()
        self.gateway, self.venue_name, self.timing = gateway, gateway.identity, Timing()
        self.fills: list[Report] = []
        self.failure: Exception | None = None  # what a strategy raised while no caller was there to hear
        self._keeps_fills, self._owns_client = keeps_fills, owns_client
        if limits.stop_loss_pct:
            self._check_stops()
        self._was_corrected = self._is_flush_due = self._is_open = False
        bus.strategy_added.subscribe(lambda host: self.connection.rules.use(host.instruments))

    @property
    def is_busy(self) -> bool:
        """Whether a call to the venue, or a report to a strategy, is under way."""
        orders, sync = self.connection.orders, self.connection.sync
        return bool(orders.placing or orders.canceling or sync.is_busy or self._is_flush_due)

    def check_usable(self) -> None:
        if hasattr(self, "connection"):
            raise RunError("this broker has been used: make a new one for a new run")
        if not self.registry.symbol_count():
            raise InputError("the registry is empty: add the symbols before entering the broker")

    async def connect(self, resources: AsyncExitStack, journal: Journal | None) -> None:
        """It reconciles with the venue. Closing `resources` cancels its working orders."""
        gateway, journal = self.gateway, journal or resources.enter_context(closing(Journal(None)))
        if self._owns_client:
            resources.push_async_callback(gateway.exchange.close)
        resources.enter_context(gateway.rest.governing(gateway.exchange))
        setup = await check_venue(gateway, list(self.registry), journal, self.timing, self._margin)
        self._margins |= setup.margins
        parts = self.portfolio, self.risk, self.stops, self.timing
        self.connection = Connection(gateway, setup, journal, *parts, self)
        self.liquidations_at_start = self.connection.ledger.totals.liquidations
        resources.push_async_callback(self._disconnect)
        await self.connection.start()
        self.is_connected = self._is_open = True
        self.connection.start_protecting()

    def compare_margins(self, profile: VenueProfile, is_trained: bool) -> None:
        for text in differences(self._margins, profile, is_trained):
            self.connection.sync.note_standing_warning(text)

    def check_listed(self) -> None:
        for instrument in self.registry:
            if not (market := self.connection.markets[instrument.symbol_id]).is_trading:
                raise CannotTrade(delisting_of(market))

    def list_symbols(self) -> None:
        for instrument in self.registry:
            if instrument.symbol_id not in self._opened().markets:
                raise InputError(f"add {instrument.name} to the registry before entering the broker")

    def instruments_for(self, strategy: Strategy) -> Sequence[Instrument]:
        markets = [self.connection.markets[i.symbol_id] for i in super().instruments_for(strategy)]
        for market in markets:
            if not market.is_trading:
                raise InputError(delisting_of(market))
        settings = settings_of(strategy)
        if (settings and settings.stop_loss_pct) or self.risk.stop_loss_pct(strategy.symbols[0]):
            self._check_stops()
        return fit_to_venue(strategy, [market.instrument for market in markets])

    def assign(self, name: str, symbol_ids: Sequence[int]) -> StrategyTotals:
        self.connection.ledger.note_strategy(totals := super().assign(name, symbol_ids))
        return totals

    def share_symbol(self, symbol_id: int, rival: Strategy) -> None:
        raise InputError(
            f"{type(rival).__name__} trades {self.registry[symbol_id].name} already. The venue keeps one "
            "position a symbol, so give a second strategy an account of its own"
        )

    def forget_reports_of(self, symbol_ids: Collection[int]) -> None:
        self.simulator.reports = [each for each in self.simulator.reports if each.symbol_id not in symbol_ids]

    def prepare(self, events: Events | None) -> None:
        if self.failure:
            raise self.failure
        if self._was_corrected:
            self._flush()

    def refuse(self, request: Request, reason: Reason) -> None:
        self._opened().refuse(request, reason)

    def rules_of(self, symbol_id: int) -> Instrument | None:
        market = self.connection.markets[symbol_id]
        return market.instrument if market.is_trading else None

    def forget_entries(self, until_ns: int) -> None:
        self.connection.ledger.forget_entries(until_ns)

    def has_room_to_close(self) -> bool:
        return self.gateway.rest.limiter.has_room(Call.CLOSE)

    def figures(self) -> dict[str, Any]:
        return self.connection.figures()

    def worth(self) -> tuple[float, float, float, float]:
        figures = self.figures()
        return figures["equity_at_mark"], figures["fees"], figures["funding"], figures["transfers"]

    def marks(self) -> dict[int, int]:
        marks = self.connection.marks()
        return {i.symbol_id: marks[i.symbol_id] for i in self.registry}

    def now_s(self, report: Report | None = None) -> float:
        return time.monotonic()

    def listed_instruments(self) -> list[Instrument]:
        listed = (self.connection.markets[i.symbol_id] for i in self.registry)
        return [replace(each.instrument, name=self.gateway.symbol_of(each)) for each in listed]

    def health(self) -> SyncHealth | None:
        if not self.is_connected:
            return None
        sync = self.connection.sync
        return SyncHealth(
            sync.passes, sync.reconciled_at, sync.margin_calls, sync.recent_warnings, sync.is_cut_off
        )

    def take_warnings(self) -> list[tuple[str, str]]:
        waiting = self.connection.sync.warnings
        return [waiting.popleft() for _ in range(len(waiting))]

    def on_report(self, report: Report) -> None:
        attribution = self.portfolio.attribution
        self.simulator.reports.append(
            attribution.for_its_strategy(report) if attribution.is_shared else report
        )
        if self._keeps_fills and is_fill(report):
            self.fills.append(report)
        self._flush_soon()

    def on_corrected(self) -> None:
        self._was_corrected = True
        self._flush_soon()

    def _send(self, request: Request, is_closing: bool) -> None:
        self._opened().send(request, Call.CLOSE if is_closing else Call.ORDER)

    def _largest_market_order(self, symbol_id: int) -> int | None:
        return self.connection.markets[symbol_id].max_market_qty

    def _send_protective(self, request: Request) -> None:
        """Also while the run winds down, when nothing else may be sent."""
        self.connection.send(request, Call.CLOSE)

    def _check_stops(self) -> None:
        if not self.gateway.capabilities.stop_triggers:
            raise InputError(f"stop_loss_pct needs stop orders, and tapewise has none on {self.venue_name}")

    async def _disconnect(self) -> None:
        self._is_open = False
        await self.connection.stop()

    def _flush_soon(self) -> None:
        """A quiet market must not hold reports back. Nor may a hook run in the midst of the ledger's work."""
        if not self._is_flush_due:
            self._is_flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._is_flush_due = False
        if self.is_connected:
            self.connection.protect()
        if self.failure or not self._is_open:
            return
        try:
            if self.listener:
                self.listener.deliver_reports()
        except Exception as error:
            self.failure = error
            self.bus.failures.publish(blamed(error))
        if self._was_corrected and self.listener and not self.simulator.reports:
            self._was_corrected = False
            self.listener.correct_positions()
        self.connection.withdraw()

    def _opened(self) -> Connection:
        if not self._is_open:
            raise RunError("the broker is not open: use it inside `async with CcxtBroker(...) as broker:`")
        return self.connection
