"""Runs a user's strategy on a thread of its own, so that a slow or failing one stalls nothing else.

The event loop waits for each hook, so a quick strategy runs in sync, as if it were called. Once the loop's
patience is used up it goes on, and what the strategy has yet to see waits in line, in order.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from tapewise.service.engine.blame import blamed
from tapewise.service.engine.broker import Broker
from tapewise.service.engine.routing import OrderRouter
from tapewise.strategies.host import OnDecision, StrategyHost
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import RunError
from tapewise.venue.events import Events, Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Event, Reason, Report, Request, is_cancel

MAX_BACKLOG = 100_000
_PATIENCE_S = 0.02  # in one turn of the loop
_SPARE_IDS = 64


class ThreadedStrategyHost(StrategyHost):
    """`max_lag_s` is how late an order may come, and still be sent.

    Where other strategies trade on while it thinks, it `reserves_ids` for its orders.
    """

    can_fall_behind = True

    def __init__(
        self,
        strategy: Strategy,
        instruments: Sequence[Instrument],
        router: OrderRouter,
        wallet: float,
        on_decision: OnDecision,
        *,
        broker: Broker,
        max_lag_s: float,
        on_failure: Callable[[Exception], None],
        reserves_ids: bool = False,
    ) -> None:
        on_loop = (_ReservingRouter if reserves_ids else _RouterOnLoop)(self, router, broker, max_lag_s)
        super().__init__(strategy, instruments, on_loop, wallet, self._tell_of_decision)
        self._on_decision = on_decision
        self.has_lost_events = self.is_dismissed = False
        self._posted_at = 0.0  # of the job in hand
        self._caught_up = asyncio.Event()
        self._on_failure, self._loop = on_failure, asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[Callable[..., object], tuple[object, ...], float] | None] = (
            SimpleQueue()
        )
        self._errands: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._is_attended = False
        self._patience_ends: float | None = None
        self._thread = threading.Thread(target=self._work, name="strategy", daemon=True)
        self._thread.start()

    @property
    def is_behind(self) -> bool:
        return self.backlog > 0 or self.has_lost_events

    @property
    def lag_s(self) -> float:
        return max(time.monotonic() - self._posted_at, 0.0) if self.backlog else 0.0

    async def catch_up(self, patience_s: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                if self.backlog and not self.is_dismissed:
                    await self._caught_up.wait()

    async def leave(self, patience_s: float) -> None:
        """A strategy that was stuck before `on_stop` is not waited for again."""
        await self.catch_up(patience_s if self.backlog == 1 else 0.0)
        self.dismiss()

    def dismiss(self) -> None:
        self.is_dismissed = True
        self._jobs.put(None)

    def give_up(self, error: Exception) -> None:
        self.has_lost_events = True
        self._fail(error)

    def call_hook(self, event: Event, is_decision: bool) -> None:
        self.call(super().call_hook, event, is_decision)

    def on_report(self, report: Report) -> None:
        self.call(super().on_report, report)

    def follow(self, events: Events) -> None:
        """A trade at a time, so that the backlog counts them."""
        if self.has_lost_events:
            return
        for part in np.split(events, np.flatnonzero(events["kind"] == Kind.TRADE.value) + 1):
            if len(part):
                self.call(super().follow, part)

    def call(self, work: Callable[..., object], *args: object) -> None:
        if self.backlog >= MAX_BACKLOG or self.has_lost_events:
            self.give_up(RunError(f"the strategy fell {MAX_BACKLOG:,} events behind the market"))
            return
        now = time.monotonic()
        self.backlog += 1
        if self.backlog > 1:
            self._jobs.put((work, args, now))
            return
        if self._patience_ends is None:
            self._patience_ends = now + _PATIENCE_S
            self._loop.call_soon(setattr, self, "_patience_ends", None)
        self._is_attended, self._posted_at = True, now
        self._jobs.put((work, args, now))
        self._attend(self._patience_ends)
        if self.backlog:
            self._caught_up.clear()

    def call_back(self, work: Callable[..., object], *args: object) -> None:
        if threading.current_thread() is not self._thread:
            work(*args)
            return
        outcome: SimpleQueue[Exception | None] = SimpleQueue()

        def errand() -> None:
            try:
                work(*args)
            except Exception as error:
                outcome.put(error)
            else:
                outcome.put(None)

        self._ask(errand)
        if error := outcome.get():
            raise error

    def _tell_of_decision(self, *decision: Any) -> None:
        if not self.is_dismissed:  # else it would pass for its successor's
            self._on_decision(*decision)

    def _work(self) -> None:
        while (job := self._jobs.get()) and not self.is_dismissed:
            work, args, self._posted_at = job
            try:
                work(*args)
            except BaseException as error:  # even sys.exit() must not end this thread unnoticed
                self._hooks, self.decide, self.wants_reports = Strategy(self.contexts), None, False
                self._ask(partial(self._fail, blamed(error)))
            self._ask(self._finish)

    def _ask(self, errand: Callable[[], object]) -> None:
        self._errands.put(errand)
        if not self._is_attended:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._attend, 0.0)

    def _attend(self, until: float) -> None:
        with suppress(Empty):
            while self.backlog and (left_s := until - time.monotonic()) > 0:
                self._errands.get(timeout=left_s)()
        self._is_attended = False
        for _ in range(self._errands.qsize()):  # those that came just before the flag fell
            self._errands.get()()

    def _finish(self) -> None:
        self.backlog -= 1
        if not self.backlog:
            self._caught_up.set()

    def _fail(self, error: Exception) -> None:
        if not (self.has_failed or self.is_dismissed):
            self.has_failed = True
            self._on_failure(error)


class _RouterOnLoop:
    def __init__(
        self, host: ThreadedStrategyHost, router: OrderRouter, broker: Broker, max_lag_s: float
    ) -> None:
        self._host, self._router, self._broker, self._max_lag_s = host, router, broker, max_lag_s
        self.is_spot = router.is_spot

    @property
    def next_order_id(self) -> int:
        return self._router.next_order_id

    def send(self, host: StrategyHost, request: Request) -> None:
        self._host.call_back(self._send, request)

    def _send(self, request: Request) -> None:
        if self._host.is_dismissed:
            return
        if not (is_cancel(request) or self._take_id(request.order_id)):
            return
        is_late = not is_cancel(request) and self._host.lag_s > self._max_lag_s
        self._router.send(self._host, request, self._refuse if is_late else None)

    def _take_id(self, order_id: int) -> bool:
        """False if `flatten` took it meanwhile, and so the run is paused."""
        return order_id >= self._router.next_order_id

    def _refuse(self, request: Request) -> None:
        self._broker.refuse(request, Reason.STALE_DATA)


class _ReservingRouter(_RouterOnLoop):
    @property
    def next_order_id(self) -> int:
        needed, reserved = len(self._host.trader.outbox) + 1, self._router.reserved_ids
        if len(reserved.get(self._host, ())) < needed:
            self._host.call_back(self._router.reserve_ids, self._host, needed + _SPARE_IDS)
        return reserved.get(self._host, range(0)).start  # there is none once it has been dismissed

    def _take_id(self, order_id: int) -> bool:
        reserved = self._router.reserved_ids
        reserved[self._host] = range(order_id + 1, reserved[self._host].stop)
        return True
