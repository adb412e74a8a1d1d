"""The observation of one symbol, built by hand or by a subclass."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.engine.calls import dispatch_to_trader, observe
from tapewise.strategies.engine.state import NO_SLOT, SymbolState, Trader
from tapewise.strategies.formulas.files import Features, read_features
from tapewise.strategies.settings import ObservationSettings, PolicySettings, SymbolSettings
from tapewise.venue.compiler import clear
from tapewise.venue.engine.queue import share_ahead
from tapewise.venue.errors import InputError
from tapewise.venue.messages import SIDE_NAMES, Event, order_request, snapshot_events, trade_event
from tapewise.venue.units import SCALE, positive_units, to_units

_SYMBOL_ID = 1
_WHOLE_QUEUE = 2**53


class RestingOrder(NamedTuple):
    """An order that holds a slot."""

    slot: int
    side: str
    price: float
    remaining: float
    age: int = 0  # in decisions
    queue_ahead: float = 1.0  # from 1 at the back to 0 at the front


class ObservationBuilder:
    """For features of your own, subclass it: feed on `on_trade`, and append to what `build` returns.

    It may also have `warm_up_trades`, `on_book_update(bids, asks, ts_ns)`, `get_state` and `set_state`.
    """

    def __init__(
        self,
        *,
        window_size: int = 8,
        n_open_slots: int = 0,
        tick_size: float = 0.01,
        max_price_offset_ticks: int = 50,
        max_position: float = 1.0,
        features: Features = "prices",
    ) -> None:
        self.window_size, self.n_open_slots, self.features = window_size, n_open_slots, features
        self.tick_size, self.max_price_offset_ticks = tick_size, max_price_offset_ticks
        self.max_position = max_position
        self._feature_file = read_features(features)
        given = {name: getattr(self, name) for name in ObservationSettings.model_fields}
        self._settings = ObservationSettings.checked(**given | {"features": self._feature_file.features})
        self._width = self._settings.width
        # A policy's compiled trader does a default builder's work. `build` then gives what that sees.
        self._stand_in: Callable[[], NDArray[np.float32]] | None = None
        self._inherited: NDArray[np.float32] | None = None  # a subclass's formulas, from its host
        self._passed_on: list[Event] | None = None  # while a driver watches what a subclass does with trades

    # Made at first use: an env or a policy may want only the settings, and formulas' windows can be large.
    @cached_property
    def _pristine(self) -> NDArray[np.int64]:
        symbol = SymbolSettings(observation=self._settings)
        return PolicySettings.checked({_SYMBOL_ID: symbol}).new_trader().memory

    @cached_property
    def _trader(self) -> Trader:
        return Trader(self._pristine.copy())

    @cached_property
    def _symbol_state(self) -> SymbolState:
        return self._trader.symbols[0]

    def reset(self, first_price: float | None = None) -> None:
        """Prices are divided by `first_price`: by default, that of the next trade."""
        if "_trader" in vars(self):
            self._trader.memory[:] = self._pristine
        self._stand_in = self._inherited = None
        if first_price is not None:
            self._symbol_state.window.first_price = positive_units(first_price, "first_price")

    def on_trade(self, price: float, qty: float = 0.0, is_buy: bool = True, ts_ns: int = 0) -> None:
        event = trade_event(_SYMBOL_ID, price, qty, is_buy, ts_ns)
        if self._inherited is None:
            dispatch_to_trader(self._trader, event)
        if self._passed_on is not None:
            self._passed_on.append(event)

    def on_book(
        self, bids: Iterable[tuple[float, float]], asks: Iterable[tuple[float, float]], ts_ns: int = 0
    ) -> None:
        """The book as it stands, in (price, quantity) pairs."""
        for event in snapshot_events(_SYMBOL_ID, bids, asks, ts_ns) if self._inherited is None else ():
            dispatch_to_trader(self._trader, event)

    def set_position(self, position: float, entry_price: float = 0.0) -> None:
        if self._inherited is not None:
            return
        held = self._symbol_state.position
        held.qty, held.entry_price = to_units(position, "position"), float(entry_price)

    def set_orders(self, orders: Iterable[RestingOrder | Mapping[str, Any]]) -> None:
        """Replace the resting orders. A mapping has `RestingOrder`'s keys."""
        if self._inherited is not None:
            return
        symbol = self._symbol_state
        resting = [RestingOrder(**order) if isinstance(order, Mapping) else order for order in orders]
        slots = sorted(order.slot for order in resting)
        if slots != sorted(set(slots) & set(range(symbol.rules.slots))):
            raise InputError(f"each order needs its own slot from 0 to {symbol.rules.slots - 1}, not {slots}")
        requests = [order_request(0, _SYMBOL_ID, o.side, o.price, o.remaining, "gtc", False) for o in resting]
        symbol.order_count = len(resting)
        for order, request, tracked in zip(resting, requests, symbol.tracked, strict=False):
            clear(tracked)
            tracked.slot, tracked.age = order.slot, order.age
            tracked.side, tracked.price, tracked.leaves = request.side, request.price, request.qty
            queue = tracked.queue
            queue.ahead, queue.ahead_at_start = round(order.queue_ahead * _WHOLE_QUEUE), _WHOLE_QUEUE
            queue.is_estimated = True

    def build(self) -> NDArray[np.float32]:
        if self._inherited is not None:
            return self._inherited.copy()
        if self._stand_in:
            return self._stand_in()
        observation = np.empty(self._width, np.float32)
        observe(self._trader, observation)
        return observation


def resting_orders(symbol: SymbolState) -> list[RestingOrder]:
    tracked = (symbol.tracked[index] for index in range(symbol.order_count))
    return [
        RestingOrder(
            o.slot, str(SIDE_NAMES[o.side]), o.price / SCALE, o.leaves / SCALE, o.age, share_ahead(o.queue)
        )
        for o in tracked
        if o.slot != NO_SLOT
    ]
