"""Numba's decorators, typed. Its cache watches one file, so a compiled function calls only its neighbours."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    return cast(_Function, numba.njit(cache=True, nogil=True)(function))


def inlined(function: _Function) -> _Function:
    """For small helpers that allocate nothing: counting references would cost more than their work."""
    return cast(_Function, numba.njit(cache=True, _nrt=False, forceinline=True)(function))
