"""Chooses how Numba is driven."""

import warnings
from types import ModuleType

import numba


def _choose() -> ModuleType:
    try:
        from tapewise.venue.compiler import numba_hooks
    except (ImportError, AttributeError) as error:
        warnings.warn(
            f"Numba {numba.__version__} lacks a private hook ({error}), so tapewise uses its public API, and "
            "compiles and starts more slowly. Install the version of Numba that tapewise asks for",
            RuntimeWarning,
            stacklevel=2,
        )
        from tapewise.venue.compiler import numba_public

        return numba_public
    return numba_hooks


backend = _choose()
