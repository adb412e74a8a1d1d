"""What the daemon's own parts put in a checkpoint, and how a run goes on from one."""

from pathlib import Path

import structlog

from tapewise.service.control.controller import TradingController
from tapewise.service.monitoring.freshness import Freshness
from tapewise.service.monitoring.history import History
from tapewise.service.persistence.recovery import restore, swapped_bundle_path
from tapewise.service.persistence.snapshot import State
from tapewise.service.session import Session
from tapewise.strategies.bundles.bundle import Bundle

_log = structlog.get_logger()


class Continuity:
    def __init__(
        self,
        session: Session,
        folder: Path,
        controller: TradingController,
        history: History,
        freshness: Freshness,
    ) -> None:
        self._session, self._folder = session, folder
        self._controller, self._history, self._freshness = controller, history, freshness

    def state(self) -> State:
        history, controller = self._history, self._controller
        return {
            "history": (history.entries, history.event_ns, history.interval_ns, history.peak_equity),
            "last_trades": self._freshness.last_trades,
            "warm_up": controller.warm_up.trades_due,
            "swapped": controller.swapped,
        }

    async def go_on_from(self, state: State) -> None:
        session, history, controller = self._session, self._history, self._controller
        history.entries, history.event_ns, history.interval_ns, history.peak_equity = state["history"]
        self._freshness.last_trades = state["last_trades"]
        if digest := state["swapped"]:
            path = swapped_bundle_path(self._folder, digest)
            controller.swap(
                session.fit(Bundle.load(path), allow_mismatch=True), digest, history.recent_events()
            )
            _log.info("the bundle that was swapped in still trades", file=str(path))
        behind = session.strategy.symbols if session.feed and state["last_trades"] else ()
        controller.warm_up.begin(dict.fromkeys(behind, 0) | state["warm_up"])
        controller.hold_orders()
        await restore(session, state)
        await session.catch_up(self._freshness.last_trade_rows())
        if not session.is_live and (risk := session.broker._risk):
            session.settle_restriction(session.broker, risk.standing.number)
        _log.info("resumed", at_trade=session.resumed_at_trade, paused=controller.kill_switch.is_paused)
        history.note("restarted")
