"""Calls one builder of the user's, in the same way in an env, on paper and live."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.engine.calls import dispatch_to_trader
from tapewise.strategies.engine.state import SymbolState
from tapewise.strategies.market_memory import WHOLE, market_memory
from tapewise.strategies.observation_builder import ObservationBuilder, resting_orders
from tapewise.strategies.settings import ObservationSettings
from tapewise.venue.compiler.columns import columns_of, load_columns
from tapewise.venue.engine.book import Ladder, best_levels
from tapewise.venue.errors import InputError
from tapewise.venue.messages import trade_event
from tapewise.venue.units import SCALE, whole_number

BOOK_LEVELS_SHOWN = 20
_OF_EVERY_BUILDER = {"warm_up_trades", "_pristine", "_trader", "_symbol_state"}
_TRADE_HISTORY = "data.prints.", "window.", "statistics."


class BuilderDriver:
    """A subclass computes its inherited features from the trades that it passes to `super().on_trade`.

    If it passes them on unchanged up to its first observation, it is given the host trader's history of
    trades, and so is as warm as a default builder. That history would be wrong for one that changes them.
    Formulas need more than trades, so it always inherits their values from the host.
    """

    def __init__(self, builder: Any, settings: ObservationSettings) -> None:
        self.builder, self.name = builder, type(builder).__name__
        for method in ("reset", "on_trade", "build"):
            if not hasattr(builder, method):
                raise InputError(f"the observation builder {self.name} has no {method}() method")
        self._is_subclass = isinstance(builder, ObservationBuilder)
        if self._is_subclass and builder._settings != settings:
            differences = "; ".join(
                f"its {key} is {own!r}, not {getattr(settings, key)!r}"
                for key, own in builder._settings
                if own != getattr(settings, key)
            )
            raise InputError(
                f"the observation builder {self.name} does not have the settings of training: {differences}"
            )
        self._has_formulas = self._is_subclass and isinstance(settings.features, dict)
        self._computes_inherited = self._is_subclass and not self._has_formulas
        self.wants_book_updates = hasattr(builder, "on_book_update")
        self.has_state = hasattr(builder, "get_state") and hasattr(builder, "set_state")
        needed = getattr(builder, "warm_up_trades", 0)
        self.warm_up_trades = whole_number(needed, f"{self.name}.warm_up_trades", 0, 10**9)
        self.trades_seen = 0
        self._awaits_history = self._has_history = False
        self._shape: tuple[int, ...] | None = None

    def reset(self) -> None:
        builder = self.builder
        self.trades_seen, self._has_history = 0, False
        self._await_history(self._computes_inherited)
        builder.reset()
        if self._has_formulas:
            builder._inherited = np.zeros(builder._width, np.float32)
        elif (
            self._is_subclass
            and builder._symbol_state.window.first_price
            and not builder._symbol_state.data.prints.last_price
        ):
            self._await_history(False)  # it has chosen a first price of its own

    def on_trade(self, price: float, qty: float, is_buy: bool, ts_ns: int) -> None:
        builder = self.builder
        builder.on_trade(price, qty, is_buy, ts_ns)
        self.trades_seen += 1
        if not self._awaits_history:
            return
        if builder._passed_on == [trade_event(builder._symbol_state.symbol_id, price, qty, is_buy, ts_ns)]:
            builder._passed_on.clear()
            return
        if self._has_history:  # given before its symbol's first trade, when nothing could be known
            builder._trader.memory[:] = builder._pristine
            for event in builder._passed_on:
                dispatch_to_trader(builder._trader, event)
        self._await_history(False)

    def on_book_update(self, symbol: SymbolState) -> None:
        if self.wants_book_updates:
            self.builder.on_book_update(*_book_of(symbol))

    def build(self, symbol: SymbolState, written: NDArray[np.float32]) -> NDArray[np.float32]:
        """`symbol` is the host trader's, and so is the observation that it has `written`."""
        builder, position = self.builder, symbol.position
        if self._has_formulas:
            builder._inherited = written
        if self._awaits_history and not builder._passed_on:
            if self.trades_seen or not self._has_history:
                load_columns(builder._symbol_state, columns_of(symbol), _TRADE_HISTORY)
            self._has_history = True
            self._await_history(not self.trades_seen)
        if symbol.data.book_ts_ns and hasattr(builder, "on_book"):
            builder.on_book(*_book_of(symbol))
        if hasattr(builder, "set_position"):
            builder.set_position(position.qty / SCALE, position.entry_price)
        if hasattr(builder, "set_orders"):
            builder.set_orders(resting_orders(symbol))
        return self._checked(np.array(builder.build(), np.float32))

    def snapshot(self) -> dict[str, Any]:
        """All but the builder's own `get_state`."""
        has_inherited = self._computes_inherited and not self._awaits_history
        return {
            "inherited": market_memory(self.builder._trader) if has_inherited else None,
            "trades_seen": self.trades_seen,
            "is_whole": self.has_state or not self._has_own_attributes(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.trades_seen = state["trades_seen"] if state["is_whole"] else 0
        if state["inherited"] and self._computes_inherited:
            load_columns(self.builder._trader, state["inherited"], WHOLE)
            self._await_history(False)

    def _checked(self, built: NDArray[np.float32]) -> NDArray[np.float32]:
        if self._shape is None:
            self._shape = built.shape
        if built.shape != self._shape:
            raise InputError(
                f"{self.name}.build() gave the shape {self._shape} and then {built.shape}: "
                "it must give the same every time, also before the first trade"
            )
        if self.trades_seen and not (is_finite := np.isfinite(built)).all():
            message = f"{self.name}.build() gave NaN or infinity at index {is_finite.argmin()}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return built

    def _await_history(self, awaits: bool) -> None:
        self._awaits_history = awaits
        if self._is_subclass:
            self.builder._passed_on = [] if awaits else None

    def _has_own_attributes(self) -> bool:
        if not self._is_subclass or hasattr(self.builder, "__slots__"):
            return True
        return bool(vars(self.builder).keys() - vars(ObservationBuilder()).keys() - _OF_EVERY_BUILDER)


def _book_of(symbol: SymbolState) -> tuple[list[tuple[float, float]], list[tuple[float, float]], int]:
    data = symbol.data
    bids, asks = (_levels(data.book.bids), _levels(data.book.asks)) if data.has_book else ([], [])
    return bids, asks, data.book_ts_ns


def _levels(ladder: Ladder) -> list[tuple[float, float]]:
    return [(abs(rank) / SCALE, size / SCALE) for rank, size in best_levels(ladder, BOOK_LEVELS_SHOWN)]
