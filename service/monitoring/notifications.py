"""What an operator is told: alarms and their remedy, starts, stops, promotions, daily results and fills."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from tapewise.service.monitoring.outbox import Outbox
from tapewise.service.monitoring.status import StatusBoard
from tapewise.service.monitoring.wording import money_facts
from tapewise.venue.formatting import amount, quantity
from tapewise.venue.messages import SIDE_NAMES, Report, is_fill
from tapewise.venue.units import SCALE

_FILLS_EVERY_S, _FILLS_LISTED = 60.0, 20
_LIFT = "Check the account, then lift it with `tapewise resume --accept {number}`."
# A trouble, a margin call and a changed account say their own remedy.
_REMEDIES = {
    "halted": _LIFT,
    "reduce_only": _LIFT,
    "liquidation": "Check that the account is flat. Lower max_position or add margin before you resume.",
    "feed_lost": "It reconnects by itself. If this lasts, check the network, or `tapewise flatten`.",
    "strategy_failed": "Swap in a bundle, or mend it and start again. `tapewise flatten` still works.",
    "challenger_failed": "Mend it and challenge again, or `tapewise retire` it.",
}
_ROLL_BACK = "`tapewise rollback` undoes it."
_GOOD_NEWS = "trouble_over", "feed_restored"


class Notifications:
    def __init__(self, outboxes: Sequence[Outbox], title: str) -> None:
        self._outboxes, self._title = outboxes, title
        self._board: StatusBoard | None = None
        self._fills: list[str] = []
        self._fill_count, self._fills_due_at = 0, 0.0
        self._day, self._at_days_start = "", dict[str, Any]()

    def follow(self, board: StatusBoard, *, with_fills: bool) -> None:
        self._board, bus = board, board.broker.bus
        bus.alarms.subscribe(self._on_alarm)
        bus.started.subscribe(self._on_started)
        bus.promotions.subscribe(lambda text: self._tell("promotion", [text, _ROLL_BACK]))
        bus.ticks.subscribe(self._on_tick)
        if with_fills:
            bus.reports.subscribe(self._on_report)

    def tell_of_stop(self, why: str, *, has_failed: bool) -> None:
        self._tell_of_fills()
        lines = [why]
        if self._day:
            lines += self._holdings(self._summary())
        if has_failed:
            lines.append("Nothing manages its positions now. The log has the rest.")
        self._tell("stopped", lines, "failure" if has_failed else "info")

    def _on_alarm(self, event: str, text: str) -> None:
        assert self._board
        remedy = _REMEDIES.get(event, "").format(number=self._board.broker.risk.restriction)
        self._tell(event, [text, remedy], "success" if event in _GOOD_NEWS else "failure")

    def _on_started(self) -> None:
        self._day, self._at_days_start = _today(), self._summary()
        self._tell("started", self._holdings(self._at_days_start))

    def _on_report(self, report: Report) -> None:
        assert self._board
        if is_fill(report) and report.qty:
            self._fill_count += 1
            if len(self._fills) < _FILLS_LISTED:
                name = self._board.broker.registry[report.symbol_id].name
                deal = f"{quantity(report.qty / SCALE)} {name} at {report.price / SCALE:,.10g}"
                self._fills.append(f"{SIDE_NAMES[report.side]} {deal}")

    def _on_tick(self) -> None:
        if time.monotonic() >= self._fills_due_at:
            self._tell_of_fills()
        if self._day not in ("", today := _today()):
            before, now = self._at_days_start, self._summary()
            change = {
                name: now.get(name, 0) - before.get(name, 0) for name in ("fees", "funding", "transfers")
            }
            day = change | {
                "opening_equity": before["equity_at_mark"],
                "equity_at_mark": now["equity_at_mark"],
            }
            facts = [("fills", now["fills"] - before["fills"]), *money_facts(day)]
            lines = [f"{name}: {value}" for name, value in facts]
            self._tell(f"summary of {self._day}", [*lines, *self._holdings(now)[1:]])
            self._day, self._at_days_start = today, now

    def _tell_of_fills(self) -> None:
        if count := self._fill_count:
            unlisted = count - len(self._fills)
            self._tell(
                f"{count:,} fill" + "s" * (count > 1),
                [*self._fills, f"and {unlisted:,} more" * bool(unlisted)],
            )
            self._fills, self._fill_count, self._fills_due_at = [], 0, time.monotonic() + _FILLS_EVERY_S

    def _summary(self) -> dict[str, Any]:
        assert self._board
        return self._board.summary()

    def _holdings(self, summary: dict[str, Any]) -> list[str]:
        held = ", ".join(f"{qty:+,.10g} {name}" for name, qty in summary["positions"].items() if qty)
        restriction = [f"restricted: {summary['risk_reason']}"] * bool(summary["risk_reason"])
        paused = ["paused: lift that with `tapewise resume`"] * summary["paused"]
        return [
            f"equity: {amount(summary['equity_at_mark'], '')}",
            f"positions: {held or 'none'}",
            *restriction,
            *paused,
        ]

    def _tell(self, event: str, lines: list[str], severity: str = "info") -> None:
        title, text = f"{self._title}: {event.replace('_', ' ')}", "\n".join(filter(None, lines))
        for outbox in self._outboxes:
            outbox.post({"event": event, "title": title, "text": text, "severity": severity})


def _today() -> str:
    return datetime.now(UTC).date().isoformat()
