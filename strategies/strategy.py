"""The base of everything that a Runner hosts."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from tapewise.strategies.engine.state import Trader
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.settings import Duration, ObservationSettings, PolicySettings, SymbolSettings
from tapewise.strategies.views import OrderEvent, Signal, SymbolContext, Trade
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import Events
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import MAX_SYMBOL_ID, Request, cancel_request, order_request, stop_request
from tapewise.venue.units import whole_number

if TYPE_CHECKING:
    from tapewise.strategies.feature_names import Feature


class Strategy:
    """Override the `on_` hooks. Each `emit_` of an order returns its id."""

    _strategy_host: StrategyHost | None = None
    _decision_interval: Duration | None = None
    _trained_ns: tuple[int, int] | None = None  # the first and last time that its model's env had
    _nan_s = 0.0  # for how long its model has given a symbol nothing but NaN
    _has_actions = False  # it is a policy, and tells its host of each decision
    _has_own_cadence = False  # it picks the trades at which it decides, where others leave that to the trader

    def __init__(
        self, symbols: Iterable[SupportsIndex] | SupportsIndex, *, decision_interval: Duration | None = None
    ) -> None:
        """With `decision_interval`, `on_trade` gets only the first trade of each interval."""
        listed = symbols if isinstance(symbols, Iterable) else [symbols]
        self.symbols = list(dict.fromkeys(whole_number(s, "a symbol id", 0, MAX_SYMBOL_ID) for s in listed))
        if not self.symbols:
            raise InputError("a strategy needs at least one symbol")
        self._decision_interval = decision_interval

    def on_start(self) -> None: ...

    def on_stop(self) -> None: ...

    def on_trade(self, ctx: SymbolContext, trade: Trade) -> None: ...

    def on_book_update(self, ctx: SymbolContext) -> None: ...

    def on_fill(self, ctx: SymbolContext, event: OrderEvent) -> None:
        """A whole or partial fill, or a liquidation. `ctx.position` includes it."""

    def on_order_update(self, ctx: SymbolContext, event: OrderEvent) -> None:
        """Every report, fills and funding too."""

    def get_state(self) -> dict[str, Any] | None:
        """JSON values and arrays from which `set_state` can go on. None if the strategy keeps none."""
        return None

    def set_state(self, state: dict[str, Any]) -> None: ...

    def emit_market_buy(self, symbol: int, quantity: float, *, reduce_only: bool = False) -> int:
        return self._emit(order_request, symbol, "buy", None, quantity, "gtc", reduce_only)

    def emit_market_sell(self, symbol: int, quantity: float, *, reduce_only: bool = False) -> int:
        return self._emit(order_request, symbol, "sell", None, quantity, "gtc", reduce_only)

    def emit_limit_buy(
        self, symbol: int, price: float, quantity: float, tif: str = "gtc", *, reduce_only: bool = False
    ) -> int:
        return self._emit(order_request, symbol, "buy", price or 0.0, quantity, tif, reduce_only)

    def emit_limit_sell(
        self, symbol: int, price: float, quantity: float, tif: str = "gtc", *, reduce_only: bool = False
    ) -> int:
        return self._emit(order_request, symbol, "sell", price or 0.0, quantity, tif, reduce_only)

    def emit_stop_buy(
        self,
        symbol: int,
        trigger_price: float,
        quantity: float,
        *,
        reduce_only: bool = False,
        trigger: str = "last",
    ) -> int:
        """A market order once the last price, or with `trigger="mark"` the mark, has risen to that."""
        return self._emit(stop_request, symbol, "buy", trigger_price, quantity, trigger, reduce_only)

    def emit_stop_sell(
        self,
        symbol: int,
        trigger_price: float,
        quantity: float,
        *,
        reduce_only: bool = False,
        trigger: str = "last",
    ) -> int:
        return self._emit(stop_request, symbol, "sell", trigger_price, quantity, trigger, reduce_only)

    def emit_cancel(self, order_id: int) -> None:
        """Does nothing if the order has ended, or is not this strategy's."""
        host = self._hosted()
        if order := host.open_orders.get(order_id):
            host.router.send(host, cancel_request(order.order_id, order.symbol_id))

    def emit_cancel_all(self, symbol: int | None = None) -> None:
        for order in self.open_orders(symbol):
            self.emit_cancel(order.order_id)

    def open_orders(self, symbol: int | None = None) -> list[Signal]:
        """From sending until the final report, oldest first. `quantity` is what is left."""
        orders = list(self._hosted().open_orders.values())  # at once, as `flatten` adds from another thread
        return [Signal(order) for order in orders if symbol is None or order.symbol_id == symbol]

    def _emit(self, checked: Callable[..., Request], symbol: int, *terms: Any) -> int:
        host = self._hosted()
        if symbol not in host.contexts:
            raise InputError(f"{type(self).__name__} trades the symbols {self.symbols}, not {symbol!r}")
        order_id = host.router.next_order_id
        host.router.send(host, checked(order_id, int(symbol), *terms))
        return order_id

    def _hosted(self) -> StrategyHost:
        if self._strategy_host is None:
            raise RunError(f"{type(self).__name__} is in no Runner: call runner.add_strategy() first")
        return self._strategy_host

    def _join_host(self, host: StrategyHost) -> None:
        self._strategy_host = host

    def _decide_on_book(self, host: StrategyHost) -> None:
        """After `on_book_update`, if its cadence has let that update prompt a decision."""

    def _overrides_hook(self, hook: str) -> bool:
        return getattr(getattr(self, hook), "__func__", None) is not getattr(Strategy, hook)

    def _fit_to_venue(self, listed: Sequence[Instrument]) -> Sequence[Instrument]:
        return listed

    def _adopt_order(self, order: Request) -> bool:
        """A working order of an earlier run. Return False to have it cancelled."""
        return True

    def _take_over(self, old: "Strategy") -> None:
        """What it can use of the strategy whose place it takes, apart from the trader."""

    def _recall(self, past: Iterable[Events]) -> None:
        """The events of a recorded run so far, if it keeps a history of its own and lacks some."""

    def _features(self, observation: Any) -> "list[Feature]":
        """A name for each number of a policy's observation."""
        return []

    def _warm_up_trades(self) -> int:
        """How many trades it must see after a gap before its view of the market is whole."""
        return 0

    def _new_trader(self, instruments: Sequence[Instrument]) -> Trader:
        configs = {i.symbol_id: ObservationSettings(tick_size=i.tick_size or 1e-8) for i in instruments}
        symbols = {symbol_id: SymbolSettings(observation=config) for symbol_id, config in configs.items()}
        return PolicySettings.checked(
            symbols, is_keyed=True, decision_interval=self._decision_interval
        ).new_trader()


def fit_to_venue(strategy: Strategy, listed: Sequence[Instrument]) -> Sequence[Instrument]:
    """From a live venue's rules, those that the strategy will trade by."""
    return strategy._fit_to_venue(listed)
