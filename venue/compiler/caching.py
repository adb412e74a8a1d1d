"""Where compiled code is kept, and a quick way to load it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's own first imports all that compiling needs, which takes longer than the rest of a start."""

    allocates = True

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self.allocates:
            rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def cache_folder(version: str) -> Path:
    # The cache does not tell code with bounds checks from code without.
    name = f"{version}-checked" if numba.config.BOUNDSCHECK else version
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("tapewise"), name)


def cached_njit(function: Callable[..., Any], folder: Path, **options: Any) -> Any:
    dispatcher = numba.njit(**options)(function)
    if numba.config.DISABLE_JIT:
        return dispatcher
    users_choice, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        dispatcher._cache = _QuickCache(function)
        dispatcher._cache.allocates = options.get("_nrt", True)
    except RuntimeError:  # no folder can be written to
        pass
    finally:
        numba.config.CACHE_DIR = users_choice
    return dispatcher
