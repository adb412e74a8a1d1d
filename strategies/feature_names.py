"""A name for each number of an observation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tapewise.strategies.observer import ACCOUNT_KEY, Observer
from tapewise.strategies.settings import ObservationSettings, PolicySettings

_OF_A_SLOT = "size", "age", "distance", "queue_ahead"
_OF_THE_ACCOUNT = "account_wallet", "account_exposure", "account_unrealized_pnl"


class Feature(NamedTuple):
    symbol_id: int | None  # None for the account's
    name: str
    group: str  # a window of prices is one thing to a reader, and so are the order slots


def features_of(settings: PolicySettings, observer: Observer, observation: Any) -> list[Feature]:
    """A builder's width is known only from what it gives."""
    parts = observation if isinstance(observation, Mapping) else {settings.symbol_ids[0]: observation}
    if not observer.custom:  # a compiled decision has them all in one array
        parts = observer.parts
    features, of_task = [], list(settings.task.features)
    for key, part in parts.items():
        if key == ACCOUNT_KEY:
            features += [Feature(None, name, "account") for name in _OF_THE_ACCOUNT]
        elif (builder := observer.custom.get(int(key))) is None:
            named = _by_default(settings.symbols[int(key)].observation)
            features += [Feature(int(key), *pair) for pair in named]
        else:
            names = _of_builder(builder, np.size(part) - len(of_task))
            features += [Feature(int(key), name, name) for name in names]
    taken = {feature.name for feature in features}
    of_task = [f"parent_{name}" if name in taken else name for name in of_task]
    return features + [Feature(settings.symbol_ids[0], name, name) for name in of_task]


def _by_default(settings: ObservationSettings) -> list[tuple[str, str]]:
    window = settings.window_size if settings.features == "prices" else 0
    prices = [(f"price_lag_{lag}", "prices") for lag in reversed(range(window))]
    slots = [(f"slot_{i}_{name}", "order slots") for i in range(settings.n_open_slots) for name in _OF_A_SLOT]
    return [*prices, *((name, name) for name in settings.names[window:]), *slots]


def _of_builder(builder: Any, width: int) -> list[str]:
    stated = list(dict.fromkeys(map(str, getattr(builder, "feature_names", ()))))
    return stated if len(stated) == width else [f"feature_{place}" for place in range(width)]
