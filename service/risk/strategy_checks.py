"""One strategy's own limits, on its own symbols and money. The account's stand over them."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tapewise.service.portfolio.attribution import StrategyTotals
from tapewise.service.portfolio.portfolio import Portfolio
from tapewise.service.risk.checks import RiskChecks
from tapewise.service.risk.limits import RiskLimits
from tapewise.service.risk.status import RiskStatus
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Request
from tapewise.venue.units import NEVER_NS, SCALE


class StrategyRiskChecks(RiskChecks):
    """Its equity is the wallet that it began with plus its own PnL, as if it were alone on the account."""

    def __init__(
        self,
        limits: RiskLimits,
        portfolio: Portfolio,
        totals: StrategyTotals,
        instruments: Sequence[Instrument],
    ) -> None:
        super().__init__(limits, portfolio)
        self._totals, self._symbol_ids = totals, {instrument.symbol_id for instrument in instruments}
        self._limits_losses = bool(limits.max_daily_loss or limits.max_drawdown_pct)
        self.log = self.log.bind(symbols=[instrument.name for instrument in instruments])
        self.list_instruments(instruments)

    def check_losses(self, symbol_id: int) -> None:
        if self._limits_losses:
            super().check_losses(symbol_id)

    def settle_quiet_range(self) -> int:
        if self._limits_losses:
            return super().settle_quiet_range()
        return 0 if (self.troubles or self.limits.max_data_age_seconds) and self._working() else NEVER_NS

    def snapshot(self) -> dict[str, Any]:
        return {"standing": vars(self.status), "sent_ns": list(self._sent_ns)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.go_on_from(RiskStatus(**state["standing"]), state["sent_ns"])
        self.status_changed.publish()

    def _equity(self) -> float | None:
        positions = [self._portfolio.positions[i] for i in self._symbol_ids]
        if any(position.qty and not position.price for position in positions):
            return None
        return self._totals.opening_wallet + self._totals.realized + sum(p.gain for p in positions) / SCALE

    def _working(self) -> Collection[Request]:
        return [order for order in self._portfolio.working.values() if order.symbol_id in self._symbol_ids]

    def _worst_case_notional(self, order: Request) -> float:
        return self._portfolio.worst_case_notional(order, self._symbol_ids)

    def _set_quiet_range(self, equity: float, lowest: float, highest: float) -> None:
        """Each position gets an equal part of the room."""
        part = SCALE / len(self._symbol_ids)
        if not self.limits.max_drawdown_pct:  # nothing else needs the peak
            highest = math.inf
        for position in (self._portfolio.positions[i] for i in self._symbol_ids):
            position.lowest_gain = position.gain + (lowest - equity) * part
            position.highest_gain = position.gain + (highest - equity) * part
