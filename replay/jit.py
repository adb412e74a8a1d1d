"""Numba's decorators, typed. Its cache watches one file, so a compiled function calls only its neighbours."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from tapewise.venue.compiler.caching import cache_folder, cached_njit
from tapewise.venue.events import Events

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    return cast(_Function, cached_njit(function, cache_folder("tapes"), nogil=True))


def inlined(function: _Function) -> _Function:
    """For small helpers that allocate nothing: counting references would cost more than their work."""
    return cast(_Function, numba.njit(_nrt=False, forceinline=True)(function))


def read_only(events: Events) -> Events:
    """Numba would compile a function again for an array that is writable, or strided."""
    view = np.ascontiguousarray(events).view()
    view.flags.writeable = False
    return view
