"""`@compiled` makes a fast way in from Python."""

import hashlib
import importlib.util
import inspect
import re
import sys
import threading
import typing
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, TypeAlias, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from tapewise.venue.compiler.caching import cache_folder, cached_njit
from tapewise.venue.compiler.lowering import numba_type
from tapewise.venue.events import EVENT, Events

F = TypeVar("F", bound=Callable[..., Any])

Float32s: TypeAlias = Annotated[NDArray[np.float32], numba.float32[::1]]
Float64s: TypeAlias = Annotated[NDArray[np.float64], numba.float64[::1]]
Int64s: TypeAlias = Annotated[NDArray[np.int64], numba.int64[::1]]
Float32Grid: TypeAlias = Annotated[NDArray[np.float32], numba.float32[:, ::1]]
Float64Grid: TypeAlias = Annotated[NDArray[np.float64], numba.float64[:, ::1]]

# Without Numba's runtime, compiled code can neither allocate nor spend time on reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_OWN_IMPORT = re.compile(r"^from (tapewise\.[\w.]+) import", re.MULTILINE)
_loading = threading.Lock()
_without_gil: set[Callable[..., Any]] = set()


def compiled(function: F) -> F:
    """Compile for the annotated types at the first call.

    Calls skip Numba's type dispatch, which would cost more than most kernels do. So the caller must pass
    exactly those types, and C-contiguous arrays.
    """
    if numba.config.DISABLE_JIT:
        return function

    def load_and_call(*args: Any) -> Any:
        # A partial is the one callable that can be given a new target and adds no Python frame.
        call.__setstate__((_load(function), (), None, vars(call)))
        return call(*args)

    call: Any = update_wrapper(partial(load_and_call), function)
    return typing.cast(F, call)


def without_gil(function: F) -> F:
    """Below `@compiled`, for a function that several threads run at once."""
    _without_gil.add(function)
    return function


def load_all(module: ModuleType) -> None:
    """Compile the module's ways in now, so that none stalls a run at its first call."""
    for function in vars(module).values():
        if hasattr(function, "__wrapped__") and function.__module__ == module.__name__:
            _load(function.__wrapped__)


@cache
def _load(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = tuple(_argument_type(p.annotation) for p in inspect.signature(function).parameters.values())
    with _loading:
        # Numba's cache misses a change to a callee in another file, so each version gets its own folder.
        folder = cache_folder(_version_of(function.__module__))
        dispatcher = cached_njit(function, folder, nogil=function in _without_gil, **_OPTIONS)
        if not any(folder.glob(f"*/*.{function.__name__}-*.nbi")):
            _announce_compiling()
        dispatcher.compile(signature)
    _keep_alive.append(dispatcher)
    return typing.cast(Callable[..., Any], dispatcher.overloads[signature].entry_point)


_keep_alive: list[Any] = []


@cache
def _announce_compiling() -> None:
    print(
        "tapewise is compiling a part of its engine, in under a minute. Later runs skip this.",
        file=sys.stderr,
    )


def _argument_type(annotation: Any) -> Any:
    if annotation == Events:
        return numba.types.Array(numba.from_dtype(EVENT), 1, "C", readonly=True)
    if typing.get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    if issubclass(typing.get_origin(annotation) or annotation, tuple):
        parts = [_argument_type(part) for part in annotation.__annotations__.values()]
        return numba.types.BaseTuple.from_types(parts, annotation)
    return numba_type(annotation)


@cache
def _source(module: str) -> str:
    spec = importlib.util.find_spec(module)
    assert spec is not None
    return Path(str(spec.origin)).read_text(encoding="utf-8")


@cache
def _version_of(module: str) -> str:
    """A hash of the module and of every module of ours that it imports, however indirectly."""
    modules = [module]
    for name in modules:
        modules.extend(
            found for found in dict.fromkeys(_OWN_IMPORT.findall(_source(name))) if found not in modules
        )
    return hashlib.sha256("".join(map(_source, modules)).encode()).hexdigest()[:16]
