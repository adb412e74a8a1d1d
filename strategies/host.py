"""A strategy's place in a Runner: it keeps what the strategy knows, and calls its hooks."""

from collections.abc import Callable, Sequence
from typing import Protocol

from tapewise.strategies.engine.calls import dispatch_all_to_trader, dispatch_report, dispatch_to_trader
from tapewise.strategies.engine.state import Trader, symbol_index
from tapewise.strategies.views import OrderEvent, SymbolContext, Trade, order_event
from tapewise.venue.events import Events, Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Event, Report, Request, Status, is_fill, is_final
from tapewise.venue.units import SCALE

_TRADE, _MARK, _FILL = Kind.TRADE.value, Kind.MARK.value, Status.FILL.value


class Hooks(Protocol):
    def on_trade(self, ctx: SymbolContext, trade: Trade) -> None: ...
    def on_book_update(self, ctx: SymbolContext) -> None: ...
    def on_fill(self, ctx: SymbolContext, event: OrderEvent) -> None: ...
    def on_order_update(self, ctx: SymbolContext, event: OrderEvent) -> None: ...


class Router(Protocol):
    @property
    def next_order_id(self) -> int: ...

    def send(self, host: "StrategyHost", request: Request) -> None: ...


class StrategyHost:
    def __init__(
        self, hooks: Hooks, trader: Trader, instruments: Sequence[Instrument], router: Router
    ) -> None:
        self.hooks, self.trader, self.router, self.instruments = hooks, trader, router, instruments
        symbols = zip(trader.symbols, instruments, strict=True)
        self.contexts = {
            instrument.symbol_id: SymbolContext(symbol, instrument) for symbol, instrument in symbols
        }
        self.shows_reports = True
        self.shows_every_trade = False  # else only those at which a decision is due
        self.decide: Callable[[StrategyHost], None] | None = None  # in place of `on_trade`, for a policy
        self.open_orders: dict[int, Request] = {}
        self.is_decision = False
        self.is_held = False  # its orders would be refused, so a policy need not decide

    @property
    def is_behind(self) -> bool:
        """Only a strategy on a thread of its own can be."""
        return False

    def call(self, work: Callable[..., object], *args: object) -> None:
        """Where the strategy runs, after all that it has been shown."""
        work(*args)

    def call_back(self, work: Callable[..., object], *args: object) -> None:
        """From where the strategy runs, to where the broker does."""
        work(*args)

    def see_quietly(self, events: Events, start: int, stop: int) -> None:
        """Events that call no hook."""
        dispatch_all_to_trader(self.trader, events, start, stop)

    def restore(self, symbol_id: int, qty: int, entry_price: float, wallet: float) -> None:
        """A position that no report told of: an earlier run's, or the venue's correction."""
        position = self.trader.symbols[symbol_index(self.trader, symbol_id)].position
        position.qty, position.entry_price, self.trader.wallet = qty, entry_price, wallet

    def on_event(self, event: Event) -> None:
        self.call_hook(event, dispatch_to_trader(self.trader, event))

    def call_hook(self, event: Event, is_decision: bool) -> None:
        """For an event that the trader has seen."""
        self.is_decision = is_decision
        ts_ns, symbol_id, kind, side, price, qty, more = event
        if kind == _TRADE:
            if is_decision and self.decide:
                self.decide(self)
            elif is_decision or self.shows_every_trade:
                trade = Trade(symbol_id, price / SCALE, qty / SCALE, side == 0, ts_ns)
                self.hooks.on_trade(self.contexts[symbol_id], trade)
        elif kind != _MARK and not more:
            self.hooks.on_book_update(self.contexts[symbol_id])

    def on_report(self, report: Report) -> None:
        dispatch_report(self.trader, report)
        if is_final(report):
            self.open_orders.pop(report.order_id, None)
        elif report.status == _FILL:
            self.open_orders[report.order_id] = self.open_orders[report.order_id]._replace(qty=report.leaves)
        if self.shows_reports and (context := self.contexts.get(report.symbol_id)):
            event = order_event(report)
            if is_fill(report):
                self.hooks.on_fill(context, event)
            self.hooks.on_order_update(context, event)
