"""One account on a simulated venue."""

import copy
import math
import numbers
import os
from typing import Any, Self

from tapewise.venue.accessors import Account, FeeSchedule, FundingSchedule, LiquidationEngine
from tapewise.venue.blueprint import Blueprint
from tapewise.venue.errors import InputError
from tapewise.venue.executor import Executor
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile, load_profile
from tapewise.venue.simulator import Simulator
from tapewise.venue.validation import explained


class VenueStack:
    """Start from a preset, and override any profile key: `binance_um_futures(1, 1e4, latency_ms=20)`."""

    def __init__(self, profile: VenueProfile, account_id: int = 1, equity: float = 10_000.0) -> None:
        if not (isinstance(equity, numbers.Real) and 0 < float(equity) < math.inf):
            raise InputError(f"equity must be a finite number above 0, not {equity!r}")
        self.account_id: int = account_id
        self._simulator: Simulator = Simulator(Blueprint(profile, float(equity)))

    @classmethod
    def from_venue(
        cls, name: str | os.PathLike[str], account_id: int = 1, equity: float = 10_000.0, **overrides: Any
    ) -> Self:
        """`name` is a preset, or the path of a TOML profile."""
        return cls(load_profile(name, **overrides), account_id, equity)

    @classmethod
    def binance_um_futures(cls, account_id: int = 1, equity: float = 10_000.0, **overrides: Any) -> Self:
        return cls.from_venue("binance_um_futures", account_id, equity, **overrides)

    @classmethod
    def bybit_linear(cls, account_id: int = 1, equity: float = 10_000.0, **overrides: Any) -> Self:
        return cls.from_venue("bybit_linear", account_id, equity, **overrides)

    @classmethod
    def okx_swap(cls, account_id: int = 1, equity: float = 10_000.0, **overrides: Any) -> Self:
        return cls.from_venue("okx_swap", account_id, equity, **overrides)

    @classmethod
    def deribit(cls, account_id: int = 1, equity: float = 10_000.0, **overrides: Any) -> Self:
        return cls.from_venue("deribit", account_id, equity, **overrides)

    @classmethod
    def binance_spot(cls, account_id: int = 1, equity: float = 10_000.0, **overrides: Any) -> Self:
        return cls.from_venue("binance_spot", account_id, equity, **overrides)

    @classmethod
    def spot(cls, account_id: int = 1, equity: float = 10_000.0, **overrides: Any) -> Self:
        """Cash, long only, whole shares. `fill` is "next-open" or "close"."""
        return cls.from_venue("spot", account_id, equity, **overrides)

    @property
    def profile(self) -> VenueProfile:
        return self._simulator.blueprint.profile

    def venue_name(self) -> str:
        return self.profile.name

    def executor(self) -> Executor:
        return Executor(self._simulator)

    def account(self) -> Account:
        return Account(self._simulator)

    def fees(self) -> FeeSchedule:
        return FeeSchedule(self._simulator)

    def funding(self) -> FundingSchedule:
        return FundingSchedule(self._simulator)

    def liquidation(self) -> LiquidationEngine:
        return LiquidationEngine(self._simulator)

    def set_instrument(
        self,
        symbol: int,
        tick_size: float | None = None,
        lot_size: float | None = None,
        min_notional: float | None = None,
    ) -> None:
        """State a symbol's rules. An env or a PaperBroker does this for its own symbols."""
        self._simulator.list_instruments([Instrument(symbol, tick_size, lot_size, min_notional)])

    def advance(self, ts_ns: int) -> None:
        """Take in what has arrived by then. It changes no later fill."""
        self.executor().advance(ts_ns)

    def reset(self) -> None:
        """Back to the deposit, with no orders, fills or prices. Settings stay."""
        self._simulator.reset()

    def copy(self) -> Self:
        """An independent stack in the same state."""
        return copy.deepcopy(self)


def filling_at(fill: str, stack: VenueStack) -> VenueStack:
    """A fresh account like this one, which must be on a spot venue."""
    with explained(VenueProfile, "bad setting"):
        profile = VenueProfile.model_validate(dict(stack.profile) | {"fill": fill})
    return VenueStack(profile, stack.account_id, stack._simulator.blueprint.equity)


def simulator_of(stack: VenueStack) -> Simulator:
    """For the layers above: users of a stack do not see it."""
    return stack._simulator
