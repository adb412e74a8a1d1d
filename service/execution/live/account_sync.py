"""The chores of a live account: its stream, reconciling, payments and the clock."""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

import structlog

from tapewise.service.adapters.base.gateway import Gateway
from tapewise.service.adapters.base.rest import Refused
from tapewise.service.execution.live.audit import Audit
from tapewise.service.execution.live.ledger import Ledger
from tapewise.service.execution.live.order_manager import OrderManager
from tapewise.service.execution.live.reconciler import Reconciler
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.records import Execution, OrderStatusReport
from tapewise.service.risk.checks import RiskChecks
from tapewise.service.system.tasks import Tasks, until_one_ends, wait_for

_STREAM, _RECONCILING = "stream", "reconciling"
_FAILURES_ALLOWED = 2
_MAX_WARNINGS = 100
_FEE_PRICE_S = 60.0
_WARNING_LIFE_S = 3_600.0  # a venue repeats a margin call each hour
_log = structlog.get_logger()


class AccountSync:
    def __init__(
        self,
        gateway: Gateway,
        ledger: Ledger,
        orders: OrderManager,
        reconciler: Reconciler,
        audit: Audit,
        risk: RiskChecks,
        timing: Timing,
        on_failure: Callable[[], None],
    ) -> None:
        self.has_reconciled = asyncio.Event()
        self.last_failure = ""
        self.passes = {"completed": 0, "failed": 0}
        self.reconciled_at = time.monotonic()
        self.warnings: deque[tuple[str, str]] = deque(maxlen=_MAX_WARNINGS)  # for the alarms to take
        self.margin_calls = 0
        self._warned_at: dict[str, float] = {}
        self._on_failure = on_failure
        self._is_due, self._income_came = asyncio.Event(), asyncio.Event()
        self._querying = asyncio.Lock()
        self._gateway, self._ledger, self._orders, self._reconciler = gateway, ledger, orders, reconciler
        self._audit, self._risk, self._timing = audit, risk, timing
        self._connections = self._connection = 0  # the latter is 0 while the stream is down
        self._heard = self._failures = 0
        # The connection and its count of messages when a query found fills that it had not brought.
        self._silent_at: tuple[int, int] | None = None
        self._is_mute = asyncio.Event()

    @property
    def is_busy(self) -> bool:
        return self._is_due.is_set() or self._income_came.is_set() or self._querying.locked()

    @property
    def is_cut_off(self) -> bool:
        return not self._risk.doubts.keys().isdisjoint((_STREAM, _RECONCILING))

    @property
    def recent_warnings(self) -> list[str]:
        return [text for text, at in self._warned_at.items() if time.monotonic() - at < _WARNING_LIFE_S]

    def note_standing_warning(self, text: str) -> None:
        """It raises no alarm, and is shown for as long as the run lasts."""
        _log.warning(text)
        self._warned_at[text] = math.inf

    def start(self, tasks: Tasks) -> None:
        for chore in (self._keep_stream, self._keep_reconciling, self._keep_income, self._keep_clock):
            tasks.start(chore())
        tasks.start(self._keep_fee_prices())

    def on_connected(self) -> None:
        self._connection = self._connections = self._connections + 1
        self.on_unread_news()  # nothing is replayed, so every new connection follows a gap

    def on_news(self, news: OrderStatusReport | Execution) -> None:
        self._heard += 1
        if isinstance(news, Execution):
            self._ledger.book(news)
        else:
            self._ledger.hear(news)

    def on_income(self, wallets: Mapping[str, float]) -> None:
        self._heard += 1
        if (wallet := wallets.get(self._ledger.account.currency)) is not None:
            self._audit.expect(wallet)
        self._income_came.set()

    def on_warning(self, event: str, text: str) -> None:
        self._heard += 1
        _log.error(text)
        self.warnings.append((event, text))
        self.margin_calls += event == "margin_call"
        self._warned_at = {text: self._warned_at[text] for text in self.recent_warnings} | {
            text: time.monotonic()
        }

    async def price_fees(self) -> None:
        try:
            await self._gateway.price_fees(self._ledger.account.currency)
        except Exception as error:  # until it can be read, such a fee is estimated
            _log.debug("cannot price the fees' other currency", why=self._gateway.rest.describe(error))

    def on_unread_news(self) -> None:
        self._heard += 1
        self._reconciler.is_income_due = True
        self._is_due.set()

    def unsettled(self) -> set[int]:
        ledger = self._ledger
        return {
            i for i, order in ledger.working.items() if ledger.is_unsettled(order)
        } | self._orders.unwanted

    async def reconcile(self) -> bool:
        """Return whether the pass was completed."""
        async with self._querying:
            connection, heard, found = self._connection, self._heard, self._reconciler.fills_found
            try:
                await self._reconciler.reconcile()
            except Exception as error:
                self._note_failure("cannot reconcile with the venue", error)
                self._reconciler.is_income_due = True
                self._failures += 1
                self.passes["failed"] += 1
                self._on_failure()
                if self._failures == _FAILURES_ALLOWED + 1:
                    self._risk.doubt(_RECONCILING, f"the venue does not answer queries: {self.last_failure}")
                return False
            self._failures, self.reconciled_at = 0, time.monotonic()
            self.passes["completed"] += 1
            self._risk.doubt(_RECONCILING, None)
            if connection and connection == self._connection:
                was_listening = self.has_reconciled.is_set() and _STREAM not in self._risk.doubts
                if (
                    was_listening
                    and self._gateway.capabilities.is_tested
                    and self._reconciler.fills_found > found
                ):
                    self._silent_at = connection, heard
                self._risk.doubt(_STREAM, None)
                self.has_reconciled.set()
            return True

    async def _keep_stream(self) -> None:
        timing, delay_s = self._timing, 0.0
        while True:
            began = time.monotonic()
            try:
                await until_one_ends(self._gateway.listen(self, timing.upkeep_s), self._notice_silence())
                why = "the venue closed it"
            except Exception as error:
                why = self.last_failure = self._gateway.rest.describe(error)
            self._connection = 0
            self._risk.doubt(_STREAM, f"the account's stream is down: {why}")
            was_steady = time.monotonic() - began > timing.max_backoff_s
            delay_s = 0.0 if was_steady else min(max(2 * delay_s, timing.retry_s / 4), timing.max_backoff_s)
            await asyncio.sleep(delay_s * random.uniform(0.5, 1.0))

    async def _notice_silence(self) -> None:
        self._is_mute.clear()
        await self._is_mute.wait()
        raise Refused("it stayed silent while orders filled")

    async def _keep_reconciling(self) -> None:
        """News that is due gets one interval to come by itself."""
        timing, awaited, last = self._timing, set[int](), time.monotonic()
        while True:
            was_asked = await wait_for(self._is_due, timing.retry_s)
            if not was_asked and self._silent_at == (self._connection, self._heard):
                self._is_mute.set()
            is_overdue = bool(awaited & self.unsettled()) or time.monotonic() - last >= timing.reconcile_s
            # Doubt can last, and looking each second must not use up the budget that its end will need.
            is_unsure = self._failures or self._risk.doubts or self._audit.unconfirmed
            is_brief = self._failures == 1
            if (
                was_asked
                or is_overdue
                or is_brief
                or (is_unsure and self._gateway.rest.limiter.has_ample_room)
            ):
                await self.reconcile()
                last = time.monotonic()
            awaited = self.unsettled() - self._orders.placing.keys()

    async def _keep_income(self) -> None:
        """A payment that the stream has told of is looked for again and again, ever more slowly."""
        await self.has_reconciled.wait()
        wait_s = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s if self._audit.unlisted else None):
                    await self._income_came.wait()
            async with self._querying:
                wait_s = (
                    self._timing.retry_s if self._income_came.is_set() else 2 * wait_s or self._timing.retry_s
                )
                self._income_came.clear()
                try:
                    await self._reconciler.read_income()
                except Exception as error:
                    self._note_failure("cannot read the account's payments", error)
                    self.on_unread_news()

    async def _keep_fee_prices(self) -> None:
        while True:
            await asyncio.sleep(min(_FEE_PRICE_S, self._timing.upkeep_s))
            await self.price_fees()

    async def _keep_clock(self) -> None:
        while True:
            await wait_for(self._gateway.rest.clock_was_refused, self._timing.upkeep_s)
            try:
                await self._gateway.set_clock()
            except Exception as error:
                self._note_failure("cannot read the venue's clock", error)

    def _note_failure(self, what: str, error: Exception) -> None:
        self.last_failure = self._gateway.rest.describe(error)
        _log.warning(what, why=self.last_failure)
