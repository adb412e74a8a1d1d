"""The strategies' part of a checkpoint: those that trade, and their challengers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tapewise.service.control.challenges import Challenges
from tapewise.service.control.kill_switch import KillSwitch
from tapewise.service.control.roster import Roster
from tapewise.service.persistence.strategy_state import StrategyState


@dataclass(frozen=True)
class StrategyCheckpoint:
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
        saved = self.roster.snapshot()
        for each in self.roster:
            saved[each.key]["contest"] = self.challenges.snapshot_of(each)
        return {"strategies": saved}

    async def restore(self, state: Mapping[str, Any]) -> None:
        """After `Roster.restore_swaps`."""
        await self.roster.resume(state)
        for each in self.roster:
            if (own := state["strategies"].get(each.key)) and own["contest"]:
                await self.challenges.restore(each, own["contest"])
