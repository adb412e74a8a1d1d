"""What a bundle says about itself."""

import hashlib
from typing import Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, PositiveFloat

from tapewise.replay.arrays import in_batches
from tapewise.replay.source import Prints
from tapewise.strategies.settings import PolicySettings
from tapewise.venue.events import Events, Kind
from tapewise.venue.profile import VenueProfile
from tapewise.venue.validation import Settings

FORMAT_VERSION = 1

Activation: TypeAlias = Literal["none", "relu", "tanh"]


class TrainingTape(Settings):
    fingerprint: str
    first_ts_ns: int
    last_ts_ns: int
    trades: int
    prints: Prints | None
    has_book: bool

    @classmethod
    def of(cls, events: Events, symbol_ids: list[int], prints: Prints | None) -> Self:
        digest, times, trades, has_book = hashlib.sha256(), [], 0, False
        for batch in in_batches(events):
            own = batch[np.isin(batch["symbol_id"], symbol_ids)]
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


class Manifest(Settings):
    format: int = FORMAT_VERSION
    settings: PolicySettings
    symbol_names: dict[int, str | None]
    first_prices: dict[int, PositiveFloat]
    observation_builder: str | None  # the name of a class of the user's, which the bundle cannot hold
    venue: VenueProfile
    equity: float = Field(gt=0)
    tape: TrainingTape
    activations: tuple[Activation, ...] | None = Field(max_length=64)  # of a dense network; None for ONNX
    observation_clip: float = Field(gt=0)
    training: dict[str, str | int | float] = Field(default_factory=dict)  # for people: it changes no action

    @property
    def is_discrete(self) -> bool:
        return any(symbol.action.qty is not None for symbol in self.settings.symbols.values())
