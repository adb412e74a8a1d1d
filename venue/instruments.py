"""What can be traded, and in what steps."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import SupportsIndex

from tapewise.venue.errors import InputError
from tapewise.venue.messages import MAX_SYMBOL_ID
from tapewise.venue.units import positive_units, to_units, whole_number


@dataclass(frozen=True)
class Instrument:
    """A rule that is None does not apply."""

    symbol_id: int
    tick_size: float | None = None
    lot_size: float | None = None
    min_notional: float | None = None
    name: str | None = None
    exchange: str | None = None

    def __post_init__(self) -> None:
        whole_number(self.symbol_id, "a symbol id", 0, MAX_SYMBOL_ID)
        step_units(self.tick_size, "tick_size")
        step_units(self.lot_size, "lot_size")
        minimum_notional(self.min_notional)


def step_units(step: float | None, name: str) -> int:
    return 1 if step is None else positive_units(step, name)


def minimum_notional(value: float | None) -> float:
    if value is not None and to_units(value, "min_notional") < 0:
        raise InputError(f"min_notional must be 0 or more, not {value!r}")
    return float(value or 0.0)


class SymbolRegistry:
    """Gives each symbol its id, counting from 1."""

    def __init__(self) -> None:
        self._instruments: dict[int, Instrument] = {}

    def add_symbol(
        self,
        exchange: str,
        symbol: str,
        tick_size: float = 0.01,
        lot_size: float | None = None,
        min_notional: float | None = None,
        *,
        symbol_id: int | None = None,
    ) -> int:
        """Return the symbol's id. `symbol_id` chooses it, to match a tape's."""
        known = next((i for i in self if (i.exchange, i.name) == (exchange, symbol)), None)
        if symbol_id is None:
            symbol_id = known.symbol_id if known else max(self._instruments, default=0) + 1
        instrument = Instrument(symbol_id, tick_size, lot_size, min_notional, symbol, exchange)
        clash = known or self._instruments.get(symbol_id)
        if clash and clash != instrument:
            raise InputError(f"cannot register {instrument}: the registry already has {clash}")
        self._instruments[symbol_id] = instrument
        return symbol_id

    def symbol_count(self) -> int:
        return len(self._instruments)

    def __getitem__(self, symbol_id: SupportsIndex) -> Instrument:
        instrument = self._instruments.get(int(symbol_id))
        if instrument is None:
            known = sorted(self._instruments)
            raise InputError(
                f"symbol {symbol_id} is not in the registry, which has {known}: call add_symbol first"
            )
        return instrument

    def __iter__(self) -> Iterator[Instrument]:
        return (self._instruments[symbol_id] for symbol_id in sorted(self._instruments))


def plain_name(name: str | None) -> str:
    """BTC/USDT:USDT, btc-usdt, BTC-USDT-SWAP and BTCUSDT are one symbol."""
    return re.sub(r"-SWAP$|[^A-Z0-9]", "", (name or "").partition(":")[0].upper())


def in_whole_shares(instrument: Instrument, is_share: bool) -> Instrument:
    """Unless it states a lot."""
    return replace(instrument, lot_size=instrument.lot_size or 1.0) if is_share else instrument


def add_instrument(registry: SymbolRegistry, venue: str, rules: Instrument) -> None:
    """Under its own id. It may lack a name and a tick."""
    name, tick = rules.name or str(rules.symbol_id), rules.tick_size or 1e-8
    registry.add_symbol(venue, name, tick, rules.lot_size, rules.min_notional, symbol_id=rules.symbol_id)
