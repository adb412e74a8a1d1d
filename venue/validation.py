"""Settings that users write: read from TOML, checked by pydantic, and explained when wrong."""

import difflib
import tomllib
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from tapewise.venue.errors import InputError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}") from None


@contextmanager
def explained(model: type[BaseModel], subject: str) -> Iterator[None]:
    """Turn pydantic's errors into one message. It repeats no value, as one may be a secret."""
    try:
        yield
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(str(part) for part in problem["loc"] if not str(part).startswith("<"))
            if problem["type"] == "extra_forbidden":
                near = difflib.get_close_matches(str(problem["loc"][-1]).lower(), _keys_of(model), n=1)
                problems.append(f"unknown key '{key}'" + (f" (did you mean '{near[0]}'?)" if near else ""))
            else:
                message = problem["msg"].removeprefix("Value error, ")
                problems.append(f"{key}: {message}" if key else message)
        raise InputError(f"{subject}: {'; '.join(problems)}") from None


def _keys_of(annotation: Any) -> list[str]:
    if (
        isinstance(annotation, type)
        and typing.get_origin(annotation) is None
        and issubclass(annotation, BaseModel)
    ):
        fields = annotation.model_fields
        return [*fields, *(key for field in fields.values() for key in _keys_of(field.annotation))]
    return [key for part in typing.get_args(annotation) for key in _keys_of(part)]
