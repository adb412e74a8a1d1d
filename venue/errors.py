"""Errors, classed by the response that they need."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_FLAG = re.compile(r"(?<!\S)--([a-z-]+)(?: (dmy|mdy|[,.](?!\S)|[A-Z]{4,}|'[^']*'))?")


class InputError(ValueError):
    """A file, setting or argument is wrong. The message names the cause, and the remedy if there is one."""


class RunError(RuntimeError):
    """Good input, but the job could not be finished."""


@contextmanager
def missing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an optional extra: says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}, which comes with the `{extra}` extra: "
            f"run pip install '.[{extra}]' in tapewise's folder"
        ) from None


def as_keywords(message: str) -> str:
    """A message names the command line's flags. This spells them for a caller in Python."""

    def keyword(flag: re.Match[str]) -> str:
        if flag[1] == "no-resume":
            return "resume=False"
        name = {"symbol": "symbols", "from": "from_bundle"}.get(flag[1], flag[1].replace("-", "_"))
        return f'{name}="{value}"' if (value := (flag[2] or "").strip("'")) else name

    return _FLAG.sub(keyword, message)


@contextmanager
def naming_keywords() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(as_keywords(str(error))) from None
