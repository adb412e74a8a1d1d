"""A task's settings for one symbol, and the shape of its actions. Its planner is in `strategies/engine`."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from tapewise.strategies.engine.parent import PARENT_FEATURES, PARENT_NOTES
from tapewise.strategies.engine.quoting import QUOTE_NOTES
from tapewise.strategies.engine.state import SymbolState
from tapewise.venue.messages import Tif
from tapewise.venue.units import DAY_NS, MAX_AMOUNT, SCALE, SECOND_NS
from tapewise.venue.validation import Settings

Amount = Annotated[float, Field(ge=1e-8, le=MAX_AMOUNT / 2)]
Ticks = Annotated[int, Field(ge=0, le=1_000_000)]

_MOST_DECAYS = 30  # a fee so many mean depths wide leaves no fills, and must not underflow


class Axis(NamedTuple):
    column: str  # in a frame of decisions
    words: str


class MarketFit(Settings):
    """A market as Avellaneda and Stoikov see it. Prices are in currency, and times in seconds."""

    volatility: NonNegativeFloat  # of the mid
    intensity: PositiveFloat  # takers reach past a distance d at the rate intensity * exp(-decay * d)
    decay: PositiveFloat
    volume: NonNegativeFloat = 0.0
    maker_fee: float = 0.0  # a unit


class _Task(Settings):
    axes: ClassVar[tuple[Axis, ...]]
    # What it adds to an observation, each with its usual middle and reach.
    features: ClassVar[Mapping[str, tuple[float, float]]] = {}
    notes: ClassVar[tuple[str, ...]] = ()  # what a judged run takes down at each step
    table: ClassVar[str | None] = None  # the one of a symbol's state that it fills
    has_own_reward: ClassVar[bool] = False  # other than the change in equity
    has_limit_orders: ClassVar[bool] = True

    @property
    def duration_ns(self) -> int:
        """How much of the tape an episode needs. 0 for a task that has no end."""
        return 0

    @property
    def needs_fit(self) -> bool:
        return False

    def fitted(self, fit: MarketFit, max_position: float) -> Self:
        return self

    def fixed_flags(self) -> dict[str, Any]:
        """Those of training that cannot change when it goes on."""
        own = self.model_dump(exclude={"fit", "inventory_penalty", "least_quantity", "most_quantity"})
        return {{"name": "task", "within_ns": "within"}.get(key, key): value for key, value in own.items()}

    def write(self, symbol: SymbolState) -> None:
        """After its rules."""


class PositionTask(_Task):
    name: Literal["position"] = "position"

    axes = (
        Axis("action", "target position"),
        Axis("action_offset_ticks", "price offset in ticks"),
        Axis("action_tif", "time in force"),
    )
    gist: ClassVar[str] = "position that it asked for"

    def bounds(self, max_offset: int) -> list[tuple[float, float]]:
        return [(-1, 1), (-max_offset, max_offset), (0, max(Tif))]

    def gist_of(self, actions: NDArray[np.float64], max_offset: int) -> NDArray[np.float64]:
        """One number from -1 to 1 for each action, whose axes come last."""
        return actions[..., 0]


class QuoteTask(_Task):
    name: Literal["quote"] = "quote"
    quote_size: Amount
    inventory_penalty: NonNegativeFloat | None = None  # it comes with the fit, unless it is stated
    requote_ticks: Ticks = 0
    fit: MarketFit | None = None

    axes = (
        Axis("action_bid_ticks", "bid distance in ticks"),
        Axis("action_ask_ticks", "ask distance in ticks"),
        Axis("action_bid_size", "bid size"),
        Axis("action_ask_size", "ask size"),
    )
    notes, table, has_own_reward = QUOTE_NOTES, "quoting", True
    gist: ClassVar[str] = "lean to buy (ask distance less bid distance, of the farthest)"

    @property
    def needs_fit(self) -> bool:
        return self.fit is None

    def bounds(self, max_offset: int) -> list[tuple[float, float]]:
        return [(0, max_offset), (0, max_offset), (0, 1), (0, 1)]

    def gist_of(self, actions: NDArray[np.float64], max_offset: int) -> NDArray[np.float64]:
        return (actions[..., 1] - actions[..., 0]) / max(max_offset, 1)

    def fitted(self, fit: MarketFit, max_position: float) -> Self:
        """By default, the penalty is that at which the largest position leans a quote about to the mid."""
        penalty = self.inventory_penalty
        if penalty is None:
            lean = max(fit.maker_fee + 1 / fit.decay, 0) / max_position
            pace = 2 * _intensity_after_fee(fit) * self.quote_size * fit.decay / math.e
            penalty = float(f"{pace * (lean / fit.volatility) ** 2:.2g}") if fit.volatility else 0.0
        return self.model_copy(update={"fit": fit, "inventory_penalty": penalty})

    def closed_form(self) -> tuple[float, float]:
        """Guéant, Lehalle and Fernandez-Tapia's half spread, and their skew for each quote held, in currency.

        A fee moves both quotes out by its own size, where takers are so much rarer.
        """
        if not (fit := self.fit):
            return 0.0, 0.0
        aversion = (self.inventory_penalty or 0.0) * self.quote_size
        ratio = aversion / fit.decay
        growth = math.log1p(ratio) / ratio if ratio else 1.0
        variance = aversion * fit.volatility**2 * math.exp(growth * (1 + ratio))
        skew = math.sqrt(variance / (2 * _intensity_after_fee(fit) * fit.decay))
        return fit.maker_fee + growth / fit.decay + skew / 2, skew

    def usual_reach(self) -> float:
        """How far from the mid a policy may need to go, in currency."""
        return 2 * self.closed_form()[0]

    def write(self, symbol: SymbolState) -> None:
        quoting, tick = symbol.quoting[0], symbol.rules.tick
        quoting.size, quoting.tolerance = round(self.quote_size * SCALE), self.requote_ticks * tick
        quoting.risk_aversion = self.inventory_penalty or 0.0
        quoting.mean_depth = SCALE / tick / self.fit.decay if self.fit else 0.0
        quoting.half_spread, quoting.skew = (price * SCALE / tick for price in self.closed_form())


class ExecuteTask(_Task):
    name: Literal["execute"] = "execute"
    quantity: Amount  # that which is judged
    least_quantity: Amount  # training draws from between these
    most_quantity: Amount
    within_ns: int = Field(ge=1, le=3_650 * DAY_NS)
    requote_ticks: Ticks = 0
    fit: MarketFit | None = None

    axes = Axis("action_amount", "amount"), Axis("action_urgency", "urgency")
    features: ClassVar = dict(
        zip(PARENT_FEATURES, [(0.5, 0.3), (0.5, 0.3), (0, 0.3), (0, 1), (-1.5, 1)], strict=True)
    )
    notes, table, has_own_reward = PARENT_NOTES, "parent", True
    gist: ClassVar[str] = "urgency"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.least_quantity > self.most_quantity:
            raise ValueError("a range of quantities must start with the smaller")
        return self

    @property
    def duration_ns(self) -> int:
        return self.within_ns

    @property
    def needs_fit(self) -> bool:
        return self.fit is None

    def bounds(self, max_offset: int) -> list[tuple[float, float]]:
        return [(-1, 1), (-1, 1)]

    def gist_of(self, actions: NDArray[np.float64], max_offset: int) -> NDArray[np.float64]:
        return actions[..., 1]

    def fitted(self, fit: MarketFit, max_position: float) -> Self:
        return self.model_copy(update={"fit": fit})

    def usual_reach(self) -> float:
        return 2 / self.fit.decay if self.fit else 0.0

    @property
    def volume_share(self) -> float:
        """Of what trades in its time, on the data that it was fitted on."""
        volume = self.fit.volume * self.within_ns / SECOND_NS if self.fit else 0.0
        return self.quantity / volume if volume else 0.0

    def write(self, symbol: SymbolState) -> None:
        parent = symbol.parent[0]
        parent.qty = round(self.quantity * SCALE)
        parent.least_qty, parent.most_qty = (
            round(self.least_quantity * SCALE),
            round(self.most_quantity * SCALE),
        )
        parent.within_ns, parent.volume_share = self.within_ns, self.volume_share
        parent.tolerance = self.requote_ticks * symbol.rules.tick


class PortfolioTask(_Task):
    name: Literal["portfolio"] = "portfolio"
    long_only: bool = False
    max_leverage: float = Field(default=1.0, gt=0, le=1_000)
    max_weight: float = Field(default=1.0, gt=0, le=1_000)
    no_trade_band: float = Field(default=0.25, ge=0, le=1_000)  # of an equal share of the cap

    axes, table, has_limit_orders = (Axis("action", "weight"),), "weighting", False
    gist: ClassVar[str] = "weight that it asked for"

    def bounds(self, max_offset: int) -> list[tuple[float, float]]:
        return [(0 if self.long_only else -1, 1)]

    def gist_of(self, actions: NDArray[np.float64], max_offset: int) -> NDArray[np.float64]:
        return actions[..., 0]

    def write(self, symbol: SymbolState) -> None:
        own = symbol.weighting[0]
        own.is_long_only, own.band = self.long_only, self.no_trade_band
        own.max_leverage, own.max_weight = self.max_leverage, self.max_weight


Task: TypeAlias = PositionTask | QuoteTask | ExecuteTask | PortfolioTask
TASKS: dict[str, type[Task]] = {
    "position": PositionTask,
    "quote": QuoteTask,
    "execute": ExecuteTask,
    "portfolio": PortfolioTask,
}


def _intensity_after_fee(fit: MarketFit) -> float:
    return fit.intensity * math.exp(-float(np.clip(fit.decay * fit.maker_fee, -_MOST_DECAYS, _MOST_DECAYS)))
