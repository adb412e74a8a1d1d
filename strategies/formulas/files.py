"""Feature sets as users give them: a name, a dict of formulas, or a TOML file."""

import difflib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from tapewise.venue.errors import InputError
from tapewise.venue.validation import read_toml

BuiltIn: TypeAlias = Literal["prices", "stationary"]
Features: TypeAlias = str | os.PathLike[str] | Mapping[str, str]

MAX_FILE_BYTES = 2**20
_SETS = Path(__file__).with_name("sets")


class FeatureFile(NamedTuple):
    features: BuiltIn | dict[str, str]
    reward: str | None = None


def read_features(given: Features) -> FeatureFile:
    if isinstance(given, Mapping):
        return FeatureFile(_formulas(given, "features"))
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"features must be a name, a dict of formulas or a file's path, not {type(given).__name__}"
        )
    name, shipped = os.fspath(given).strip().lower(), {path.stem: path for path in _SETS.glob("*.toml")}
    if name in ("prices", "stationary"):
        return FeatureFile("prices" if name == "prices" else "stationary")
    path = shipped.get(name) or Path(given).expanduser()
    if not os.path.isfile(path):
        names = ["prices", "stationary", *sorted(shipped)]
        near = "".join(f" (did you mean '{each}'?)" for each in difflib.get_close_matches(name, names, n=1))
        raise InputError(
            f"features: there is no file {str(given)[:200]!r}{near}. "
            f"Give a TOML file or one of {', '.join(names)}"
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the {MAX_FILE_BYTES >> 20} MB that a feature file may be")
    return _from_toml(read_toml(path), path)


def _from_toml(content: dict[str, Any], path: Path) -> FeatureFile:
    """The formulas may also stand alone, with no [features] above them."""
    keys = {key.lower(): key for key in content}
    reward = content.pop(keys["reward"]) if "reward" in keys else None
    features = content.pop(keys["features"]) if "features" in keys else None
    if not isinstance(reward, str | None):
        raise InputError(f"{path}: the reward must be a formula in quotes")
    if features is not None and content:
        raise InputError(f"{path}: unknown key '{next(iter(content))}'. A feature goes below [features]")
    if features in ("prices", "stationary"):
        return FeatureFile(features, reward)
    return FeatureFile(_formulas(content if features is None else features, str(path)), reward)


def _formulas(given: Any, subject: str) -> dict[str, str]:
    if not (isinstance(given, Mapping) and given):
        raise InputError(
            f"{subject} must hold at least one feature, such as trend = 'log(mid / ema(mid, \"30s\"))'"
        )
    for name, formula in given.items():
        if not isinstance(name, str) or type(formula) is bool or not isinstance(formula, str | int | float):
            raise InputError(
                f"{subject}: {name!r} must be a name with a formula in quotes, not a {type(formula).__name__}"
            )
    return {name: str(formula) for name, formula in given.items()}
