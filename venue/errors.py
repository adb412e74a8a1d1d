"""Errors, classed by the response that they need."""

from collections.abc import Iterator
from contextlib import contextmanager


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
