"""A live account from start to stop. Every start is a recovery."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import structlog

from tapewise.service.broker import refusal_of
from tapewise.service.journal.ledger import Ledger
from tapewise.service.journal.records import Note, Order
from tapewise.service.journal.store import Journal
from tapewise.service.live.audit import Audit
from tapewise.service.live.desk import OrderDesk
from tapewise.service.live.gateway import Gateway, Market
from tapewise.service.live.keeper import Keeper
from tapewise.service.live.limiter import Call
from tapewise.service.live.opening import open_account
from tapewise.service.live.reconciler import Reconciler
from tapewise.service.live.switch import DeadMansSwitch
from tapewise.service.live.tasks import Tasks
from tapewise.service.live.timing import Timing
from tapewise.service.risk.gate import MINUTE_NS, RiskGate
from tapewise.service.risk.limits import RiskLimits
from tapewise.service.risk.standing import RiskState, Standing
from tapewise.venue.errors import RunError
from tapewise.venue.instruments import step_units
from tapewise.venue.messages import Reason, Report, Request, Status, cancel_request, is_final
from tapewise.venue.units import SCALE

_POLL_S = 0.01
_MARKETS_A_START = 10  # Binance's budget lets a start read about 15 a minute
_log = structlog.get_logger()


class Connection:
    def __init__(
        self,
        gateway: Gateway,
        markets: Sequence[Market],
        journal: Journal,
        limits: RiskLimits,
        timing: Timing,
        publish: Callable[[Report], None],
        on_corrected: Callable[[], None],
    ) -> None:
        self.markets = {market.instrument.symbol_id: market for market in markets}
        self.gateway, self.journal = gateway, journal
        self._timing, self._publish, self._on_corrected = timing, publish, on_corrected
        # Random, so that not even a journal restored from a backup can repeat a client id.
        self._client_prefix = f"tw{secrets.token_hex(5)}"
        self._cancels_to_answer: set[int] = set()
        self._tasks = Tasks(self._on_crash)

        account = open_account(journal, gateway.identity, markets)
        self.risk = risk = RiskGate(
            limits, account.wallet or 0.0, journal.find(Standing), self._save_standing
        )
        risk.clock, self.restriction_at_start = time.time_ns, risk.standing.number
        risk.list_instruments(market.instrument for market in markets)
        recent = journal.select(Order, "created_ns > ? ORDER BY order_id", time.time_ns() - MINUTE_NS)
        risk.sent_ns.extend(order.created_ns for order in recent)
        journal.on_failure = lambda why: risk.halt(f"{why}. No order goes out unless it is on disk")

        symbol_ids = {market.name: symbol_id for symbol_id, market in self.markets.items()}
        self.ledger = ledger = Ledger(journal, account, symbol_ids, self._on_report, risk.halt)
        self.desk = OrderDesk(gateway, ledger, self._tasks, timing)
        audit = Audit(gateway, ledger, risk, timing, self._correct)
        self.reconciler = Reconciler(gateway, ledger, self.desk, audit, timing)
        self.keeper = Keeper(gateway, ledger, self.desk, self.reconciler, risk, timing)
        self._switch = DeadMansSwitch(gateway, self.reconciler.foreign, timing, account.first_order_id > 1)
        risk.exposure.working = {i: o.remainder(symbol_ids[o.market]) for i, o in ledger.working.items()}
        self._correct()

    async def start(self) -> None:
        if self.risk.standing.state != RiskState.RUNNING:
            self.risk.announce()
        self.keeper.start(self._tasks)
        patience_s = self._timing.start_s * math.ceil(len(self.markets) / _MARKETS_A_START)
        try:
            await asyncio.wait_for(self.keeper.has_reconciled.wait(), patience_s)
        except TimeoutError:
            why = self.keeper.last_failure or "it does not answer"
            raise RunError(f"cannot reconcile with {self.gateway.identity}: {why}") from None
        figures = self.figures()
        _log.info("reconciled", **{name: figures[name] for name in ("positions", "working_orders", "equity")})
        self._tasks.start(self._keep_watch())
        self._tasks.start(self._switch.keep())

    async def stop(self) -> None:
        """Nobody will watch our orders, so they are cancelled. Positions stay."""
        try:
            if self.keeper.has_reconciled.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wind_down(), self._timing.stop_s)
        finally:
            await self._tasks.stop()
            self.journal.save(self.risk.standing)
        if self.ledger.working:
            ids = [order.client_id for order in self.ledger.working.values()]
            _log.error("orders may still be working: check the venue, or start again", client_ids=ids)
        else:
            await self._switch.disarm()

    def send(self, request: Request) -> None:
        if not request.side:
            self._cancel(request)
        elif reason := self._fault_of(request):
            self.refuse(request, reason)
        else:
            order_id, symbol_id, side, price, qty, tif, reduce_only = request
            names = f"{self._client_prefix}{order_id}", order_id, self.markets[symbol_id].name
            self.desk.place(Order(*names, side, price, qty, tif, reduce_only, time.time_ns()))

    def refuse(self, request: Request, reason: Reason) -> None:
        self._on_report(refusal_of(request, reason, time.time_ns(), self.ledger.wallet))

    def withdraw(self) -> None:
        for request in self.risk.withdrawals():
            if order := self.ledger.working.get(request.order_id):
                self.desk.cancel(order)

    def figures(self) -> dict[str, Any]:
        """Fees, funding and liquidations count from this start, with what the recovery found."""
        ledger, risk, fees = self.ledger, self.risk, dict(self.ledger.fees)
        equity = ledger.wallet if (at_mark := risk.exposure.equity()) is None else at_mark
        return {
            "liquidations": ledger.liquidations,
            "fees": fees.pop(ledger.account.currency, 0.0),
            "other_fees": {currency: paid for currency, paid in fees.items() if paid},
            "funding": ledger.funding,
            "opening_equity": equity if risk.opening_equity is None else risk.opening_equity,
            "equity": ledger.wallet,
            "equity_at_mark": equity,
            "positions": {
                m.instrument.name: ledger.holdings[m.name].qty / SCALE for m in self.markets.values()
            },
            "last_ts_ns": risk.event_ns,
            "working_orders": len(ledger.working),
            "foreign_orders": sum(map(len, self.reconciler.foreign.values())),
        }

    def _fault_of(self, request: Request) -> Reason:
        """An amount is sent as it is, or not at all: rounding it would trade what nobody asked for."""
        rules = self.markets[request.symbol_id].instrument
        if request.price % step_units(rules.tick_size, "tick_size"):
            return Reason.TICK_SIZE
        if request.qty % step_units(rules.lot_size, "lot_size"):
            return Reason.LOT_SIZE
        return Reason.NONE if self.gateway.wire.limiter.try_take(Call.ORDER) else Reason.RATE_LIMIT

    def _cancel(self, request: Request) -> None:
        if order := self.ledger.working.get(request.order_id):
            self._cancels_to_answer.add(order.order_id)
            self.desk.cancel(order)
        else:
            self.refuse(request, Reason.UNKNOWN_ORDER)

    def _on_report(self, report: Report) -> None:
        self.risk.on_report(report)
        self._publish(report)
        if is_final(report):
            self.desk.forget(report.order_id)
            if report.order_id in self._cancels_to_answer:
                self._cancels_to_answer.remove(report.order_id)
                if report.status != Status.CANCELED:
                    self.refuse(cancel_request(report.order_id, report.symbol_id), Reason.UNKNOWN_ORDER)

    def _correct(self) -> None:
        exposure = self.risk.exposure
        exposure.wallet = self.ledger.wallet
        for market, holding in self.ledger.holdings.items():
            exposure.set_position(self.ledger.symbol_ids[market], holding.qty, holding.entry_price)
        self._on_corrected()

    def _save_standing(self) -> None:
        standing = self.risk.standing
        note = Note(time.time_ns(), f"{standing.state} {standing.number}: {standing.why}")
        if not self.journal.save(standing, note) and standing.state != RiskState.HALTED:
            self.risk.halt(f"{self.journal.name} still cannot be written")

    async def _keep_watch(self) -> None:
        """For a silent market, where no event prompts the gate."""
        saved = None
        while True:
            self.withdraw()
            if saved != (marks := (self.risk.standing.day_equity, self.risk.standing.peak_equity)):
                saved = marks
                self.journal.save(self.risk.standing)
            await asyncio.sleep(self._timing.retry_s)

    async def _wind_down(self) -> None:
        while self.desk.placing:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_S)
        for order in list(self.ledger.working.values()):
            if order.can_rest:
                self.desk.cancel(order)
        while self.ledger.working:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_S)
        while not await self.keeper.reconcile():  # noqa: ASYNC110
            await asyncio.sleep(self._timing.retry_s)

    def _on_crash(self, error: BaseException) -> None:
        self.risk.halt(f"a fault in tapewise, which needs a restart: {type(error).__name__}")
        self.risk.doubt("crash", "part of the broker has stopped")
