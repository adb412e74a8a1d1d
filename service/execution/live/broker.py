"""A broker whose orders go to a real exchange."""

import asyncio
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import Any, Self

from tapewise.service.adapters.base.limiter import Call
from tapewise.service.adapters.clients import gateway_for
from tapewise.service.engine.broker import Broker, closing_sizes
from tapewise.service.engine.routing import OrderRouter
from tapewise.service.execution.live.connection import Connection
from tapewise.service.execution.live.opening import greet
from tapewise.service.execution.live.rules import delisting_of
from tapewise.service.execution.live.timing import Timing
from tapewise.service.execution.twin.twin import Twin
from tapewise.service.persistence.journal import Journal
from tapewise.service.risk.limits import RiskLimits
from tapewise.strategies.bundles import deciding
from tapewise.strategies.engine import calls as trader_calls
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.strategy import Strategy
from tapewise.venue.compiler.functions import load_all
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Events
from tapewise.venue.instruments import Instrument, SymbolRegistry
from tapewise.venue.messages import Event, Reason, Report, Request, fill_dict, is_fill


class CcxtBroker(Broker):
    """Use it in `async with`. Entering reconciles with the venue; leaving cancels its working orders.

    `state` is the journal's folder; without one, a restart knows nothing of this run. docs/live.md has more.
    """

    def __init__(
        self,
        exchange: Any,
        registry: SymbolRegistry,
        *,
        state: str | os.PathLike[str] | None = None,
        limits: RiskLimits | Mapping[str, Any] | None = None,
        allow_untested: bool = False,
    ) -> None:
        super().__init__(registry)
        self._gateway = gateway_for(exchange, allow_untested)
        self._folder = None if state is None else Path(state).expanduser()
        self._limits, self._timing = RiskLimits._checked(limits), Timing()
        self._connection: Connection | None = None
        self._resources = AsyncExitStack()
        self._reports: list[Report] = []
        self._fills: list[Report] = []
        self._hosts: dict[int, StrategyHost] = {}
        self._twin: Twin | None = None
        self._was_corrected = self._is_flush_due = self._is_open = False
        self._failure: BaseException | None = None  # what a strategy raised while no caller was there to hear
        self._has_failed = asyncio.Event()

    async def __aenter__(self) -> Self:
        load_all(trader_calls)  # compiling at the first fill would stall the account
        load_all(deciding)
        await self._connect(None)
        return self

    async def _connect(self, journal: Journal | None) -> None:
        """It needs no compiled code. A journal that is given stays the caller's to close."""
        if self._connection:
            raise RunError("this broker has been used: make a new one for a new run")
        if not self.registry.symbol_count():
            raise InputError("the registry is empty: add the symbols before entering the broker")
        async with AsyncExitStack() as resources:
            journal = journal or resources.enter_context(closing(Journal(self._folder)))
            resources.enter_context(self._gateway.rest.governing(self._gateway.exchange))
            greeting = await greet(self._gateway, list(self.registry), journal, self._timing)
            parts = self._gateway, greeting, journal, self._limits, self._timing
            self._connection = connection = Connection(*parts, self._publish, self._note_correction)
            self._risk = risk = connection.risk
            self._exposure, self._troubles = risk.exposure, risk.troubles
            resources.push_async_callback(connection.stop)
            await connection.start()
            self._resources, self._is_open = resources.pop_all(), True

    async def __aexit__(self, kind: object, *_: object) -> None:
        self._is_open = False
        await self._resources.aclose()
        if kind is None:
            self._raise_failure()

    def fills_list(self) -> list[dict[str, Any]]:
        """Every fill since entering. One that belongs to no order of ours has order id 0."""
        return [fill_dict(fill) for fill in self._fills]

    @property
    def _is_busy(self) -> bool:
        """Whether a call to the venue, or a report to a strategy, is under way."""
        orders, sync = self._opened().orders, self._opened().sync
        return bool(orders.placing or orders.canceling or sync.is_busy or self._is_flush_due)

    def _seat(self, strategy: Strategy, router: OrderRouter) -> StrategyHost:
        connection, symbol_ids = self._opened(), sorted(strategy.symbols)
        for instrument in (connection.markets[self._listed(i)].instrument for i in symbol_ids):
            if rival := self._hosts.get(instrument.symbol_id):
                raise InputError(
                    f"{type(rival.hooks).__name__} trades {instrument.name} already. The venue keeps one "
                    "position a symbol, so give a second strategy an account of its own"
                )
        ledger = connection.ledger
        host = strategy._new_host(self._instruments_for(strategy), router, ledger.wallet)
        self._hosts |= dict.fromkeys(symbol_ids, host)
        connection.rules.use(host.instruments)
        router.next_order_id = max(router.next_order_id, ledger.account.first_order_id)
        # The strategy starts from the ledger as it stands, which has these reports in it.
        self._reports = [report for report in self._reports if report.symbol_id not in symbol_ids]
        self._restore_positions(symbol_ids)
        for order in list(ledger.working.values()):
            if (symbol_id := ledger.symbol_ids[order.market]) in symbol_ids:
                request = order.remainder(symbol_id)
                router.adopt(host, request)
                if not strategy._adopt_order(request):
                    connection.orders.cancel(order)
        return host

    def _instruments_for(self, strategy: Strategy) -> Sequence[Instrument]:
        markets = [self._opened().markets[symbol_id] for symbol_id in sorted(strategy.symbols)]
        for market in markets:
            if not market.is_trading:
                raise InputError(delisting_of(market))
        return strategy._fit_to_venue([market.instrument for market in markets])

    def _reseat(self, old: StrategyHost, new: StrategyHost) -> None:
        self._hosts.update({symbol_id: new for symbol_id, host in self._hosts.items() if host is old})
        self._opened().rules.use(new.instruments)

    def _sync_symbols(self) -> None:
        for instrument in self.registry:
            self._listed(instrument.symbol_id)

    def _figures(self) -> dict[str, Any]:
        assert self._connection
        return self._connection.figures()

    def _marks(self) -> dict[int, int]:
        assert self._connection
        marks = self._connection.marks()
        return {i.symbol_id: marks[i.symbol_id] for i in self.registry}

    def _now_s(self) -> float:
        return time.monotonic()

    def _forget_fills(self) -> None:
        self._fills.clear()

    def _wallet(self) -> float:
        return self._opened().ledger.wallet

    def _send(self, request: Request, call: Call = Call.ORDER) -> None:
        if self._twin:
            self._twin.send(request, self._exposure.stakes[request.symbol_id].qty)
        self._opened().send(request, call)

    def _send_closing(self, request: Request) -> None:
        self._send(request, Call.CLOSE)

    def _closing_sizes(self, symbol_id: int, qty: int) -> Iterable[int]:
        """None in a market that has stopped trading: the venue settles that position itself."""
        market = self._opened().markets[symbol_id]
        return closing_sizes(qty, market.instrument, market.max_market_qty) if market.is_trading else ()

    def _has_room_to_close(self) -> bool:
        return self._gateway.rest.limiter.has_room(Call.CLOSE)

    def _refuse(self, request: Request, reason: Reason) -> None:
        self._opened().refuse(request, reason)

    def _show_event(self, event: Event) -> bool:
        self._raise_failure()
        if self._was_corrected:
            self._flush()
        if self._twin:
            self._twin.dispatch_event(event)
        return bool(self._reports)

    def _show_events(self, events: Events, start: int, stop: int) -> int:
        if self._twin:
            self._twin.dispatch_events(events, start, start + 1 if self._reports else stop)
        return start if self._reports else stop

    def _take_reports(self) -> list[Report]:
        reports, self._reports = self._reports, []
        return reports

    def _publish(self, report: Report) -> None:
        self._reports.append(report)
        if is_fill(report):
            self._fills.append(report)
        if self._twin:
            self._twin.hear(report)
        self._flush_soon()

    def _note_correction(self) -> None:
        self._was_corrected = True
        self._flush_soon()

    def _flush_soon(self) -> None:
        """A quiet market must not hold reports back. Nor may a hook run in the midst of the ledger's work."""
        if not self._is_flush_due:
            self._is_flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._is_flush_due = False
        if self._failure or not self._is_open:
            return
        try:
            self._deliver_reports()
        except Exception as error:
            self._failure = error
            self._has_failed.set()
        if self._was_corrected and not self._reports:
            self._was_corrected = False
            self._restore_positions(list(self._hosts))
        self._opened().withdraw()

    def _restore_positions(self, symbol_ids: list[int]) -> None:
        connection = self._opened()
        for symbol_id in symbol_ids:
            holding = connection.ledger.holdings[connection.markets[symbol_id].name]
            host = self._hosts[symbol_id]
            host.call(host.restore, symbol_id, holding.qty, holding.entry_price, connection.ledger.wallet)

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _listed(self, symbol_id: int) -> int:
        if symbol_id not in self._opened().markets:
            raise InputError(
                f"add {self.registry[symbol_id].name} to the registry before entering the broker"
            )
        return symbol_id

    def _opened(self) -> Connection:
        if not (self._is_open and self._connection):
            raise RunError("the broker is not open: use it inside `async with CcxtBroker(...) as broker:`")
        return self._connection
