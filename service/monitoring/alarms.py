"""Notices the changes that an operator must hear of."""

import time

from tapewise.service.control.roster import Roster
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.monitoring.freshness import Freshness
from tapewise.service.risk.status import RiskState
from tapewise.service.risk.troubles import cause_of

_FEED_PATIENCE_S = 3.0  # exchanges drop sockets daily, and a reconnect loses nothing


class Alarms:
    def __init__(self, broker: VenueBroker, roster: Roster, freshness: Freshness) -> None:
        self._broker, self._freshness, self._sound = broker, freshness, broker.bus.alarms.publish
        self._roster = roster
        self._restriction: int | None = None
        self._own_restrictions: dict[str, int] = {}  # the latest, by strategy
        self._liquidations = broker.liquidations_at_start
        self._troubles: set[str] = set()
        self._fed_at, self._is_feed_lost = time.monotonic(), False
        broker.bus.ticks.subscribe(self._check)

    def _check(self) -> None:
        figures, risk = self._broker.figures(), self._broker.risk
        if figures["liquidations"] > self._liquidations:
            self._liquidations = figures["liquidations"]
            self._sound(
                "liquidation", f"the account was liquidated; equity is {figures['equity_at_mark']:,.2f}"
            )
        if risk.restriction not in (None, self._restriction):
            self._restriction = risk.restriction
            deed = "trading is halted" if risk.status.state == RiskState.HALTED else "orders may only reduce"
            self._sound(str(risk.status.state), f"{deed}: {risk.reason}")
        for each in self._roster:
            if (
                each.risk
                and (number := each.risk.restriction)
                and number != self._own_restrictions.get(each.key)
            ):
                self._own_restrictions[each.key] = number
                self._sound(
                    "strategy_restricted",
                    f"orders of {each.name} may only reduce: {each.risk.status.why}. Check its positions, "
                    f"then lift this with `tapewise resume --name {each.name} --accept {number}`",
                )
        self._check_troubles()
        for warning in self._broker.take_warnings():
            self._sound(*warning)
        if self._freshness.is_realtime:
            self._check_feed()

    def _check_troubles(self) -> None:
        sets = self._broker.risk.troubles, *(each.troubles for each in self._roster)
        earlier, self._troubles = self._troubles, {why for each in sets for why in each.values()}
        for why in sorted(self._troubles - earlier):
            self._sound("trouble", why)
        for why in sorted(earlier - self._troubles):
            self._sound("trouble_over", f"over: {cause_of(why)}")

    def _check_feed(self) -> None:
        problem, now = self._freshness.problem(), time.monotonic()
        if problem is None:
            if self._is_feed_lost:
                self._sound("feed_restored", "the feed is back")
            self._fed_at, self._is_feed_lost = now, False
        elif not self._is_feed_lost and now - self._fed_at > _FEED_PATIENCE_S:
            self._is_feed_lost = True
            self._sound("feed_lost", f"the feed is lost: {problem}")
