"""What the engine needs of a broker, and the part of an order's way that every broker shares."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol

from tapewise.replay.source import Funding
from tapewise.service.engine.bus import EventBus
from tapewise.service.engine.protective_stops import ProtectiveStops
from tapewise.service.portfolio.portfolio import Portfolio
from tapewise.service.risk.checks import RiskChecks
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.policy import settings_of
from tapewise.strategies.strategy import Strategy
from tapewise.venue.blueprint import Blueprint
from tapewise.venue.engine.admission import meets_minimum
from tapewise.venue.errors import RunError
from tapewise.venue.events import Events
from tapewise.venue.instruments import Instrument, SymbolRegistry, step_units
from tapewise.venue.messages import Reason, Report, Request, Status, is_cancel
from tapewise.venue.profile import load_profile
from tapewise.venue.simulator import Simulator
from tapewise.venue.units import SCALE


class ReportListener(Protocol):
    def deliver_reports(self) -> None: ...

    def correct_positions(self) -> None: ...


class Broker(ABC):
    """The engine steps `simulator`, and delivers its `reports`.

    A venue that is elsewhere steps itself. Its simulator has no markets, and only holds the reports.
    """

    answers_orders = True

    def __init__(
        self,
        registry: SymbolRegistry,
        bus: EventBus,
        portfolio: Portfolio,
        risk: RiskChecks,
        simulator: Simulator | None = None,
        is_spot: bool = False,
    ) -> None:
        self.registry, self.bus, self.portfolio, self.risk = registry, bus, portfolio, risk
        self.simulator = simulator or Simulator(Blueprint(load_profile("spot"), 1.0, keeps_fills=False))
        self.holds: dict[int, Reason] = {}  # by symbol. While it has one, its orders are refused with that
        self.listener: ReportListener | None = None
        self.is_spot = is_spot
        self.stops = ProtectiveStops(portfolio, risk, is_spot, self.rules_of, self._submit_protective)
        bus.strategy_added.subscribe(self._protect)

    def attach(self, listener: ReportListener) -> None:
        if self.listener:
            raise RunError("this broker already serves a Runner: make a new broker for a new run")
        self.listener = listener

    def submit(self, request: Request) -> None:
        if not is_cancel(request):
            verdict = self.holds.get(request.symbol_id) or self.risk.admit(request)
            if isinstance(verdict, Reason):
                self.refuse(request, verdict)
                return
            request = self.portfolio.working[request.order_id] = verdict
            self.stops.free_coins_for(request)
        self._send(request, is_closing=False)
        self.bus.orders.publish(request)

    def submit_closing(self, request: Request) -> None:
        """An order of `flatten`. No hold, halt or limit applies."""
        self.portfolio.working[request.order_id] = request
        self.risk.spare(request.order_id)
        self.stops.free_coins_for(request)
        self._send(request, is_closing=True)
        self.bus.orders.publish(request)

    def withdraw_orders(self) -> None:
        for cancel in self.risk.withdrawals():
            self.submit(cancel)

    def take_reports(self) -> list[Report]:
        reports, self.simulator.reports = self.simulator.reports, []
        return reports

    def list_symbols(self) -> None:
        """The registry may have grown."""
        self.portfolio.list_symbols(instrument.symbol_id for instrument in self.registry)

    def instruments_for(self, strategy: Strategy) -> Sequence[Instrument]:
        """The rules that it will trade by."""
        self.list_symbols()
        return [self.registry[symbol_id] for symbol_id in sorted(strategy.symbols)]

    def rules_of(self, symbol_id: int) -> Instrument | None:
        """The venue's, as they are now. None once it has dropped the symbol."""
        return self.registry[symbol_id]

    def closing_sizes(self, symbol_id: int, qty: int) -> Iterable[int]:
        """The market orders that close so much.

        A perpetual's rest below the lot is rounded up, as a reduce-only order is cut to the position. On
        spot, dust stays. So does a position in a symbol that was dropped, which the venue settles itself.
        """
        if not (rules := self.rules_of(symbol_id)):
            return ()
        lot, position = step_units(rules.lot_size, "lot_size"), self.portfolio.positions[symbol_id]
        left = qty // lot * lot if self.is_spot else -(-qty // lot) * lot
        price = position.price or round(position.entry_price * SCALE)
        if self.is_spot and not meets_minimum(price, left, rules.min_notional or 0.0):
            return ()
        most = max((self._largest_market_order(symbol_id) or left) // lot, 1) * lot
        return (min(most, left - done) for done in range(0, left, most))

    def is_flat_in(self, symbol_ids: Collection[int]) -> bool:
        """But for dust."""
        if any(order.symbol_id in symbol_ids for order in self.portfolio.working.values()):
            return False
        held = ((i, self.portfolio.positions[i].qty) for i in symbol_ids)
        return not any(any(self.closing_sizes(i, qty)) if self.is_spot else qty for i, qty in held)

    def share_symbol(self, symbol_id: int, rival: Strategy) -> None:  # noqa: B027
        """A second strategy is about to trade it."""

    def forget_reports_of(self, symbol_ids: Collection[int]) -> None:  # noqa: B027
        """A strategy starts from the portfolio, so it must not get the reports that are in it already."""

    def expect_funding(self, rows: Funding) -> None:  # noqa: B027
        """A tape's, which only a simulated venue pays."""

    def prepare(self, events: Events | None) -> None:  # noqa: B027
        """Before these are dispatched. None stands for trades alone."""

    def figures(self) -> dict[str, Any]:
        """The account's part of a run's summary."""
        return {}

    def snapshot(self) -> dict[str, Any] | None:
        """None unless the account is simulated."""
        return None

    def restore(self, state: Mapping[str, Any]) -> None:  # noqa: B027
        """What `snapshot` gave."""

    @abstractmethod
    def refuse(self, request: Request, reason: Reason) -> None: ...

    @abstractmethod
    def _send(self, request: Request, is_closing: bool) -> None: ...

    def _largest_market_order(self, symbol_id: int) -> int | None:
        return None

    def _submit_protective(self, request: Request) -> None:
        """No hold, halt or limit applies."""
        if not is_cancel(request):
            self.portfolio.working[request.order_id] = request
        self._send_protective(request)
        self.bus.orders.publish(request)

    def _send_protective(self, request: Request) -> None:
        self._send(request, is_closing=True)

    def _protect(self, host: StrategyHost) -> None:
        settings, limit = settings_of(host.strategy), self.risk.stop_loss_pct(host.first_symbol_id)
        if limit and settings and settings.stop_loss_pct != limit:
            trained = f"one of {settings.stop_loss_pct:g}" if settings.stop_loss_pct else "none"
            warnings.warn(
                f"the limit stop_loss_pct is {limit:g}, and the policy was trained with {trained}, so its "
                f"fills can differ from training: train with --stop-loss-pct {limit:g}",
                RuntimeWarning,
                stacklevel=2,
            )
        self.stops.keep_for(host.contexts, settings.stop_loss_pct if settings else None)


def refusal_of(request: Request, reason: Reason, ts_ns: int, wallet: float) -> Report:
    order_id, symbol_id, side, price, qty = request[:5]
    status = Status.CANCEL_REJECTED if is_cancel(request) else Status.REJECTED
    return Report(status, ts_ns, order_id, symbol_id, side, price, 0, qty, False, reason, 0.0, wallet)
