"""What a Runner needs of a broker."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tapewise.service.engine.routing import OrderRouter
from tapewise.service.portfolio.portfolio import Exposure
from tapewise.service.risk.checks import RiskChecks
from tapewise.service.risk.status import RiskState
from tapewise.service.risk.troubles import Troubles
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.views import Signal
from tapewise.venue.errors import RunError
from tapewise.venue.events import Events
from tapewise.venue.instruments import Instrument, SymbolRegistry, step_units
from tapewise.venue.messages import Event, Reason, Report, Request, Status


class Broker(ABC):
    def __init__(self, registry: SymbolRegistry) -> None:
        self.registry = registry
        self._risk: RiskChecks | None = None
        self._exposure = Exposure(0.0)  # the gate's own, where there is a gate
        self._troubles = Troubles()  # likewise. With no gate they are only told of
        self._hold = Reason.NONE  # while there is one, every order is refused with it
        self._is_attached = False
        self._deliver_reports: Callable[[], None] = lambda: None
        self._traded: set[int] = set()

    @property
    def risk_state(self) -> str:
        """`running`, `reduce_only` or `halted`."""
        return str(self._risk.standing.state if self._risk else RiskState.RUNNING)

    @property
    def risk_reason(self) -> str | None:
        """Why no order may add risk just now, or None."""
        if self._risk is None:
            return None
        causes = *self._risk.standing.why.splitlines(), *self._troubles.values(), *self._risk.doubts.values()
        return "; ".join(causes) or None

    def resume(self) -> None:
        """Accept what `risk_reason` says, and lift the halt or the reduce-only state."""
        if self._risk:
            self._risk.resume()

    def on_signal(self, signal: Signal) -> None:
        if not self._is_attached:
            raise RunError(
                "this broker is attached to no Runner, so nobody would hear of its fills. "
                "Give the Runner the broker itself, or its on_signal: Runner(registry, broker.on_signal)"
            )
        request = signal._request
        if request.side and self._hold:
            self._refuse(request, self._hold)
        elif not request.side:
            self._send(request)
        elif not self._risk:
            self._exposure.working[request.order_id] = request
            self._send(request)
        elif isinstance(verdict := self._risk.admit(request), Reason):
            self._refuse(request, verdict)
        else:
            self._send(verdict)

    def _close(self, signal: Signal) -> None:
        """An order of `flatten`. No hold, halt or limit applies."""
        request = signal._request
        self._exposure.working[request.order_id] = request
        if self._risk:
            self._risk.withdrawn.add(request.order_id)  # or a halt would cancel it
        self._send_closing(request)

    def _send_closing(self, request: Request) -> None:
        self._send(request)

    def _closing_sizes(self, symbol_id: int, qty: int) -> Iterable[int]:
        """The market orders that close so much."""
        return closing_sizes(qty, self.registry[symbol_id], None)

    def _instruments_for(self, strategy: Strategy) -> Sequence[Instrument]:
        """The rules that it will trade by."""
        return [self.registry[symbol_id] for symbol_id in sorted(strategy.symbols)]

    def _reseat(self, old: StrategyHost, new: StrategyHost) -> None:  # noqa: B027  # only a live broker keeps hosts
        """The Runner has put another host in the place of one."""

    def _attach(self, deliver_reports: Callable[[], None]) -> None:
        if self._is_attached:
            raise RunError("this broker already serves a Runner: make a new broker for a new run")
        self._is_attached, self._deliver_reports = True, deliver_reports

    def _seat(self, strategy: Strategy, router: OrderRouter) -> StrategyHost:
        instruments = self._instruments_for(strategy)
        for instrument in instruments:
            if instrument.symbol_id in self._traded:
                warnings.warn(
                    f"two strategies trade {instrument.name}: each sees only its own fills, but the account "
                    "nets them, and a live broker refuses this",
                    RuntimeWarning,
                    stacklevel=3,
                )
        self._traded.update(strategy.symbols)
        return strategy._new_host(instruments, router, self._wallet())

    def _worth(self) -> tuple[float, float, float, float]:
        """The equity at mark, the fees and the funding paid, and the transfers in."""
        figures = self._figures()
        return figures["equity_at_mark"], figures["fees"], figures["funding"], figures["transfers"]

    def _withdraw_orders(self, risk: RiskChecks) -> None:
        for cancel in risk.withdrawals():
            self._send(cancel)

    @abstractmethod
    def _sync_symbols(self) -> None:
        """The registry may have grown."""

    @abstractmethod
    def _figures(self) -> dict[str, Any]:
        """The account's part of a run's summary."""

    @abstractmethod
    def _marks(self) -> dict[int, int]:
        """The price at which each symbol is valued; 0 before the first."""

    @abstractmethod
    def _now_s(self) -> float:
        """On the clock by which the venue answers."""

    @abstractmethod
    def _forget_fills(self) -> None:
        """So that a long run does not grow."""

    @abstractmethod
    def _has_room_to_close(self) -> bool:
        """Whether the venue's rate limits would let one more order through."""

    @abstractmethod
    def _wallet(self) -> float: ...

    @abstractmethod
    def _send(self, request: Request) -> None: ...

    @abstractmethod
    def _refuse(self, request: Request, reason: Reason) -> None: ...

    @abstractmethod
    def _show_event(self, event: Event) -> bool:
        """Return whether reports are waiting."""

    @abstractmethod
    def _show_events(self, events: Events, start: int, stop: int) -> int:
        """Go as far as the first event that brings reports, and return its index; else `stop`."""

    @abstractmethod
    def _take_reports(self) -> list[Report]: ...


def closing_sizes(qty: int, instrument: Instrument, largest: int | None) -> Iterator[int]:
    """A rest below the lot is rounded up, as a venue cuts a reduce-only order to the position."""
    lot = step_units(instrument.lot_size, "lot_size")
    left = -(-qty // lot) * lot
    most = max((largest or left) // lot, 1) * lot
    return (min(most, left - done) for done in range(0, left, most))


def refusal_of(request: Request, reason: Reason, ts_ns: int, wallet: float) -> Report:
    order_id, symbol_id, side, price, qty, _, _ = request
    status = Status.REJECTED if side else Status.CANCEL_REJECTED
    return Report(status, ts_ns, order_id, symbol_id, side, price, 0, qty, False, reason, 0.0, wallet)
