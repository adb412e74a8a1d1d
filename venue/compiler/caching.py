"""Where compiled code is kept: in a folder a version, since Numba misses a change in another file."""

import hashlib
import importlib.util
import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import numba
import platformdirs

from tapewise.venue.compiler.backend import backend

# Parsing every source would add a tenth of a second to each start.
_FROM_IMPORT = re.compile(r"^ *from (tapewise[\w.]*|\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_PLAIN_IMPORT = re.compile(r"^ *import (tapewise[\w.]*)", re.MULTILINE)


def cache_folder(version: str) -> Path:
    # The cache does not tell code with bounds checks from code without.
    name = version + "-checked" * bool(numba.config.BOUNDSCHECK) + backend.CACHE_SUFFIX
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("tapewise"), name)


def cached_njit(function: Callable[..., Any], folder: Path, allocates: bool = True, **options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        return function
    users_choice, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return backend.cached_dispatcher(function, allocates, **options)
    except RuntimeError:  # no folder can be written to
        return numba.njit(**options)(function)
    finally:
        numba.config.CACHE_DIR = users_choice


@cache
def version_of(module: str) -> str:
    """A hash of the module and of every module of ours that it imports, however indirectly."""
    modules = [module]
    for name in modules:
        modules.extend(found for found in _imports_of(name) if found not in modules)
    return hashlib.sha256("".join(map(_source, modules)).encode()).hexdigest()[:16]


@cache
def _imports_of(module: str) -> tuple[str, ...]:
    def found() -> Iterator[str]:
        yield from _PLAIN_IMPORT.findall(_source(module))
        for written, names in _FROM_IMPORT.findall(_source(module)):
            yield (package := importlib.util.resolve_name(written, _spec(module).parent))
            if _spec(package).submodule_search_locations:
                members = (f"{package}.{name}" for name in re.findall(r"\w+", names))
                yield from filter(importlib.util.find_spec, members)

    return tuple(dict.fromkeys(found()))


@cache
def _source(module: str) -> str:
    return Path(str(_spec(module).origin)).read_text(encoding="utf-8")


def _spec(module: str) -> ModuleSpec:
    spec = importlib.util.find_spec(module)
    assert spec is not None
    return spec
