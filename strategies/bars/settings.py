"""What a bar policy sees, and how it spends."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tapewise.replay.bars.bars import Floats
from tapewise.replay.bars.turbulence import changes_of, returns_of
from tapewise.strategies.bars.portfolio import BarAccount
from tapewise.strategies.formulas.files import BuiltIn
from tapewise.venue.errors import InputError
from tapewise.venue.validation import Settings, explained

Allocation: TypeAlias = Literal["in-order", "equal"]
Costs: TypeAlias = Sequence[tuple[float, float]]  # each asset's rate for a buy and for a sale

DEFAULT_CASH = 1_000_000.0


class BarSettings(Settings):
    window_size: int = Field(ge=1, le=100_000)
    features: BuiltIn
    allocation: Allocation
    turbulence_threshold: float | None
    risk_column: str | None  # None where turbulence is computed from the prices
    price_column: str
    interval_ns: int = Field(ge=1)

    @classmethod
    def checked(cls, **settings: Any) -> Self:
        with explained(cls, "bad setting"):
            return cls(**settings)

    def check_on_trades(self) -> None:
        if self.risk_column:
            raise InputError(
                f"the policy takes its turbulence from the column {self.risk_column!r}, which trades do not "
                "have: run it on a file of bars, or train it on a file without that column"
            )

    def observation_width(self, assets: int) -> int:
        return assets * (self.window_size + 1 if self.features == "stationary" else 2 * self.window_size)

    def frames(self, prices: Floats) -> NDArray[np.float32]:
        """Row n starts the window of bar n. Prices are carried forward, with 0 before the first."""
        if self.features == "stationary":
            frames = 100 * returns_of(prices)
        else:
            frames = np.stack([prices, changes_of(prices)], axis=2).reshape(len(prices), -1)
        padding = np.repeat(frames[:1], self.window_size - 1, axis=0)
        return np.ascontiguousarray(np.concatenate([padding, frames]), np.float32)

    def write(self, portfolio: BarAccount, costs: Costs) -> None:
        threshold = self.turbulence_threshold
        portfolio.risk_threshold = math.inf if threshold is None else threshold
        portfolio.splits_cash = self.allocation == "equal"
        portfolio.shows_positions = self.features == "stationary"
        for holding, rates in zip(portfolio.holdings, costs, strict=True):
            holding.buy_cost, holding.sell_cost = rates


def read_actions(action: Any, out: Floats) -> None:
    """Whether each is 0 or 1 is left to the compiled rules."""
    try:
        if out.size > 1:
            action = np.asarray(action).reshape(out.shape)
        out[:] = action
    except (TypeError, ValueError):
        raise bad_actions(action, out) from None


def bad_actions(action: Any, out: Floats) -> InputError:
    count = "" if out.size == 1 else f", for each of {out.shape[-1]} assets" if out.ndim == 1 else ""
    shape = f", in an array of shape {out.shape}" if out.ndim > 1 else ""
    return InputError(f"an action is 0 (sell) or 1 (buy){count}{shape}; got {action!r:.200}")
