"""Whether trading may go on, and the figures that loss limits count from. A live run keeps it on disk."""

import math
from dataclasses import dataclass
from enum import StrEnum

from tapewise.service.risk.limits import RiskLimits
from tapewise.venue.units import DAY_NS

_MAX_CAUSES = 5
_ROUNDING = 1e-9


class RiskState(StrEnum):
    RUNNING = "running"
    REDUCE_ONLY = "reduce_only"
    HALTED = "halted"


_RUNNING = RiskState.RUNNING.value  # quicker to look up, and every trade does


@dataclass
class RiskStatus:
    state: str = RiskState.RUNNING
    why: str = ""
    # Each restriction takes the next number, so that accepting one can never accept a later one unseen.
    number: int = 0
    ends_with_day: bool = False
    day: int = 0
    day_equity: float | None = None
    peak_equity: float | None = None

    def halt(self, why: str) -> None:
        earlier = self.why.split("\n")[1 - _MAX_CAUSES :] if self.why else []
        self._restrict(RiskState.HALTED, "\n".join([*earlier, why]))

    def lift(self) -> None:
        """Lifting a loss limit grants it anew. Lifting a halt forgives no loss."""
        if self.state == RiskState.REDUCE_ONLY:
            self.day_equity = None
            if not self.ends_with_day:
                self.peak_equity = None
        self.state, self.why, self.ends_with_day = RiskState.RUNNING, "", False

    def shift(self, transfer: float, equity: float) -> None:
        """Money that trading neither won nor lost, and the equity with it. The drawdown keeps its share."""
        if self.day_equity is not None:
            self.day_equity += transfer
        if self.peak_equity is not None:
            self.peak_equity = scaled_peak(self.peak_equity, transfer, equity)

    def weigh(self, equity: float, now_ns: int, limits: RiskLimits) -> bool:
        """Return whether the state changed."""
        was_lifted = False
        if now_ns // DAY_NS > self.day:
            self.day, self.day_equity = now_ns // DAY_NS, None
            if was_lifted := self.ends_with_day:
                self.lift()
        if self.day_equity is None:
            self.day_equity = equity
        if self.peak_equity is None or equity > self.peak_equity:
            self.peak_equity = equity
        is_running, peak, loss = self.state == _RUNNING, self.peak_equity, self.day_equity - equity
        most_pct, most_loss = limits.max_drawdown_pct, limits.max_daily_loss
        if most_pct and (is_running or self.ends_with_day) and equity <= peak * (1 - most_pct / 100):
            why = f"equity fell from {peak:,.2f} to {equity:,.2f}, and max_drawdown_pct is {most_pct:g}"
            self._restrict(RiskState.REDUCE_ONLY, why)
            return True
        if most_loss and is_running and loss >= most_loss:
            why = f"today's loss reached {loss:,.2f}, and max_daily_loss is {most_loss:g}"
            self._restrict(RiskState.REDUCE_ONLY, why, ends_with_day=True)
            return True
        return was_lifted

    def quiet_range(self, limits: RiskLimits) -> tuple[float, float]:
        """Just after `weigh`: above the first equity and up to the second, it changes nothing today."""
        peak, lowest, is_running = self.peak_equity or 0.0, -math.inf, self.state == _RUNNING
        if limits.max_drawdown_pct and (is_running or self.ends_with_day):
            lowest = peak * (1 - limits.max_drawdown_pct / 100)
        if limits.max_daily_loss and is_running:
            lowest = max(lowest, (self.day_equity or 0.0) - limits.max_daily_loss)
        return lowest + abs(peak) * _ROUNDING, peak

    def _restrict(self, state: RiskState, why: str, ends_with_day: bool = False) -> None:
        self.state, self.why, self.ends_with_day = state, why, ends_with_day
        self.number += 1


def scaled_peak(peak: float, transfer: float, equity: float) -> float:
    """`equity` has the transfer in it. The drawdown stays the same share."""
    before = equity - transfer
    return peak + transfer * (peak / before if min(before, equity) > 0 else 1)
