"""The gate's fixed policies. Each acts on what it observes, so any difference soon changes its orders."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapewise.strategies.policy import Model
from tapewise.venue.messages import Tif

_WINDOW = 16
_POSITION = _WINDOW  # its place in an observation
_REACH_TICKS = 5
_HOLD = (np.nan, 0, 0)


@dataclass(frozen=True)
class Probe:
    name: str
    model: Model
    symbol_ids: Sequence[int]
    options: dict[str, Any]


@dataclass(frozen=True)
class Rule:
    choose: Callable[[Any], Any]

    def predict(self, observation: Any, /, *, deterministic: bool = True) -> tuple[Any, None]:
        return self.choose(observation), None


def fixed_probes(symbol_ids: Sequence[int]) -> list[Probe]:
    first, shape = symbol_ids[:1], {"window_size": _WINDOW, "max_price_offset_ticks": _REACH_TICKS}
    stationary = {"features": "stationary", "reference_price": "mid", "decision_interval": "1s"}
    probes = [
        Probe("market", Rule(_follow_the_trend), first, shape | {"decide_every": 25}),
        Probe("resting limit", Rule(_quote_against_the_position), first, shape | {"decide_every": 10}),
        Probe("mixed", Rule(lambda observation: _scramble(observation, 16)), first, shape),
    ]
    if len(symbol_ids) > 1:
        probes.append(
            Probe(
                "two symbols",
                Rule(_scramble_each),
                symbol_ids[:2],
                shape | stationary | {"flatten_actions": False},
            )
        )
    return probes


def _follow_the_trend(observation: NDArray[np.float32]) -> tuple[float, int, int]:
    return 1.0 if observation[_WINDOW - 1] >= observation[0] else -1.0, 0, 0


def _quote_against_the_position(observation: NDArray[np.float32]) -> tuple[float, int, int]:
    age = observation[_POSITION + 3 :: 4].max()
    if age > 1:  # another offset withdraws the order, so that the next one follows the price
        return 0.0, -2, Tif.POST_ONLY
    return -1.0 if observation[_POSITION] > 0 else 1.0, -1, Tif.POST_ONLY


def _scramble(observation: NDArray[np.float32], rarity: int) -> tuple[float, int, int]:
    """Any size, side, offset and time in force, at one decision in `rarity`."""
    draw, acts = divmod(zlib.crc32(observation.tobytes()), rarity)
    if acts:
        return _HOLD
    draw, share = divmod(draw, 9)
    draw, offset = divmod(draw, 2 * _REACH_TICKS + 1)
    return share / 4 - 1, offset - _REACH_TICKS, draw % len(Tif)


def _scramble_each(observation: dict[str, NDArray[np.float32]]) -> dict[str, tuple[float, int, int]]:
    account = observation["account"]
    return {
        key: _scramble(np.append(part, account), 3) for key, part in observation.items() if key != "account"
    }
