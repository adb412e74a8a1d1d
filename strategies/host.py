"""Hosts one strategy: it keeps what the strategy knows, and calls its hooks."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from tapewise.strategies.engine.calls import dispatch_report, dispatch_to_trader, posted_request
from tapewise.strategies.engine.state import symbol_index
from tapewise.strategies.views import SymbolContext, Trade, order_event
from tapewise.venue.events import Events, Kind
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Event, Report, Request, Status, event_fields, is_fill, is_final
from tapewise.venue.units import SCALE

if TYPE_CHECKING:
    from tapewise.strategies.feature_names import Feature
    from tapewise.strategies.formulas.running import RunningFormulas
    from tapewise.strategies.strategy import Strategy

# Gets what the model saw, the numbers of its action, the seconds that it took, and whose decision it is.
# The arrays are used again.
OnDecision: TypeAlias = Callable[[Any, Any, float, "StrategyHost"], None]

_TRADE, _MARK, _FILL = Kind.TRADE.value, Kind.MARK.value, Status.FILL.value
_new = object.__new__


class Router(Protocol):
    is_spot: bool

    @property
    def next_order_id(self) -> int: ...

    def send(self, host: "StrategyHost", request: Request) -> None: ...


class StrategyHost:
    """The service's only way to a strategy's internals. This one calls the hooks directly."""

    # Only a host with a thread of its own can fall behind.
    can_fall_behind = has_failed = False
    backlog = 0

    def __init__(
        self,
        strategy: "Strategy",
        instruments: Sequence[Instrument],
        router: Router,
        wallet: float,
        on_decision: OnDecision,
    ) -> None:
        """`instruments` are the strategy's, by rising id."""
        self.strategy, self.instruments, self.router, self.on_decision = (
            strategy,
            instruments,
            router,
            on_decision,
        )
        self.trader = trader = strategy._new_trader(instruments)
        trader.wallet = trader.opening_wallet = wallet
        for symbol in trader.symbols:
            symbol.rules.is_spot = router.is_spot
        pairs = zip(trader.symbols, instruments, strict=True)
        self.contexts = {instrument.symbol_id: SymbolContext(own, instrument) for own, instrument in pairs}
        self.first_symbol_id = instruments[0].symbol_id
        self.open_orders: dict[int, Request] = {}  # as the strategy knows them, which can lag the portfolio
        self.is_decision = False
        self.now_ns = 0  # of the event or the report that a hook was last called for
        self.is_held = False  # its orders would be refused, so a policy need not decide
        self.wants_reports = strategy._overrides_hook("on_fill") or strategy._overrides_hook(
            "on_order_update"
        )
        self.wants_book_updates = strategy._overrides_hook("on_book_update")
        self.wants_every_trade = False  # else only those at which a decision is due
        self.decide: Callable[[StrategyHost], None] | None = None  # in place of `on_trade`, for a policy
        self.formulas: RunningFormulas | None = None  # a policy's
        self._hooks = strategy
        strategy._join_host(self)

    @property
    def is_behind(self) -> bool:
        return False

    @property
    def lag_s(self) -> float:
        return 0.0

    @property
    def nan_s(self) -> float:
        """For how long its model has given a symbol nothing but NaN."""
        return self.strategy._nan_s

    @property
    def warm_up_trades(self) -> int:
        return self.strategy._warm_up_trades()

    def features(self, observation: Any) -> "list[Feature]":
        return self.strategy._features(observation)

    async def catch_up(self, patience_s: float | None) -> None:
        """Wait until it has been through all that it was given."""

    async def leave(self, patience_s: float) -> None:
        """At the run's end."""

    def dismiss(self) -> None:
        """Another has taken its place."""

    def give_up(self, error: Exception) -> None:
        """On one that is behind, and that others cannot wait for."""

    def call(self, work: Callable[..., object], *args: object) -> None:
        """Where the strategy runs, after all that it has been given."""
        work(*args)

    def call_back(self, work: Callable[..., object], *args: object) -> None:
        """From where the strategy runs, to where the broker does."""
        work(*args)

    def set_position(self, symbol_id: int, qty: int, entry_price: float, wallet: float) -> None:
        """One that no report told of: an earlier run's, or the venue's correction."""
        symbol, self.trader.wallet = self.trader.symbols[symbol_index(self.trader, symbol_id)], wallet
        if not len(symbol.parent):  # its position is the parent order's alone
            symbol.position.qty, symbol.position.entry_price = qty, entry_price

    def adopt_order(self, order: Request) -> bool:
        """A working order that the strategy did not send. Return False to have it cancelled."""
        self.open_orders[order.order_id] = order
        return self.strategy._adopt_order(order)

    def recall(self, past: Iterable[Events]) -> None:
        """A recorded run's events so far, for a strategy that keeps a history of its own."""
        if self.strategy._overrides_hook("_recall"):
            self.call(self.strategy._recall, past)

    def follow(self, events: Events) -> None:
        """Events that the engine went through without it."""
        for event in event_fields(events):
            is_decision = dispatch_to_trader(self.trader, event)
            if event[1] in self.contexts:
                StrategyHost.call_hook(self, event, is_decision)

    def call_hook(self, event: Event, is_decision: bool) -> None:
        """For an event that the trader has seen."""
        ts_ns, symbol_id, kind, side, price, qty, more = event
        self.is_decision, self.now_ns = is_decision, ts_ns
        if kind == _TRADE:
            if is_decision and self.decide:
                self.decide(self)
            elif is_decision or self.wants_every_trade:
                trade = _new(Trade)  # calling its __init__ would be a tenth of a replay's time
                trade.symbol, trade.price, trade.quantity = symbol_id, price / SCALE, qty / SCALE
                trade.is_buy, trade.timestamp_ns = side == 0, ts_ns
                self._hooks.on_trade(self.contexts[symbol_id], trade)
        elif kind != _MARK and not more:
            self._hooks.on_book_update(self.contexts[symbol_id])
            if is_decision:
                self._hooks._decide_on_book(self)

    def send_outbox(self, count: int) -> None:
        """What its trader's planner has posted."""
        for index in range(count):
            self.router.send(self, tuple.__new__(Request, posted_request(self.trader, index)))

    def on_report(self, report: Report) -> None:
        dispatch_report(self.trader, report)
        if is_final(report):
            self.open_orders.pop(report.order_id, None)
        elif report.status == _FILL and report.order_id in self.open_orders:
            self.open_orders[report.order_id] = self.open_orders[report.order_id]._replace(qty=report.leaves)
        if self.wants_reports and (context := self.contexts.get(report.symbol_id)):
            event, self.now_ns = order_event(report), report.ts_ns
            if is_fill(report):
                self._hooks.on_fill(context, event)
            self._hooks.on_order_update(context, event)
