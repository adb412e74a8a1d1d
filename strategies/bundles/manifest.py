"""What a bundle says about itself."""

import hashlib
from collections.abc import Iterable
from typing import ClassVar, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, PositiveFloat

from tapewise.replay.arrays import where
from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import CLOSE_DELAY_NS
from tapewise.replay.source import Prints
from tapewise.strategies.bars.settings import BarSettings, Costs
from tapewise.strategies.settings import ActionSettings, PolicySettings, SymbolSettings
from tapewise.venue.events import Events, Kind
from tapewise.venue.profile import VenueProfile
from tapewise.venue.units import SCALE
from tapewise.venue.validation import Settings

FORMAT_VERSION = 3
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

    @classmethod
    def of_bars(cls, bars: Bars) -> Self:
        """Each close counts as a trade."""
        first_ns, last_ns = (bars.ts_ns[[0, -1]] + CLOSE_DELAY_NS).tolist()
        return cls(
            fingerprint=bars.fingerprint(),
            first_ts_ns=first_ns,
            last_ts_ns=last_ns,
            trades=int(np.count_nonzero(~np.isnan(bars.close))),
            prints=None,
            has_book=False,
        )


class _Described(Settings):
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


class TickManifest(_Described):
    settings: PolicySettings

    @property
    def is_discrete(self) -> bool:
        return any(symbol.action.qty is not None for symbol in self.settings.symbols.values())

    @property
    def outputs_a_symbol(self) -> int:
        return len(self.settings.task.axes)


class BarManifest(_Described):
    bars: BarSettings

    is_discrete: ClassVar[bool] = True
    outputs_a_symbol: ClassVar[int] = 2  # the scores of a sale and a buy

    @property
    def settings(self) -> PolicySettings:
        """Only the symbols' rules mean anything: any price, and whole shares."""
        rules = SymbolSettings(action=ActionSettings(tick_size=1 / SCALE, lot_size=1.0))
        return PolicySettings.checked(dict.fromkeys(self.symbol_names, rules), is_keyed=True)

    @property
    def costs(self) -> Costs:
        return [self.venue.taker_costs(i, name) for i, name in sorted(self.symbol_names.items())]


Manifest: TypeAlias = TickManifest | BarManifest
