"""Windows on the simulated venue's account, fees, funding and liquidation."""

from collections.abc import Iterable
from typing import Any

from tapewise.venue.engine import fees, margin
from tapewise.venue.engine.liquidation import check_isolated, check_liquidation
from tapewise.venue.engine.reports import has_due_report
from tapewise.venue.simulator import Simulator
from tapewise.venue.units import DAY_NS, SCALE, positive_units, time_ns


class _Accessor:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator


class Account(_Accessor):
    def equity(self) -> float:
        """The wallet: the deposit plus realised PnL, less fees and funding."""
        return self._simulator.venue.account.wallet

    def cash(self) -> float:
        """On spot, what is left to buy with. Elsewhere, the wallet."""
        venue = self._simulator.venue
        return venue.account.cash if venue.model.is_spot else venue.account.wallet

    def total_unrealised_pnl(self) -> float:
        return margin.total_unrealized_pnl(self._simulator.venue)

    def total_notional(self) -> float:
        return margin.total_notional(self._simulator.venue)

    def position(self, symbol: int = 1) -> float:
        return self._simulator.market(symbol).position.qty / SCALE

    def entry_price(self, symbol: int = 1) -> float:
        return self._simulator.market(symbol).position.entry_price

    def set_mark(self, symbol: int, price: float) -> None:
        """It holds until the symbol's next trade or mark."""
        self._simulator.market(symbol).mark = positive_units(price, "a mark price")
        self._simulator.venue.cushion.amount = 0.0


class FeeSchedule(_Accessor):
    def fee_for(self, ts_ns: int, notional: float, is_maker: bool) -> float:
        """What a fill would cost at that time. Nothing is charged."""
        state = self._simulator.venue.fees
        tier = fees.tier_for(state, fees.volume_on(state, time_ns(ts_ns) // DAY_NS))
        return fees.fee_at_tier(state, tier, abs(notional), is_maker)

    def current_tier_index(self) -> int:
        return self._simulator.venue.fees.tier

    def rolling_notional_30d(self) -> float:
        return self._simulator.venue.fees.volume

    def total_paid(self) -> float:
        """Liquidation fees included."""
        return self._simulator.venue.account.fees_paid


class FundingSchedule(_Accessor):
    def interval_ns(self) -> int:
        return self._simulator.venue.model.funding_interval_ns

    def constant_rate(self) -> float:
        """The rate of a period that the history does not cover."""
        return self._simulator.venue.model.funding_rate

    def set_history(self, symbol: int, settlements: Iterable[tuple[int, float]]) -> None:
        """Settle at these (ts_ns, rate) pairs. A reset keeps them."""
        self._simulator.set_funding_history({symbol: settlements})

    def total_paid(self) -> float:
        """Negative if the account has earned funding."""
        return self._simulator.venue.account.funding_paid


class LiquidationEngine(_Accessor):
    def on_mark(self, symbol: int, price: float) -> dict[str, Any]:
        """Set the mark, and liquidate if the account is then at its maintenance margin."""
        Account(self._simulator).set_mark(symbol, price)
        before = self.liquidations_count(), self.insurance_fund_balance()
        if (market := self._simulator.market(symbol)).is_isolated:
            check_isolated(self._simulator.venue, market)
        else:
            check_liquidation(self._simulator.venue)
        if has_due_report(self._simulator.venue):
            self._simulator.collect_reports()
        return {
            "liquidations_count": self.liquidations_count() - before[0],
            "insurance_fund_delta": self.insurance_fund_balance() - before[1],
        }

    def liquidation_price(self, symbol: int = 1) -> float | None:
        """The mark at which that happens if no other mark moves. None if there is no such price."""
        market = self._simulator.market(symbol)
        return margin.liquidation_price(self._simulator.venue, market) or None

    def liquidations_count(self) -> int:
        return self._simulator.venue.account.liquidations

    def insurance_fund_balance(self) -> float:
        return self._simulator.venue.account.insurance_fund
