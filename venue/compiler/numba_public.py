"""What `numba_hooks` does, by Numba's public API alone. The results are the same, but they come later."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

CACHE_SUFFIX = "-public"


def cached_dispatcher(function: Callable[..., Any], allocates: bool, **options: Any) -> Any:
    return numba.njit(cache=True, **options)(function)


def register_kernel(function: Callable[..., Any], is_inlined: bool, has_long_loops: bool) -> None:
    register_jitable(error_model="numpy")(function)
