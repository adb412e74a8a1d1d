"""A bundle holds no code, so its observation builder is made again from the user's class."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tapewise.strategies.bundles.bundle import Bundle, builder_name, read_unchecked
from tapewise.strategies.bundles.manifest import FORMAT_VERSION, TickManifest
from tapewise.strategies.bundles.storage import load_arrays
from tapewise.strategies.observation_builder import ObservationBuilder
from tapewise.strategies.observer import Observer
from tapewise.strategies.settings import ObservationSettings, PolicySettings
from tapewise.venue.errors import InputError
from tapewise.venue.validation import explained

SOURCE_FACT = "builder_source"  # among a bundle's facts of training


@dataclass(frozen=True)
class BuilderFactory:
    name: str  # file.py:Class or module:Class, from which another process can load it
    digest: str  # of its source, as it was loaded
    create: Callable[[ObservationSettings], Any]

    def for_each_symbol(self, settings: PolicySettings) -> dict[int, Any]:
        return {i: self.create(settings.symbols[i].observation) for i in settings.symbol_ids}


def construct(kind: Callable[..., Any], settings: ObservationSettings) -> Any:
    """With those of the settings that it takes."""
    taken = inspect.signature(kind).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    builder = kind(**{key: value for key, value in settings if takes_all or key in taken})
    if type(builder) is ObservationBuilder:
        raise InputError("ObservationBuilder itself adds no feature: give a subclass, or no builder")
    if isinstance(builder, ObservationBuilder) and not hasattr(builder, "_settings"):
        raise InputError(f"{type(builder).__name__}.__init__ must call super().__init__(**settings)")
    return builder


def builder_needed(path: Path) -> str | None:
    """The name of the class that the bundle was trained with."""
    return _header_of(path).get("observation_builder")


def read_with_builder(path: Path, factory: BuilderFactory | None) -> Bundle:
    """It needs no compiled code. `check_actions` and `check_builder` must follow before it trades."""
    if factory is None:
        return read_unchecked(path)
    if not (header := _header_of(path)).get("observation_builder"):
        raise InputError(f"{path} was trained with no observation builder: leave out --builder")
    with explained(TickManifest, f"{path} is damaged"):
        manifest = TickManifest.model_validate(header)
    builders = factory.for_each_symbol(manifest.settings)
    bundle = read_unchecked(path, builders)
    Observer(manifest.settings, builders)  # it refuses one with other settings
    if manifest.training.get(SOURCE_FACT, factory.digest) != factory.digest:
        warnings.warn(
            f"the source of {builder_name(builders)} has changed since the bundle was trained. "
            "If its features have too, retrain",
            RuntimeWarning,
            stacklevel=2,
        )
    return bundle


def check_builder(bundle: Bundle) -> None:
    """A copy of its builder, if it has one, must give as many numbers as the model takes."""
    if not (builders := bundle._builders()):
        return
    settings = bundle._manifest.settings
    observer = Observer(settings, builders)
    observer.reset()
    seen = observer.present(np.zeros(observer.width, np.float32), settings.new_trader())
    width = sum(part.size for part in seen.values()) if isinstance(seen, Mapping) else seen.size
    if (width,) != bundle._shape:
        raise InputError(
            f"with the observation builder {builder_name(builders)} an observation has {width} numbers, "
            f"but the bundle was trained on {bundle._shape[0]}"
        )


def _header_of(path: Path) -> dict[str, Any]:
    return load_arrays(path.expanduser(), "bundle", FORMAT_VERSION)[0]
