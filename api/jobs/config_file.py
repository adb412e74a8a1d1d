"""`--config`: a TOML file that holds a job's flags and its hyperparameters."""

import difflib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tapewise.jobs.flags import Flags
from tapewise.training.learning.hyperparameters import Hyperparameters
from tapewise.venue.errors import InputError
from tapewise.venue.validation import read_toml

_SPELLINGS = {"symbol": "symbols", "from": "from_bundle", "hyperparameters": "set"}
_PATHS = "tape", "bars", "out", "from_bundle", "tensorboard", "report"


def read_config(path: Path, known: Collection[str]) -> dict[str, Any]:
    """By the names of the job's keywords. A hyperparameter may stand below [set], or among the flags."""
    flags: dict[str, Any] = {"set": {}}
    for key, value in read_toml(path).items():
        name = _SPELLINGS.get(_plain(key), _plain(key))
        if name == "set":
            if not isinstance(value, dict):
                raise InputError(f"{path}: {key} must be a table")
            flags["set"] |= {_plain(own): setting for own, setting in value.items()}
        elif name in Hyperparameters.model_fields:
            flags["set"][name] = value
        elif isinstance(value, dict) and name != "features":
            raise InputError(f"{path}: unknown table [{key}]. There are [features] and [set]")
        elif name in known and name != "config":
            flags[name] = _counted_from(path.parent, name, value)
        else:
            near = difflib.get_close_matches(name, [*known, *Hyperparameters.model_fields], n=1)
            hint = f" (did you mean '{near[0]}'?)" if near else ""
            raise InputError(f"{path}: unknown key '{key}'{hint}")
    return flags


def with_config(flags: Flags, known: Collection[str]) -> dict[str, Any]:
    """What is given outranks the file."""
    if not flags.get("config"):
        return dict(flags)
    from_file = read_config(Path(flags["config"]).expanduser(), known)
    given = {name: value for name, value in flags.items() if value is not None}
    return from_file | given | {"set": from_file["set"] | (flags.get("set") or {})}


def _plain(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _counted_from(folder: Path, name: str, value: Any) -> Any:
    """Paths count from the file's folder, so that it works from anywhere."""
    if name == "symbols":
        return [str(each) for each in (value if isinstance(value, list) else [value])]
    if isinstance(value, list):
        return [_counted_from(folder, name, each) for each in value]
    if not isinstance(value, str):
        return value
    if name in _PATHS:
        return folder / Path(value).expanduser()
    is_file = value.lower().endswith(".toml") or (name == "builder" and ".py:" in value)
    return str(folder / Path(value).expanduser()) if is_file else value
