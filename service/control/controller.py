"""Whether the strategies' orders may go out, and the operator's commands that change that."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import structlog

from tapewise.service.control.challenges import Challenges
from tapewise.service.control.kill_switch import KillSwitch
from tapewise.service.control.managed import ManagedStrategy
from tapewise.service.control.roster import Roster
from tapewise.service.control.warm_up import WarmUp
from tapewise.service.engine.engine import Engine
from tapewise.service.engine.makers import StrategyMaker
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Note
from tapewise.service.system.clock import steady_ns
from tapewise.service.system.topics import Topic
from tapewise.strategies.host import StrategyHost
from tapewise.venue.errors import InputError
from tapewise.venue.messages import Reason

ACTIONS = "pause", "resume", "flatten", "swap", "challenge", "retire", "promote", "rollback"
_POLL_S = 0.1
_START_PATIENCE_S = 100.0  # of a command that needs the strategy
_CATCH_UP_S = 1.0  # a strategy that is behind can hand nothing over to the one that takes its place
_log = structlog.get_logger()


class Upload(NamedTuple):
    """A bundle that a command brings."""

    content: bytes
    allow_mismatch: bool = False
    builder_digest: str | None = None  # of the builder which the operator expects to be used


class TradingController:
    """A command with no `name` is for the whole account, or for the only strategy."""

    def __init__(
        self,
        engine: Engine,
        broker: VenueBroker,
        kill_switch: KillSwitch,
        warm_up: WarmUp,
        roster: Roster,
        challenges: Challenges,
        journal: Journal | None,
        save_checkpoint: Callable[[bool], None],
    ) -> None:
        self.kill_switch, self.warm_up, self.roster, self.challenges = (
            kill_switch,
            warm_up,
            roster,
            challenges,
        )
        self.is_open = False  # it takes commands
        self.is_prepared = False  # the strategies are in place, and any checkpoint is restored
        self.start_failure: Exception | None = None
        self.counts: Counter[str] = Counter()
        self.notes: Topic[Note] = Topic()
        self._engine, self._broker = engine, broker
        self._journal, self._save_checkpoint = journal, save_checkpoint
        self._changing = asyncio.Lock()
        challenges.expired.subscribe(
            lambda name: self.record(f"the challenger {name} has had its time, and retires")
        )

    @property
    def is_running(self) -> bool:
        return self.is_prepared and self._engine.is_running

    @property
    def is_paused(self) -> bool:
        """Whether all of it is."""
        switches = [each.switch for each in self.roster]
        return self.kill_switch.is_paused or (bool(switches) and all(each.is_paused for each in switches))

    @property
    def failure(self) -> Exception | None:
        """Once no strategy is left that could trade."""
        failures = [each.failure for each in self.roster]
        return self.start_failure or (failures[0] if failures and all(failures) else None)

    async def can_take(self, action: str, name: str | None) -> bool:
        """One that needs a strategy waits for its start."""
        deadline = time.monotonic() + _START_PATIENCE_S
        while self.is_open and (name or action not in ("pause", "flatten")) and not self.is_running:
            if self.failure or time.monotonic() > deadline:
                return False
            await asyncio.sleep(_POLL_S)
        return self.is_open

    def pause(self, name: str | None = None) -> None:
        self._switch_of(name).pause()
        self._record_command("pause", name)

    def flatten(self, name: str | None = None) -> None:
        self._switch_of(name).pause(flatten=True)
        self._record_command("flatten", name)

    def resume(self, accept: int | None, name: str | None = None) -> None:
        """A restriction is lifted only by its number, so that none is lifted unseen."""
        chosen = list(self.roster) if name is None else [self.roster.named(name)]
        if failure := self.failure if name is None else chosen[0].failure:
            raise InputError(f"{failure}. Swap in a bundle, or mend it and start again")
        risk, own = self._broker.risk, chosen[0].risk if len(chosen) == 1 else None
        if own and own.restriction and (name or not risk.restriction):
            risk = own
        elif name and risk.restriction and len(self.roster) > 1:
            raise InputError(f"{risk.reason}. That is the whole account's: lift it first, with no --name")
        elif (
            accept and not risk.restriction and (held := [s for s in chosen if s.risk and s.risk.restriction])
        ):
            raise InputError(
                f"the account has no restriction. For a strategy's own, add --name {held[0].name}"
            )
        if (number := risk.restriction) and accept != number:
            raise InputError(f"{risk.reason}. To lift this, check the account and pass --accept {number}")
        risk.resume()
        keeps_pauses = name is None and number and len(self.roster) > 1  # it is the account that goes on
        for each in () if keeps_pauses else self.roster:
            if each in chosen and not each.failure:
                each.switch.resume()
            elif self.kill_switch.is_paused:  # it stays as it was
                each.switch.pause(flatten=self.kill_switch.is_flattening)
        self.kill_switch.resume()
        self._record_command("resume", name, f", accepting restriction {number}" if number else "")

    async def swap(self, upload: Upload, name: str | None = None) -> None:
        """The old strategy trades on while the bundle is checked, and for good if it fails."""
        async with self._changing:
            managed = self.roster.named(name)
            maker = await self._checked(managed, upload)
            await self._wait_for(managed.host)
            self.swap_checked(managed, maker, name)

    def swap_checked(self, managed: ManagedStrategy, maker: StrategyMaker, name: str | None = None) -> None:
        self._check_running()
        self.roster.replace(managed, maker)
        self.challenges.follow_swap(managed)
        self._record_command("swap", name, f" to the bundle with SHA-256 {maker.digest}")

    async def challenge(self, upload: Upload, name: str, against: str | None, span_ns: int | None) -> None:
        async with self._changing:
            if against is None and len(self.roster) > 1:
                raise InputError(
                    f"say whom it challenges, with --against: {', '.join(s.name for s in self.roster)}"
                )
            configured = next((each for each in self.roster if each.key == against), None)
            self.challenges.check_room(managed := configured or self.roster.named(against), name)
            maker = await self._checked(managed, upload)
            await self._wait_for(managed.host)
            self._check_running()
            if managed.host.is_behind:
                raise InputError(
                    f"{managed.name} is behind the market, so a challenger has no view of it to start from"
                )
            self.challenges.add(managed, name, maker, span_ns)
            self._record_command(
                "challenge", managed.name, f" with {name}, the bundle with SHA-256 {maker.digest}"
            )

    def retire(self, name: str) -> None:
        self.challenges.retire(name)
        self._record_command("retire", name)

    async def promote(self, name: str | None, *, force: bool = False) -> None:
        """With no name, the challenger with the most evidence."""
        if force and name is None:
            raise InputError("name the challenger that is to be promoted by force")
        await self._change_places(
            "promote", lambda: name or self.challenges.strongest(), needs_evidence=not force
        )

    async def roll_back(self, name: str | None) -> None:
        await self._change_places(
            "rollback", lambda: self.challenges.former_champion_of(self.roster.named(name))
        )

    def pause_for_failure(self, managed: ManagedStrategy, error: Exception) -> None:
        """The daemon stays up: the others trade on, and an operator can flatten or swap."""
        who = f"{managed.name} is" if len(self.roster) > 1 else "trading is"
        _log.error(f"the strategy has failed, so {who} paused", why=str(error))
        _log.debug("failed", exc_info=error)
        managed.switch.pause()
        self.hold_orders()
        self._engine.bus.alarms.publish("strategy_failed", f"{who} paused: {error}")
        # Only once the event in hand is through, since a checkpoint must not split it.
        asyncio.get_running_loop().call_soon(self.record, self._of(managed, "paused"), False)

    def hold_orders(self) -> None:
        """Call it after any change to a kill switch, the warm-up or a strategy."""
        holds: dict[int, Reason] = {}
        for each in self.roster:
            is_paused = self.kill_switch.is_paused or each.switch.is_paused
            each.host.is_held = is_paused or self.warm_up.holds(each.host)
            if each.host.is_held:
                holds |= dict.fromkeys(each.host.contexts, Reason.PAUSED if is_paused else Reason.STALE_DATA)
        self._broker.holds = holds

    def enforce(self) -> None:
        has_account = self.is_running or (self.is_open and self._broker.is_connected)
        if has_account and self.kill_switch.enforce():
            self.record("flat")
        for each in self.roster if self.is_running else ():
            if each.switch.enforce():
                self.record(self._of(each, "flat"))

    def record(self, text: str, at_once: bool = True) -> None:
        """An action: in force, logged and, if `at_once`, on disk when this returns."""
        _log.info(text)
        self.hold_orders()
        self.notes.publish(note := Note(steady_ns(), text))
        if self._journal and self.is_running:  # with a checkpoint, which has a paper run's fills
            self._journal.deferred += note, self.kill_switch.controls
            self._save_checkpoint(at_once)
        elif self._journal and self.is_open:
            self._journal.save(note, self.kill_switch.controls)
        self.enforce()

    async def _change_places(
        self, action: str, choose: Callable[[], str], needs_evidence: bool = False
    ) -> None:
        async with self._changing:
            self.challenges.catch_up()
            managed, challenger = self.challenges.named(name := choose())
            await self._wait_for(managed.host, challenger.copy.host)
            self._check_running()
            if needs_evidence:
                self.challenges.check_evidence(name)
            former, found = managed.name, challenger.comparison()
            self.challenges.promote(name)
            basis = f"evidence {found['evidence']:.3g}, after {found['minutes']:,} minutes"
            basis = (
                "rolled back" if action == "rollback" else basis if needs_evidence else f"forced, at {basis}"
            )
            self.counts[action] += 1
            self.record(f"operator: {(text := f'{name} trades in the place of {former} ({basis})')}")
            self._engine.bus.promotions.publish(text)

    async def _checked(self, managed: ManagedStrategy, upload: Upload) -> StrategyMaker:
        maker = await asyncio.to_thread(managed.store.check, *upload)
        self.roster.swapper.check(strategy := maker.new(), managed.host)
        managed.terms.source.check_successor(strategy, managed.host)
        return maker

    async def _wait_for(self, *hosts: StrategyHost) -> None:
        deadline = time.monotonic() + _CATCH_UP_S
        self.challenges.catch_up()
        while (behind := [host for host in hosts if host.is_behind]) and time.monotonic() < deadline:
            await behind[0].catch_up(_POLL_S)
            await asyncio.sleep(0)
            self.challenges.catch_up()

    def _check_running(self) -> None:
        if not self._engine.is_running:
            raise InputError("the run has ended")

    def _switch_of(self, name: str | None) -> KillSwitch:
        return self.kill_switch if name is None else self.roster.named(name).switch

    def _of(self, managed: ManagedStrategy, state: str) -> str:
        return f"{managed.name} is {state}" if len(self.roster) > 1 else state

    def _record_command(self, action: str, name: str | None, detail: str = "") -> None:
        self.counts[action] += 1
        self.record(f"operator: {action}{f' {name}' if name else ''}{detail}")
