"""From a name on the command line to a strategy, a bundle or an observation builder."""

import hashlib
import importlib
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from tapewise.service.engine.blame import blaming_strategy
from tapewise.strategies.builtin import BUILT_IN
from tapewise.strategies.bundles.builders import BuilderFactory, check_builder, construct, read_with_builder
from tapewise.strategies.bundles.bundle import Bundle, check_actions
from tapewise.strategies.settings import ObservationSettings
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.validation import Settings, explained


def names_a_strategy(name: str) -> bool:
    return bool(_built_in(name) or _names_code(name))


def check_strategy_name(name: str) -> None:
    if not names_a_strategy(name):
        raise InputError(f"unknown strategy {name!r}: choose {', '.join(BUILT_IN)}, or give module:Class")


def load_strategy(
    given: str | Callable[..., Any], symbol_ids: Sequence[int], params: Mapping[str, Any]
) -> Strategy:
    """A built-in, `module:Class` or a class. It gets the symbol ids, if it takes them, and the params."""
    if isinstance(given, str):
        check_strategy_name(given)
        name, factory = given, _built_in(given) or _import(given, "strategy")
    else:
        name, factory = getattr(given, "__name__", type(given).__name__), given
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


def check_own_bundle(strategy: Strategy, fit: Callable[[Bundle], Bundle], allow_mismatch: bool) -> None:
    """A strategy that is a bundle's policy gets the checks of `--policy`, but keeps its symbol ids."""
    if not isinstance(bundle := getattr(strategy, "model", None), Bundle):
        return
    fitting, own = fit(bundle).symbol_ids, sorted(strategy.symbols)
    if fitting != own:
        problem = (
            f"the bundle does not fit: its symbols have the ids {fitting} here, but it is to trade {own}"
        )
        if not allow_mismatch:
            raise InputError(f"{problem}. Give it as --policy, or call policy({fitting})")
        warnings.warn(problem, RuntimeWarning, stacklevel=2)


def load_builder(name: str | type | None) -> BuilderFactory | None:
    """`file.py:Class`, `module:Class` or the class itself."""
    if name is None:
        return None
    if isinstance(name, type):
        return _factory_of(name, f"{name.__module__}:{name.__name__}")
    if not isinstance(name, str):
        raise InputError(f"each run makes its own builder: give the class, not a {type(name).__name__}")
    if not _names_code(name):
        raise InputError(f"a builder is given as file.py:Class or module:Class, not {name!r}")
    source, _, attribute = name.rpartition(":")
    if path := Path(source).expanduser().absolute() if source.endswith(".py") else None:
        name = f"{path}:{attribute}"
        if not path.is_file():
            raise InputError(f"there is no builder's file at {path}")
        if (rival := sys.modules.get(path.stem)) and not path.samefile(_file_of(rival) or os.devnull):
            raise InputError(f"another module is already called {path.stem}: rename {path}")
    return _import_builder(name)


@cache
def _import_builder(name: str) -> BuilderFactory:
    """Once in a process, so that the digest stays that of the code which runs."""
    return _factory_of(_import(name, "builder"), name)


def _factory_of(kind: Any, name: str) -> BuilderFactory:
    attribute = name.rpartition(":")[2]

    def create(settings: ObservationSettings) -> Any:
        with blaming_strategy(InputError):
            try:
                return construct(kind, settings)
            except TypeError as error:
                raise InputError(f"the builder {attribute} cannot be made from {settings}: {error}") from None

    return BuilderFactory(name, _source_digest(kind), create)


def load_bundle(path: Path, builder: BuilderFactory | None) -> Bundle:
    check_bundle(bundle := read_with_builder(path, builder), str(path))
    return bundle


def check_bundle(bundle: Bundle, name: str) -> None:
    """The checks that need compiled code."""
    check_actions(bundle, name)
    with blaming_strategy(InputError):
        check_builder(bundle)


def _source_digest(kind: Any) -> str:
    """Of its name, its file and the files of the user's classes that it inherits from."""
    digest = hashlib.sha256(getattr(kind, "__qualname__", "").encode())
    for module in dict.fromkeys(each.__module__ for each in getattr(kind, "__mro__", [kind])):
        is_users = module.partition(".")[0] not in ("tapewise", *sys.stdlib_module_names)
        if is_users and (file := _file_of(sys.modules.get(module))) and Path(file).is_file():
            digest.update(Path(file).read_bytes())
    return digest.hexdigest()


def _file_of(module: object) -> str | None:
    return getattr(module, "__file__", None)


def _built_in(name: str) -> type[Strategy] | None:
    return BUILT_IN.get(name.strip().lower().replace("_", "-"))


def _names_code(name: str) -> bool:
    return all(name.rpartition(":"))


def _import(name: str, role: str) -> Any:
    source, _, attribute = name.rpartition(":")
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
                f"cannot find the {role}'s module {source!r} in {folder} or on Python's path"
            ) from None
    if not callable(getattr(module, attribute, None)):
        raise InputError(f"module {source} has no class or function {attribute!r}")
    return getattr(module, attribute)
