"""From a name on the command line to a strategy."""

import importlib
import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tapewise.service.engine.blame import blaming_strategy
from tapewise.strategies.builtin import BUILT_IN
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.validation import Settings, explained


def load_strategy(name: str, symbol_ids: Sequence[int], params: Mapping[str, Any]) -> Strategy:
    """A built-in, or `module:Class`. It is called with the symbol ids, if it takes them, and the params."""
    factory = BUILT_IN.get(name.strip().lower().replace("_", "-")) or _import(name)
    signature = inspect.signature(factory)
    takes_symbols = any(
        p.kind <= p.VAR_POSITIONAL and p.name not in params for p in signature.parameters.values()
    )
    args = [list(symbol_ids)] if takes_symbols else []
    try:
        signature.bind(*args, **params)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[len(args) :]) or "none"
        raise InputError(f"strategy {name}: {error}; its params are: {known}") from None
    with blaming_strategy(InputError), explained(Settings, f"strategy {name}"):
        strategy = factory(*args, **params)
    if not isinstance(strategy, Strategy):
        raise InputError(f"{name} gives a {type(strategy).__name__}, which is not a tapewise.Strategy")
    return strategy


def _import(name: str) -> Any:
    source, _, attribute = name.rpartition(":")
    if not (source and attribute):
        raise InputError(f"unknown strategy {name!r}: choose {', '.join(BUILT_IN)}, or give module:Class")
    folder = os.getcwd()
    if source.endswith(".py"):
        folder, source = str(Path(source).absolute().parent), Path(source).stem
    sys.path.insert(0, folder)
    with blaming_strategy(InputError):
        try:
            module = importlib.import_module(source)
        except ModuleNotFoundError as error:
            if not f"{source}.".startswith(f"{error.name}."):
                raise
            raise InputError(
                f"cannot find the strategy's module {source!r} in {folder} or on Python's path"
            ) from None
    if not callable(getattr(module, attribute, None)):
        raise InputError(f"module {source} has no class or function {attribute!r}")
    return getattr(module, attribute)
