"""Whether the strategy's orders may go out, and the operator's commands that change that."""

import asyncio
import time
import warnings
from collections import Counter
from collections.abc import Callable

import structlog

from tapewise.service.control.kill_switch import KillSwitch
from tapewise.service.control.swap import Swapper
from tapewise.service.control.warm_up import WarmUp
from tapewise.service.engine.engine import Engine
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.persistence.identity import digest
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Note
from tapewise.service.system.clock import steady_ns
from tapewise.service.system.topics import Topic
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.venue.errors import InputError
from tapewise.venue.messages import Reason

ACTIONS = "pause", "resume", "flatten", "swap"
_POLL_S = 0.1
_START_PATIENCE_S = 100.0  # of a command that needs the strategy
_CATCH_UP_S = 1.0  # a strategy that is behind can hand nothing over to the one that is swapped in
_log = structlog.get_logger()


class TradingController:
    def __init__(
        self,
        engine: Engine,
        broker: VenueBroker,
        kill_switch: KillSwitch,
        warm_up: WarmUp,
        swapper: Swapper,
        journal: Journal | None,
        save_checkpoint: Callable[[], None],
    ) -> None:
        self.kill_switch, self.warm_up, self.swapper = kill_switch, warm_up, swapper
        self.is_open = False  # it takes commands
        self.is_prepared = False  # the strategy is in place, and any checkpoint is restored
        self.strategy_failure: Exception | None = None
        self.counts: Counter[str] = Counter()
        self.notes: Topic[Note] = Topic()
        self._engine, self._broker, self._journal, self._save_checkpoint = (
            engine,
            broker,
            journal,
            save_checkpoint,
        )
        self._swapping = asyncio.Lock()

    @property
    def is_running(self) -> bool:
        return self.is_prepared and self._engine.is_running

    async def can_take(self, action: str) -> bool:
        """One that needs the strategy waits for its start."""
        deadline = time.monotonic() + _START_PATIENCE_S
        while self.is_open and action in ("resume", "swap") and not self.is_running:
            if self.strategy_failure or time.monotonic() > deadline:
                return False
            await asyncio.sleep(_POLL_S)
        return self.is_open

    def pause(self) -> None:
        self.kill_switch.pause()
        self._record_command("pause")

    def flatten(self) -> None:
        self.kill_switch.pause(flatten=True)
        self._record_command("flatten")

    def resume(self, accept: int | None) -> None:
        """A restriction is lifted only by its number, so that none is lifted unseen."""
        risk = self._broker.risk
        if self.strategy_failure:
            raise InputError(f"{self.strategy_failure}. Swap in a bundle, or mend it and start again")
        if (number := risk.restriction) and accept != number:
            raise InputError(f"{risk.reason}. To lift this, check the account and pass --accept {number}")
        risk.resume()
        self.kill_switch.resume()
        self._record_command("resume", f", accepting restriction {number}" if number else "")

    async def swap(self, content: bytes, allow_mismatch: bool, builder_digest: str | None = None) -> None:
        """The old strategy trades on while the bundle is checked, and for good if it fails."""
        async with self._swapping:
            name = digest(content)
            bundle = await asyncio.to_thread(
                self.swapper.check, content, name, allow_mismatch, builder_digest
            )
            deadline = time.monotonic() + _CATCH_UP_S
            while (host := self._engine.hosts[0]).is_behind and time.monotonic() < deadline:
                await host.catch_up(_POLL_S)
                await asyncio.sleep(0)
            self.swap_checked(bundle, name)

    def swap_checked(self, bundle: Bundle, name: str) -> None:
        if not self._engine.is_running:
            raise InputError("the run has ended")
        with warnings.catch_warnings(action="ignore"):  # the check has said it all
            self.swapper.swap(bundle, name)
        self.strategy_failure = None
        self._record_command("swap", f" to the bundle with SHA-256 {name}")

    def pause_for_failure(self, error: Exception) -> None:
        """The daemon stays up, so that an operator can flatten or swap."""
        _log.error("the strategy has failed, so trading is paused", why=str(error))
        _log.debug("failed", exc_info=error)
        self.kill_switch.pause()
        self._engine.bus.alarms.publish("strategy_failed", f"trading is paused: {error}")
        self.record("paused")

    def hold_orders(self) -> None:
        """Call it after any change to the kill switch, the warm-up or the strategy."""
        hold = Reason.STALE_DATA if self.warm_up.is_on else Reason.NONE
        self._broker.hold = Reason.PAUSED if self.kill_switch.is_paused else hold
        for host in self._engine.hosts:
            host.is_held = bool(self._broker.hold)

    def enforce(self) -> None:
        has_account = self.is_running or (self.is_open and self._broker.is_connected)
        if has_account and self.kill_switch.enforce():
            self.record("flat")

    def record(self, text: str) -> None:
        """An action: in force, logged and on disk when this returns."""
        _log.info(text)
        self.hold_orders()
        self.notes.publish(note := Note(steady_ns(), text))
        if self._journal and self.is_running:  # with a checkpoint, which has a paper run's fills
            self._journal.deferred += note, self.kill_switch.controls
            self._save_checkpoint()
        elif self._journal:
            self._journal.save(note, self.kill_switch.controls)
        self.enforce()

    def _record_command(self, action: str, detail: str = "") -> None:
        self.counts[action] += 1
        self.record(f"operator: {action}{detail}")
