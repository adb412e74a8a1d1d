"""Everything besides the model that decides what a policy sees and sends. Env, policy and bundle share it."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from tapewise.strategies.engine.features import FEATURE_NAMES, HORIZONS_S
from tapewise.strategies.engine.observation import SLOT_WIDTH
from tapewise.strategies.engine.state import Rules, SymbolState, Trader
from tapewise.strategies.formulas.files import BuiltIn, read_features
from tapewise.strategies.formulas.formula_set import FormulaSet, formula_set
from tapewise.strategies.stop_loss import StopLossPct
from tapewise.strategies.tasks.kinds import Amount, PortfolioTask, PositionTask, Task
from tapewise.venue.compiler import TableSize
from tapewise.venue.engine.book import BOOK_DEPTH, ladder_rows
from tapewise.venue.errors import InputError
from tapewise.venue.formatting import exact_span
from tapewise.venue.instruments import Instrument, step_units
from tapewise.venue.messages import MAX_SYMBOL_ID
from tapewise.venue.profile import VenueProfile
from tapewise.venue.units import DAY_NS, MAX_AMOUNT, duration_ns, positive_units
from tapewise.venue.validation import Settings, explained

ReferencePrice: TypeAlias = Literal["last", "mid"]
DecideOn: TypeAlias = Literal["trades", "any"]
Duration: TypeAlias = str | float | timedelta

DEFAULT_SLOTS = 4
_ORDERS_WITHOUT_SLOT = 12  # market and IOC orders that may await their reports at once


class _Scale(Settings):
    max_position: Amount = 1.0
    tick_size: Amount = 0.01
    max_price_offset_ticks: int = Field(default=50, ge=0, le=1_000_000)

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        if self.tick_size * self.max_price_offset_ticks > MAX_AMOUNT:
            raise ValueError(f"tick_size times max_price_offset_ticks must be at most {MAX_AMOUNT:g}")
        return self

    @classmethod
    def checked(cls, **settings: Any) -> Self:
        with explained(cls, "bad setting"):
            return cls(**settings)


class ObservationSettings(_Scale):
    window_size: int = Field(default=8, ge=1, le=100_000)
    n_open_slots: int = Field(default=0, ge=0, le=256)
    features: BuiltIn | dict[str, str] = "prices"

    @field_validator("features")
    @classmethod
    def _check_formulas(cls, features: BuiltIn | dict[str, str]) -> BuiltIn | dict[str, str]:
        if isinstance(features, dict) and not formula_set(features).features:
            raise ValueError("there must be at least one")
        return features

    @classmethod
    def checked(cls, **settings: Any) -> Self:
        """Only here can `features` name a file: a bundle's manifest must not."""
        features = read_features(settings.pop("features", "prices")).features
        if isinstance(features, dict):
            formula_set(features)  # its message stands better alone
        return super().checked(features=features, **settings)

    @property
    def names(self) -> list[str]:
        """Of the values before the order slots."""
        if self.features == "prices":
            return ["price"] * self.window_size + ["position", "unrealized_pnl"]
        return list(FEATURE_NAMES if self.features == "stationary" else self.features)

    @property
    def width(self) -> int:
        return len(self.names) + SLOT_WIDTH * self.n_open_slots


class ActionSettings(_Scale):
    lot_size: Amount | None = None
    min_notional: float | None = Field(default=None, ge=0, le=MAX_AMOUNT)
    reference_price: ReferencePrice = "last"
    qty: Amount | None = None  # the position that a discrete action takes

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        for name, size in (("lot_size", self.lot_size), ("qty", self.qty)):
            if size is not None and size > self.max_position:
                raise ValueError(f"{name} {size:g} is more than max_position {self.max_position:g}")
        return self

    def write(self, rules: Rules) -> None:
        rules.max_position = positive_units(self.max_position, "max_position")
        rules.tick = positive_units(self.tick_size, "tick_size")
        rules.lot = step_units(self.lot_size, "lot_size")
        rules.max_lots, rules.max_whole_lots = rules.max_position / rules.lot, rules.max_position // rules.lot
        rules.max_offset = self.max_price_offset_ticks
        rules.min_notional = self.min_notional or 0.0
        rules.uses_book_mid = self.reference_price == "mid"


class SymbolSettings(Settings):
    observation: ObservationSettings = ObservationSettings()
    action: ActionSettings = ActionSettings()
    task: Task = Field(
        default=PositionTask(), discriminator="name", exclude_if=lambda own: own == PositionTask()
    )

    def write(self, symbol: SymbolState) -> None:
        config, observation = symbol.observation, self.observation
        config.is_stationary = observation.features != "prices"
        config.window_size, config.slots = observation.window_size, observation.n_open_slots
        config.max_position = positive_units(observation.max_position, "max_position")
        config.max_offset = observation.max_price_offset_ticks
        symbol.data.tick = positive_units(observation.tick_size, "tick_size")
        symbol.window.ratios.raw_rows().view("f8")[:] = 1.0
        symbol.rules.slots = observation.n_open_slots or DEFAULT_SLOTS
        self.action.write(symbol.rules)
        self.task.write(symbol)


class PolicySettings(Settings):
    symbols: dict[Annotated[int, Field(ge=0, le=MAX_SYMBOL_ID)], SymbolSettings] = Field(
        min_length=1, max_length=1_000
    )
    is_keyed: bool = False  # observations are a dict by symbol, with the account beside them
    decide_every: int = Field(default=1, ge=1, le=10**12)
    decision_interval_ns: int = Field(default=0, ge=0, le=10**18)
    decide_on: DecideOn = Field(default="trades", exclude_if=lambda own: own == "trades")
    # It sees the market as candles of this span, whether it is given those or trades.
    candle_ns: int = Field(default=0, ge=0, le=10**18, exclude_if=lambda own: not own)
    is_shared: bool = Field(
        default=False, exclude_if=lambda own: not own
    )  # one network takes each symbol in turn
    stop_loss_pct: StopLossPct | None = Field(default=None, exclude_if=lambda own: own is None)
    reward: str | None = None
    # The venue's, for formulas, until the market's own settlements say otherwise.
    funding_interval_ns: int = Field(default=DAY_NS // 3, ge=10**9, le=10**18)
    funding_rate: float = 0.0001

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.decide_every > 1 and self.decision_interval_ns:
            raise ValueError("give decide_every or decision_interval, not both")
        if len(self.symbols) > 1 and not self.is_keyed:
            raise ValueError("several symbols need observations keyed by symbol")
        if len({tuple(_formulas_of(symbol).items()) for symbol in self.symbols.values()}) > 1:
            raise ValueError("every symbol must have the same formulas")
        if len({symbol.task.name for symbol in self.symbols.values()}) > 1:
            raise ValueError("every symbol must have the same task")
        if self.is_shared and (self.task.has_own_reward or not self.is_keyed):
            raise ValueError("only a position or a portfolio, keyed by symbol, can share a network")
        if self.stop_loss_pct and self.task.duration_ns:
            raise ValueError("stop_loss_pct would undo a parent order, so it does not go with that task")
        if self.task.features and self.is_keyed:
            raise ValueError(f"the task {self.task.name} is for one symbol")
        if formulas := self.formulas(with_reward=True):
            formulas.check_memory(len(self.symbols))
        return self

    @classmethod
    def checked(
        cls,
        symbols: Mapping[int, SymbolSettings],
        is_keyed: bool = False,
        decide_every: int | None = None,
        decision_interval: Duration | None = None,
        **others: Any,
    ) -> Self:
        if (reward := others.get("reward")) is not None:
            formula_set({}, reward)  # its message stands better alone
        interval_ns = 0 if decision_interval is None else duration_ns(decision_interval, "decision_interval")
        if candle_ns := others.get("candle_ns"):
            if (interval_ns := interval_ns or candle_ns * (decide_every or 1)) % candle_ns:
                raise InputError(
                    f"a decision comes when a candle of {exact_span(candle_ns)} has closed, so the interval "
                    f"must be a multiple of that, and not {exact_span(interval_ns)}"
                )
            decide_every = decide_every if decision_interval is not None else None
        with explained(cls, "bad setting"):
            return cls(
                symbols=dict(symbols),
                is_keyed=is_keyed,
                decide_every=1 if decide_every is None else decide_every,
                decision_interval_ns=interval_ns,
                **others,
            )

    @property
    def symbol_ids(self) -> list[int]:
        return sorted(self.symbols)

    @property
    def task(self) -> Task:
        """The first symbol's. Its kind is that of them all."""
        return self.symbols[min(self.symbols)].task

    @property
    def is_universe(self) -> bool:
        """Its symbols may list late, or end."""
        return self.is_shared or isinstance(self.task, PortfolioTask)

    @property
    def cadence(self) -> dict[str, Any]:
        """As an env's options."""
        interval = f"{self.decision_interval_ns}ns" if self.decision_interval_ns else None
        candles = f"{self.candle_ns}ns" if self.candle_ns else None
        prompts = {"decide_on": self.decide_on, "candles": candles}
        return {"decide_every": self.decide_every, "decision_interval": interval} | prompts

    def gists_of(self, actions: NDArray[np.float64]) -> NDArray[np.float64]:
        """A row of actions gives a number for each symbol."""
        by_symbol = actions.reshape(len(actions), len(self.symbols), len(self.task.axes)).swapaxes(0, 1)
        pairs = zip((self.symbols[i] for i in self.symbol_ids), by_symbol, strict=True)
        return np.column_stack([own.task.gist_of(a, own.action.max_price_offset_ticks) for own, a in pairs])

    @property
    def orders_per_symbol(self) -> int:
        slots = max(symbol.observation.n_open_slots for symbol in self.symbols.values())
        return max(slots, DEFAULT_SLOTS) + _ORDERS_WITHOUT_SLOT

    def instruments(self) -> list[Instrument]:
        rules = ((i, self.symbols[i].action) for i in self.symbol_ids)
        return [Instrument(i, rule.tick_size, rule.lot_size, rule.min_notional) for i, rule in rules]

    def formulas(self, with_reward: bool = False) -> FormulaSet | None:
        """Only training computes the reward."""
        features, reward = (
            _formulas_of(next(iter(self.symbols.values()))),
            self.reward if with_reward else None,
        )
        return formula_set(features, reward) if features or reward is not None else None

    def table_sizes(self, has_book: bool, formulas: FormulaSet | None) -> dict[str, TableSize]:
        """For a trader that is handed the market's formulas ready made."""
        return {
            "markets": 0,
            "own": [formulas.own.new_program()] if formulas else 0,
            "symbols": len(self.symbols),
            **{name: int(name == self.task.table) for name in ("quoting", "parent", "weighting")},
            "candle": int(self.candle_ns > 0),
            "tracked": self.orders_per_symbol,
            "outbox": len(self.symbols) * (self.orders_per_symbol + 1),
            "ratios": 2 * max(symbol.observation.window_size for symbol in self.symbols.values()),
            "horizons": len(HORIZONS_S),
            "levels": ladder_rows(BOOK_DEPTH if has_book else 0),
        }

    def write(self, trader: Trader) -> None:
        trader.shows_account, trader.next_order_id = self.is_keyed, 1
        trader.cadence.every, trader.cadence.interval_ns = self.decide_every, self.decision_interval_ns
        trader.cadence.on_book, trader.is_universe = self.decide_on == "any", self.is_universe
        for symbol, symbol_id in zip(trader.symbols, self.symbol_ids, strict=True):
            symbol.symbol_id = symbol_id
            self.symbols[symbol_id].write(symbol)
            for candle in symbol.window.candle:
                candle.span_ns = self.candle_ns
            for weighting in symbol.weighting:
                weighting.band *= weighting.max_leverage / len(self.symbols)
        for market in trader.markets if self.candle_ns else ():
            market.candle_ns = self.candle_ns

    def new_trader(self, with_reward: bool = False) -> Trader:
        formulas, funding = self.formulas(with_reward), (self.funding_interval_ns, self.funding_rate)
        markets = [formulas.market.new_program(i, *funding) for i in self.symbol_ids] if formulas else []
        trader = Trader.allocate(**self.table_sizes(True, formulas) | {"markets": markets})
        self.write(trader)
        return trader


def _formulas_of(symbol: SymbolSettings) -> dict[str, str]:
    return features if isinstance(features := symbol.observation.features, dict) else {}


def funding_of(profile: VenueProfile) -> dict[str, Any]:
    """As keys of `PolicySettings`."""
    return {
        "funding_interval_ns": round(profile.funding_interval_hours * DAY_NS / 24),
        "funding_rate": profile.funding_rate,
    }
