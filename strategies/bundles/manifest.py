"""What a bundle says about itself."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, PositiveFloat

from tapewise.replay.arrays import where
from tapewise.replay.source import Prints
from tapewise.strategies.policy import RLPolicy
from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.tasks.parent_order import Orders
from tapewise.venue.events import Events, Kind
from tapewise.venue.profile import VenueProfile
from tapewise.venue.validation import Settings

if TYPE_CHECKING:
    from tapewise.strategies.bundles.bundle import Bundle

FORMAT_VERSION = 4
TRIES_FACT = "tries"  # among its facts of training: from how many candidates it was picked
ROUND_FACTS = "validation_steps", "validation"  # each round's last step, and its return in percent

Activation: TypeAlias = Literal["none", "relu", "tanh"]
Fact: TypeAlias = str | int | float
Cell: TypeAlias = Literal["lstm", "gru"]
InputLayer: TypeAlias = Literal["scale", "stack"]


class TrainingTape(Settings):
    fingerprint: str
    first_ts_ns: int
    last_ts_ns: int
    trades: int
    prints: Prints | None
    has_book: bool
    periods: tuple[tuple[int, int], ...] = Field(
        default=(), exclude_if=lambda own: not own
    )  # if there are gaps

    @property
    def seen(self) -> list[tuple[int, int]]:
        """The first and last time of each period."""
        return list(self.periods) or [(self.first_ts_ns, self.last_ts_ns)]

    def over(self, periods: Iterable[tuple[int, int]]) -> Self:
        merged: list[tuple[int, int]] = []
        for first, last in sorted(periods):
            if merged and first <= merged[-1][1]:
                first, last = merged[-1][0], max(merged.pop()[1], last)
            merged.append((first, last))
        ends = {"first_ts_ns": merged[0][0], "last_ts_ns": merged[-1][1]}
        return self.model_copy(update=ends | {"periods": tuple(merged) if merged[1:] else ()})

    def after(self, earlier: "TrainingTape") -> Self:
        """For a bundle whose training went on from one that saw `earlier`."""
        return self.over([*earlier.seen, *self.seen]).model_copy(
            update={"trades": earlier.trades + self.trades}
        )

    @classmethod
    def of(cls, batches: Iterable[Events], symbol_ids: list[int], prints: Prints | None) -> Self:
        digest, times, trades, has_book = hashlib.sha256(), [], 0, False
        for batch in batches:
            own = where(batch, np.isin(batch["symbol_id"], symbol_ids))
            digest.update(
                np.stack([own[name] for name in ("ts_ns", "price", "qty", "kind", "side")], axis=1).data
            )
            traded_ns = own["ts_ns"][own["kind"] == Kind.TRADE.value]
            times += [int(traded_ns.min()), int(traded_ns.max())] if len(traded_ns) else []
            trades += len(traded_ns)
            has_book |= bool((own["kind"] == Kind.LEVEL.value).any())
        return cls(
            fingerprint=digest.hexdigest(),
            first_ts_ns=min(times),
            last_ts_ns=max(times),
            trades=trades,
            prints=prints,
            has_book=has_book,
        )


class Manifest(Settings, ABC):
    """All that differs between a policy of the trading env and one of the stock env is in a subclass."""

    data_flag: ClassVar[str]  # which gives a job data like that of its training
    checks_steps: ClassVar[bool] = True  # a market's tick and lot must be those of training
    discrete_targets: ClassVar[tuple[float, ...]] = np.nan, 1, -1  # what each action asks for

    format: int = FORMAT_VERSION
    symbol_names: dict[int, str | None]
    first_prices: dict[int, PositiveFloat]
    observation_builder: str | None  # the name of a class of the user's, which the bundle cannot hold
    venue: VenueProfile
    equity: float = Field(gt=0)
    tape: TrainingTape
    activations: tuple[Activation, ...] | None = Field(max_length=64)  # one a layer; None for ONNX
    cells: dict[int, Cell] = Field(default_factory=dict)  # the recurrent layers; the others are dense
    input_layers: tuple[InputLayer, ...] = Field(default=(), max_length=64)  # after `inputs`
    observation_clip: float = Field(gt=0)
    training: dict[str, Fact | list[Fact]] = Field(default_factory=dict)  # it changes no action

    @property
    def tries(self) -> int:
        recorded = self.training.get(TRIES_FACT)
        return max(recorded, 1) if isinstance(recorded, int) else 1

    @property
    def validation_curve(self) -> list[tuple[Fact, Fact]]:
        steps, returns = (self.training.get(name) for name in ROUND_FACTS)
        if isinstance(steps, list) and isinstance(returns, list):
            return list(zip(steps, returns, strict=False))
        return []

    if TYPE_CHECKING:  # a field of one subclass, and a property of the other

        @property
        def settings(self) -> PolicySettings: ...

    @property
    @abstractmethod
    def is_discrete(self) -> bool: ...

    @property
    @abstractmethod
    def outputs_a_symbol(self) -> int: ...

    @abstractmethod
    def policy(self, bundle: "Bundle", order: Orders | None) -> Strategy: ...

    @abstractmethod
    def fixed_flags(self) -> dict[str, Any]:
        """The flags of training that shape its policy, by the names of a recipe's fields."""

    @abstractmethod
    def on_venue(self, venue: VenueProfile) -> tuple[Self, list[str]]:
        """As it trades there, and how that venue differs from training's."""

    def renumbered(self, new_ids: Mapping[int, int]) -> Self:
        changes = {
            "symbol_names": {new: self.symbol_names.get(old) for old, new in new_ids.items()},
            "first_prices": {new: self.first_prices[old] for old, new in new_ids.items()},
        }
        return self.model_copy(update=changes)

    def check_state(self) -> None:
        """For a network that remembers earlier observations."""

    def check_on_trades(self) -> None:
        """For a run on a tape or a feed."""

    def check_live(self) -> None:
        """Before anything is dialled."""


class TickManifest(Manifest):
    data_flag: ClassVar[str] = "tape"

    settings: PolicySettings

    @property
    def is_discrete(self) -> bool:
        return any(symbol.action.qty is not None for symbol in self.settings.symbols.values())

    @property
    def outputs_a_symbol(self) -> int:
        return len(self.settings.task.axes)

    def policy(self, bundle: "Bundle", order: Orders | None) -> RLPolicy:
        policy = RLPolicy(bundle, self.settings, bundle._builders(), order=order)
        policy._use_decider(bundle._decider(policy._observer, policy._discrete if self.is_discrete else None))
        return policy

    def fixed_flags(self) -> dict[str, Any]:
        settings = self.settings
        symbol, interval_ns = settings.symbols[settings.symbol_ids[0]], settings.decision_interval_ns
        return symbol.task.fixed_flags() | {
            "features": symbol.observation.features,
            "decision_interval": interval_ns,
            "decide_every": None if interval_ns else settings.decide_every,
            "max_offset_ticks": symbol.action.max_price_offset_ticks,
            "decide_on": settings.decide_on,
            "shared": settings.is_shared or None,
            "stop_loss_pct": settings.stop_loss_pct,
        }

    def on_venue(self, venue: VenueProfile) -> tuple[Self, list[str]]:
        return self, list(_venue_differences(venue, self.venue))

    def renumbered(self, new_ids: Mapping[int, int]) -> Self:
        symbols = {new: self.settings.symbols[old] for old, new in new_ids.items()}
        settings = self.settings.model_copy(update={"symbols": symbols})
        return super().renumbered(new_ids).model_copy(update={"settings": settings})


def _venue_differences(venue: VenueProfile, trained_on: VenueProfile) -> Iterator[str]:
    for key, value in venue:
        own = getattr(trained_on, key)
        if value != own:
            is_plain = all(isinstance(each, str | int | float | None) for each in (value, own))
            yield f"the venue's {key} " + (f"is {value}, not {own}" if is_plain else "differ")
