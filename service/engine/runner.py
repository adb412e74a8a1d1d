"""Hosts strategies. For each market event: the broker first, then its reports, then the strategies."""

from collections.abc import Callable, Iterable

import numpy as np

from tapewise.replay.tape import Tape, TapeLike
from tapewise.service.engine.batches import show_in_lane, show_in_turn
from tapewise.service.engine.broker import Broker
from tapewise.service.engine.routing import OrderRouter
from tapewise.service.execution.paper import PaperBroker
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.views import Signal
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Events, Kind
from tapewise.venue.instruments import SymbolRegistry
from tapewise.venue.messages import Event, snapshot_events, trade_event
from tapewise.venue.units import NEVER_NS, positive_units


class Runner:
    """Given a broker, or its `on_signal`, it attaches to it. Any other callable just receives the signals."""

    def __init__(self, registry: SymbolRegistry, on_signal: Broker | Callable[[Signal], object]) -> None:
        sink = on_signal.on_signal if isinstance(on_signal, Broker) else on_signal
        if not callable(sink):
            raise InputError(
                f"a Runner needs a broker or a function of one signal, not {type(sink).__name__}"
            )
        owner = getattr(sink, "__self__", None)
        self.registry = registry
        self._broker = owner if isinstance(owner, Broker) else None
        if self._broker:
            if self._broker.registry is not registry:
                raise InputError("the Runner and its broker need the same registry")
            self._broker._attach(self._deliver_reports)
        self._router = OrderRouter(sink, has_reports=self._broker is not None)
        self._tally = self._router.tally
        self._strategies: list[Strategy] = []
        self._hosts: list[StrategyHost] = []
        self._hosts_by_symbol: dict[int, list[StrategyHost]] = {}
        self._shows_book_updates = self._is_running = False
        self._must_yield = False  # the batch ends early: a strategy has joined, or has fallen behind
        self._shown_at = 0.0  # when the event in hand was taken up; 0 between batches
        self._sample_ns = NEVER_NS  # the first event of a batch that is shown at or after it prompts a sample
        self._take_sample: Callable[[int], int] = lambda ts_ns: NEVER_NS  # it returns when the next is due

    def add_strategy(self, strategy: Strategy) -> None:
        name = type(strategy).__name__
        if not isinstance(strategy, Strategy):
            raise InputError(f"a strategy must be a tapewise.Strategy, not {name}")
        if not hasattr(strategy, "symbols"):
            raise InputError(f"{name}.__init__ must call super().__init__(symbols)")
        if any(strategy is hosted for hosted in self._strategies):
            raise InputError(f"this {name} is in the Runner already")
        instruments = [self.registry[symbol_id] for symbol_id in sorted(strategy.symbols)]
        if self._broker:
            host = self._broker._seat(strategy, self._router)
        else:
            host = strategy._new_host(instruments, self._router, 0.0)
        self._strategies.append(strategy)
        self._hosts.append(host)
        for instrument in instruments:
            self._seats_of(instrument.symbol_id).append(host)
        self._shows_book_updates |= type(strategy).on_book_update is not Strategy.on_book_update
        self._must_yield = True
        if self._is_running:
            strategy.on_start()

    def start(self) -> None:
        if not self._is_running:
            self._is_running = True
            for strategy, host in zip(self._strategies, self._hosts, strict=True):
                host.call(strategy.on_start)

    def stop(self) -> None:
        """It closes no position and cancels no order."""
        if self._is_running:
            self._is_running = False
            for strategy, host in zip(self._strategies, self._hosts, strict=True):
                host.call(strategy.on_stop)

    def on_trade(self, symbol: int, price: float, qty: float, is_buy: bool, ts_ns: int = 0) -> None:
        self._show_checked(trade_event(int(symbol), price, qty, is_buy, ts_ns))
        self._tally.trades += 1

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
            self._show_checked(event)

    def on_mark(self, symbol: int, price: float, ts_ns: int = 0) -> None:
        self._show_checked(
            Event(int(ts_ns), int(symbol), Kind.MARK, 0, positive_units(price, "a mark"), 0, 0)
        )

    def replay(self, tape: TapeLike) -> None:
        """Show a whole tape: trades, book, marks and funding. Its symbol ids must be the registry's."""
        opened = Tape.open(tape)
        if not set(opened.symbols) & {instrument.symbol_id for instrument in self.registry}:
            raise InputError(
                f"the registry has none of the tape's symbol ids, which are {list(opened.symbols)}"
            )
        self._adopt_funding(opened)
        for batch in opened.batches():
            while len(batch):
                batch = batch[self._show_batch(batch) :]

    def _adopt_funding(self, tape: Tape) -> None:
        if isinstance(self._broker, PaperBroker):
            self._broker._simulator.adopt_funding(tape.funding)

    def _reseat(self, old: StrategyHost, new: StrategyHost, strategy: Strategy) -> None:
        """The new host gets the events, and the reports of the old one's orders."""
        place = self._hosts.index(old)
        self._hosts[place], self._strategies[place], strategy._strategy_host = new, strategy, new
        for hosts in self._hosts_by_symbol.values():
            hosts[:] = [new if host is old else host for host in hosts]
        self._router.reseat(old, new)
        if self._broker:
            self._broker._reseat(old, new)

    def _show_batch(self, events: Events) -> int:
        """Return how many were shown. Only the events that a hook may act on pass through Python."""
        self._require_running()
        self._must_yield = False
        events, broker = np.ascontiguousarray(events), self._broker
        is_trade = events["kind"] == Kind.TRADE.value
        if broker and broker._risk and len(events):
            broker._risk.received_ns = int(events["recv_ts_ns"][0])
        if isinstance(broker, PaperBroker) and [type(host) for host in self._hosts] == [StrategyHost]:
            broker._make_ready(needs_book=not is_trade.all())
            shown = show_in_lane(self, events, broker, self._hosts[0])
        else:
            shown = show_in_turn(self, events)
        self._shown_at = 0.0
        self._tally.trades += int(np.count_nonzero(is_trade[:shown]))
        return shown

    def _show_checked(self, event: Event) -> None:
        if not self._is_running or event[1] not in self._hosts_by_symbol:
            self._require_running()
            self._seats_of(event.symbol_id)
        self._show(event)

    def _show(self, event: Event) -> None:
        broker = self._broker
        if broker is not None:
            if (risk := broker._risk) is not None:
                risk.on_event(event)
                if risk.exposure.working:
                    broker._withdraw_orders(risk)
            if broker._show_event(event):
                self._router.deliver(broker._take_reports(), self._hosts)
        for host in self._hosts_by_symbol.get(event[1], ()):
            host.on_event(event)

    def _deliver_reports(self) -> None:
        """Between events: a live venue's reports do not wait for the market."""
        if self._is_running and self._broker:
            self._router.deliver(self._broker._take_reports(), self._hosts)

    def _seats_of(self, symbol_id: int) -> list[StrategyHost]:
        instrument = self.registry[symbol_id]
        if self._broker:
            self._broker._sync_symbols()
        return self._hosts_by_symbol.setdefault(instrument.symbol_id, [])

    def _require_running(self) -> None:
        if not self._is_running:
            raise RunError("the Runner is not running: call runner.start() first")
