"""Builds a run's parts, starts them in order and stops them in reverse. No other module knows them all."""

import asyncio
import json
import math
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from typing import Any

import structlog

from tapewise.service.assembly.run import Run
from tapewise.service.control.challenges import Challenges
from tapewise.service.control.controller import TradingController
from tapewise.service.control.kill_switch import KillSwitch
from tapewise.service.control.managed import ManagedStrategy
from tapewise.service.control.parent_order import ParentOrderControl
from tapewise.service.control.roster import Roster, Surroundings
from tapewise.service.control.strategy_checkpoint import StrategyCheckpoint
from tapewise.service.control.swap import Swapper
from tapewise.service.control.warm_up import WarmUp
from tapewise.service.engine.bus import Batch
from tapewise.service.engine.compiling import load_engine_in_background
from tapewise.service.engine.engine import Engine
from tapewise.service.engine.event_loop import run_loop
from tapewise.service.engine.hosting import Hosting
from tapewise.service.engine.loading import check_bundle, load_builder
from tapewise.service.execution.broker import CannotTrade
from tapewise.service.execution.twin.twin import Twin
from tapewise.service.monitoring.alarms import Alarms
from tapewise.service.monitoring.drift import Drift
from tapewise.service.monitoring.freshness import Freshness
from tapewise.service.monitoring.history import History
from tapewise.service.monitoring.recent_decisions import RecentDecisions
from tapewise.service.monitoring.status import StatusBoard
from tapewise.service.monitoring.strategy_health import check_strategies
from tapewise.service.persistence.checkpoints import Checkpoints, State, read_checkpoint
from tapewise.service.persistence.codec import DamagedState, requiring_fields
from tapewise.service.persistence.identity import claim, identity_of, strategy_identity
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Controls, RunRecord
from tapewise.service.persistence.retention import Retention, check_retention
from tapewise.strategies.bundles.bundle import Bundle, manifest_of
from tapewise.strategies.observer import observer_of
from tapewise.strategies.tasks.parent_order import check_order_for
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.units import duration_ns

_TICK_S = 0.1
_FEED_WAITS_S = 0.25  # for a slow strategy, before the market goes on without it
_LAST_HOOKS_S = 5.0
_MAX_ORDER_LAG_S = 10.0
_log = structlog.get_logger()


class Node:
    """Closing `resources` stops what it has started. `has_operator` means that commands can reach it."""

    def __init__(self, run: Run, resources: AsyncExitStack, *, has_operator: bool = False) -> None:
        config, broker, source = run.config, run.broker, run.source
        self.config, self.broker, self.source, self.bus = config, broker, source, broker.bus
        self.failure: Exception | None = None
        self.is_finished = False  # it had a job with an end, and has reached that
        self.started_at: float | None = None
        self._run, self._resources, self._has_operator = run, resources, has_operator
        self._max_lag_s = (config.limits and config.limits.max_data_age_seconds) or _MAX_ORDER_LAG_S
        self._task: asyncio.Task[Any] | None = None

        folder = config.state and config.state.expanduser()
        self.journal = journal = resources.enter_context(closing(Journal(folder))) if folder else None
        self.engine = engine = Engine(broker)
        self.twin = Twin(engine, run.stack.profile) if broker.is_live else None
        self.history = History(engine, broker, journal)

        switch = KillSwitch(engine.router, broker, (journal and journal.find(Controls)) or Controls())
        warm_up = WarmUp(engine, source)
        # A user's code gets a thread of its own wherever its slowness could hold something up.
        self._has_several = sum(not each.challenges for each in config.strategies) > 1
        uses_threads = self._is_paced or has_operator or len(config.strategies) > 1
        hosting = Hosting(
            uses_threads, self._max_lag_s if source.is_realtime else math.inf, self._has_several
        )
        surroundings = Surroundings(engine, broker, source, run.stack, hosting, folder, self._fit)
        self.roster = roster = Roster(surroundings, Swapper(engine, source, warm_up))
        self.challenges = challenges = Challenges(engine, roster, self._max_lag_s)
        self.controller = controller = TradingController(
            engine, broker, switch, warm_up, roster, challenges, journal, self._save
        )
        roster.failed.subscribe(self._on_strategy_failure)
        roster.restricted.subscribe(lambda: asyncio.get_running_loop().call_soon(self._save_restriction))
        controller.notes.subscribe(self.history.notes.append)

        self.parent_order = parent = (
            ParentOrderControl(config.order, engine, broker, source, journal) if config.order else None
        )
        if parent:
            parent.notes.subscribe(self.history.note)
            parent.ended.subscribe(self._finish)
        title, freshness = config.title(broker.is_live), Freshness(engine, source, config.max_data_age_s)
        drift = None if config.port is None else Drift(self.bus)
        self.board = StatusBoard(
            title, engine, broker, source, controller, self.history, freshness, self.twin, drift, parent
        )
        self.checkpoints: Checkpoints | None = None
        self._saved_strategies = StrategyCheckpoint(engine, roster, challenges, switch, source.is_realtime)
        if journal:
            parts = self.history, source, warm_up
            self.checkpoints = Checkpoints(journal, engine, self._saved_strategies, parts, self.board.summary)
        if journal and config.keep:
            keep_ns = duration_ns(config.keep, "keep")
            check_retention(keep_ns, is_live=broker.is_live, has_parent_order=bool(parent))
            self.bus.ticks.subscribe(Retention(journal, keep_ns, broker.forget_entries).step)
        self.bus.failures.subscribe(self._fail)

    async def run(self) -> None:
        """The exit comes first: the controls, then the account, and only then what trading needs."""
        self._task, self.controller.is_open = asyncio.current_task(), True
        try:
            state = read_checkpoint(self.journal) if self.journal else None
            await self.broker.connect(self._resources, self.journal)
            self.broker.risk.settle_restriction(self._run.accept)
            self._resources.callback(asyncio.create_task(self._keep_ticking()).cancel)
            await load_engine_in_background()
            try:
                await self._prepare(state)
            except (InputError, RunError) as error:
                await self._stay_up_to_flatten(error)
            await run_loop(self.engine, self.source.batches(), self)
            if not self.engine.stats.trades:
                raise InputError("the tape has no trades")
        except DamagedState as error:
            assert self.journal
            raise self.journal.damage(str(error)) from None
        except asyncio.CancelledError:
            if not (self.failure or self.is_finished):
                raise
        finally:
            self.controller.is_open = False

    def progress(self) -> tuple[float, float | None]:
        """How much of its job is done, and of how much."""
        if self.parent_order:
            figures = self.parent_order.figures()
            return figures["filled"], figures["quantity"]
        return self.engine.stats.trades, self.source.trade_count

    def on_started(self) -> None:
        self.started_at = time.monotonic()
        self.bus.started.publish()
        self._save()

    async def before_dispatch(self, batch: Batch) -> None:
        controller = self.controller
        if self.engine.hosts_behind or self.challenges.is_due:
            await self._wait_for_strategies()
            # On a tape, a slow strategy gets no other rest.
            if self.checkpoints and not (self.source.is_realtime or self.failure):
                self.checkpoints.save_if_due()
                await self._wait_for_strategies()  # being asked for its state can put one behind again
        if self.failure or self.is_finished:
            await asyncio.sleep(0)  # the cancel is on its way
        if self.parent_order:
            self.parent_order.check_price(batch)
        if controller.warm_up.is_on:
            controller.warm_up.admit(batch)
            controller.hold_orders()

    async def before_stop(self) -> None:
        await self.roster.catch_up(_LAST_HOOKS_S)
        with suppress(TimeoutError):
            await asyncio.wait_for(
                self.challenges.wait_for_all(), _LAST_HOOKS_S if self.source.is_realtime else None
            )
        self.bus.ticks.publish()
        self.history.sample()
        self._save()
        # That checkpoint is inexact if `on_stop` gets in line first. A stuck strategy has had its time.
        for host in (*self.engine.hosts, *(copy.host for copy in self.challenges.copies)):
            if host.lag_s < _LAST_HOOKS_S / 2:
                await host.catch_up(_LAST_HOOKS_S)

    async def _wait_for_strategies(self) -> None:
        """A tape waits for all. A feed waits a little, and only if that holds up no other strategy."""
        while slow := next((each for each in self.roster if self._is_worth_waiting_for(each)), None):
            if self._has_several and slow.host.lag_s > self._max_lag_s:
                slow.host.give_up(RunError(f"the strategy took over {self._max_lag_s:g} s for one event"))
            else:
                await slow.host.catch_up(_TICK_S / 2)
        if self.source.is_realtime:
            self.challenges.catch_up()
        else:
            await self.challenges.wait_for_all()

    def _is_worth_waiting_for(self, managed: ManagedStrategy) -> bool:
        host = managed.host
        return host.is_behind and not (
            self.controller.kill_switch.is_flattening
            or managed.switch.is_flattening
            or host.has_failed
            or (self.source.is_realtime and (self._has_several or host.lag_s > _FEED_WAITS_S))
        )

    async def _prepare(self, state: State | None) -> None:
        run, config, engine, roster = self._run, self.config, self.engine, self.roster
        for own in config.listed_strategies:
            if bundle := run.unchecked_bundles.get(own.name):
                await asyncio.to_thread(check_bundle, bundle, str(own.policy))
        loaded = await run.load_strategies(self._resources)
        engine.symbol_names = self.source.symbol_names
        self._resources.push_async_callback(roster.leave, _LAST_HOOKS_S)
        self._resources.callback(self.challenges.close)
        roster.add_all(loaded)
        if self.parent_order:
            self.parent_order.start()
        if self.journal:
            await self._claim(self.journal, state)
        if self.journal or config.port is not None:
            self.history.start()
        if self.twin:
            self.twin.start(self.broker.listed_instruments())
            self.twin.compared.subscribe(self.history.add_comparison)
        if state:
            await self._resume(state)
        await roster.catch_up(_LAST_HOOKS_S)  # with `set_state`
        if self.checkpoints:  # only now, as a restart sets aside what `on_start` has sent
            self.checkpoints.writing.subscribe(RecentDecisions(engine, self.checkpoints.journal).defer)
            if self.parent_order:
                self.checkpoints.writing.subscribe(self.parent_order.defer_row)
        for host in engine.hosts:
            self.source.give_past(host, engine.rows_done, self.bus)
        self.challenges.add_configured(loaded)
        if self.source.is_realtime:
            self._wait_for_builders_history()
            health = partial(check_strategies, roster, self.broker, self._max_lag_s, config.max_data_age_s)
            self.bus.ticks.subscribe(health)
        Alarms(self.broker, roster, self.board.freshness)
        self.controller.hold_orders()
        self.controller.is_prepared = True
        await self.source.start(self._resources)

    async def _resume(self, state: State) -> None:
        with requiring_fields():
            self.history.restore(state)
            self.source.restore(state)
            self._saved_strategies.restore_before_start(state)
            self.controller.warm_up.restore(state)
            self.controller.hold_orders()
            await self._saved_strategies.start_and_restore(state)
        self.broker.risk.settle_restriction(self._run.accept)
        _log.info("resumed", at_trade=self.engine.resumed_at_trade, paused=self.controller.is_paused)
        self.history.note("restarted")

    def _wait_for_builders_history(self) -> None:
        """Only on a feed: on a tape, a run starts at the first trade as an env does."""
        warm_up = self.controller.warm_up
        for observer in filter(None, (observer_of(host.strategy) for host in self.engine.hosts)):
            due = warm_up.snapshot()["warm_up"]
            warm_up.extend({i: max(count, due.get(i, 0)) for i, count in observer.trades_lacking().items()})

    async def _claim(self, journal: Journal, state: State | None) -> None:
        stack, tape_digest, strategies = self._run.stack, await asyncio.to_thread(self.source.digest), {}
        for own in (each.loaded for each in self.roster):
            builder = load_builder(own.config.builder)
            strategies[own.config.name] = strategy_identity(
                own.config, own.strategy, own.maker, builder.digest if builder else None
            )
        identity = json.dumps(identity_of(self.config, strategies, self.broker.registry, stack, tape_digest))
        profile = stack.profile.model_dump_json(exclude_defaults=True)
        with requiring_fields():
            claim(journal, RunRecord(self.broker.is_live, self.board.title, identity, profile), state)

    async def _stay_up_to_flatten(self, error: Exception) -> None:
        """If that is of any use. Else the error ends the run."""
        if not (self.broker.is_connected and self.broker.portfolio.has_stake):
            raise error
        if not (isinstance(error, CannotTrade) and self._has_operator):
            _log.error(
                "positions are open: to close them, start with --strategy hold and --port, and flatten"
            )
            raise error
        self.controller.start_failure = error
        _log.error("nothing is traded, and the daemon stays up so that you can flatten", why=str(error))
        self.bus.alarms.publish("strategy_failed", f"nothing is traded: {error}")
        await asyncio.Future()

    async def _keep_ticking(self) -> None:
        try:
            while True:
                due = time.monotonic() + _TICK_S
                await asyncio.sleep(_TICK_S)
                self.bus.loop_lags.publish(max(time.monotonic() - due, 0.0))
                self.controller.enforce()
                if self.controller.is_running:
                    self.bus.ticks.publish()
                    if self.checkpoints:
                        self.checkpoints.save_if_due()
        except Exception as error:
            self._fail(error)

    @property
    def _is_paced(self) -> bool:
        return self.source.is_realtime or bool(self.config.speed)

    def _fit(self, only: Sequence[int], bundle: Bundle, allow_mismatch: bool) -> Bundle:
        if self.parent_order:
            raise InputError("a parent order is being worked, and its policy cannot be swapped")
        check_order_for(manifest_of(bundle).settings.task, None)
        simulated = None if self.broker.is_live else self._run.stack.profile
        return self.source.fit(bundle, simulated, allow_mismatch or self.config.allow_mismatch, only)

    def _save(self, at_once: bool = False) -> None:
        if self.checkpoints:
            self.checkpoints.save(at_once=at_once)

    def _save_restriction(self) -> None:
        """Once the event in hand is through. A tape would only come to it again."""
        if self.source.is_realtime and self.controller.is_running:
            self._save(at_once=True)

    def _on_strategy_failure(self, managed: ManagedStrategy, error: Exception) -> None:
        managed.failure = error
        can_go_on = not self.controller.failure or (self._has_operator and self._is_paced)
        if can_go_on and self.engine.is_running:
            self.controller.pause_for_failure(managed, error)
        elif self.controller.failure:
            self._fail(error)

    def _finish(self) -> None:
        self.is_finished = True
        if self._task:
            self._task.cancel()

    def _fail(self, error: Exception) -> None:
        if not self.failure:
            self.failure = error
            if self._task:
                self._task.cancel()


async def run_to_end(run: Run) -> Node:
    """For a caller that is no daemon."""
    async with AsyncExitStack() as resources:
        node = Node(run, resources)
        await node.run()
    if node.failure:
        raise node.failure
    return node
