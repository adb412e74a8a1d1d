"""Looks after a session between its events: the journal, the kill_switch, the twin and the alarms."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

import structlog

from tapewise.replay.source import Progress
from tapewise.service.config import RunConfig
from tapewise.service.control.controller import TradingController
from tapewise.service.engine.compiling import load_engine_in_background
from tapewise.service.engine.event_loop import LoopHooks
from tapewise.service.engine.threaded_host import ThreadedStrategyHost, needs_own_thread
from tapewise.service.execution.twin.gap import TwinGap, halt_on_breach
from tapewise.service.monitoring.alarms import Alarms
from tapewise.service.monitoring.freshness import Freshness
from tapewise.service.monitoring.history import History
from tapewise.service.monitoring.latency import Timings
from tapewise.service.monitoring.strategy_health import check_strategy
from tapewise.service.persistence.checkpoints import Checkpoints
from tapewise.service.persistence.codec import DamagedState, requiring_fields
from tapewise.service.persistence.continuity import Continuity
from tapewise.service.persistence.identity import identity_of
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Controls, Note
from tapewise.service.persistence.recovery import claim, read_checkpoint
from tapewise.service.persistence.snapshot import State
from tapewise.service.risk.status import RiskState
from tapewise.service.session import CannotTrade, Session
from tapewise.service.system.clock import steady_ns
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Events
from tapewise.venue.messages import Report

if TYPE_CHECKING:  # it brings aiohttp
    from tapewise.service.monitoring.webhook import Webhook

_TICK_S = 0.1
_FEED_WAITS_S = 0.25  # for a slow strategy, before the market goes on without it
_LAST_HOOKS_S = 5.0
_MAX_ORDER_LAG_S = 10.0
_START_PATIENCE_S = 100.0  # of a command that needs the strategy
_log = structlog.get_logger()


class Supervisor(LoopHooks):
    """Its parts exist once it is prepared."""

    def __init__(
        self, session: Session, config: RunConfig, progress: Progress, can_be_controlled: bool
    ) -> None:
        self.session, self.config = session, config
        self.is_prepared = False
        self.on_opened: Callable[[], None] = lambda: None  # from then on it can be paused and flattened
        self.on_started: Callable[[], None] = lambda: None
        self.controller, self.timings = TradingController(session), Timings(session)
        self.kill_switch, self.warm_up = self.controller.kill_switch, self.controller.warm_up
        self.freshness = Freshness(session, config.max_data_age_s)
        self.journal: Journal | None = None
        self.checkpoints: Checkpoints | None = None
        self.webhook: Webhook | None = None
        self.strategy_failure: Exception | None = None
        self.failure: Exception | None = None
        self._progress, self._can_be_controlled = progress, can_be_controlled
        self._is_watched = config.port is not None
        self._is_paced = bool(session.feed or config.speed)
        self._max_lag_s = (config.limits and config.limits.max_data_age_seconds) or _MAX_ORDER_LAG_S
        self._trading: asyncio.Task[Any] | None = None
        self._is_open = False

    @property
    def _is_running(self) -> bool:
        return self.is_prepared and self.session.runner._is_running

    async def run(self, resources: AsyncExitStack) -> None:
        """The exit comes first: the controls, then the account, and only then what trading needs."""
        self._trading = asyncio.current_task()
        try:
            state = self._open_journal(resources)
            self._is_open = True
            self.on_opened()
            await self.session.connect(resources, self.journal)
            resources.callback(asyncio.create_task(self._keep_watch()).cancel)
            await load_engine_in_background()
            await self._open_session(resources, state)
            await self.session.run(self.config.speed, self)
        except DamagedState as error:
            assert self.journal
            raise self.journal.damage(str(error)) from None
        except asyncio.CancelledError:
            if not self.failure:
                raise
        finally:
            self._is_open = False

    async def can_take(self, *, needs_strategy: bool) -> bool:
        """Whether a command can be carried out. One that needs the strategy waits for its start."""
        deadline = time.monotonic() + _START_PATIENCE_S
        while self._is_open and needs_strategy and not self._is_running:
            if self.strategy_failure or time.monotonic() > deadline:
                return False
            await asyncio.sleep(_TICK_S)
        return self._is_open

    def summary(self) -> dict[str, Any]:
        summary = self.session.summary() | {"paused": self.kill_switch.is_paused}
        if self.session.twin:
            gap = TwinGap.of(self.history.comparisons)._asdict()
            summary["twin"] = gap | {"pnl_gap": self.history.twin_gap}
        return summary

    def record(self, text: str) -> None:
        """An action: in force, logged and on disk when this returns."""
        _log.info(text)
        if self.is_prepared:
            self.controller.hold_orders()
        if self._is_running:
            self.history.note(text)
            self.history.keep(self.kill_switch.controls)  # with the checkpoint, which has a paper run's fills
            self._save()
        elif self.journal:
            self.journal.save(Note(steady_ns(), text), self.kill_switch.controls)
        self._keep_brakes_on()

    def swap(self, bundle: Bundle, digest: str) -> None:
        self.controller.swap(bundle, digest, self.history.recent_events())
        self.strategy_failure = None
        if self._is_watched:
            self.timings.watch_model()

    async def started(self) -> None:
        self.on_started()
        self._save()

    async def admit(self, events: Events) -> Events:
        was_behind = self.session.host.is_behind
        if was_behind:
            await self._wait_for_strategy()
        if self.failure:
            await asyncio.sleep(0)  # the cancel is on its way
        # The watch takes the checkpoints. But on a tape, this is the only rest that a slow strategy gets.
        if was_behind and not self.session.feed:
            self._save_if_due()
        if self.warm_up.is_on:
            self.freshness.check_clock(events)
            self.warm_up.admit(events)
            self.controller.hold_orders()
        return events

    def shown(self, events: Events) -> None:
        session = self.session
        session.rows_done += len(events)
        self.warm_up.count(events)
        session.broker._forget_fills()  # the tally has counted them
        if len(events) and (self.journal or self._is_watched or session.feed):
            self.history.add_events(events)
            self.freshness.add(events)
        if session.twin:
            session.twin.compare(events)
        self._progress(session.tally.trades, session.trade_count)

    async def stopping(self) -> None:
        if isinstance(host := self.session.host, ThreadedStrategyHost):
            await host.catch_up(_LAST_HOOKS_S)
        self._alarms.check()
        self.history.sample(self.history.event_ns)
        self._save()

    def _open_journal(self, resources: AsyncExitStack) -> State | None:
        """Return the checkpoint to go on from, if there is one."""
        if not self.config.state:
            return None
        self.journal = journal = Journal(self.config.state.expanduser())
        resources.callback(journal.close)
        if not self.session.is_live:  # a live broker halts instead
            journal.on_failure = lambda why: self._fail(
                RunError(f"{why}. A restart goes on from the last checkpoint")
            )
        self.kill_switch.restore(journal.find(Controls) or Controls())
        return read_checkpoint(journal)

    async def _open_session(self, resources: AsyncExitStack, state: State | None) -> None:
        try:
            if self.session.bundle:
                await asyncio.to_thread(self.session.bundle._check_actions, str(self.config.policy))
            await self.session.open(resources, lambda: self._prepare(resources, state))
        except (InputError, RunError) as error:
            if not (self.session.connection and self.session.connection.has_stake):
                raise
            if not (isinstance(error, CannotTrade) and self._can_be_controlled):
                _log.error(
                    "positions are open: to close them, start with --strategy hold and --port, and flatten"
                )
                raise
            self.strategy_failure = error
            _log.error("nothing is traded, and the daemon stays up so that you can flatten", why=str(error))
            if self.webhook:
                self.webhook.post("strategy_failed", f"nothing is traded: {error}")
            await asyncio.Future()

    async def _prepare(self, resources: AsyncExitStack, state: State | None) -> None:
        session, config = self.session, self.config
        folder = config.state and config.state.expanduser()
        if self.journal:
            identity = await asyncio.to_thread(identity_of, session, config)
            with requiring_fields():
                claim(self.journal, session, config, identity, state)
        self.history = History(session, self.journal)
        if needs_own_thread(session.strategy) and (self._is_paced or self._can_be_controlled):
            threaded = ThreadedStrategyHost(
                session, self._max_lag_s if session.feed else None, self._on_strategy_failure
            )
            resources.push_async_callback(threaded.leave, _LAST_HOOKS_S)
        if self._is_watched:
            session.runner._router.on_order = self.timings.on_order
        if folder and self.journal:
            continuity = Continuity(session, folder, self.controller, self.history, self.freshness)
            self.checkpoints = Checkpoints(
                session, self.journal, self.history.unsaved, continuity.state, self.summary
            )
            if state:
                with requiring_fields():
                    self.checkpoints.strategy_state = bytes(state["strategy"])
                    await continuity.go_on_from(state)
        if self._is_watched:
            self.timings.watch_model()
        if self.journal or self._is_watched:
            session.runner._router.on_report = self._on_report
            session.runner._sample_ns, session.runner._take_sample = 0, self.history.sample
        if session.twin:
            session.twin.on_compared = self.history.add_comparison
        self._alarms = Alarms(session, self.freshness, self._sound)
        self.controller.hold_orders()
        self.is_prepared = True

    async def _wait_for_strategy(self) -> None:
        while (host := self.session.host).is_behind and isinstance(host, ThreadedStrategyHost):
            is_too_late = self.session.feed and host.lag_s > _FEED_WAITS_S
            if self.kill_switch.is_flattening or host.has_failed or is_too_late:
                return
            await host.catch_up(_TICK_S / 2)

    async def _keep_watch(self) -> None:
        try:
            while True:
                due = time.monotonic() + _TICK_S
                await asyncio.sleep(_TICK_S)
                self.timings.loop_lag.observe(max(time.monotonic() - due, 0.0))
                self._keep_brakes_on()
                if self._is_running:
                    if self.session.feed:
                        check_strategy(self.session, self._max_lag_s, self.config.max_data_age_s)
                    if self.session.twin and (risk := self.session.broker._risk):
                        halt_on_breach(risk, self.history.comparisons)
                    self._alarms.check()
                    self._save_if_due()
        except Exception as error:
            self._fail(error)

    def _keep_brakes_on(self) -> None:
        has_account = self._is_running or (self._is_open and self.session.connection)
        if has_account and self.kill_switch.keep_on():
            self.record("flat")

    def _save(self) -> None:
        if self.checkpoints:
            self.checkpoints.save(may_be_inexact=bool(self.session.feed) or self.kill_switch.is_paused)

    def _save_if_due(self) -> None:
        if self.checkpoints and self.checkpoints.is_due:
            self._save()

    def _on_report(self, report: Report) -> None:
        self.history.add_report(report)
        self.timings.on_report(report)

    def _sound(self, event: str, text: str) -> None:
        if not (self.session.is_live and event in tuple(RiskState)):  # a live gate notes those itself
            self.history.note(text)
        if self.webhook:
            self.webhook.post(event, text)

    def _on_strategy_failure(self, error: Exception) -> None:
        """Where an operator can still flatten or swap, the daemon stays up for that."""
        self.strategy_failure = error
        if not (self._can_be_controlled and self._is_paced and self.session.runner._is_running):
            self._fail(error)
            return
        _log.error("the strategy has failed, so trading is paused", why=str(error))
        _log.debug("failed", exc_info=error)
        self.kill_switch.pause()
        self._sound("strategy_failed", f"trading is paused: {error}")
        self.record("paused")

    def _fail(self, error: Exception) -> None:
        if not self.failure:
            self.failure = error
            if self._trading:
                self._trading.cancel()
