"""`@compiled` makes a fast entry point from Python."""

import inspect
import threading
import time
import typing
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, update_wrapper
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, TypeAlias, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from tapewise.venue.compiler.caching import cache_folder, cached_njit, version_of
from tapewise.venue.compiler.lowering import numba_type
from tapewise.venue.compiling import compile_progress
from tapewise.venue.events import EVENT, Events

F = TypeVar("F", bound=Callable[..., Any])

Float32s: TypeAlias = Annotated[NDArray[np.float32], numba.float32[::1]]
Float64s: TypeAlias = Annotated[NDArray[np.float64], numba.float64[::1]]
Int64s: TypeAlias = Annotated[NDArray[np.int64], numba.int64[::1]]
Float32Grid: TypeAlias = Annotated[NDArray[np.float32], numba.float32[:, ::1]]
Float64Grid: TypeAlias = Annotated[NDArray[np.float64], numba.float64[:, ::1]]

_loading = threading.Lock()
_loaded: dict[Callable[..., Any], tuple[Callable[..., Any], Any]] = {}  # the dispatcher keeps its code alive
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


def load_all(*modules: ModuleType) -> None:
    """Compile the modules' entry points now, so that none stalls a run at its first call."""
    for load in loaders_of(*modules):
        load()


def loaders_of(*modules: ModuleType) -> list[Callable[[], object]]:
    """One for each entry point, for a caller that may have to stop between two."""
    functions = [
        function.__wrapped__
        for module in modules
        for function in vars(module).values()
        if hasattr(function, "__wrapped__") and function.__module__ == module.__name__
    ]
    compile_progress.plan(function for function in functions if not _is_at_hand(function))
    return [partial(_load, function) for function in functions if function not in _loaded]


def _load(function: Callable[..., Any]) -> Callable[..., Any]:
    with nullcontext() if function in _loaded else _loading:
        if function not in _loaded:
            parameters, began = inspect.signature(function).parameters.values(), time.perf_counter()
            is_new, folder = not _is_at_hand(function), _folder_of(function)
            compile_progress.plan([function] * is_new)
            options = {"nogil": function in _without_gil, "error_model": "numpy"}
            dispatcher = cached_njit(function, folder, allocates=False, **options)
            entry_point = dispatcher.compile(tuple(_argument_type(p.annotation) for p in parameters))
            _loaded[function] = entry_point, dispatcher
            compile_progress.seconds += time.perf_counter() - began
            if is_new:
                compile_progress.finish_one()
    return _loaded[function][0]


def _is_at_hand(function: Callable[..., Any]) -> bool:
    return function in _loaded or any(_folder_of(function).glob(f"*/*.{function.__name__}-*.nbi"))


def _folder_of(function: Callable[..., Any]) -> Path:
    return cache_folder(version_of(function.__module__))


def _argument_type(annotation: Any) -> Any:
    if annotation == Events:
        return numba.types.Array(numba.from_dtype(EVENT), 1, "C", readonly=True)
    if typing.get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    if issubclass(typing.get_origin(annotation) or annotation, tuple):
        parts = [_argument_type(part) for part in annotation.__annotations__.values()]
        return numba.types.BaseTuple.from_types(parts, annotation)
    return numba_type(annotation)
