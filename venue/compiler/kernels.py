"""`@kernel` marks a rule that compiled code may call."""

from collections.abc import Callable
from typing import Any, TypeVar

from tapewise.venue.compiler.backend import backend

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compiled when compiled code calls it; plain Python when Python does."""
    return _register(function, is_inlined=True)


def called_kernel(function: F) -> F:
    """A kernel that is not copied into each caller, as it is large and rare or has many callers."""
    return _register(function, is_inlined=False)


def array_kernel(function: F) -> F:
    """A kernel whose loops are long enough to gain from vector instructions."""
    return _register(function, is_inlined=True, has_long_loops=True)


def _register(function: F, is_inlined: bool, has_long_loops: bool = False) -> F:
    backend.register_kernel(function, is_inlined, has_long_loops)
    return function
