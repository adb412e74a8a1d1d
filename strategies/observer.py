"""Hands an observation to a model: as one array or keyed by symbol, the default or from users' builders."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.engine.calls import observe
from tapewise.strategies.engine.observation import ACCOUNT_WIDTH
from tapewise.strategies.engine.state import SymbolState, Trader, symbol_index
from tapewise.strategies.observation_builder import ObservationBuilder, resting_orders
from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.views import SymbolContext, Trade
from tapewise.venue.engine.book import Ladder, best_levels
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events, Kind
from tapewise.venue.units import SCALE

Observation: TypeAlias = NDArray[np.float32] | dict[str, NDArray[np.float32]]

ACCOUNT_KEY = "account"
_BOOK_LEVELS_SHOWN = 20


class Observer:
    def __init__(self, settings: PolicySettings, builders: Mapping[int, Any]) -> None:
        widths = {str(i): settings.symbols[i].observation.width for i in settings.symbol_ids}
        if settings.is_keyed:
            widths[ACCOUNT_KEY] = ACCOUNT_WIDTH
        ends = accumulate(widths.values())
        self.parts = {
            key: slice(end - width, end) for (key, width), end in zip(widths.items(), ends, strict=True)
        }
        self.width = sum(widths.values())
        self.is_keyed = settings.is_keyed
        # The compiled trader already does all that a default builder would.
        self.custom = {
            i: builder for i, builder in builders.items() if type(builder) is not ObservationBuilder
        }
        self._default = {i: builder for i, builder in builders.items() if i not in self.custom}
        self.is_plain = not (self.is_keyed or self.custom)
        self.wants_book_updates = False
        self.warm_up_trades = max(symbol.observation.window_size for symbol in settings.symbols.values())
        for builder in self.custom.values():
            missing = [name for name in ("reset", "on_trade", "build") if not hasattr(builder, name)]
            if missing:
                raise InputError(
                    f"the observation builder {type(builder).__name__} has no {missing[0]}() method"
                )

    def reset(self) -> None:
        for builder in self.custom.values():
            builder.reset()

    def stand_in_for_default_builders(self, trader: Trader) -> None:
        for symbol_id, builder in self._default.items():
            builder._stand_in = partial(_part_of, trader, self.width, self.parts[str(symbol_id)])

    def get_state(self) -> dict[str, Any] | None:
        if not all(hasattr(builder, "get_state") for builder in self.custom.values()):
            return None
        return {str(symbol_id): builder.get_state() for symbol_id, builder in self.custom.items()}

    def set_state(self, states: Mapping[str, Any]) -> None:
        for symbol_id, builder in self.custom.items():
            builder.set_state(states[str(symbol_id)])

    def on_trade(self, trade: Trade) -> None:
        if (builder := self.custom.get(trade.symbol)) is not None:
            builder.on_trade(trade.price, trade.quantity, trade.is_buy, trade.timestamp_ns)

    def on_book_update(self, ctx: SymbolContext, trader: Trader) -> None:
        """Only if it `wants_book_updates`."""

    def dispatch_trades(self, events: Events) -> None:
        trades = events[events["kind"] == Kind.TRADE.value][["symbol_id", "price", "qty", "side", "ts_ns"]]
        for symbol_id, price, qty, side, ts_ns in trades.tolist():
            if symbol_id in self.custom:
                self.custom[symbol_id].on_trade(price / SCALE, qty / SCALE, side == 0, ts_ns)

    def present(self, written: NDArray[np.float32], trader: Trader) -> Observation:
        """`written` is what the compiled trader wrote."""
        if self.is_plain:
            return written
        parts = {key: written[part] for key, part in self.parts.items()}
        for symbol_id, builder in self.custom.items():
            parts[str(symbol_id)] = _build(builder, trader.symbols[symbol_index(trader, symbol_id)])
        return parts if self.is_keyed else parts.popitem()[1]


def one_each(shared: Any, symbol_ids: Sequence[int], name: str) -> dict[int, Any]:
    """From a mapping by symbol id, or from one value. Each further symbol gets a copy of that."""
    if not isinstance(shared, Mapping):
        return {i: copy.deepcopy(shared) if place else shared for place, i in enumerate(symbol_ids)}
    given = {str(key): value for key, value in shared.items()}
    if set(given) != set(map(str, symbol_ids)):
        raise InputError(f"{name} has the keys {list(shared)}, but the symbols are {list(symbol_ids)}")
    return {i: given[str(i)] for i in symbol_ids}


def _part_of(trader: Trader, width: int, part: slice) -> NDArray[np.float32]:
    observation = np.empty(width, np.float32)
    observe(trader, observation)
    return observation[part]


def _build(builder: Any, symbol: SymbolState) -> NDArray[np.float32]:
    data, position = symbol.data, symbol.position
    if data.book_ts_ns and hasattr(builder, "on_book"):
        bids, asks = (_levels(data.book.bids), _levels(data.book.asks)) if data.has_book else ([], [])
        builder.on_book(bids, asks, data.book_ts_ns)
    if hasattr(builder, "set_position"):
        builder.set_position(position.qty / SCALE, position.entry_price)
    if hasattr(builder, "set_orders"):
        builder.set_orders(resting_orders(symbol))
    return np.array(builder.build(), np.float32)


def _levels(ladder: Ladder) -> list[tuple[float, float]]:
    return [(abs(rank) / SCALE, size / SCALE) for rank, size in best_levels(ladder, _BOOK_LEVELS_SHOWN)]
