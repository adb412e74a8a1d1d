"""Hands an observation to a model: as one array or keyed by symbol, the default or from users' builders."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.builder_driver import BuilderDriver
from tapewise.strategies.engine.calls import dispatch_all_to_trader, observe
from tapewise.strategies.engine.observation import ACCOUNT_WIDTH
from tapewise.strategies.engine.state import Trader, symbol_index
from tapewise.strategies.observation_builder import ObservationBuilder
from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.views import SymbolContext, Trade
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events, Kind
from tapewise.venue.units import SCALE

Observation: TypeAlias = NDArray[np.float32] | dict[str, NDArray[np.float32]]

ACCOUNT_KEY = "account"
_DRIVERS_KEY = "drivers"


class Observer:
    def __init__(self, settings: PolicySettings, builders: Mapping[int, Any]) -> None:
        widths = {str(i): settings.symbols[i].observation.width for i in settings.symbol_ids}
        if settings.is_keyed:
            widths[ACCOUNT_KEY] = ACCOUNT_WIDTH
        ends = accumulate(widths.values())
        self.parts = {
            key: slice(end - width, end) for (key, width), end in zip(widths.items(), ends, strict=True)
        }
        self._task_width = len(settings.task.features)  # they come last, also after a builder's
        self.width = sum(widths.values()) + self._task_width
        self.is_keyed = settings.is_keyed
        # The compiled trader already does all that a default builder would.
        self.custom = {
            i: builder for i, builder in builders.items() if type(builder) is not ObservationBuilder
        }
        self._default = {i: builder for i, builder in builders.items() if i not in self.custom}
        self.is_plain = not (self.is_keyed or self.custom)
        self._drivers = {i: BuilderDriver(b, settings.symbols[i].observation) for i, b in self.custom.items()}
        self.wants_book_updates = any(driver.wants_book_updates for driver in self._drivers.values())
        self.warm_up_trades = max(
            [0 if settings.formulas() else own.observation.window_size for own in settings.symbols.values()]
            + [driver.warm_up_trades for driver in self._drivers.values()]
        )
        self._books: Trader | None = None

    def reset(self, books: Trader | None = None) -> None:
        """`dispatch` follows the book in `books`, a spare trader, as an env's own has already gone on."""
        self._books = books
        for driver in self._drivers.values():
            driver.reset()

    def trades_lacking(self) -> dict[int, int]:
        """By symbol, how many more its builder must see to have its `warm_up_trades`."""
        due = {i: driver.warm_up_trades - driver.trades_seen for i, driver in self._drivers.items()}
        return {symbol_id: count for symbol_id, count in due.items() if count > 0}

    def take_over(self, old: "Observer") -> None:
        """Go on with its very builders, which must be of the same kind and settings."""
        self.custom, self._drivers = old.custom, old._drivers

    def stand_in_for_default_builders(self, trader: Trader) -> None:
        for symbol_id, builder in self._default.items():
            builder._stand_in = partial(_part_of, trader, self.width, self.parts[str(symbol_id)])

    def get_state(self) -> dict[str, Any]:
        drivers = {str(symbol_id): driver for symbol_id, driver in self._drivers.items()}
        own = {key: driver.builder.get_state() for key, driver in drivers.items() if driver.has_state}
        return own | {_DRIVERS_KEY: {key: d.snapshot() for key, d in drivers.items()}} if drivers else {}

    def set_state(self, states: Mapping[str, Any]) -> None:
        for symbol_id, driver in self._drivers.items():
            key = str(symbol_id)
            kept = states.get(_DRIVERS_KEY, {}).get(key)  # release 0.1.0 kept only the builders' own
            if driver.has_state and key in states:
                driver.builder.set_state(states[key])
            elif not (kept and kept["is_whole"]):
                warnings.warn(
                    f"{driver.name} keeps no state, so it starts afresh, but for what it inherits. "
                    "To go on exactly, give it get_state and set_state",
                    RuntimeWarning,
                    stacklevel=2,
                )
            if kept:
                driver.restore(kept)

    def on_trade(self, trade: Trade) -> None:
        if driver := self._drivers.get(trade.symbol):
            driver.on_trade(trade.price, trade.quantity, trade.is_buy, trade.timestamp_ns)

    def on_book_update(self, ctx: SymbolContext, trader: Trader) -> None:
        if driver := self._drivers.get(ctx.symbol_id):
            driver.on_book_update(trader.symbols[symbol_index(trader, ctx.symbol_id)])

    def dispatch(self, events: Events) -> None:
        """Events that the host's trader has already seen."""
        books, kinds, done = self._books, events["kind"], 0
        is_wanted = kinds == Kind.TRADE.value
        if books is not None:
            events = np.ascontiguousarray(events)
            is_wanted |= (kinds != Kind.MARK.value) & (events["more"] == 0)
        places = np.flatnonzero(is_wanted)
        rows = events[places][["symbol_id", "kind", "price", "qty", "side", "ts_ns"]].tolist()
        for place, (symbol_id, kind, price, qty, side, ts_ns) in zip(places.tolist(), rows, strict=True):
            if not (driver := self._drivers.get(symbol_id)):
                continue
            if kind == Kind.TRADE:
                driver.on_trade(price / SCALE, qty / SCALE, side == 0, ts_ns)
            elif books is not None:
                dispatch_all_to_trader(books, events, done, done := place + 1)
                driver.on_book_update(books.symbols[symbol_index(books, symbol_id)])
        if books is not None:
            dispatch_all_to_trader(books, events, done, len(events))

    def present(self, written: NDArray[np.float32], trader: Trader) -> Observation:
        """`written` is what the compiled trader wrote."""
        if self.is_plain:
            return written
        parts = {key: written[part] for key, part in self.parts.items()}
        for symbol_id, driver in self._drivers.items():
            key, symbol = str(symbol_id), trader.symbols[symbol_index(trader, symbol_id)]
            parts[key] = driver.build(symbol, parts[key])
        if self._task_width:
            return np.append(parts.popitem()[1], written[-self._task_width :])
        return parts if self.is_keyed else parts.popitem()[1]


def observer_of(strategy: object) -> Observer | None:
    """None unless it is a policy with a builder of the user's."""
    observer = getattr(strategy, "_observer", None)
    return observer if isinstance(observer, Observer) and observer.custom else None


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
