"""The settings that the single and the vector env share."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from tapewise.strategies.formulas.files import FeatureFile, Features, read_features
from tapewise.strategies.formulas.on_candles import stationary_on_candles
from tapewise.strategies.observation_builder import ObservationBuilder
from tapewise.strategies.observer import one_each
from tapewise.strategies.settings import (
    DEFAULT_SLOTS,
    ActionSettings,
    DecideOn,
    Duration,
    ObservationSettings,
    PolicySettings,
    ReferencePrice,
    SymbolSettings,
    funding_of,
)
from tapewise.strategies.tasks.kinds import Task
from tapewise.training.envs.events import EnvEvents
from tapewise.training.envs.formulas import History
from tapewise.training.envs.tasks import refuse_others_options, task_and_limit, task_name
from tapewise.venue.errors import InputError
from tapewise.venue.formatting import exact_span
from tapewise.venue.profile import VenueProfile
from tapewise.venue.units import SCALE, duration_ns, whole_number

BySymbol: TypeAlias = float | Mapping[int, float]
RewardFn: TypeAlias = Callable[[Any, dict[str, Any]], float]

_COARSE_TICK_SHARE = 0.05
PER_SYMBOL = ("max_position", "tick_size", "lot_size", "min_notional")


@dataclass(kw_only=True, eq=False, repr=False)
class EnvOptions:
    """docs/envs.md explains each. A None takes the default that suits the others."""

    qty: float = 1.0
    window_size: int = 8
    symbol_id: int = 1
    is_maker: bool = False
    action_mode: Literal["continuous", "discrete"] | None = None
    max_position: BySymbol | None = None
    tick_size: BySymbol = 0.01
    lot_size: BySymbol | None = None
    min_notional: BySymbol | None = None
    max_price_offset_ticks: int = 50
    reference_price: ReferencePrice = "last"
    n_open_slots: int | None = None
    features: Features = "prices"
    observation_builder: Any = None
    flatten_actions: bool = False
    decide_every: int | None = None
    decision_interval: Duration | None = None
    episode_steps: int | None = None
    reject_penalty: float = 0.0
    reward_fn: RewardFn | None = None
    seed: int | None = None
    reward: str | None = None
    history: "History | None" = None
    task: str | Mapping[int, Task] = "position"
    decide_on: DecideOn = "trades"
    quote_size: BySymbol | None = None
    inventory_penalty: float | None = None
    requote_ticks: int | None = None
    quantity: float | tuple[float, float] | None = None
    within: Duration | None = None
    side: str | None = None
    reduce_variance: bool = False
    long_only: bool | None = None
    max_leverage: float | None = None
    max_weight: float | None = None
    no_trade_band: float | None = None
    shared: bool = False
    candles: Duration | None = None
    stop_loss_pct: float | None = None

    def _settle(
        self, symbol_ids: list[int], venue: VenueProfile | None, is_keyed: bool, tape_candle_ns: int
    ) -> tuple[PolicySettings, dict[int, Any]]:
        """Fill in the defaults. Return the settings, and the observation builders by symbol."""
        has_venue = venue is not None
        self.action_mode = self.action_mode or ("continuous" if has_venue else "discrete")
        self._check(has_venue, is_keyed)
        builders, (features, reward) = {}, read_features(self.features)
        if self.observation_builder is not None:
            builders = one_each(self.observation_builder, symbol_ids, "observation_builder")
            first = builders[symbol_ids[0]]
            features, reward = _features_of(first, FeatureFile(features, reward))
            for name in ("n_open_slots", "window_size", "features"):
                setattr(self, name, getattr(first, name, getattr(self, name)))
        if candle_ns := self._candle_ns(tape_candle_ns, builders, has_venue):
            features = stationary_on_candles(candle_ns) if features == "stationary" else features
        if self.n_open_slots is None:
            has_slots = has_venue and not isinstance(features, dict) and self.task != "portfolio"
            self.n_open_slots = DEFAULT_SLOTS * has_slots
        self.reward = reward if self.reward is None else self.reward
        if self.reward is not None and self.reward_fn is not None:
            raise InputError("give a reward formula or reward_fn, not both")

        own = {name: one_each(getattr(self, name), symbol_ids, name) for name in (*PER_SYMBOL, "quote_size")}
        symbols = {}
        for symbol_id in symbol_ids:
            values = (
                vars(self) | {name: each[symbol_id] for name, each in own.items()} | {"features": features}
            )
            task, values["max_position"] = task_and_limit(values, symbol_id)
            values["max_price_offset_ticks"] = self.max_price_offset_ticks * task.has_limit_orders
            values["qty"] = self.qty if self.action_mode == "discrete" else None
            action = ActionSettings.checked(**{name: values[name] for name in ActionSettings.model_fields})
            if isinstance(builder := builders.get(symbol_id), ObservationBuilder):
                values = dict(builder._settings)
            observation = ObservationSettings.checked(
                **{n: values[n] for n in ObservationSettings.model_fields}
            )
            symbols[symbol_id] = SymbolSettings(observation=observation, action=action, task=task)
        has_formulas = isinstance(features, dict) or self.reward is not None
        funding = funding_of(venue) if venue and has_formulas else {}
        cadence = {name: getattr(self, name) for name in ("decide_every", "decision_interval")}
        kinds: dict[str, Any] = {
            "decide_on": self.decide_on,
            "candle_ns": candle_ns,
            "is_shared": bool(self.shared),
            "stop_loss_pct": self.stop_loss_pct,
        }
        settings = PolicySettings.checked(symbols, is_keyed, reward=self.reward, **kinds | cadence | funding)
        if candle_ns and (settings.task.has_own_reward or self.decide_on != "trades"):
            needs = f"the task {settings.task.name}" if settings.task.has_own_reward else "decide_on='any'"
            raise InputError(f"{needs} needs single trades or a book, and these are candles")
        if self.max_position is None:
            limits = {i: symbol.action.max_position for i, symbol in symbols.items()}
            self.max_position = limits if len(set(limits.values())) > 1 else limits[symbol_ids[0]]
        formulas = settings.formulas(with_reward=True)
        if formulas and formulas.compares_symbols and len(symbols) < 2:
            message = "rank() and demean() compare the symbols that are traded, and there is only one"
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        if formulas and not settings.task.features:
            for word in formulas.parent_words():
                raise InputError(f"the word {word} is for the task execute, and this is {settings.task.name}")
        return settings, builders

    def _candle_ns(self, of_tape: int, builders: Mapping[int, Any], has_venue: bool) -> int:
        candle_ns = of_tape if self.candles is None else duration_ns(self.candles, "candles")
        if of_tape and candle_ns % of_tape:
            raise InputError(
                f"the tape's candles of {exact_span(of_tape)} make none of {exact_span(candle_ns)}"
            )
        if candle_ns and not has_venue:
            raise InputError(
                "ideal fills come at the next trade, which candles do not show: use from_venue_stack"
            )
        for builder in builders.values() if candle_ns else ():
            if type(builder) is not ObservationBuilder or builder.features == "stationary":
                raise InputError("an observation builder follows single trades: on candles, use formulas")
        return candle_ns

    def _check(self, has_venue: bool, is_keyed: bool) -> None:
        if self.action_mode not in ("continuous", "discrete"):
            raise InputError(f"action_mode must be 'continuous' or 'discrete', not {self.action_mode!r}")
        if not isinstance(self.task, Mapping):
            self.task = task_name(self.task)
            refuse_others_options(self.task, vars(self))
        if isinstance(self.task, str) and self.task != "position" and self.action_mode == "discrete":
            raise InputError(
                f"the task {self.task} needs continuous actions, and a venue: use from_venue_stack"
            )
        if not has_venue and self.decide_on != "trades":
            raise InputError("ideal fills come at trades, and so must decisions: use from_venue_stack")
        if not has_venue and self.stop_loss_pct is not None:
            raise InputError("stop_loss_pct keeps a stop order at a venue: use from_venue_stack")
        if self.side is not None and str(self.side).lower() not in ("buy", "sell"):
            raise InputError(f"side must be 'buy' or 'sell', not {self.side!r}")
        if not has_venue and (is_keyed or self.action_mode == "continuous"):
            raise InputError("continuous actions and several symbols need a venue: use from_venue_stack")
        if is_keyed and self.action_mode == "discrete":
            raise InputError("several symbols need action_mode='continuous'")
        if not 0 <= self.reject_penalty < math.inf:
            raise InputError(
                f"reject_penalty must be a finite number of 0 or more, not {self.reject_penalty!r}"
            )
        if self.reward_fn is not None and not callable(self.reward_fn):
            raise InputError(f"reward_fn must be a function of (env, ctx), not {self.reward_fn!r}")
        if not isinstance(self.reward, str | None):
            raise InputError(f"reward must be a formula, not {self.reward!r}. A function goes in reward_fn")
        if self.episode_steps is not None:
            self.episode_steps = whole_number(self.episode_steps, "episode_steps", 1, 10**12)
        if self.seed is not None:
            self.seed = whole_number(self.seed, "seed", 0, 2**63 - 1)


def _features_of(builder: Any, given: FeatureFile) -> FeatureFile:
    """A builder's features replace the env's, so formulas that it lacks would have no effect."""
    own = builder._feature_file if isinstance(builder, ObservationBuilder) else None
    if isinstance(given.features, dict) and not (own and own.features == given.features):
        raise InputError(
            f"the observation builder {type(builder).__name__} does not have these features: "
            "subclass ObservationBuilder, and pass features= on to it"
        )
    return FeatureFile(own.features, given.reward or own.reward) if own else given


def warn_of_coarse_ticks(settings: PolicySettings, feed: EnvEvents) -> None:
    for symbol_id, symbol in settings.symbols.items():
        tick, price = symbol.action.tick_size, feed.first_prices[symbol_id] / SCALE
        if 0 < price < tick / _COARSE_TICK_SHARE:
            warnings.warn(
                f"tick_size {tick:g} is large beside symbol {symbol_id}'s price of {price:g}, and a taker "
                "pays at least a tick: pass the real tick_size, which `tapewise tape info` shows",
                RuntimeWarning,
                stacklevel=5,
            )
