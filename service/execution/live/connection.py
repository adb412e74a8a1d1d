"""A live account from start to stop. Every start is a recovery."""

import asyncio
import math
import secrets
from contextlib import suppress
from typing import Any, Protocol

import structlog

from tapewise.service.adapters.base.gateway import Gateway
from tapewise.service.adapters.base.limiter import Call
from tapewise.service.engine.broker import refusal_of
from tapewise.service.engine.protective_stops import ProtectiveStops
from tapewise.service.execution.live.account_sync import AccountSync
from tapewise.service.execution.live.audit import Audit
from tapewise.service.execution.live.dead_mans_switch import DeadMansSwitch
from tapewise.service.execution.live.ledger import PROTECTIVE_MARK, Ledger
from tapewise.service.execution.live.opening import VenueSetup, first_stop_id, open_account
from tapewise.service.execution.live.order_manager import OrderManager
from tapewise.service.execution.live.reconciler import Reconciler
from tapewise.service.execution.live.rules import SUSPECT_REASONS, MarketRules
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.lifecycle import State
from tapewise.service.persistence.records import Note, OrderRecord
from tapewise.service.portfolio.portfolio import Portfolio
from tapewise.service.portfolio.valuation import gain_at
from tapewise.service.risk.checks import RiskChecks
from tapewise.service.risk.status import RiskState
from tapewise.service.system.clock import steady_ns
from tapewise.service.system.tasks import Tasks
from tapewise.venue.errors import RunError
from tapewise.venue.messages import (
    BUY,
    Reason,
    Report,
    Request,
    Status,
    cancel_request,
    is_cancel,
    is_final,
    is_stop,
    is_stop_loss,
)
from tapewise.venue.units import MINUTE_NS, SCALE

_POLL_S = 0.01
_MARKETS_A_START = 100  # the tightest request budget lets a start read about 300 a minute
_log = structlog.get_logger()


class AccountListener(Protocol):
    def on_report(self, report: Report) -> None:
        """The portfolio and the risk checks have it already."""

    def on_corrected(self) -> None:
        """The portfolio has changed with no report."""


class Connection:
    """It keeps the portfolio as the ledger has it, and the ledger as the venue has it."""

    def __init__(
        self,
        gateway: Gateway,
        setup: VenueSetup,
        journal: Journal,
        portfolio: Portfolio,
        risk: RiskChecks,
        stops: ProtectiveStops,
        timing: Timing,
        listener: AccountListener,
    ) -> None:
        self.gateway, self.journal, self.risk = gateway, journal, risk
        self._portfolio, self._timing, self._listener = portfolio, timing, listener
        self._stops, self._is_protecting = stops, False
        self._cancels_to_answer: set[int] = set()
        self._tasks, self._clock = Tasks(self._on_crash), gateway.rest.clock
        self.ledger = ledger = Ledger(
            journal,
            open_account(journal, gateway.identity, setup.markets),
            {market.name: market.instrument.symbol_id for market in setup.markets},
            self._on_report,
            risk.halt,
            on_corrected=self._correct,
            now_ns=self._clock.now_ns,
            unrealized=self._unrealized,
            attribution=portfolio.attribution,
            coins={market.name: market.coin for market in setup.markets if market.coin},
        )
        # Random in part, so that not even a journal restored from a backup can repeat a client id.
        self._client_prefix = ledger.client_prefix + secrets.token_hex(4)
        gateway.tag, stops.last_order_id = ledger.client_prefix, first_stop_id(journal)

        self.rules = rules = MarketRules(gateway, setup.markets, risk.troubles, timing)
        self.markets = rules.markets
        self.orders = orders = OrderManager(gateway, ledger, self._tasks, timing)
        self._audit = audit = Audit(gateway, ledger, portfolio, risk, timing, rules.is_trading)
        self.reconciler = Reconciler(gateway, ledger, orders, audit, timing, rules.is_trading)
        # A venue refuses queries about a symbol that it has dropped, so a failure puts the rules in doubt.
        self.sync = AccountSync(gateway, ledger, orders, self.reconciler, audit, risk, timing, rules.suspect)
        self._switch = DeadMansSwitch(
            gateway, ledger, self.reconciler.foreign, timing, rules.is_trading, stops.is_kept_for
        )
        self._recover(setup)

    async def start(self) -> None:
        if self.risk.status.state != RiskState.RUNNING:
            self.risk.announce()
        await self.sync.price_fees()
        self.sync.start(self._tasks)
        self._tasks.start(self.rules.keep())
        patience_s = self._timing.start_s * math.ceil(len(self.markets) / _MARKETS_A_START)
        try:
            await asyncio.wait_for(self.sync.has_reconciled.wait(), patience_s)
        except TimeoutError:
            why = self.sync.last_failure or "it does not answer"
            raise RunError(f"cannot reconcile with {self.gateway.identity}: {why}") from None
        self._note_opening_equity()
        figures = self.figures()
        _log.info("reconciled", **{name: figures[name] for name in ("positions", "working_orders", "equity")})
        self._stops.keep_for(self.markets)
        self._tasks.start(self._keep_watch())
        self._tasks.start(self._switch.keep())

    def start_protecting(self) -> None:
        self._is_protecting = not self._timing.stops_wait_for_trades
        self.protect()

    def protect(self, retries: bool = False) -> None:
        if self._is_protecting:
            self._stops.follow_all(retries=retries)

    async def stop(self) -> None:
        """Nobody will watch our orders, so they are cancelled. Positions stay, and their stops."""
        try:
            if self.sync.has_reconciled.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wind_down(), self._timing.stop_s)
        finally:
            self._is_protecting = False
            await self._tasks.stop()
            self.journal.save(self.risk.status, self.ledger.totals)
        if ids := [order.client_id for order in self._unfinished()]:
            _log.error("orders may still be working: check the venue, or start again", client_ids=ids)
        else:
            await self._switch.disarm()

    def send(self, request: Request, call: Call = Call.ORDER) -> None:
        if is_cancel(request):
            self._cancel(request)
        elif reason := self._fault_of(request, call):
            self.refuse(request, reason)
        else:
            order_id, symbol_id, side, price, qty, tif, reduce_only, kind, is_protective = request
            client_id = f"{self._client_prefix}{PROTECTIVE_MARK * is_protective}{abs(order_id)}"
            terms = self.markets[symbol_id].name, side, price, qty, tif, reduce_only, self._clock.now_ns()
            order = OrderRecord(client_id, order_id, *terms, type=kind, is_protective=is_protective)
            self.ledger.totals.orders += 1
            self.orders.place(order, is_closing=call is Call.CLOSE)

    def refuse(self, request: Request, reason: Reason) -> None:
        if not is_cancel(request):
            self.ledger.totals.orders += 1
            self.ledger.totals.add_reject(reason)
        self._on_report(refusal_of(request, reason, self._clock.now_ns(), self.ledger.wallet))

    def withdraw(self) -> None:
        for request in self.risk.withdrawals():
            if order := self.ledger.working.get(request.order_id):
                self.orders.cancel(order)

    def marks(self) -> dict[int, int]:
        """The feed's price or, until it has one, the venue's mark of the position. Else 0."""
        held, listed = self._portfolio.positions, self._audit.marks
        return {i: held[i].price or listed.get(market.name, 0) for i, market in self.markets.items()}

    def figures(self) -> dict[str, Any]:
        """They count from the journal's start."""
        portfolio, marks, markets = self._portfolio, self.marks(), self.markets.items()
        return self.ledger.totals.figures(portfolio.wallet, self._unrealized()) | {
            "positions": {m.instrument.name: portfolio.positions[i].qty / SCALE for i, m in markets},
            "markets": {m.name: {"symbol": m.instrument.name, "mark": marks[i] / SCALE} for i, m in markets},
            "last_ts_ns": portfolio.valuation.event_ns,
            "working_orders": len(portfolio.working),
            "foreign_orders": sum(map(len, self.reconciler.foreign.values())),
        }

    def _recover(self, setup: VenueSetup) -> None:
        journal, risk, clock = self.journal, self.risk, self._clock
        recent = journal.select(OrderRecord, "created_ns > ? ORDER BY order_id", clock.now_ns() - MINUTE_NS)
        risk.go_on_from(self.ledger.risk_status, (order.created_ns - clock.offset_ns for order in recent))
        risk.status_changed.subscribe(self._save_status)
        risk.list_instruments(market.instrument for market in setup.markets if market.is_trading)
        risk.troubles.set("account", setup.unsupported)
        self._portfolio.list_symbols(self.markets)
        self._portfolio.next_order_id = self.ledger.account.first_order_id
        self._correct()
        journal.on_failure = self._on_journal_failure
        if journal.failure:
            self._on_journal_failure(journal.failure)

    def _unrealized(self) -> float:
        return sum(gain_at(self._portfolio.positions[i], mark) for i, mark in self.marks().items())

    def _fault_of(self, request: Request, call: Call) -> Reason:
        """An amount is sent as it is, or not at all: rounding it would trade what nobody asked for."""
        tick, lot = self.markets[request.symbol_id].steps
        if is_stop(request.type) and request.type not in self.gateway.capabilities.stop_triggers:
            _log.warning("a stop was refused: tapewise has none of its kind on this exchange")
            return Reason.VENUE_REFUSED
        if self.gateway.capabilities.is_spot and request.reduce_only and request.side == BUY:
            return Reason.REDUCE_ONLY
        if request.price % tick:
            return Reason.TICK_SIZE
        if request.qty % lot:
            return Reason.LOT_SIZE
        return Reason.NONE if self.gateway.rest.limiter.try_take(call) else Reason.RATE_LIMIT

    def _cancel(self, request: Request) -> None:
        self.ledger.totals.cancels += 1
        if order := self.ledger.working.get(request.order_id):
            self._cancels_to_answer.add(order.order_id)
            self.orders.cancel(order)
        else:
            self.refuse(request, Reason.UNKNOWN_ORDER)

    def _on_report(self, report: Report) -> None:
        self._portfolio.valuation.paid_elsewhere = self.ledger.totals.paid_elsewhere
        self._portfolio.add_report(report)
        self.risk.on_report(report)
        self._stops.on_report(report)
        self._listener.on_report(report)
        if report.status == Status.REJECTED and report.reason in SUSPECT_REASONS:
            self.rules.suspect()
        if is_final(report):
            self.orders.forget(report.order_id)
            if report.order_id in self._cancels_to_answer:
                self._cancels_to_answer.remove(report.order_id)
                if report.status != Status.CANCELED:
                    self.refuse(cancel_request(report.order_id, report.symbol_id), Reason.UNKNOWN_ORDER)

    def _correct(self) -> None:
        ledger, portfolio, valuation = self.ledger, self._portfolio, self._portfolio.valuation
        valuation.wallet, valuation.paid_elsewhere = ledger.wallet, ledger.totals.paid_elsewhere
        for market, holding in ledger.holdings.items():
            portfolio.set_position(ledger.symbol_ids[market], holding.qty, holding.entry_price)
        for order_id, order in ledger.working.items():
            request = portfolio.working.setdefault(order_id, order.remainder(ledger.symbol_ids[order.market]))
            if order.is_protective:
                self._stops.adopt(request, is_accepted=order.state in (State.OPEN, State.ENDING))
        self._stops.on_corrected()
        self._listener.on_corrected()

    def _on_journal_failure(self, why: str) -> None:
        self.risk.halt(f"{why}. No order goes out unless it is on disk, but for those of flatten")

    def _save_status(self) -> None:
        status = self.risk.status
        note = Note(steady_ns(), f"{status.state} {status.number}: {status.why}".removesuffix(": "))
        is_sound = self.journal.save(status, note) and not self.journal.is_unreadable
        if not is_sound and status.state != RiskState.HALTED:
            self.risk.halt(f"{self.journal.name} still cannot be used")

    def _note_opening_equity(self) -> None:
        """A position from before the journal has no value until it has a price."""
        totals, held = self.ledger.totals, self._portfolio.positions
        if totals.opening_equity is None and all(mark or not held[i].qty for i, mark in self.marks().items()):
            totals.opening_equity = self.figures()["opening_equity"]

    async def _keep_watch(self) -> None:
        """For a silent market, where no event prompts the risk checks."""
        status, totals, saved = self.risk.status, self.ledger.totals, None
        while True:
            self.withdraw()
            self.protect(retries=True)
            self._note_opening_equity()
            marks = (
                status.day_equity,
                status.peak_equity,
                totals.opening_equity,
                totals.orders,
                totals.cancels,
            )
            if saved != marks:
                saved = marks
                self.journal.save(status, totals)
            await asyncio.sleep(self._timing.retry_s)

    async def _wind_down(self) -> None:
        while self.orders.placing:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_S)
        for order in self._unfinished():
            if order.can_rest and not _is_stop_loss(order):
                self.orders.cancel(order)
        while True:
            while self._unfinished() or (self._is_protecting and self._stops.is_due):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_S)
            if not await self.sync.reconcile():
                await asyncio.sleep(self._timing.retry_s)
            elif not (self._unfinished() or (self._is_protecting and self._stops.is_due)):
                return

    def _unfinished(self) -> list[OrderRecord]:
        """All working orders but the stops that stand, and are to stay."""
        return [
            order
            for order_id, order in self.ledger.working.items()
            if not _is_stop_loss(order) or self.ledger.is_unsettled(order) or order_id in self.orders.unwanted
        ]

    def _on_crash(self, error: BaseException) -> None:
        self.risk.halt(f"a fault in tapewise, which needs a restart: {type(error).__name__}")
        self.risk.doubt("crash", "part of the broker has stopped")


def _is_stop_loss(order: OrderRecord) -> bool:
    return is_stop_loss(order.remainder(0))
