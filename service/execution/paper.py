"""A broker whose orders go to the simulated venue: the very one that the env trains against."""

import warnings
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from numpy.typing import NDArray

from tapewise.replay.source import Funding
from tapewise.service.engine.broker import refusal_of
from tapewise.service.engine.bus import EventBus
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.execution.funding import SimulatedFunding
from tapewise.service.persistence.journal import Journal
from tapewise.service.portfolio.portfolio import Portfolio
from tapewise.service.risk.checks import NoRiskChecks, RiskChecks
from tapewise.service.risk.limits import RiskLimits
from tapewise.service.system.clock import VenueClock
from tapewise.strategies.strategy import Strategy
from tapewise.venue.compiler.columns import columns_of, load_columns
from tapewise.venue.engine.latency import in_transit
from tapewise.venue.engine.rate_limits import has_room_after
from tapewise.venue.errors import RunError
from tapewise.venue.events import Events
from tapewise.venue.instruments import Instrument, SymbolRegistry, in_whole_shares
from tapewise.venue.messages import Reason, Report, Request
from tapewise.venue.stack import VenueStack, simulator_of
from tapewise.venue.units import SECOND_NS


class SimulatedBroker(VenueBroker):
    """It takes the stack over and resets it. On a feed, `clock` is the real venue's."""

    is_live = False

    def __init__(
        self,
        registry: SymbolRegistry,
        bus: EventBus,
        stack: VenueStack,
        limits: RiskLimits | None = None,
        clock: VenueClock | None = None,
        *,
        keeps_fills: bool = False,
    ) -> None:
        simulator, self._claim = simulator_of(stack), object()
        simulator.reset()
        simulator.driver = self._claim
        portfolio = Portfolio(simulator.venue.account.wallet)
        risk = NoRiskChecks(portfolio) if limits is None else RiskChecks(limits, portfolio, clock)
        super().__init__(registry, bus, portfolio, risk, simulator, stack.profile.market == "spot")
        self.venue_name, self.funding = stack.venue_name(), SimulatedFunding(simulator)
        self._stack, self.opening_equity = stack, portfolio.wallet
        if not keeps_fills:  # so that a long run does not grow
            bus.dispatched.subscribe(lambda batch: simulator.forget_fills())
        self.list_symbols()

    async def connect(self, resources: AsyncExitStack, journal: Journal | None) -> None:
        if journal:
            journal.on_failure = lambda why: self.bus.failures.publish(
                RunError(f"{why}. A restart goes on from the last checkpoint")
            )

    def list_symbols(self) -> None:
        super().list_symbols()
        self.simulator.list_instruments(self.registry)
        self.risk.list_instruments(self.registry)

    def rules_of(self, symbol_id: int) -> Instrument:
        return in_whole_shares(self.registry[symbol_id], self._stack.profile.holds_shares)

    def share_symbol(self, symbol_id: int, rival: Strategy) -> None:
        warnings.warn(
            f"two strategies trade {self.registry[symbol_id].name}: each sees only its own fills, but the "
            "account nets them, and a live broker refuses this",
            RuntimeWarning,
            stacklevel=4,
        )

    def expect_funding(self, rows: Funding) -> None:
        self.funding.adopt(rows)

    def prepare(self, events: Events | None) -> None:
        simulator = self.simulator
        if simulator.driver is not self._claim:
            raise RunError(
                "this broker's stack has been reset or taken over. "
                "Give each env and broker its own: stack.copy()"
            )
        if events is not None and not simulator.blueprint.has_book and events["kind"].any():
            simulator.revise(has_book=True)

    def take_reports(self) -> list[Report]:
        reports, self.simulator.reports = self.simulator.reports, []
        attribution = self.portfolio.attribution
        for place, report in enumerate(reports):
            realized = self.portfolio.add_report(report)
            if report.qty or report.paid:
                attribution.add(report, realized)
            self.risk.on_report(report)
            self.stops.on_report(report)
            if attribution.is_shared:
                reports[place] = attribution.for_its_strategy(report)
        return reports

    def refuse(self, request: Request, reason: Reason) -> None:
        # With the wallet as last reported, since the venue's own may be ahead of what the trader can know.
        refusal = refusal_of(request, reason, self.simulator.venue.now_ns, self.portfolio.wallet)
        self.simulator.reports.append(refusal)

    def figures(self) -> dict[str, Any]:
        """By the venue's own books, so that a fill whose report is still on its way counts."""
        account, (equity, fees, funding, _) = self._stack.account(), self.worth()
        return {
            "liquidations": self._stack.liquidation().liquidations_count(),
            "fees": fees,
            "funding": funding,
            "opening_equity": self.opening_equity,
            "equity": account.equity(),
            "equity_at_mark": equity,
            "pnl": equity - self.opening_equity,
            "positions": {i.name: account.position(i.symbol_id) for i in self.registry},
            "last_ts_ns": self.simulator.venue.now_ns,
        }

    def worth(self) -> tuple[float, float, float, float]:
        account = self.simulator.venue.account
        return self.simulator.equity_at_mark(), account.fees_paid, account.funding_paid, 0.0

    def marks(self) -> dict[int, int]:
        return {market.symbol_id: market.mark for market in self.simulator.venue.markets}

    def now_s(self, report: Report | None = None) -> float:
        return (report.ts_ns if report else self.simulator.venue.now_ns) / SECOND_NS

    def has_room_to_close(self) -> bool:
        venue = self.simulator.venue
        ahead = in_transit(venue.inbound)
        return all(
            rule.is_for_cancels or has_room_after(rule, venue.now_ns, ahead) for rule in venue.rate_limits
        )

    def snapshot(self) -> dict[str, Any]:
        return {
            "venue": self._kept_columns(),
            "has_book": self.simulator.blueprint.has_book,
            "funding_history": self.funding.snapshot(),
            "reports": self.simulator.reports,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        simulator = self.simulator
        simulator.revise(has_book=state["has_book"])
        self.funding.restore(state["funding_history"])
        load_columns(simulator.venue, state["venue"], tuple(self._kept_columns()))
        simulator.blueprint.write_settings(simulator.venue)  # an exchange may have changed a tick meanwhile
        simulator.forget_fills()
        simulator.reports = [Report(*report) for report in state["reports"]]
        self.liquidations_at_start = simulator.venue.account.liquidations

    def _send(self, request: Request, is_closing: bool) -> None:
        self.simulator.send(request)

    def _kept_columns(self) -> dict[str, NDArray[Any]]:
        columns = columns_of(self.simulator.venue)
        return {name: column for name, column in columns.items() if not name.startswith("fills.")}
