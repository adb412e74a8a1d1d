"""The public face of the service's engine. Its internals stay out of users' sight."""

from collections.abc import Callable, Iterable

from tapewise.replay.tape import Tape, TapeLike
from tapewise.service.engine import broker as brokers
from tapewise.service.engine.bus import EventBus
from tapewise.service.engine.engine import Engine
from tapewise.service.portfolio.portfolio import Portfolio
from tapewise.service.risk.checks import NoRiskChecks
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.views import Signal
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Kind
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.messages import Event, Reason, Request, snapshot_events, trade_event
from tapewise.venue.units import positive_units


class Broker:
    def __init__(self, broker: brokers.Broker) -> None:
        self.registry, self._broker = broker.registry, broker

    @property
    def risk_state(self) -> str:
        """`running`, `reduce_only` or `halted`."""
        return str(self._broker.risk.status.state)

    @property
    def risk_reason(self) -> str | None:
        """Why no order may add risk just now, or None."""
        return self._broker.risk.reason

    def resume(self) -> None:
        """Accept what `risk_reason` says, and lift the halt or the reduce-only state."""
        self._broker.risk.resume()

    def on_signal(self, signal: Signal) -> None:
        if self._broker.listener is None:
            raise RunError(
                "this broker is attached to no Runner, so nobody would hear of its fills. "
                "Give the Runner the broker itself, or its on_signal: Runner(registry, broker.on_signal)"
            )
        self._broker.submit(signal._request)


class _NoBroker(brokers.Broker):
    """For a Runner whose signals go to a function, and get no answer."""

    answers_orders = False

    def __init__(self, registry: SymbolRegistry) -> None:
        portfolio = Portfolio()
        super().__init__(registry, EventBus(), portfolio, NoRiskChecks(portfolio))

    def refuse(self, request: Request, reason: Reason) -> None: ...

    def _send(self, request: Request, is_closing: bool) -> None: ...


class Runner:
    """Given a broker, or its `on_signal`, it attaches to it. Any other callable just receives the signals.

    For each market event: the broker first, then its reports, then the strategies.
    """

    def __init__(self, registry: SymbolRegistry, on_signal: Broker | Callable[[Signal], object]) -> None:
        sink = on_signal.on_signal if isinstance(on_signal, Broker) else on_signal
        if not callable(sink):
            raise InputError(
                f"a Runner needs a broker or a function of one signal, not {type(sink).__name__}"
            )
        owner = getattr(sink, "__self__", None)
        broker = owner._broker if isinstance(owner, Broker) else _NoBroker(registry)
        if broker.registry is not registry:
            raise InputError("the Runner and its broker need the same registry")
        self.registry, self._sink = registry, sink
        self._engine = Engine(broker, self._submit)

    def add_strategy(self, strategy: Strategy) -> None:
        if not isinstance(strategy, Strategy):
            raise InputError(f"a strategy must be a tapewise.Strategy, not {type(strategy).__name__}")
        self._engine.add_strategy(strategy)

    def start(self) -> None:
        self._engine.start()

    def stop(self) -> None:
        """It closes no position and cancels no order."""
        self._engine.stop()

    def on_trade(self, symbol: int, price: float, qty: float, is_buy: bool, ts_ns: int = 0) -> None:
        self._engine.dispatch_one(trade_event(int(symbol), price, qty, is_buy, ts_ns))

    def on_book_snapshot(
        self,
        symbol: int,
        bid_prices: Iterable[float],
        bid_qtys: Iterable[float],
        ask_prices: Iterable[float],
        ask_qtys: Iterable[float],
        ts_ns: int = 0,
    ) -> None:
        bids, asks = zip(bid_prices, bid_qtys, strict=True), zip(ask_prices, ask_qtys, strict=True)
        for event in snapshot_events(int(symbol), bids, asks, ts_ns):
            self._engine.dispatch_one(event)

    def on_mark(self, symbol: int, price: float, ts_ns: int = 0) -> None:
        self._engine.dispatch_one(
            Event(int(ts_ns), int(symbol), Kind.MARK, 0, positive_units(price, "a mark"), 0, 0)
        )

    def replay(self, tape: TapeLike) -> None:
        """Dispatch a whole tape: trades, book, marks and funding. Its symbol ids must be the registry's."""
        opened = Tape.open(tape)
        if not set(opened.symbols) & {instrument.symbol_id for instrument in self.registry}:
            raise InputError(
                f"the registry has none of the tape's symbol ids, which are {list(opened.symbols)}"
            )
        self._engine.replay(opened)

    def _submit(self, request: Request) -> None:
        self._sink(Signal(request))
