"""Which strategy trades, and whether its orders may go out."""

from tapewise.service.control.kill_switch import KillSwitch
from tapewise.service.control.swap import swap_in
from tapewise.service.control.warm_up import WarmUp
from tapewise.service.session import Session
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.policy import RLPolicy
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events
from tapewise.venue.messages import Reason


class TradingController:
    def __init__(self, session: Session) -> None:
        self.kill_switch, self.warm_up = KillSwitch(session), WarmUp(session)
        self.swapped: str | None = None  # the digest of the bundle that was swapped in
        self._session = session

    def swap(self, bundle: Bundle, digest: str, recent: Events) -> None:
        if not isinstance(policy := bundle.policy(), RLPolicy):
            raise InputError("a bar policy cannot be swapped in, as it would have no past bars to look at")
        self.warm_up.extend(swap_in(self._session, policy, recent))
        self.swapped = digest

    def hold_orders(self) -> None:
        """Call it after any change to the kill_switch, the warm-up or the strategy."""
        hold = Reason.STALE_DATA if self.warm_up.is_on else Reason.NONE
        if self.kill_switch.is_paused:
            hold = Reason.PAUSED
        self._session.broker._hold, self._session.host.is_held = hold, bool(hold)
