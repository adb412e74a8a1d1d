"""The strategies' part of a checkpoint: those that trade, and their challengers."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Any

import structlog

from tapewise.service.control.challenges import Challenges
from tapewise.service.control.kill_switch import KillSwitch
from tapewise.service.control.managed import ManagedStrategy
from tapewise.service.control.roster import Roster
from tapewise.service.engine.engine import Engine
from tapewise.service.persistence.strategy_state import StrategyState, resume_engine
from tapewise.venue.errors import InputError

_log = structlog.get_logger()


@dataclass(frozen=True)
class StrategyCheckpoint:
    engine: Engine
    roster: Roster
    challenges: Challenges
    account_switch: KillSwitch
    is_realtime: bool

    def states(self) -> Mapping[StrategyState, bool]:
        """A tape can wait for an exact state, unless the strategy is paused or has failed."""
        self.challenges.catch_up()
        is_lenient = self.is_realtime or self.account_switch.is_paused
        trading = {each.state: is_lenient or each.switch.is_paused for each in self.roster}
        return trading | {copy.state: is_lenient or bool(copy.failure) for copy in self.challenges.copies}

    def snapshot(self) -> dict[str, Any]:
        return {
            "strategies": {
                each.key: {
                    "name": each.name,
                    "maker": each.maker.snapshot() if each.is_swapped else None,
                    "state": each.state.snapshot(),
                    "controls": astuple(each.switch.controls),
                    "risk": each.risk and each.risk.snapshot(),
                    "contest": self.challenges.snapshot_of(each),
                }
                for each in self.roster
            }
        }

    def restore_before_start(self, state: Mapping[str, Any]) -> None:
        """What trades, and what holds it back."""
        for each, own in self._saved(state):
            each.name, (each.switch.is_paused, each.switch.is_flattening) = own["name"], own["controls"]
            _restore_risk(each, own)
            if own["maker"]:
                if not (maker := self.roster.find_maker(each, own["maker"])):
                    raise InputError(
                        f"{each.name} trades in the place of {each.key}, but its entry in [[strategies]] has "
                        f"gone or changed: put it back, or change that of {each.key} to what should trade"
                    )
                self.roster.replace(each, maker)
                _log.info("the bundle that was swapped in still trades", name=each.name, policy=maker.label)

    async def start_and_restore(self, state: Mapping[str, Any]) -> None:
        saved = list(self._saved(state))
        await resume_engine(self.engine, state, [(each.state, own["state"]) for each, own in saved], None)
        for each, own in saved:
            if state["paper"]:  # the orders of `on_start` have been set aside, and must not count
                _restore_risk(each, own)
            if own["contest"]:
                await self.challenges.restore(each, own["contest"])

    def _saved(self, state: Mapping[str, Any]) -> Iterator[tuple[ManagedStrategy, Mapping[str, Any]]]:
        """Only a live run may have gained a strategy."""
        saved = state["strategies"]
        return ((each, saved[each.key]) for each in self.roster if each.key in saved or state["paper"])


def _restore_risk(managed: ManagedStrategy, saved: Mapping[str, Any]) -> None:
    if managed.risk and saved["risk"]:
        managed.risk.restore(saved["risk"])
