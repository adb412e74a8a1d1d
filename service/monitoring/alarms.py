"""Notices the changes that an operator must hear of."""

import time

from tapewise.service.execution.broker import VenueBroker
from tapewise.service.monitoring.freshness import Freshness
from tapewise.service.risk.status import RiskState
from tapewise.service.risk.troubles import cause_of

_FEED_PATIENCE_S = 3.0  # exchanges drop sockets daily, and a reconnect loses nothing


class Alarms:
    def __init__(self, broker: VenueBroker, freshness: Freshness) -> None:
        self._broker, self._freshness, self._sound = broker, freshness, broker.bus.alarms.publish
        self._restriction: int | None = None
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
        self._check_troubles()
        for warning in self._broker.take_warnings():
            self._sound(*warning)
        if self._freshness.is_realtime:
            self._check_feed()

    def _check_troubles(self) -> None:
        earlier, self._troubles = self._troubles, set(self._broker.risk.troubles.values())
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
