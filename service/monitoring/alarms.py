"""Notices the changes that an operator must hear of."""

import time
from collections.abc import Callable

from tapewise.service.monitoring.freshness import Freshness
from tapewise.service.risk.troubles import cause_of
from tapewise.service.session import Session

_FEED_PATIENCE_S = 3.0  # exchanges drop sockets daily, and a reconnect loses nothing


class Alarms:
    def __init__(self, session: Session, freshness: Freshness, sound: Callable[[str, str], None]) -> None:
        """`sound` takes the event's name and a sentence."""
        self._session, self._freshness, self._sound = session, freshness, sound
        self._restriction: int | None = None
        connection = session.connection  # what its recovery found is news
        self._liquidations = (
            connection.liquidations_at_start if connection else session.summary()["liquidations"]
        )
        self._troubles: set[str] = set()
        self._fed_at, self._is_feed_lost = time.monotonic(), False

    def check(self) -> None:
        summary = self._session.summary()
        if summary["liquidations"] > self._liquidations:
            self._liquidations = summary["liquidations"]
            self._sound(
                "liquidation", f"the account was liquidated; equity is {summary['equity_at_mark']:,.2f}"
            )
        if summary["restriction"] not in (None, self._restriction):
            state, self._restriction = summary["risk_state"], summary["restriction"]
            deed = "trading is halted" if state == "halted" else "orders may only reduce"
            self._sound(state, f"{deed}: {summary['risk_reason']}")
        self._check_troubles()
        while (connection := self._session.connection) and connection.sync.warnings:
            self._sound(*connection.sync.warnings.popleft())
        if self._session.feed:
            self._check_feed()

    def _check_troubles(self) -> None:
        earlier, self._troubles = self._troubles, set(self._session.broker._troubles.values())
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
