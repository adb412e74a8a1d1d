"""Numba's decorators, typed. Its cache watches one file, so a compiled function calls only its neighbours."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs

from tapewise.venue.events import Events

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    # The cache does not tell code with bounds checks from code without, so each has its own folder.
    users_choice, flavour = numba.config.CACHE_DIR, "tapes-checked" if numba.config.BOUNDSCHECK else "tapes"
    numba.config.CACHE_DIR = str(Path(users_choice or platformdirs.user_cache_dir("tapewise"), flavour))
    try:
        return cast(_Function, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:  # no folder can be written to
        return cast(_Function, numba.njit(nogil=True)(function))
    finally:
        numba.config.CACHE_DIR = users_choice


def inlined(function: _Function) -> _Function:
    """For small helpers that allocate nothing: counting references would cost more than their work."""
    return cast(_Function, numba.njit(_nrt=False, forceinline=True)(function))


def read_only(events: Events) -> Events:
    """Numba would compile a function again for an array that is writable, or strided."""
    view = np.ascontiguousarray(events).view()
    view.flags.writeable = False
    return view
