"""A live account from start to stop. Every start is a recovery."""

import asyncio
import math
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from tapewise.service.adapters.base.gateway import Gateway
from tapewise.service.adapters.base.limiter import Call
from tapewise.service.engine.broker import refusal_of
from tapewise.service.execution.live.account_sync import AccountSync
from tapewise.service.execution.live.audit import Audit
from tapewise.service.execution.live.dead_mans_switch import DeadMansSwitch
from tapewise.service.execution.live.ledger import Ledger
from tapewise.service.execution.live.opening import Greeting, open_account
from tapewise.service.execution.live.order_manager import OrderManager
from tapewise.service.execution.live.reconciler import Reconciler
from tapewise.service.execution.live.rules import SUSPECT_REASONS, MarketRules
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Note, OrderRecord
from tapewise.service.persistence.totals import gain_at
from tapewise.service.risk.checks import MINUTE_NS, RiskChecks
from tapewise.service.risk.limits import RiskLimits
from tapewise.service.risk.status import RiskState
from tapewise.service.system.clock import steady_ns
from tapewise.service.system.tasks import Tasks
from tapewise.venue.errors import RunError
from tapewise.venue.instruments import step_units
from tapewise.venue.messages import Reason, Report, Request, Status, cancel_request, is_final
from tapewise.venue.units import SCALE

_POLL_S = 0.01
_MARKETS_A_START = 100  # the tightest request budget lets a start read about 300 a minute
_log = structlog.get_logger()


class Connection:
    def __init__(
        self,
        gateway: Gateway,
        greeting: Greeting,
        journal: Journal,
        limits: RiskLimits,
        timing: Timing,
        publish: Callable[[Report], None],
        on_corrected: Callable[[], None],
    ) -> None:
        self.gateway, self.journal = gateway, journal
        self._timing, self._publish, self._on_corrected = timing, publish, on_corrected
        self._cancels_to_answer: set[int] = set()
        self._tasks, self._clock = Tasks(self._on_crash), gateway.rest.clock

        account = open_account(journal, gateway.identity, greeting.markets)
        symbol_ids = {market.name: market.instrument.symbol_id for market in greeting.markets}
        self.ledger = ledger = Ledger(journal, account, symbol_ids, self._on_report, self._halt)
        ledger.on_corrected, ledger.now_ns = self._correct, self._clock.now_ns
        ledger.equity = lambda: self.figures()["equity_at_mark"]
        # Random in part, so that not even a journal restored from a backup can repeat a client id.
        self._client_prefix = ledger.client_prefix + secrets.token_hex(4)

        self.risk = risk = RiskChecks(limits, ledger.wallet, ledger.standing, self._save_standing)
        risk.clock, risk.venue_clock, self.restriction_at_start = steady_ns, self._clock, risk.standing.number
        risk.list_instruments(market.instrument for market in greeting.markets if market.is_trading)
        risk.troubles.set("account", greeting.unsupported)
        recent = journal.select(
            OrderRecord, "created_ns > ? ORDER BY order_id", self._clock.now_ns() - MINUTE_NS
        )
        risk.sent_ns.extend(min(order.created_ns - self._clock.offset_ns, steady_ns()) for order in recent)

        self.rules = rules = MarketRules(gateway, greeting.markets, risk.troubles, timing)
        self.markets = rules.markets
        self.orders = OrderManager(gateway, ledger, self._tasks, timing)
        self._audit = audit = Audit(gateway, ledger, risk, timing, rules.is_trading)
        self.reconciler = Reconciler(gateway, ledger, self.orders, audit, timing, rules.is_trading)
        self.sync = AccountSync(gateway, ledger, self.orders, self.reconciler, audit, risk, timing)
        self.sync.on_failure = rules.suspect  # a venue refuses queries about a symbol that it has dropped
        self._switch = DeadMansSwitch(gateway, ledger, self.reconciler.foreign, timing, rules.is_trading)
        self.liquidations_at_start = ledger.totals.liquidations
        self._correct()
        journal.on_failure = self._on_journal_failure
        if journal.failure:
            self._on_journal_failure(journal.failure)

    @property
    def has_stake(self) -> bool:
        return bool(self.ledger.working) or any(holding.qty for holding in self.ledger.holdings.values())

    async def start(self) -> None:
        if self.risk.standing.state != RiskState.RUNNING:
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
        self._tasks.start(self._keep_watch())
        self._tasks.start(self._switch.keep())

    async def stop(self) -> None:
        """Nobody will watch our orders, so they are cancelled. Positions stay."""
        try:
            if self.sync.has_reconciled.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wind_down(), self._timing.stop_s)
        finally:
            await self._tasks.stop()
            self.journal.save(self.risk.standing, self.ledger.totals)
        if self.ledger.working:
            ids = [order.client_id for order in self.ledger.working.values()]
            _log.error("orders may still be working: check the venue, or start again", client_ids=ids)
        else:
            await self._switch.disarm()

    def send(self, request: Request, call: Call = Call.ORDER) -> None:
        if not request.side:
            self._cancel(request)
        elif reason := self._fault_of(request, call):
            self.refuse(request, reason)
        else:
            order_id, symbol_id, side, price, qty, tif, reduce_only = request
            names = f"{self._client_prefix}{order_id}", order_id, self.markets[symbol_id].name
            order = OrderRecord(*names, side, price, qty, tif, reduce_only, self._clock.now_ns())
            self.ledger.totals.orders += 1
            self.orders.place(order, is_closing=call is Call.CLOSE)

    def refuse(self, request: Request, reason: Reason) -> None:
        if request.side:
            self.ledger.totals.orders += 1
            self.ledger.totals.add_reject(reason)
        self._on_report(refusal_of(request, reason, self._clock.now_ns(), self.ledger.wallet))

    def withdraw(self) -> None:
        for request in self.risk.withdrawals():
            if order := self.ledger.working.get(request.order_id):
                self.orders.cancel(order)

    def marks(self) -> dict[int, int]:
        """The feed's price or, until it has one, the venue's mark of the position. Else 0."""
        stakes, listed = self.risk.exposure.stakes, self._audit.marks
        return {i: stakes[i].price or listed.get(market.name, 0) for i, market in self.markets.items()}

    def figures(self) -> dict[str, Any]:
        """They count from the journal's start."""
        ledger, marks = self.ledger, self.marks()
        held = [(ledger.holdings[market.name], market, marks[i]) for i, market in self.markets.items()]
        unrealized = sum(gain_at(holding, mark) for holding, _, mark in held)
        return ledger.totals.figures(ledger.wallet, unrealized) | {
            "positions": {market.instrument.name: holding.qty / SCALE for holding, market, _ in held},
            "markets": {m.name: {"symbol": m.instrument.name, "mark": mark / SCALE} for _, m, mark in held},
            "last_ts_ns": self.risk.event_ns,
            "working_orders": len(ledger.working),
            "foreign_orders": sum(map(len, self.reconciler.foreign.values())),
        }

    def _fault_of(self, request: Request, call: Call) -> Reason:
        """An amount is sent as it is, or not at all: rounding it would trade what nobody asked for."""
        rules = self.markets[request.symbol_id].instrument
        if request.price % step_units(rules.tick_size, "tick_size"):
            return Reason.TICK_SIZE
        if request.qty % step_units(rules.lot_size, "lot_size"):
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
        self.risk.exposure.paid_elsewhere = self.ledger.totals.paid_elsewhere
        self.risk.on_report(report)
        self._publish(report)
        if report.status == Status.REJECTED and report.reason in SUSPECT_REASONS:
            self.rules.suspect()
        if is_final(report):
            self.orders.forget(report.order_id)
            if report.order_id in self._cancels_to_answer:
                self._cancels_to_answer.remove(report.order_id)
                if report.status != Status.CANCELED:
                    self.refuse(cancel_request(report.order_id, report.symbol_id), Reason.UNKNOWN_ORDER)

    def _correct(self) -> None:
        ledger, exposure = self.ledger, self.risk.exposure
        exposure.wallet, exposure.paid_elsewhere = ledger.wallet, ledger.totals.paid_elsewhere
        for market, holding in ledger.holdings.items():
            exposure.set_position(ledger.symbol_ids[market], holding.qty, holding.entry_price)
        for order_id, order in ledger.working.items():
            exposure.working.setdefault(order_id, order.remainder(ledger.symbol_ids[order.market]))
        self._on_corrected()

    def _halt(self, why: str) -> None:
        self.risk.halt(why)

    def _on_journal_failure(self, why: str) -> None:
        self.risk.halt(f"{why}. No order goes out unless it is on disk, but for those of flatten")

    def _save_standing(self) -> None:
        standing = self.risk.standing
        note = Note(steady_ns(), f"{standing.state} {standing.number}: {standing.why}")
        is_sound = self.journal.save(standing, note) and not self.journal.is_unreadable
        if not is_sound and standing.state != RiskState.HALTED:
            self.risk.halt(f"{self.journal.name} still cannot be used")

    def _note_opening_equity(self) -> None:
        """A position from before the journal has no value until it has a price."""
        totals, stakes = self.ledger.totals, self.risk.exposure.stakes
        if totals.opening_equity is None and all(
            mark or not stakes[i].qty for i, mark in self.marks().items()
        ):
            totals.opening_equity = self.figures()["opening_equity"]

    async def _keep_watch(self) -> None:
        """For a silent market, where no event prompts the gate."""
        standing, totals, saved = self.risk.standing, self.ledger.totals, None
        while True:
            self.withdraw()
            self._note_opening_equity()
            marks = (
                standing.day_equity,
                standing.peak_equity,
                totals.opening_equity,
                totals.orders,
                totals.cancels,
            )
            if saved != marks:
                saved = marks
                self.journal.save(standing, totals)
            await asyncio.sleep(self._timing.retry_s)

    async def _wind_down(self) -> None:
        while self.orders.placing:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_S)
        for order in list(self.ledger.working.values()):
            if order.can_rest:
                self.orders.cancel(order)
        while self.ledger.working:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_S)
        while not await self.sync.reconcile():  # noqa: ASYNC110
            await asyncio.sleep(self._timing.retry_s)

    def _on_crash(self, error: BaseException) -> None:
        self.risk.halt(f"a fault in tapewise, which needs a restart: {type(error).__name__}")
        self.risk.doubt("crash", "part of the broker has stopped")
