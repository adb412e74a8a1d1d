"""A broker whose orders go to the simulated venue: the very one that the env trains against."""

from collections.abc import Mapping
from typing import Any

from tapewise.service.engine.broker import Broker, refusal_of
from tapewise.service.portfolio.portfolio import Exposure
from tapewise.service.risk.checks import RiskChecks
from tapewise.service.risk.limits import RiskLimits
from tapewise.venue.engine.calls import dispatch_event, dispatch_events
from tapewise.venue.engine.latency import in_transit
from tapewise.venue.engine.rate_limits import has_room_after
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Events, Kind
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.messages import Event, Reason, Report, Request
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SECOND_NS

_TRADE = Kind.TRADE.value


class PaperBroker(Broker):
    """It takes the stack over and resets it, so a stack that an env has trained on starts afresh."""

    def __init__(
        self,
        registry: SymbolRegistry,
        stack: VenueStack | None = None,
        *,
        limits: RiskLimits | Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(registry)
        if not isinstance(stack, VenueStack | None):
            raise InputError(f"the stack must be a VenueStack, not {type(stack).__name__}")
        self.stack = stack or VenueStack.binance_um_futures(1, 10_000.0)
        self._simulator = self.stack._simulator
        self._claim = object()
        self._simulator.reset()
        self._simulator.driver = self._claim
        self._opening_equity = self._wallet()
        if limits is not None:
            self._risk = RiskChecks(RiskLimits._checked(limits), self._wallet())
            self._troubles = self._risk.troubles
        self._exposure = self._risk.exposure if self._risk else Exposure(self._wallet())
        self._sync_symbols()

    def fills_list(self) -> list[dict[str, Any]]:
        """Every fill since the reset."""
        return self._simulator.fills()

    def _sync_symbols(self) -> None:
        self._simulator.list_instruments(self.registry)
        if self._risk:
            self._risk.list_instruments(self.registry)

    def _figures(self) -> dict[str, Any]:
        stack, account, equity = self.stack, self.stack.account(), self._simulator.equity_at_mark()
        return {
            "liquidations": stack.liquidation().liquidations_count(),
            "fees": stack.fees().total_paid(),
            "funding": stack.funding().total_paid(),
            "opening_equity": self._opening_equity,
            "equity": account.equity(),
            "equity_at_mark": equity,
            "pnl": equity - self._opening_equity,
            "positions": {i.name: account.position(i.symbol_id) for i in self.registry},
            "last_ts_ns": self._simulator.venue.now_ns,
        }

    def _worth(self) -> tuple[float, float, float, float]:
        account = self._simulator.venue.account
        return self._simulator.equity_at_mark(), account.fees_paid, account.funding_paid, 0.0

    def _marks(self) -> dict[int, int]:
        return {market.symbol_id: market.mark for market in self._simulator.venue.markets}

    def _now_s(self) -> float:
        return self._simulator.venue.now_ns / SECOND_NS

    def _forget_fills(self) -> None:
        self._simulator.forget_fills()

    def _has_room_to_close(self) -> bool:
        venue = self._simulator.venue
        ahead = in_transit(venue.inbound)
        return all(
            rule.is_for_cancels or has_room_after(rule, venue.now_ns, ahead) for rule in venue.rate_limits
        )

    def _wallet(self) -> float:
        return self._simulator.venue.account.wallet

    def _send(self, request: Request) -> None:
        self._simulator.send(request)

    def _refuse(self, request: Request, reason: Reason) -> None:
        # With the wallet as last reported, since the venue's own may be ahead of what the trader can know.
        refusal = refusal_of(request, reason, self._simulator.venue.now_ns, self._exposure.wallet)
        self._simulator.reports.append(refusal)

    def _show_event(self, event: Event) -> bool:
        simulator = self._simulator
        if simulator.driver is not self._claim or event[2] != _TRADE:
            self._make_ready()
        if dispatch_event(simulator.venue, event):
            simulator.collect_reports()
        return bool(simulator.reports)

    def _show_events(self, events: Events, start: int, stop: int) -> int:
        simulator = self._simulator
        self._make_ready()
        if simulator.reports:  # from a request that the venue had no room for: they come with the next event
            stop = start + 1
        reached = dispatch_events(simulator.venue, events, start, stop)
        if reached < stop:
            simulator.collect_reports()
        return min(reached, stop - 1) if simulator.reports else stop

    def _take_reports(self) -> list[Report]:
        reports, self._simulator.reports = self._simulator.reports, []
        note = self._risk.on_report if self._risk else self._exposure.add_report
        for report in reports:
            note(report)
        return reports

    def _make_ready(self, needs_book: bool = True) -> None:
        if self._simulator.driver is not self._claim:
            raise RunError(
                "this broker's stack has been reset or taken over. "
                "Give each env and broker its own: stack.copy()"
            )
        if needs_book and not self._simulator.blueprint.has_book:
            self._simulator.revise(has_book=True)
